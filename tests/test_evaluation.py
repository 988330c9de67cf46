import base64
import csv
import io
import json
import shutil

import numpy as np
import pytest
import torch
from monai.metrics import compute_hausdorff_distance, compute_iou
from PIL import Image
from sklearn.metrics import brier_score_loss, roc_auc_score
from support import (
    LOCATOR,
    OUTLINER,
    PATHOLOGY,
    QUICK,
    ROOT,
    edited_list,
    read,
    refused,
    run_bundle,
    torchrun,
)


def cases(folder):
    return list(csv.DictReader((folder / "cases.csv").read_text().splitlines()))


@pytest.fixture(scope="module")
def scored(phantoms, tmp_path_factory):
    """The shipped bundles on all phantoms of two centres, one of which has markup for a name."""

    def all_tested(content):
        content["test"] = [*content.pop("training"), *content.pop("validation"), *content["test"]]
        for item in content["test"]:
            item["centre"] = "<b>north" if item["patient"] < "phantom-0-006" else "south"
            item["diagnosis"] = PATHOLOGY.get(item.get("diagnosis"))

    folder = tmp_path_factory.mktemp("scored")
    data_list = edited_list(phantoms, folder / "list.json", all_tested)
    for bundle in (OUTLINER, LOCATOR):
        run_bundle(bundle, "evaluating", dataset_dir=phantoms, data_list=data_list, output_dir=folder / bundle.name)
    return folder


def test_outline_scores_equal_monais_on_the_same_predictions(scored, phantoms, study, tmp_path):
    run_bundle(OUTLINER, "inference", dataset_dir=study, output_dir=tmp_path)
    image = read(tmp_path / "report.json")["images"][0]
    (case,) = (own for own in cases(scored / OUTLINER.name) if own["source"].endswith("001/IM0001.dcm"))
    masks = (tmp_path / image["mask"], phantoms / "labels/phantom-0-001/IM0001.png")
    for value, name in enumerate(("gland", "nodule"), start=1):
        pair = [torch.tensor(np.asarray(Image.open(path)) == value)[None, None] for path in masks]
        distance = compute_hausdorff_distance(*pair, True, percentile=95, spacing=image["regions"][0]["spacing_mm"])
        assert float(case[f"{name}_iou"]) == pytest.approx(float(compute_iou(*pair)), abs=1e-3)
        assert float(case[f"{name}_hd95_mm"]) == pytest.approx(float(distance), abs=0.01)
    assert float(case["size_error_mm"]) < 1
    assert any(float(own["size_error_mm"] or 0) for own in cases(scored / OUTLINER.name))


def test_the_summary_follows_from_the_cases_overall_and_by_group(scored):
    summary, rated = read(scored / LOCATOR.name / "summary.json"), cases(scored / LOCATOR.name)
    positive, probability = np.array(
        [(own["positive"], own["true_boxes"]) for own in rated if own["positive"]], float
    ).T
    assert summary["scores"]["true_boxes_auc"]["value"] == round(roc_auc_score(positive, probability), 4)
    odds = probability / (1 - probability) * 9 * positive.mean() / (1 - positive.mean())  # from the shipped 10%
    assert summary["scores"]["true_boxes_brier"]["value"] == round(brier_score_loss(positive, odds / (1 + odds)), 4)
    assert (summary["seen_patients"], summary["caution"]) == (0, None)
    assert list(summary["groups"]) == ["centre", "diagnosis", "nodule_size"]
    for by, groups in summary["groups"].items():
        for name, scores in groups.items():
            values = [float(own["box_dice"]) for own in rated if own[by] == name and own["box_dice"]]
            assert (scores["box_dice"]["value"], scores["box_dice"]["images"]) == (
                round(np.mean(values), 4),
                len(values),
            )


@pytest.mark.slow
def test_the_page_shows_scores_curves_and_pictures(scored, bundle, page):
    page.goto((scored / bundle.name / "evaluation.html").as_uri())
    page.wait_for_function("[...document.images].every(image => image.naturalWidth > 0)")
    dice = read(scored / bundle.name / "summary.json")["scores"]["box_dice"]["value"]
    assert f"{dice:.3f}" in page.locator("tr", has_text="Overlap of boxes").first.inner_text()
    assert "<b>north" in page.locator("th").all_inner_texts()
    assert page.get_by_alt_text("Encoder stage 3").count() == page.get_by_alt_text("Truth").count() == 8
    assert page.locator("svg polyline").count() == (4 if bundle == LOCATOR else 0)
    assert not any("_" in own for own in page.locator("h3 small, td:first-child:not(:has(code))").all_inner_texts())
    assert page.locator("h2").first.inner_text() == "The worst findings"
    values = [float(own.split()[-1]) if own[-1].isdigit() else 0 for own in page.locator("h3 small").all_inner_texts()]
    assert values == sorted(values)
    for name, drawn in {"Truth": (True, False), "Both": (True, True)}.items():
        source = page.get_by_alt_text(name).last.get_attribute("src").partition(",")[2]
        red, green, blue = np.asarray(Image.open(io.BytesIO(base64.b64decode(source))), int).transpose(2, 0, 1)
        assert (((green - blue) > 100).any(), ((red - green) > 100).any()) == drawn  # yellow truth, red prediction
    if bundle == LOCATOR:
        positives = sum(own["positive"] == "1" for own in cases(scored / bundle.name))
        assert f"n\xa0=\xa0{positives} " in page.locator("[data-score=true_boxes_sensitivity]").first.inner_text()
        assert f"of which {positives} malignant" in page.locator(".legend .end_to_end").inner_text()


@pytest.mark.parametrize("split", ["training", "validation"])
@pytest.mark.parametrize("kept", ["patient", "file"])
def test_known_patients_are_not_passed_off_as_a_test(runs, phantoms, tmp_path, split, kept):
    def disguised(content):
        known, new = content[split][0], content["test"][0]
        shutil.copy(phantoms / known["image"], tmp_path / "copy.dcm")
        copy = known | {"image": str(tmp_path / "copy.dcm"), "patient": "someone"}
        content.update(
            training=[], validation=[], test=[new | {"patient": known["patient"]} if kept == "patient" else copy]
        )

    settings = {"dataset_dir": phantoms, "data_list": edited_list(phantoms, tmp_path / "list.json", disguised)}
    for run in runs.values():
        with refused("1 of the test patients were used in training", "--allow_seen"):
            run_bundle(run, "evaluating", output_dir=tmp_path / "scores", **settings)
    assert not (tmp_path / "scores").exists()
    run_bundle(runs[OUTLINER], "evaluating", output_dir=tmp_path / "scores", allow_seen=True, **settings)
    assert "Not a test" in read(tmp_path / "scores/summary.json")["caution"]
    assert "Not a test" in (tmp_path / "scores/evaluation.html").read_text()


def test_the_shipped_weights_know_their_patients(bundle, data, tmp_path):
    content = read(ROOT / "data_lists/ddti.json")
    (tmp_path / "list.json").write_text(json.dumps({"test": content["training"][:3]}))
    with refused("were used in training"):
        run_bundle(
            bundle, "evaluating", dataset_dir=data / "ddti", data_list=tmp_path / "list.json", output_dir=tmp_path
        )


@pytest.mark.slow
def test_two_processes_train_one_run_and_evaluate_as_one_does(bundle, phantoms, tmp_path):
    def in_two(action, configs, **settings):
        options = [part for name, value in settings.items() for part in (f"--{name}", value)]
        result = torchrun(2, "-m", "monai.bundle", "run", action, "--config_file", list(map(str, configs)), *options)
        assert result.returncode == 0, result.stderr[-3000:]
        return result.stdout

    run, configs = tmp_path / "run", [bundle / f"configs/{name}.json" for name in ("train", "multi_gpu_train")]
    quick = QUICK[bundle] | {"epochs": 2, "start_from": "shipped", "image_size": (160, 160), "familiar_phantoms": 3}
    assert in_two("training", configs, dataset_dir=phantoms, output_dir=run, **quick).count("The run is in") == 1
    assert read(run / "configs/metadata.json")["processes"] == 2
    data_list = edited_list(phantoms, tmp_path / "odd.json", lambda content: content["test"].pop())
    scoring = {"dataset_dir": phantoms, "data_list": data_list}
    in_two("evaluating", [run / "configs/evaluate.json"], output_dir=tmp_path / "two", **scoring)
    run_bundle(run, "evaluating", output_dir=tmp_path / "one", device="cpu", **scoring)
    one, two = (read(tmp_path / name / "summary.json")["scores"] for name in ("one", "two"))
    assert one.keys() == two.keys() and one["box_dice"]["value"] > 0.5
    for name in one:  # the number of threads may change a last digit
        assert [two[name]["value"], two[name]["images"]] == pytest.approx(
            [one[name]["value"], one[name]["images"]], abs=2e-4
        )
    assert [own["source"] for own in cases(tmp_path / "two")] == [own["source"] for own in cases(tmp_path / "one")]
