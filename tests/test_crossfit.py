"""Thresholds from held-out pictures, and final weights from all of them."""

import json

import pytest
from support import LOCATOR, OUTLINER, QUICK, command, edited_list, read, refused, train

from thyroid_us.evaluation.thresholds import fit_thresholds


def found(confidence, dice):
    return {"confidences": [confidence], "qualities": [dice], "dice_of_first": [0.0, dice]}


def test_thresholds_keep_healthy_pictures_clear_and_mark_poor_outlines():
    cases = [found(0.55, 0.3), found(0.7, 0.6), found(0.8, 0.9), found(0.85, 0.7), found(0.9, 0.95)]
    assert fit_thresholds(cases) == {"confidence": 0.5, "review": 0.8}
    false_alarm = {"confidences": [0.61], "qualities": [0.0], "dice_of_first": []}
    assert fit_thresholds([*cases, false_alarm]) == {"confidence": 0.625, "review": 0.8}
    assert fit_thresholds(cases[:2])["review"] == 1


def test_weights_cannot_be_chosen_on_patients_that_they_learn_from(runs, phantoms, tmp_path):
    with refused("--keep last"):
        train(OUTLINER, phantoms, tmp_path, folds=[str(runs[OUTLINER])], keep="best")


@pytest.mark.slow
def test_a_list_without_validation_or_diagnoses_is_crossfitted_and_resumed(phantoms, tmp_path):
    def pool(content):
        items = content["training"] + content["validation"]
        content |= {"training": [{k: v for k, v in own.items() if k != "diagnosis"} for own in items], "validation": []}

    (tmp_path / "quick.json").write_text(json.dumps(QUICK[LOCATOR]))
    listed = ["--dataset_dir", phantoms, "--data_list", edited_list(phantoms, tmp_path / "list.json", pool)]
    call = ["crossfit", "diagnosis", *listed, "--output", tmp_path / "out", "--overlay", tmp_path / "quick.json"]
    assert [command(*call, "--folds", 2).exit_code for _ in range(2)] == [0, 0]
    assert read(tmp_path / "out/final/configs/metadata.json")["training_data"]["training"]["patients"] == 9


@pytest.mark.slow
def test_final_weights_learn_from_all_but_the_test_patients(phantoms, tmp_path):
    (tmp_path / "quick.json").write_text(json.dumps(QUICK[LOCATOR]))
    output, listed = tmp_path / "out", read(phantoms / "data_list.json")
    call = [
        "crossfit",
        "diagnosis",
        "--dataset_dir",
        phantoms,
        "--output",
        output,
        "--overlay",
        tmp_path / "quick.json",
    ]
    assert command(*call, "--folds", 2).exit_code == 0
    validated = [case["patient"] for path in output.glob("fold?/held_out/locator.json") for case in read(path)["cases"]]
    assert sorted(validated) == sorted(item["patient"] for item in listed["training"] + listed["validation"])
    metadata = read(output / "final/configs/metadata.json")
    assert metadata["training_data"]["training"] == {"images": 27, "patients": 9}
    assert [metadata["rating"]["auc"][key] for key in ("patients", "basis")] == [9, "2 folds by patient"]
    cases = [case for path in sorted(output.glob("fold?/held_out/locator.json")) for case in read(path)["cases"]]
    assert metadata["thresholds"] == fit_thresholds(cases)

    weights = (output / "final/models/model.pt").read_bytes()
    assert command(*call, "--folds", 2).exit_code == 0 and (output / "final/models/model.pt").read_bytes() == weights
    assert "was started with folds = 2" in command(*call, "--folds", 3).output
