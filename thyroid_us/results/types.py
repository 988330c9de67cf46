"""What an analysis returns. Field names are those of ``report.json``; unknown values are None."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import cv2
import numpy as np

from thyroid_us.results.geometry import Box


class Tissue(IntEnum):
    """The values of a mask."""

    BACKGROUND = 0
    GLAND = 1
    NODULE = 2


@dataclass(frozen=True)
class Region:
    """One pane of tissue. ``spacing_mm`` is (x, y)."""

    box: Box
    spacing_mm: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class HeatMap:
    """Grad-CAM for the positive class: coarse ``values`` that span ``box``, which may overhang the picture."""

    box: Box
    values: np.ndarray


@dataclass(frozen=True)
class Nodule:
    """``confidence`` says how sure the finding is; ``probability`` and ``label`` are its rating.

    ``outline`` lists the (x, y) corners of the polygon through its outermost pixels.
    """

    id: int
    box: Box
    confidence: float
    width_mm: float | None
    height_mm: float | None
    aspect_ratio: float
    probability: float | None = None
    label: str | None = None
    outline: list[tuple[int, int]] | None = field(default=None, repr=False)
    heat_map: HeatMap | None = field(default=None, repr=False, compare=False)

    @classmethod
    def measured(cls, box: Box, confidence: float, region: Region) -> "Nodule":
        """Its id is 0 until the tracker gives it one."""
        x, y = region.spacing_mm or (1.0, 1.0)
        width, height = box.width * x, box.height * y
        width_mm, height_mm = (round(width, 1), round(height, 1)) if region.spacing_mm else (None, None)
        return cls(0, box, round(confidence, 3), width_mm, height_mm, round(height / width, 3))


@dataclass(frozen=True)
class ImageResult:
    """One frame. Where ``assessed`` is false, an empty ``nodules`` means nothing."""

    source: str
    study: str | None
    series: str | None
    frame: int
    assessed: bool
    rows: int
    columns: int
    regions: list[Region]
    nodules: list[Nodule]
    warnings: list[str]
    mask_png: bytes | None = field(repr=False)

    @property
    def mask(self) -> np.ndarray | None:
        """(rows, columns) of ``Tissue`` values, kept compressed. None only from the locator alone."""
        if self.mask_png is None:
            return None
        return np.asarray(cv2.imdecode(np.frombuffer(self.mask_png, np.uint8), cv2.IMREAD_UNCHANGED))


@dataclass(frozen=True)
class Skipped:
    """A file without results: ``unreadable``, or plainly not B-mode ultrasound."""

    source: str
    reason: str
    unreadable: bool = False


@dataclass
class Report:
    models: dict[str, dict[str, Any]]
    images: list[ImageResult] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    @property
    def rating(self) -> dict[str, Any] | None:
        """What the nodules' ratings mean and their measured AUC; None if nodules are not rated."""
        return self.models.get("diagnosis", {}).get("rating")
