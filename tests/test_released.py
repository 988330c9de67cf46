"""What users stored with earlier releases still opens, with the same figures."""

import shutil

import numpy as np
import pytest
from monai.bundle import ConfigParser
from PIL import Image
from support import BRIEF, LOCATOR, OUTLINER, read, refused, run_bundle, train

import thyroid_us
from thyroid_us.bundles.migration import kept_from

RUNS = {OUTLINER: "segmentation_run", LOCATOR: "diagnosis_run"}


@pytest.fixture(scope="module")
def released(data):
    if not (folder := data.parent / "released/34044f3").is_dir():
        pytest.skip("the released samples are not beside THYROID_DATA")
    return folder


def test_released_runs_keep_their_masks_and_ratings(released):
    runs = {"segmentation": released / RUNS[OUTLINER], "diagnosis": released / RUNS[LOCATOR]}
    report = thyroid_us.analyze(released / "study", **runs)
    assert report.rating["positive"] == "suspicious" and report.rating["prevalence"] is None
    for image, stored in zip(report.images, read(released / "report/report.json")["images"], strict=True):
        assert (image.mask != np.asarray(Image.open(released / "report" / stored["mask"]))).mean() < 0.001
        for nodule, then in zip(image.nodules, stored["nodules"], strict=True):
            assert (nodule.label, nodule.probability) == (then["label"], pytest.approx(then["probability"], abs=0.02))
    with refused("prevalence cannot be set"):
        thyroid_us.analyze(released / "study", prevalence=0.1, **runs)


def test_a_released_config_trains_and_takes_options(released, phantoms, study, tmp_path):
    copy = shutil.copytree(released / RUNS[OUTLINER], tmp_path / "copy")
    run_bundle(copy, "inference", dataset_dir=study, output_dir=tmp_path / "report", confidence=1.0)
    assert not any(image["nodules"] for image in read(tmp_path / "report/report.json")["images"])
    with refused("unknown setting 'mirrror'"):
        run_bundle(copy, "inference", dataset_dir=study, output_dir=tmp_path / "typo", mirrror=False)
    lists = {"dataset_dir": phantoms, "data_list": None, "output_dir": tmp_path / "run"}
    run_bundle(copy, "training", **lists, **BRIEF)
    assert thyroid_us.analyze(study, segmentation=tmp_path / "run").images[0].assessed


@pytest.mark.parametrize("levels", [[3], [1, 2, 3, 4]])
def test_a_released_locator_keeps_three_anchor_sizes_a_level(released, levels):
    config = read(released / RUNS[LOCATOR] / "configs/inference.json")
    config["network_def"]["locator"]["levels"] = levels
    proposer = ConfigParser(kept_from(config)).get_parsed_content("network_def#locator").proposer
    assert proposer.runs == [slice(3 * level, 3 * level + 3) for level in range(len(levels))]
    assert len(proposer.sizes) == len(proposer.ratios) == 3 * len(levels)


def test_released_runs_infer_evaluate_and_start_new_ones(bundle, released, phantoms, study, tmp_path):
    run = released / RUNS[bundle]
    run_bundle(run, "inference", dataset_dir=study, output_dir=tmp_path / "report")
    assert len(read(tmp_path / "report/report.json")["images"]) == 3
    run_bundle(run, "evaluating", dataset_dir=phantoms, output_dir=tmp_path / "scores", allow_seen=True)
    assert read(tmp_path / "scores/summary.json")["scores"]["box_dice"]["value"] > 0.5
    tuned = train(bundle, phantoms, tmp_path / "run", start_from=run)
    assert set(read(run / "models/seen.json")["training"]) <= set(read(tuned / "models/seen.json")["training"])
