"""What is particular to each bundle's training."""

import numpy as np
import pytest
import torch
from monai.transforms import Compose
from support import FEW_COPIES, LOCATOR, OUTLINER, edited_list, every_item, own_copy, read, refused, run_bundle, train

import thyroid_us
from thyroid_us.bundles.pipeline import Pipeline
from thyroid_us.datasets.caching import SampleCache
from thyroid_us.datasets.phantom_studies import write_phantoms
from thyroid_us.datasets.sampling import PatientSampler
from thyroid_us.training.muon import Muon
from thyroid_us.training.schedules import AccuracyPlateau


@pytest.fixture
def outliner(tmp_path):
    """As a user's own run, it is not outvoted by a barely trained locator."""
    return own_copy(OUTLINER, tmp_path / "outliner")


@pytest.mark.parametrize(("taught", "never_drawn"), [("gland", 2), ("nodule", 1)])
def test_a_class_that_was_not_taught_is_never_drawn(phantoms, study, tmp_path, taught, never_drawn):
    data_list = edited_list(phantoms, tmp_path / "list.json", every_item(lambda item: item.update(outlined=[taught])))
    run = train(OUTLINER, phantoms, tmp_path / "run", data_list=data_list)
    for image in thyroid_us.analyze(study, segmentation=run).images:
        assert never_drawn not in image.mask
        assert image.assessed == (taught == "nodule")


@pytest.mark.parametrize("items", [1, 5, 17])
def test_no_epoch_ends_with_a_batch_of_one(items):
    drawn = list(PatientSampler([{"patient": str(number)} for number in range(items)], 4, 1.0))
    assert len(drawn) % 4 == 0 and len(drawn) >= items > max(drawn)


def test_loader_workers_read_the_samples_that_were_cached(tmp_path):
    cache = SampleCache([{"image": np.full(900, number)} for number in range(400)], Compose([]), tmp_path)
    batches = torch.utils.data.DataLoader(cache, batch_size=4, num_workers=2)
    assert torch.equal(torch.cat([own["image"] for own in batches]), torch.arange(400)[:, None].expand(-1, 900))


def test_the_papers_rate_is_cut_after_eight_flat_epochs():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.01)
    schedule, rates = AccuracyPlateau(optimizer, steps=0, flat_epochs=8), []
    for _ in range(9):
        schedule.step(5)
        rates.append(optimizer.param_groups[0]["lr"])
    assert rates == pytest.approx([0.01] * 8 + [0.001])


def test_muon_steps_as_torchs_own_does_on_a_matrix():
    kernel, bias = torch.randn(32, 16, 3, 3).to(memory_format=torch.channels_last), torch.randn(32)
    matrix, vector, start = kernel.flatten(1).clone(), bias.clone(), kernel.flatten(1).clone()
    settings = {"lr": 0.01, "weight_decay": 0.1}
    optimizers = [
        Muon([kernel, bias], **settings),
        torch.optim.Muon([matrix], momentum=0.9, adjust_lr_fn="match_rms_adamw", **settings),
        torch.optim.AdamW([vector], **settings),
    ]
    for _ in range(3):
        kernel.grad, bias.grad = torch.randn_like(kernel), torch.randn_like(bias)
        matrix.grad, vector.grad = kernel.grad.flatten(1).clone(), bias.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
        optimizers[0].load_state_dict(optimizers[0].state_dict())
    assert (kernel.flatten(1) - matrix).norm() < 0.05 * (matrix - start).norm() and torch.equal(bias, vector)


def test_boxes_without_a_diagnosis_train_the_locator_only(phantoms, study, outliner, tmp_path, capsys):
    def boxes_only(item):
        item["boxes"] = [[50, 60, 120, 100], [200, 150, 260, 220]] if item.pop("diagnosis", None) else []
        del item["label"], item["outlined"]

    data_list = edited_list(phantoms, tmp_path / "list.json", every_item(boxes_only))
    run = train(LOCATOR, phantoms, tmp_path / "run", data_list=data_list)
    assert "training the locator only" in capsys.readouterr().out
    report = thyroid_us.analyze(study, tmp_path / "report", segmentation=outliner, diagnosis=run)
    assert report.rating is None and report.images[0].nodules[0].probability is None
    with refused("no training item has a diagnosis"):
        train(LOCATOR, phantoms, tmp_path / "crop", data_list=data_list, stages="crop")


def test_one_stage_alone_leaves_the_other_weights_as_they_were(phantoms, runs, tmp_path):
    same_network = {"attention": "se", "aspect_ratio": False}
    train(LOCATOR, phantoms, tmp_path, stages="crop", start_from=runs[LOCATOR], **same_network)
    before, after = (torch.load(run / "models/model.pt") for run in (runs[LOCATOR], tmp_path))
    changed = {".".join(name.split(".")[:2]) for name in before if not torch.equal(before[name], after[name])}
    assert changed == {"classifier.crop", "classifier.heads"}
    assert read(tmp_path / "configs/metadata.json")["rating"]["head"] == "crop"


def test_weights_trained_on_pathology_say_malignant(phantoms, study, outliner, tmp_path, capsys):
    def pathology(item):
        item["diagnosis"] = {"suspicious": "Malignant", "not suspicious": " benign"}.get(
            item.get("diagnosis"), "benign"
        )

    data_list = edited_list(phantoms, tmp_path / "list.json", every_item(pathology))
    run = train(LOCATOR, phantoms, tmp_path / "run", data_list=data_list)
    report = thyroid_us.analyze(study, segmentation=outliner, diagnosis=run)
    assert report.rating["positive"] == "malignant"
    assert report.images[0].nodules[0].label in ("benign", "indeterminate", "malignant")
    run_bundle(run, "evaluating", dataset_dir=phantoms, output_dir=tmp_path / "scores")
    assert "rating is not scored" in capsys.readouterr().out


@pytest.mark.parametrize(("diagnosis", "cause"), [("4a", "--diagnoses"), ("benign", "no training item is 'malignant'")])
def test_diagnoses_that_cannot_be_learned_stop_before_training(phantoms, tmp_path, diagnosis, cause):
    edit = every_item(lambda item: "diagnosis" in item and item.update(diagnosis=diagnosis))
    with refused(cause):
        train(LOCATOR, phantoms, tmp_path / "run", data_list=edited_list(phantoms, tmp_path / "list.json", edit))
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bundle", "least"),
    [
        (OUTLINER, {"gland_dice": 0.85, "nodule_dice": 0.85, "healthy_clear": 0.9}),
        (LOCATOR, {"box_dice": 0.8, "ap50": 0.9, "healthy_clear": 0.9, "end_to_end_auc": 0.9}),
    ],
    ids=["segmentation", "detect_classify"],
)
def test_training_from_imagenet_weights_learns_phantoms(bundle, least, tmp_path):
    write_phantoms(tmp_path / "phantoms", patients=40)
    short = {"epochs": 12, "image_size": (96, 96), "batch_size": 8} | FEW_COPIES
    if bundle == LOCATOR:
        short |= {"rating_size": [64, 64], "crop_epochs": 6, "whole_epochs": 2, "joint_epochs": 2}
    run_bundle(bundle, "training", dataset_dir=tmp_path / "phantoms", output_dir=tmp_path / "run", **short)
    run_bundle(tmp_path / "run", "evaluating", dataset_dir=tmp_path / "phantoms", output_dir=tmp_path / "scores")
    scores = read(tmp_path / "scores/summary.json")["scores"]
    assert {name: scores[name] for name in least if scores[name]["value"] < least[name]} == {}


def test_a_run_predicts_without_the_mirror_image_if_it_was_validated_so(bundle, phantoms, tmp_path):
    run = train(bundle, phantoms, tmp_path / "run", mirror=False, detector_fit=None)
    assert Pipeline(run)["inferer"].mirror is False
