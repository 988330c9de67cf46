"""Boxes in a picture's own pixels."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np


class Box(NamedTuple):
    """x runs along columns; x1 and y1 are exclusive."""

    x0: int
    y0: int
    x1: int
    y1: int

    @classmethod
    def around(cls, mask: np.ndarray) -> Box:
        x, y, width, height = cv2.boundingRect(_as_bytes(mask))
        return cls(x, y, x + width, y + height)

    @classmethod
    def enclosing(cls, boxes: Iterable[Box]) -> Box:
        x0, y0, x1, y1 = zip(*boxes, strict=True)
        return cls(min(x0), min(y0), max(x1), max(y1))

    @property
    def width(self) -> int:
        return self.x1 - self.x0

    @property
    def height(self) -> int:
        return self.y1 - self.y0

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y0, self.y1), slice(self.x0, self.x1)

    @property
    def area(self) -> int:
        return self.width * self.height

    def shared_area(self, other: Box) -> int:
        width = min(self.x1, other.x1) - max(self.x0, other.x0)
        height = min(self.y1, other.y1) - max(self.y0, other.y0)
        return max(width, 0) * max(height, 0)

    def iou(self, other: Box) -> float:
        shared = self.shared_area(other)
        return shared / (self.area + other.area - shared)

    def nesting(self, other: Box) -> float:
        """The share of the smaller box that lies in the larger."""
        return self.shared_area(other) / min(self.area, other.area)

    def distance(self, point: tuple[int, int]) -> float:
        x, y = point
        return float(np.hypot(max(self.x0 - x, 0, x + 1 - self.x1), max(self.y0 - y, 0, y + 1 - self.y1)))

    def enlarged(self, factor: float) -> Box:
        x, y = round(self.width * (factor - 1) / 2), round(self.height * (factor - 1) / 2)
        return Box(self.x0 - x, self.y0 - y, self.x1 + x, self.y1 + y)

    def clipped(self, shape: tuple[int, ...]) -> Box:
        """To a picture of these (rows, columns)."""
        return Box(*np.clip(self, 0, shape[::-1] * 2).tolist())

    def shifted(self, x: int, y: int) -> Box:
        return Box(self.x0 + x, self.y0 + y, self.x1 + x, self.y1 + y)


def paint_boxes(boxes: Iterable[Box], shape: tuple[int, ...]) -> np.ndarray:
    """The union of the boxes, as a boolean mask."""
    union = np.zeros(shape, bool)
    for box in boxes:
        union[box.slices] = True
    return union


def inscribed_ellipse(box: Box) -> np.ndarray:
    """A boolean mask of the box's size that touches all four sides."""
    y, x = (np.abs(np.arange(side) - (side - 1) / 2) // 1 * 2 / side for side in (box.height, box.width))
    return np.hypot(y[:, None], x) <= 1


def components(mask: np.ndarray) -> list[np.ndarray]:
    """The connected parts of a mask, largest first. Specks under a ten-thousandth of it are dropped."""
    marked = _as_bytes(mask)
    borders, _ = cv2.findContours(marked, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    if len(borders) < 2:  # most masks have one part, and labelling is slow
        return [marked > 0] if np.count_nonzero(marked) >= mask.size / 10_000 else []
    near = Box.around(marked).slices
    count, labelled = cv2.connectedComponents(marked[near])
    labels = np.asarray(labelled, np.int32)
    # Counting part by part is quicker for a few, and would be quadratic for many.
    areas = np.bincount(labels.ravel()) if count > 8 else [np.count_nonzero(labels == own) for own in range(count)]
    kept = sorted((own for own in range(1, count) if areas[own] >= mask.size / 10_000), key=lambda own: -areas[own])
    parts = [np.zeros(mask.shape, bool) for _ in kept]
    for part, label in zip(parts, kept, strict=True):
        np.equal(labels, label, out=part[near])
    return parts


def _as_bytes(mask: np.ndarray) -> np.ndarray:
    return mask.view(np.uint8) if mask.dtype == bool else mask.astype(np.uint8, copy=False)
