"""Result types, geometry and measurements."""

from thyroid_us.results.geometry import Box, components, inscribed_ellipse, paint_boxes
from thyroid_us.results.types import HeatMap, ImageResult, Nodule, Region, Report, Skipped, Tissue

__all__ = [
    "Box",
    "HeatMap",
    "ImageResult",
    "Nodule",
    "Region",
    "Report",
    "Skipped",
    "Tissue",
    "components",
    "inscribed_ellipse",
    "paint_boxes",
]
