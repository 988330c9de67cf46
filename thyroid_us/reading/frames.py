"""A decoded frame, and the panes of tissue in it."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from thyroid_us.errors import UnreadableFile
from thyroid_us.reading.scan_area import find_scan_area
from thyroid_us.reading.screen import ScreenMap
from thyroid_us.reading.seams import split_panes
from thyroid_us.results import Box, Region, paint_boxes

MAX_SIDE = 8192
MAX_FRAMES = 20_000
POSSIBLE_TISSUE, SURE_TISSUE = 0.35, 0.9
STRAY_TISSUE_SHARE = 0.08
EDGE_SHARE = 0.012  # of a pane's side: outlines stop about that far short of an edge that they reach
HIDDEN_LEVEL = 40


@dataclass(frozen=True)
class Pane:
    """All that a network may see: ``pixels`` is ``box``, black outside the scan, whose mask is ``scanned``."""

    box: Box
    pixels: np.ndarray
    region: Region
    scanned: np.ndarray | None = None

    def cuts_off(self, part: np.ndarray) -> bool:
        """Whether that mask of the pane reaches the end of the scan."""
        margin = max(2, round(EDGE_SHARE * self.box.area**0.5))
        x0, y0, x1, y1 = Box.around(part)
        if min(x0, y0, self.box.width - x1, self.box.height - y1) < margin:
            return True
        near = Box(x0 - margin, y0 - margin, x1 + margin, y1 + margin).slices
        reach = cv2.dilate(part[near].astype(np.uint8), np.ones((2 * margin + 1,) * 2, np.uint8))
        return self.scanned is not None and bool((reach > self.scanned[near]).any())

    def local(self, box: Box) -> Box:
        """A box of the source, in this pane's own pixels."""
        return box.shifted(-self.box.x0, -self.box.y0)

    def crop(self, box: Box) -> np.ndarray:
        """The pixels under a box of the source; black beyond the pane."""
        return np.asarray(Image.fromarray(self.pixels).crop(self.local(box)))


@dataclass(frozen=True)
class Frame:
    """``pixels`` is 8-bit (rows, columns) or (rows, columns, RGB). ``declared`` comes from a header.

    ``pixel_aspect`` is a pixel's height over its width. ``insets`` are small pictures of another scale over the scan.
    ``shown_name`` is its file's name for pages.
    """

    pixels: np.ndarray
    index: int = 0
    study: str | None = None
    series: str | None = None
    declared: list[Region] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    study_date: str | None = None
    pixel_aspect: float = 1.0
    insets: list[Box] = field(default_factory=list)
    shown_name: str | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @cached_property
    def grey(self) -> np.ndarray:
        return self.pixels if self.pixels.ndim == 2 else cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY)

    @property
    def regions(self) -> list[Region]:
        return self._declared() or [pane.region for pane in self.panes]

    @cached_property
    def tissue(self) -> np.ndarray:
        """The panes on black, in grey, with any text on them covered. Pictures show only this: text may be a name."""
        tissue = np.zeros(self.shape, np.uint8)
        for pane in self.panes:
            (shown := tissue[pane.box.slices])[:] = pane.pixels
            for word in (pane.local(own).clipped(shown.shape).slices for own in self.screen.words):
                shown[word][pane.scanned is None or pane.scanned[word]] = HIDDEN_LEVEL
        tissue.flags.writeable = False
        return tissue

    def named(self, shown_name: str) -> Frame:
        """Unlike ``replace``, it keeps the panes that were found."""
        named = copy(self)
        object.__setattr__(named, "shown_name", shown_name)
        return named

    def shown(self, box: Box) -> np.ndarray:
        """The ``tissue`` under a box, which may overhang."""
        return np.asarray(Image.fromarray(self.tissue).crop(box))

    @cached_property
    def screen(self) -> ScreenMap:
        return ScreenMap(self.grey)

    def has_tissue_outside(self, boxes: list[Box]) -> bool:
        tissue = self.screen.tissue_from(SURE_TISSUE)
        whole = np.count_nonzero(tissue)
        for box in boxes:
            tissue[box.slices] = False
        return bool(np.count_nonzero(tissue) > STRAY_TISSUE_SHARE * whole)

    def pane_at(self, box: Box) -> Pane:
        return max(self.panes, key=lambda pane: pane.box.shared_area(box))

    @cached_property
    def panes(self) -> list[Pane]:
        grey, possible, panes = self.grey, self.screen.tissue_from(POSSIBLE_TISSUE), []
        for word in self.screen.words:
            possible[word.slices] = False
        for region in self._declared() or [Region(Box(0, 0, *self.shape[::-1]), None, self.pixel_aspect)]:
            view = region.box.slices
            area = find_scan_area(grey[view], possible[view], bool(self.declared))
            if self.insets:
                area &= ~paint_boxes(self.insets, self.shape)[view]
            if not area.any():
                continue
            scan = grey[view] * area
            for box in [Box.around(area)] if len(self.declared) > 1 else split_panes(scan, Box.around(area)):
                placed = box.shifted(*region.box[:2])
                own = region if self.declared else replace(region, box=placed)
                panes.append(Pane(placed, scan[box.slices], own, area[box.slices]))
        return panes

    def _declared(self) -> list[Region]:
        return [own if own.spacing_mm else replace(own, pixel_aspect=self.pixel_aspect) for own in self.declared]


def chosen_frames(rows: int, columns: int, count: int = 1, only: int | None = None) -> range:
    """All of a file's frames or ``only`` one, if what its header claims is within the limits."""
    if not 0 < min(rows, columns) <= max(rows, columns) <= MAX_SIDE:
        raise UnreadableFile(f"it claims {columns} x {rows} pixels; the limit is {MAX_SIDE} a side")
    if not 0 < count <= MAX_FRAMES:
        raise UnreadableFile(f"it claims {count} frames; the limit is {MAX_FRAMES}")
    if only is None:
        return range(count)
    if only not in range(count):
        raise UnreadableFile(f"it has no frame {only}; its {count} frames are counted from 0")
    return range(only, only + 1)
