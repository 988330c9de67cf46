"""Outlines from a box or clicks."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from support import BRIEF, OUTLINER, phantom, read, refused, run_bundle, saved

import thyroid_us
from thyroid_us.datasets.phantom_studies import as_dicom, on_screen
from thyroid_us.evaluation.scores import dice
from thyroid_us.reading import Frame, Pane
from thyroid_us.results import Box, Region, components, inscribed_ellipse
from thyroid_us.transforms import (
    Findings,
    Fitting,
    Hint,
    OutlineHintsd,
    RandHintd,
    RestoreWindowd,
    ZoomToHintsd,
    follow_hint,
)
from thyroid_us.transforms.drawn_hints import clicks_in, loosened

SCAN = phantom(4, (0.08, 0.12))
NODULE = on_screen(SCAN.mask) == 2
BOX = Box.around(NODULE)
CENTRE = (BOX.x0 + BOX.x1) // 2, (BOX.y0 + BOX.y1) // 2


@pytest.fixture(scope="module")
def still(tmp_path_factory):
    return saved(as_dicom([SCAN], "p"), tmp_path_factory.mktemp("hints") / "still.dcm")


@pytest.mark.parametrize(
    "hint",
    [
        {"box": [BOX.x0 - 9.5, BOX.y0 + 3, BOX.x1 - 6, BOX.y1 + 5]},
        {"inside": [CENTRE]},
        {"inside": np.array([CENTRE]), "outside": [(BOX.x0 - 8, CENTRE[1])]},
        {"outside": [(BOX.x0 - 8, CENTRE[1])]},
    ],
    ids=["box", "click", "clicks", "outside alone"],
)
def test_a_hint_gives_the_nodule_measured_and_rated(still, hint):
    image = thyroid_us.outline(still, **hint)
    (nodule,) = image.nodules
    assert image.assessed and dice(image.mask == 2, NODULE) > 0.92 and Box.around(image.mask == 2) == nodule.box
    assert (nodule.width_mm, nodule.height_mm) == pytest.approx((BOX.width * 0.08, BOX.height * 0.12), rel=0.07)
    assert nodule.label in ("benign", "indeterminate", "malignant") and 0 <= nodule.probability <= 1


@pytest.mark.parametrize(
    ("hint", "placed"),
    [
        (Hint(inside=[CENTRE]), True),
        (Hint(BOX.enlarged(1.2)), True),
        (Hint(inside=[CENTRE, (BOX.x0 - 9, BOX.y0)]), False),
        (Hint(BOX, outside=[CENTRE]), False),
        (Hint(BOX.enlarged(0.5)), False),
    ],
)
def test_the_segmentation_helps_only_where_the_hint_does_not_contradict_it(hint, placed):
    asked = []
    follow_hint(lambda sample: asked.append(sample) or {"findings": Findings(None, [])}, None, hint, NODULE * 0.9)
    assert ("prior" in asked[0], asked[0]["hints"][0].focus) == ((True, BOX) if placed else (False, None))


def test_a_hint_belongs_to_its_frame(tmp_path):
    frames = [replace(SCAN, pixels=np.roll(SCAN.pixels, shift, axis=1)) for shift in (0, 60)]
    cine = saved(as_dicom(frames, "p"), tmp_path / "cine.dcm")
    image = thyroid_us.outline(cine, inside=[(CENTRE[0] + 60, CENTRE[1])], frame=1)
    assert image.frame == 1 and dice(image.mask == 2, np.roll(NODULE, 60, axis=1)) > 0.9


def test_an_unfamiliar_picture_is_outlined_but_not_rated(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(300, 400), dtype=np.uint8)).save(tmp_path / "a.png")
    image = thyroid_us.outline(tmp_path / "a.png", box=[100, 100, 180, 160])
    assert not image.assessed and [(own.label, own.width_mm) for own in image.nodules] == [(None, None)]


@pytest.mark.parametrize(
    ("hint", "cause"),
    [
        ({}, "give a box"),
        ({"box": [90, 90, 80, 120]}, "x0 < x1"),
        ({"box": [1, 2, 3]}, "is not [x0, y0, x1, y1]"),
        ({"box": [0, 0, np.nan, 9]}, "is not [x0, y0, x1, y1]"),
        ({"box": [0, 0, 8, 8]}, "outside the scan"),
        ({"inside": CENTRE}, "a list of (x, y)"),
        ({"inside": [(5, 9000)]}, "(5, 9000) is not within"),
        ({"inside": [CENTRE], "outside": [CENTRE]}, "both inside and outside"),
        ({"inside": [CENTRE] * 201}, "the limit is 200"),
    ],
)
def test_a_wrong_hint_names_its_cause(still, hint, cause):
    with refused("still.dcm", cause):
        thyroid_us.outline(still, **hint)


@pytest.mark.parametrize("seed", range(40))
def test_clicks_are_obeyed_whatever_the_network_says(seed):
    random, scan = np.random.default_rng(seed), Frame(SCAN.pixels)
    box = loosened(Box.around(SCAN.mask == 2), 0.3, random)
    near = np.zeros(scan.shape, bool)
    near[box.enlarged(1.3).clipped(scan.shape).slices] = True
    first, *others = dict.fromkeys(clicks_in(near, 6, random))
    hint = Hint(box, [first, *others[:2]], others[2:])
    guess = torch.nn.functional.interpolate(torch.rand(1, 1, 5, 5) * random.random(), 64, mode="bilinear")
    (sample,) = ZoomToHintsd((64, 64))({"scan": scan, "hints": [hint]})
    findings = OutlineHintsd()([RestoreWindowd()(sample | {"pred": guess[0]})])["findings"]
    assert all(findings.mask[y, x] == 2 for x, y in hint.inside)
    assert not any(findings.mask[y, x] for x, y in hint.outside)
    assert [Box.around(part) for part in components(findings.mask)] == [own.box for own in findings.nodules]


@pytest.mark.parametrize("seed", range(10))
def test_hints_lie_on_the_pixels_that_they_name(seed):
    random, place = np.random.default_rng(seed), Box(30, 50, 330, 250)
    box = loosened(Box(120, 100, 200, 160), 0.3, random)
    pixels = np.zeros((place.height, place.width), np.uint8)
    pixels[box.shifted(-30, -50).slices] = 255
    hint = Hint(box, [(box.x0, box.y0)], [(box.x1 - 1, box.y1 - 1)])
    picture, boxed, *clicks = hint.planes(Pane(place, pixels, Region(place)), Fitting((48, 64)))
    assert np.abs(picture.astype(int) - boxed).max() < 8
    corners = [np.unravel_index(plane.argmax(), plane.shape)[::-1] for plane in clicks]
    assert np.abs(np.ravel(corners) - np.subtract(Box.around(picture > 127), (0, 0, 1, 1))).max() <= 1


def test_drawn_hints_and_targets_move_with_the_picture():
    box, pixels = Box(60, 30, 130, 70), np.zeros((150, 240), np.uint8)
    pixels[box.slices] = 255 * (oval := inscribed_ellipse(box))
    for _ in range(40):
        sample = RandHintd((64, 64), 0.4, 0.4, 0.3)({"nodules": [(pixels, box, oval)]})
        picture, _, inside, _ = sample["image"].numpy()
        assert dice(picture > 127, sample["label"][0].numpy() == 2) > 0.95
        assert not inside.any() or sample["soft_label"][1].numpy()[inside > 150].any()


def test_a_run_of_the_hinted_config_outlines(phantoms, still, tmp_path):
    run, settings = tmp_path, BRIEF | {"start_from": "shipped", "image_size": (96, 96)}
    run_bundle(OUTLINER, "training", ["hinted.json"], dataset_dir=phantoms, output_dir=run, **settings)
    assert read(run / "configs/metadata.json")["image_size"] == [96, 96]
    own, shipped = (thyroid_us.outline(still, BOX, hinted=hinted).mask == 2 for hinted in (run, None))
    assert dice(own, NODULE) > 0.85 and (own != shipped).any()
    with refused("thyroid_segmentation is needed"):
        thyroid_us.analyze(still, segmentation=run)
