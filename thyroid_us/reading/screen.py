"""Where a screen shows tissue, and where text. ``benchmarks/screens.py`` trains the network on generated screens."""

from functools import cache, cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch.nn.utils import fuse_conv_bn_eval

from custom_nets.screen_net import ScreenNet
from thyroid_us.results import Box

LONGEST_SIDE, CELL = 512, 8
SURE_TEXT, POSSIBLE_TEXT = 0.35, 0.08
# A caliper's number or a calcification is narrower than any name.
SHORTEST_WORD = 3
THUMBNAIL_SIDE = 160


class ScreenMap:
    """Probabilities for each cell of a coarse grid over the picture."""

    def __init__(self, grey: np.ndarray):
        self.shape = grey.shape
        columns, rows = (max(2, round(side * LONGEST_SIDE / max(grey.shape) / CELL)) for side in grey.shape[::-1])
        small = cv2.resize(grey, (CELL * columns, CELL * rows), interpolation=cv2.INTER_AREA)
        with torch.inference_mode():
            self.tissue, self._text = _network()(torch.from_numpy(small)[None, None] / 255)[0].sigmoid().numpy()
        if max(grey.shape) < THUMBNAIL_SIDE:  # it shows no speckle to judge by
            self.tissue = np.full_like(self.tissue, 0.5)

    def tissue_from(self, probability: float) -> np.ndarray:
        """A mask of the picture's size."""
        return cv2.resize((255 * self.tissue).astype(np.uint8), self.shape[::-1]) > 255 * probability

    @cached_property
    def words(self) -> list[Box]:
        """The cells with text, as a box for each run in a row."""
        possible = cv2.morphologyEx((self._text > POSSIBLE_TEXT).view(np.uint8), cv2.MORPH_CLOSE, np.ones((1, 3)))
        _, parts, stats, _ = cv2.connectedComponentsWithStats(possible)
        sure = [
            own for own in np.unique(parts[self._text > SURE_TEXT]) if stats[own, cv2.CC_STAT_WIDTH] >= SHORTEST_WORD
        ]
        rows, edges = np.nonzero(np.diff(np.isin(parts, sure), prepend=False, append=False))
        runs = np.stack([edges[::2] - 1, rows[::2] - 0.3, edges[1::2] + 1, rows[::2] + 1.3], axis=1)
        runs *= np.divide(self.shape, self._text.shape)[[1, 0, 1, 0]]
        return [Box(*own).clipped(self.shape) for own in runs.round().astype(int).tolist()]


@cache
def _network() -> ScreenNet:
    with torch.device("meta"):  # so that no random numbers are drawn
        network = ScreenNet()
    network.load_state_dict(torch.load(Path(__file__).with_name("screen_net.pt"), weights_only=True), assign=True)
    blocks: list[Any] = list(network.eval())
    for block in blocks[:-1]:
        block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), torch.nn.Identity()
    return network.to(memory_format=torch.channels_last)
