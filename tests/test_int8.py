"""Integer convolutions against PyTorch's exact ones."""

from dataclasses import replace

import pytest
import torch
from support import LOCATOR, OUTLINER, ROOT
from torch import nn

import thyroid_us
from thyroid_us.analysis.analyzer import Analyzer
from thyroid_us.analysis.joining import Join
from thyroid_us.bundles.int8 import Int8Convolution
from thyroid_us.datasets.data_list import DataList
from thyroid_us.evaluation.scores import dice
from thyroid_us.reading import read_frame
from thyroid_us.results import Tissue

GEOMETRIES = [
    {},
    {"stride": 2, "padding": 1},
    {"dilation": 4, "padding": 4, "bias": False},
    {"groups": 2, "padding": 1},
]
INPUTS = {"after a ReLU": torch.relu, "signed": lambda x: x + 0.7, "negative": lambda x: -x.abs(), "huge": torch.exp}


@pytest.mark.parametrize("geometry", GEOMETRIES)
@torch.inference_mode()
def test_it_agrees_with_the_exact_convolution(geometry):
    layer = nn.Conv2d(64, 48, 3, **geometry)
    layer.weight *= torch.logspace(-3, 3, 48)[:, None, None, None]
    layer.weight[5] = 0
    rounded = Int8Convolution(layer)
    for name, change in INPUTS.items():
        for shape in ((1, 64, 40, 33), (3, 64, 36, 50)):
            for layout in (torch.contiguous_format, torch.channels_last):
                x = change(torch.empty(shape).uniform_(-2, 2)).contiguous(memory_format=layout)
                errors = (rounded(x) - (exact := layer(x))).square().sum((0, 2, 3)).sqrt()
                # Rounding is coarser where the input's mean is most of it, but stays within the input's size.
                reach = layer.weight.flatten(1).norm(dim=1) * x.square().mean().sqrt() * exact[:, 0].numel() ** 0.5
                assert errors.any() and (errors <= 0.03 * reach + 1e-6).all(), name
    torch.testing.assert_close(rounded(0 * x), layer(0 * x))


@torch.inference_mode()
def test_the_largest_products_do_not_saturate():
    layer, x = nn.Conv2d(64, 64, 3), torch.full((1, 64, 20, 20), 3.0)
    layer.weight[:] = 0.5
    torch.testing.assert_close(Int8Convolution(layer)(x), layer(x), rtol=1e-4, atol=0)


def real_pictures(data):
    return [item["image"] for item in DataList(data, ROOT / "data_lists/thyroid.json").items("validation")[::24]]


def test_the_shipped_join_finds_what_it_finds_in_fp32(data):
    paths, join = real_pictures(data), Join.of(OUTLINER, LOCATOR)
    exact = Analyzer(device="cpu", join=replace(join, settings={**join.settings, "int8": False, "amp": False}))
    overlaps, shifts = [], []
    for path, image in zip(paths, thyroid_us.analyze(paths, device="cpu").images, strict=True):
        expected = exact("", read_frame(data / path))
        if image.nodules or expected.nodules:
            overlaps.append(dice(image.mask == Tissue.NODULE, expected.mask == Tissue.NODULE))
            pairs = zip(image.nodules[:1], expected.nodules, strict=False)
            shifts += [abs(one.probability - other.probability) for one, other in pairs]
    assert len(overlaps) > 20 and 0.97 < sum(overlaps) / len(overlaps) < 1 and sum(shifts) / len(shifts) < 0.02


def test_a_picture_gives_the_same_alone_and_among_others_on_any_cores(data):
    """Rounding would magnify the last digits in which threads may differ."""
    paths, before = real_pictures(data)[::3], torch.get_num_threads()
    expected = thyroid_us.analyze(paths, device="cpu").images
    try:
        for threads in (2, 5):
            torch.set_num_threads(threads)
            for path, image in zip(paths, expected, strict=True):
                (alone,) = thyroid_us.analyze(path, device="cpu").images
                assert (alone.nodules, alone.mask_png) == (image.nodules, image.mask_png)
    finally:
        torch.set_num_threads(before)
