import json

import numpy as np
import pytest
from scipy import stats
from support import LOCATOR, OUTLINER, QUICK, command, read, train

import thyroid_us
from thyroid_us.comparison.tables import TABLES, as_markdown, fold_interval

VARIANTS = [(bundle, path.name) for bundle in (OUTLINER, LOCATOR) for path in sorted(bundle.glob("configs/variants/*"))]


def test_differences_are_paired_and_their_interval_is_widened():
    def splits(values):
        return [{"box_dice": {"value": value, "images": 10, "patients": 8}} for value in values]

    ours = np.array([0.5, 0.9, 0.6, 0.8, 0.7])
    text = as_markdown(TABLES["locator"], {"no_fpn": splits(ours - 0.02), "paper_fpn": splits(ours)}, folds=5)
    assert "-0.020 (-0.020 to -0.020)" in text and "50 images of 40 patients" in text
    assert np.ptp(fold_interval(ours, 5)) == pytest.approx(
        1.5 * np.ptp(stats.t.interval(0.95, 4, scale=stats.sem(ours)))
    )


@pytest.mark.slow
@pytest.mark.parametrize(("bundle", "variant"), VARIANTS, ids=[name for _, name in VARIANTS])
def test_every_variant_trains_and_its_run_analyses(bundle, variant, phantoms, study, tmp_path):
    run = train(bundle, phantoms, tmp_path, overlays=[f"variants/{variant}"])
    role = "segmentation" if bundle == OUTLINER else "diagnosis"
    assert thyroid_us.analyze(study / "IM0001.dcm", **{role: run}).images[0].assessed


@pytest.mark.slow
def test_a_comparison_goes_on_where_it_stopped(phantoms, tmp_path):
    (tmp_path / "quick.json").write_text(json.dumps(QUICK[OUTLINER]))
    output = tmp_path / "out"
    call = [
        "compare",
        "segmentation",
        "--dataset_dir",
        phantoms,
        "--output",
        output,
        "--overlay",
        tmp_path / "quick.json",
    ]
    call += ["--variant", "unet", "--variant", "sru"]
    first = command(*call, "--folds", 2)
    assert first.exit_code == 0 and (table := (output / "table.md").read_text()) in first.output
    assert "Difference from sru" in table and "22 images of 11 patients" in table
    tested = [{item["patient"] for item in read(path)["test"]} for path in output.glob("lists/*")]
    assert len(tested) == 2 and not tested[0] & tested[1]
    (output / "sru/split2/scores/summary.json").unlink()
    second = command(*call, "--folds", 2)
    assert second.output.count(" of 2\n") == 1 and table in second.output
    assert "was started with folds = 2" in command(*call, "--folds", 3).output


def test_a_list_of_boxes_ranks_segmentations_by_box_dice():
    def splits(*values):
        return [{"box_dice": {"value": own, "images": 3, "patients": 2}} for own in values]

    text = as_markdown(TABLES["segmentation"], {"sru": splits(0.5, 0.7), "dsru": splits(0.6, 0.8)}, 2)
    assert "| Variant | box_dice |" in text and "-0.100 (-0.100 to -0.100)" in text
