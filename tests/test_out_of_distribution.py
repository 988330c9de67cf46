"""Weights decline the pictures that they do not know."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from monai.networks.nets import SegResNet
from PIL import Image
from robustness import foreign_pictures
from scipy.spatial.distance import mahalanobis
from support import OUTLINER, ROLE, command, phantom, read, refused, run_bundle, train

import thyroid_us
from custom_nets.features import encoder_layers
from custom_nets.out_of_distribution import SHRINKAGE, Gaussian
from thyroid_us.analysis.analyzer import loaded_analyzer
from thyroid_us.datasets.data_list import SPLITS, write_data_list
from thyroid_us.training.detector_fit import DetectorFit
from thyroid_us.transforms import Fitting
from thyroid_us.transforms.outliers import fanned


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    folder = tmp_path_factory.mktemp("foreign")
    for name, pictures in foreign_pictures().items():
        for number, picture in enumerate(pictures):
            Image.fromarray(picture).save(folder / f"{name}{number}.png")
    return folder


def test_the_distance_is_mahalanobiss():
    points = torch.randn(200, 6) @ torch.randn(6, 6)
    scale = points.std(0, correction=0) + points.std(0, correction=0).mean()
    covariance = np.cov((points / scale).T, bias=True)
    inverse = np.linalg.inv(covariance + SHRINKAGE * covariance.trace() / 6 * np.eye(6))
    expected = [mahalanobis(point / scale, points.mean(0) / scale, inverse) for point in points[:5] * 3]
    np.testing.assert_allclose(Gaussian.around(points).distance(points[:5] * 3), expected, rtol=1e-3)


def test_a_stock_networks_features_are_the_last_on_its_way_down():
    assert encoder_layers(SegResNet(2), torch.rand(1, 1, 32, 32)) == [
        "down_layers.1",
        "down_layers.2",
        "up_samples.0.0",
    ]


def test_photographs_and_noise_are_not_assessed(foreign, tmp_path):
    result = command("analyze", foreign, "--output", tmp_path)
    assert result.exit_code == 0 and "Frames: 5 (5 not assessed)" in result.output
    for image in read(tmp_path / "report.json")["images"]:
        assert image["nodules"] == image["glands"] == [] and "unlike" in image["warnings"][-1]
        assert not np.asarray(Image.open(tmp_path / image["mask"])).any()


def test_other_organs_keep_their_calibration_in_each_bundle(bundle, data, tmp_path):
    run_bundle(bundle, "inference", dataset_dir=data / "dicom", output_dir=tmp_path)
    images = read(tmp_path / "report.json")["images"]
    assert len(images) == 100 and not any(image["assessed"] or image["nodules"] for image in images)
    (empty,) = (image for image in images if image["source"] == "OBXXXX1A.dcm")
    assert empty["regions"][0]["spacing_mm"] == pytest.approx([0.2623] * 2, abs=1e-4)


def test_a_run_knows_its_own_data_where_the_shipped_weights_do_not(bundle, tmp_path):
    splits = {split: [] for split in SPLITS}
    for number in range(16):
        scan = torch.tensor(Fitting((256, 256)).fit(phantom(number).pixels))[None, None] / 255
        torch.manual_seed(number % 2)  # two sector probes
        Image.fromarray((255 * fanned(scan)[0, 0]).byte().numpy()).save(tmp_path / f"{number}.png")
        Image.fromarray(np.pad(np.full((30, 40), 2, np.uint8), ((110, 116), (108, 108)))).save(
            tmp_path / f"{number}m.png"
        )
        splits[SPLITS[max(0, number // 2 - 5)]].append(
            {"image": f"{number}.png", "label": f"{number}m.png", "patient": number}
        )
    write_data_list(tmp_path / "data_list.json", splits)
    run = train(bundle, tmp_path, tmp_path / "run", **{"detector_fit#copies": DetectorFit.copies})
    unseen = [tmp_path / item["image"] for item in splits["test"]]
    assert [image.assessed for image in thyroid_us.analyze(unseen, **{ROLE[bundle]: run}).images] == [True, True]
    assert [image.assessed for image in thyroid_us.analyze(unseen).images] == [False, False]


def test_an_unassessed_picture_is_not_scored_as_clear(bundle, foreign, tmp_path):
    healthy = {"image": "noise0.png", "patient": "noise", "boxes": [], "outlined": ["nodule"]}
    write_data_list(tmp_path / "list.json", {"training": [], "validation": [], "test": [healthy]})
    run_bundle(bundle, "evaluating", dataset_dir=foreign, data_list=tmp_path / "list.json", output_dir=tmp_path / "out")
    scores = read(tmp_path / "out/summary.json")["scores"]
    assert scores["assessed"]["value"] == scores["healthy_clear"]["value"] == 0


def test_a_locator_that_declines_a_picture_does_not_veto_its_nodules(study, monkeypatch):
    expected = thyroid_us.analyze(study).images
    predict = loaded_analyzer().pipeline["finder"]["predict"]
    monkeypatch.setattr(predict, "detector", SimpleNamespace(accepts=lambda embeddings: False))
    confidences = [[own.confidence for own in image.nodules] for image in thyroid_us.analyze(study).images]
    assert any(confidences) and confidences == [[own.confidence for own in image.nodules] for image in expected]


def test_a_lost_record_is_an_error(runs, study, tmp_path):
    run = shutil.copytree(runs[OUTLINER], tmp_path / "run")
    (run / "models/familiarity.pt").unlink()
    with refused("familiarity.pt", "missing"):
        thyroid_us.analyze(study, segmentation=run)
