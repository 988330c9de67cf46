import cv2
import numpy as np
import pytest
import torch
from monai import transforms
from scipy import ndimage
from torchvision import ops

from thyroid_us.reading import Frame
from thyroid_us.results import Box, Nodule, Region, components, inscribed_ellipse, paint_boxes
from thyroid_us.transforms import (
    BoxBatch,
    BoxInferer,
    Chain,
    DrawMarks,
    Fitd,
    KeepConfidentd,
    Measured,
    MergeBoxesd,
    NoduleViews,
    Outlined,
    RandMoveProbed,
    Restored,
    SplitPanesd,
)
from thyroid_us.transforms.drawn_nodules import DrawNodules
from thyroid_us.transforms.outlining import reported

STOCK_MOVES = {
    "none": [],
    "resized": [transforms.Resized("image", (240, 224), mode="bilinear")],
    "turned": [
        transforms.Flipd("image", 1),
        transforms.Rotate90d("image"),
        transforms.SpatialPadd("image", (211, 170)),
    ],
    "cropped": [transforms.SpatialCropd("image", roi_start=(1, 0), roi_end=(160, 190)), transforms.Flipd("image", 0)],
}
SEEDS = range(20)


def random_box(random, rows, columns, least=1):
    x0, y0 = int(random.integers(columns - least + 1)), int(random.integers(rows - least + 1))
    return Box(x0, y0, int(random.integers(x0 + least, columns + 1)), int(random.integers(y0 + least, rows + 1)))


def bright_box_on_a_screen(random, spacing=None):
    """A frame whose scan lies off-centre and holds one bright box."""
    rows, columns, top, left = map(int, (*random.integers(120, 420, 2), *random.integers(10, 90, 2)))
    pane = Box(left, top, left + columns, top + rows)
    box = random_box(random, rows - 20, int(columns * 0.4), least=25).shifted(left + 5, top + 10)
    pixels = np.zeros((pane.y1 + 30, pane.x1 + 50), np.uint8)
    pixels[pane.slices] = random.integers(20, 60, (rows, columns))
    pixels[box.slices] += 170
    return Frame(pixels, declared=[Region(pane, spacing)]), box


@pytest.mark.parametrize("seed", SEEDS)
def test_boxes_agree_with_their_masks_and_torchvision(seed):
    random = np.random.default_rng(seed)
    one, other = random_box(random, 30, 50), random_box(random, 30, 50)
    assert Box.around(paint_boxes([one], (30, 50))) == one
    assert Box.around(inscribed_ellipse(one)) == (0, 0, one.width, one.height)
    assert one.iou(other) == pytest.approx(float(ops.box_iou(torch.tensor([one]), torch.tensor([other]))))


@pytest.mark.parametrize("moves", STOCK_MOVES)
@pytest.mark.parametrize("keep_aspect", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_outlines_and_boxes_return_to_the_sources_pixels(seed, keep_aspect, moves):
    frame, box = bright_box_on_a_screen(np.random.default_rng(seed), spacing=(0.1, 0.3))
    (sample,) = Chain([SplitPanesd(), Fitd((160, 192), keep_aspect), STOCK_MOVES[moves]])({"scan": frame})
    image = torch.tensor(np.asarray(sample["image"]))
    bright, sample["in_distribution"] = ((image.float() - 40) / 170).clamp(0, 1), True

    outline = Chain([Restored(), Outlined(["gland", "nodule"], 0.5, 0.5, 0.0), Measured(0.5, 0.5)])
    findings = outline([sample | {"pred": torch.cat([1 - bright, 0 * bright, bright])}])["findings"]
    (nodule,) = findings.nodules
    assert np.abs(np.subtract(nodule.box, box)).max() <= 1
    assert Box.around(findings.mask == 2) == nodule.box
    assert (*np.min(nodule.outline, 0), *np.max(nodule.outline, 0) + 1) == nodule.box
    assert nodule.aspect_ratio == pytest.approx(3 * nodule.box.height / nodule.box.width, abs=1e-3)

    def locate_brightness(images):
        return torch.tensor([[*Box.around(own[0].numpy() > 127), 0.9] for own in images])[..., None]

    (proposals,) = BoxInferer(mirror=True)(image[None], locate_brightness)
    (located,) = Chain([MergeBoxesd(0.5), KeepConfidentd(0.5)])([sample | {"pred": proposals}])["candidates"]
    assert np.abs(np.subtract(located.box, box)).max() <= 2


@pytest.mark.parametrize("seed", SEEDS)
def test_the_classifiers_crop_is_centred_on_the_box(seed):
    frame, box = bright_box_on_a_screen(np.random.default_rng(seed))
    views, ratio = NoduleViews((60, 60), margin=0, enlarge=1.5)(frame, [box])
    assert np.abs(np.subtract(Box.around(views[0, 0].numpy() > 125), (15, 15, 75, 75))).max() <= 2
    assert ratio == pytest.approx(box.height / box.width, abs=1e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_axes_are_those_of_a_turned_ellipse_under_any_spacing(seed):
    random = np.random.default_rng(seed)
    spacing, angle = tuple(random.uniform(0.05, 0.2, 2)), random.uniform(0, np.pi)
    long, short = random.uniform(16, 30), random.uniform(6, 12)
    x, y = np.meshgrid(*(np.arange(-16, 16, step) for step in spacing))
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    nodule = Nodule.outlined(
        np.hypot(along / long, across / short) < 0.5, (7, 9), 1.0, Region(Box(0, 0, 1, 1), spacing)
    )
    assert (nodule.long_axis_mm, nodule.short_axis_mm) == pytest.approx((long, short), abs=0.25)
    assert nodule.area_mm2 == pytest.approx(np.pi / 4 * long * short, rel=0.01)
    one, other = (np.subtract(*axis) * spacing for axis in (nodule.long_axis, nodule.short_axis))
    assert abs(one @ other) < 0.002 * long * short
    assert np.mean(nodule.long_axis, 0) == pytest.approx(np.mean(np.reshape(nodule.box, (2, 2)), 0), abs=4)


def test_augmented_boxes_stay_on_their_nodules():
    image = torch.zeros(1, 80, 80)
    image[:, 25:45, 15:50] = 1
    move = RandMoveProbed((64, 64), (0.7, 1.1), stretch=0.3, rotate=0.3, bend=0.03)
    samples = move.together([{"image": image, "label": 2 * image, "soft_label": image.repeat(2, 1, 1)}] * 32)
    images, _, (boxes, _), _ = BoxBatch()(torch.utils.data.default_collate(samples), "cpu")
    assert len({tuple(own[0].tolist()) for own in boxes}) > 20
    for image, own in zip(images, boxes, strict=True):
        assert own.tolist() == [list(Box.around(image[0].numpy() > 0.5))]


def test_nodules_are_drawn_only_into_known_glands():
    batch = torch.zeros(16, 3, 96, 96)
    batch[:, 0], batch[:, 1, 20:60, 30:80] = 0.5, 1
    drawn = DrawNodules(healthy=1.0, nodular=0.0)(batch, torch.arange(16) > 0)
    torch.testing.assert_close(drawn[0], batch[0])
    nodules = drawn[1:, 2] > 0.5
    assert nodules.flatten(1).any(1).all()
    assert (drawn[1:, 1][nodules] == 1).all() and drawn[1:, 0][nodules].mean() < 0.4


def test_drawn_calipers_are_thin_and_leave_the_targets():
    torch.manual_seed(0)
    batch = torch.full((64, 3, 160, 128), 0.3)
    batch[:, 2] = torch.from_numpy(cv2.ellipse(np.zeros((160, 128)), (50, 70), (30, 20), 0, 0, 360, 1, -1))
    marked = DrawMarks(1.0)(batch)
    inked = marked[:, 0] > 0.3
    share = inked.float().mean((1, 2))
    assert torch.equal(marked[:, 1:], batch[:, 1:]) and 0 < share.min() <= share.max() < 0.01
    assert not inked[:, [70, 70, 50, 90], [20, 80, 50, 50]].all(1).any()  # a network would learn to follow them


def test_a_vague_border_makes_an_outline_doubtful_and_a_neighbour_does_not():
    frame = Frame(np.random.default_rng(0).integers(20, 200, (200, 200), np.uint8))
    (pane,) = frame.panes

    def nodule(blur, *others):
        probability = paint_boxes([Box(60, 60, 120, 120), *others], pane.pixels.shape).astype(np.float32)
        planes = torch.tensor(np.array([0 * probability] * 2 + [cv2.blur(probability, (blur, blur))]))
        sample = {"scan": frame, "pane": pane, "in_distribution": True, "pred": planes}
        return Measured(0.5, 0.5, review=0.9)(Outlined(["nodule"], 0.5, 0.5, 0.0)([sample]))["findings"].nodules[0]

    assert [(own.confidence, own.doubtful) for own in (nodule(1), nodule(1, Box(125, 60, 150, 100)))] == [
        (1, False)
    ] * 2
    assert nodule(25).doubtful and 0.7 < nodule(25).confidence < nodule(9).confidence


@pytest.mark.parametrize(
    ("confidences", "areas", "kept"),
    [
        ([0.9, 0.7, 0.8], [0.001, 0.5, 0.5], [0, 2]),
        ([0.65, 0.7], [0.5, 0.02], [1]),
        ([0.7], [0.005], []),
        ([0.5], [0.5], []),
        ([], [], []),
    ],
)
def test_a_possible_nodule_is_reported_only_alone_and_if_it_is_no_speck(confidences, areas, kept):
    assert reported(confidences, areas, confidence=0.8, possible=0.6, possible_area=0.01) == kept


@pytest.mark.parametrize("seed", range(60))
def test_components_are_scipys_largest_first(seed):
    """With holes, islands in them, specks, and parts at the border."""
    random = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(random.normal(size=random.integers(1, 260, 2)), random.choice([0.6, 3, 40]))
    mask = field > np.quantile(field, random.choice([0, 0.1, 0.5, 0.9, 0.9999, 1]))
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    areas = np.bincount(labels.ravel())
    kept = [own for own in range(1, count + 1) if areas[own] >= mask.size / 10_000]
    for given in (mask, 2 * mask.astype(np.uint8), np.asfortranarray(mask), np.pad(mask, 1)[1:-1, 1:-1]):
        found = [(labels[part][0], part) for part in components(given)]
        assert sorted(label for label, _ in found) == kept and all(
            (part == (labels == own)).all() for own, part in found
        )
        assert (np.diff([areas[label] for label, _ in found]) <= 0).all()
