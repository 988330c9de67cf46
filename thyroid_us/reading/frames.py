"""A decoded frame, and the panes of tissue in it."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from thyroid_us.errors import UnreadableFile
from thyroid_us.reading.scan_area import find_scan_area, split_panes
from thyroid_us.results import Box, Region

MAX_SIDE = 8192


@dataclass(frozen=True)
class Pane:
    """All that a network or a report may see: ``pixels`` is ``box``, black outside the scan."""

    box: Box
    pixels: np.ndarray
    region: Region

    def local(self, box: Box) -> Box:
        """A box of the source, in this pane's own pixels."""
        return box.shifted(-self.box.x0, -self.box.y0)

    def crop(self, box: Box) -> np.ndarray:
        """The pixels under a box of the source; black beyond the pane."""
        return np.asarray(Image.fromarray(self.pixels).crop(self.local(box)))


@dataclass(frozen=True)
class Frame:
    """``pixels`` is 8-bit (rows, columns) or (rows, columns, RGB). ``declared`` comes from a header."""

    pixels: np.ndarray
    index: int = 0
    study: str | None = None
    series: str | None = None
    declared: list[Region] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def regions(self) -> list[Region]:
        return self.declared or [pane.region for pane in self.panes]

    @property
    def tissue(self) -> np.ndarray:
        """The panes on black, in grey. Pictures show only this, since the rest of the screen carries names."""
        tissue = np.zeros(self.shape, np.uint8)
        for pane in self.panes:
            tissue[pane.box.slices] = pane.pixels
        return tissue

    def pane_at(self, box: Box) -> Pane:
        return max(self.panes, key=lambda pane: pane.box.shared_area(box))

    @cached_property
    def panes(self) -> list[Pane]:
        grey = self.pixels if self.pixels.ndim == 2 else cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY)
        panes = []
        for region in self.declared or [Region(Box(0, 0, grey.shape[1], grey.shape[0]))]:
            view = grey[region.box.slices]
            area = find_scan_area(view)
            if not area.any():
                continue
            scan = view * area
            boxes = [Box.around(area)] if len(self.declared) > 1 else split_panes(scan, Box.around(area))
            for box in boxes:
                placed = box.shifted(region.box.x0, region.box.y0)
                panes.append(Pane(placed, scan[box.slices], region if self.declared else Region(placed)))
        return panes


def check_size(rows: int, columns: int) -> None:
    if not 0 < min(rows, columns) <= max(rows, columns) <= MAX_SIDE:
        raise UnreadableFile(f"it claims {columns} x {rows} pixels; the limit is {MAX_SIDE} a side")


def to_bytes(values: np.ndarray) -> np.ndarray:
    """Stretch deeper grey values over 8 bits, since they rarely fill their range."""
    if values.dtype == np.uint8:
        return values
    values = values.astype(np.float32) - min(0.0, float(values.min()))
    return np.rint(values * (255 / max(float(values.max()), 1.0))).astype(np.uint8)
