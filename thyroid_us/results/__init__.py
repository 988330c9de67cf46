"""Result types, geometry and measurements."""

from thyroid_us.results.geometry import Box, components, paint_boxes
from thyroid_us.results.types import ImageResult, Nodule, Region, Report, Skipped, Tissue

__all__ = ["Box", "ImageResult", "Nodule", "Region", "Report", "Skipped", "Tissue", "components", "paint_boxes"]
