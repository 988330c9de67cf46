"""Panes and their millimetres, from the Sequence of Ultrasound Regions (DICOM PS3.3 C.8.5.5)."""

import math

from pydicom import Dataset

from thyroid_us.results import Box, Region

SPATIAL_FORMAT_2D = 1
DATA_TYPE_TISSUE = 1
UNIT_CENTIMETRES = 3


def tissue_regions(header: Dataset) -> tuple[list[Region], list[str]]:
    """The header's 2D tissue regions and any warning. A header that contradicts the image gives none."""
    regions = []
    for item in header.get("SequenceOfUltrasoundRegions") or []:
        if (item.get("RegionSpatialFormat"), item.get("RegionDataType")) != (SPATIAL_FORMAT_2D, DATA_TYPE_TISSUE):
            continue
        box = _box(item, header.Rows, header.Columns)
        if box is None:
            return [], ["The header's regions do not fit the picture, so its calibration is not used."]
        regions.append(Region(box, _spacing_mm(item)))
    return list(dict.fromkeys(regions)), []


def _box(item: Dataset, rows: int, columns: int) -> Box | None:
    corners = [item.get(f"RegionLocation{name}") for name in ("MinX0", "MinY0", "MaxX1", "MaxY1")]
    if None in corners:
        return None
    x0, y0, x1, y1 = corners
    # The standard's corner is inclusive; some scanners write the exclusive one.
    if not (0 <= x0 < x1 <= columns and 0 <= y0 < y1 <= rows):
        return None
    return Box(x0, y0, min(x1 + 1, columns), min(y1 + 1, rows))


def _spacing_mm(item: Dataset) -> tuple[float, float] | None:
    if any(item.get(f"PhysicalUnits{axis}Direction") != UNIT_CENTIMETRES for axis in "XY"):
        return None
    x, y = (abs(10 * (item.get(f"PhysicalDelta{axis}") or 0)) for axis in "XY")
    return (x, y) if 0 < x * y < math.inf else None
