"""What an analysis returns. Field names are those of ``report.json``; unknown values are None."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from io import BytesIO
from typing import Any

import cv2
import numpy as np
from PIL import Image

from thyroid_us.results.geometry import Box
from thyroid_us.results.measuring import Caliper, axes, length


class Tissue(IntEnum):
    """The values of a mask."""

    BACKGROUND = 0
    GLAND = 1
    NODULE = 2


@dataclass(frozen=True)
class Region:
    """One pane of tissue. ``spacing_mm`` is (x, y). Without it, ``pixel_aspect`` is a pixel's height over its width."""

    box: Box
    spacing_mm: tuple[float, float] | None = None
    pixel_aspect: float = 1.0

    @property
    def steps(self) -> tuple[float, float]:
        """A pixel's sides: in millimetres, or else in its own width."""
        return self.spacing_mm or (1.0, self.pixel_aspect)

    def size_mm(self, box: Box) -> tuple[float, float] | tuple[None, None]:
        if self.spacing_mm is None:
            return None, None
        return round(box.width * self.spacing_mm[0], 1), round(box.height * self.spacing_mm[1], 1)


def shared_spacing(regions: Iterable[Region]) -> tuple[float, float] | None:
    """The spacing of a whole picture, which it has only if all its regions agree."""
    spacings = {region.spacing_mm for region in regions}
    return spacings.pop() if len(spacings) == 1 else None


@dataclass(frozen=True)
class Gland:
    """A connected piece of thyroid, with the nodules in it. If ``cut_off``, it runs out of the scan."""

    box: Box
    width_mm: float | None
    depth_mm: float | None
    cut_off: bool


@dataclass(frozen=True, eq=False)
class HeatMap:
    """Grad-CAM for the positive class: coarse ``values`` that span ``box``, which may overhang the picture."""

    box: Box
    values: np.ndarray


@dataclass(frozen=True)
class Nodule:
    """``confidence`` says how sure the finding is; ``probability`` and ``label`` are its rating.

    ``outline`` lists the (x, y) corners of the polygon through its outermost pixels. The axes are the
    ends of two calipers. The locator alone gives neither. If ``cut_off``, it runs out of the scan: its sizes are
    then lower bounds, and it has no ``aspect_ratio``.
    """

    id: int
    box: Box
    confidence: float
    width_mm: float | None
    height_mm: float | None
    aspect_ratio: float | None
    probability: float | None = None
    label: str | None = None
    outline: list[tuple[int, int]] | None = field(default=None, repr=False)
    heat_map: HeatMap | None = field(default=None, repr=False, compare=False)
    long_axis: Caliper | None = field(default=None, repr=False)
    short_axis: Caliper | None = field(default=None, repr=False)
    long_axis_mm: float | None = None
    short_axis_mm: float | None = None
    area_px: int | None = None
    area_mm2: float | None = None
    doubtful: bool | None = None
    cut_off: bool = False

    @classmethod
    def measured(cls, box: Box, confidence: float, region: Region) -> Nodule:
        """Its id is 0 until the tracker gives it one."""
        x, y = region.steps
        width_mm, height_mm = region.size_mm(box)
        return cls(0, box, round(confidence, 3), width_mm, height_mm, round(box.height * y / (box.width * x), 3))

    @classmethod
    def outlined(cls, part: np.ndarray, corner: tuple[int, int], confidence: float, region: Region) -> Nodule:
        """The nodule that fills ``part``, a connected mask whose top left pixel lies at ``corner``."""
        borders, _ = cv2.findContours(part.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=corner)
        border, spacing, area = borders[0][:, 0], region.spacing_mm, int(np.count_nonzero(part))
        long_axis, short_axis = axes(border, region.steps)
        return replace(
            cls.measured(Box.around(part).shifted(*corner), confidence, region),
            outline=[(x, y) for x, y in border.tolist()],
            long_axis=long_axis,
            short_axis=short_axis,
            long_axis_mm=round(length(long_axis, spacing), 1) if spacing else None,
            short_axis_mm=round(length(short_axis, spacing), 1) if spacing else None,
            area_px=area,
            area_mm2=round(area * spacing[0] * spacing[1], 1) if spacing else None,
        )

    def cut(self, off: bool) -> Nodule:
        return replace(self, cut_off=True, aspect_ratio=None) if off else self

    def reviewed(self, sound_from: float | None) -> Nodule:
        """Doubtful below that confidence; unknown for weights that never measured one."""
        return self if sound_from is None else replace(self, doubtful=self.confidence < sound_from)

    @property
    def size(self) -> int:
        """In pixels: what a cine's frames are compared by."""
        return self.area_px or self.box.area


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
    glands: list[Gland] = field(default_factory=list)
    study_date: str | None = None
    patient: str | None = None

    @property
    def mask(self) -> np.ndarray | None:
        """(rows, columns) of ``Tissue`` values, kept compressed. None only from the locator alone."""
        if self.mask_png is None:
            return None
        return np.array(Image.open(BytesIO(self.mask_png)))


@dataclass(frozen=True)
class Skipped:
    """A file without results: ``unreadable``, or plainly not B-mode ultrasound."""

    source: str
    reason: str
    unreadable: bool = False
    shown_name: str | None = None


@dataclass
class Report:
    models: dict[str, dict[str, Any]]
    images: list[ImageResult] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    @property
    def findings(self) -> list[tuple[ImageResult, Nodule]]:
        """Each nodule of each file once, in the frame where it is largest."""
        return largest_views(self.images)

    @property
    def rating(self) -> dict[str, Any] | None:
        """What the nodules' ratings mean and their measured AUC; None if nodules are not rated."""
        return self.models.get("diagnosis", {}).get("rating")


def largest_views(images: Iterable[ImageResult]) -> list[tuple[ImageResult, Nodule]]:
    largest: dict[tuple[str, int], tuple[ImageResult, Nodule]] = {}
    for image in images:
        for nodule in image.nodules:
            if (key := (image.source, nodule.id)) not in largest or nodule.size > largest[key][1].size:
                largest[key] = image, nodule
    return list(largest.values())


def key_frames(images: list[ImageResult]) -> list[ImageResult]:
    """Of one file's frames, those with a nodule at its largest; without any, the first that was assessed."""
    frames = {image.frame: image for image, _ in largest_views(images)}
    return [frames[frame] for frame in sorted(frames)] or [max(images, key=lambda image: image.assessed)]
