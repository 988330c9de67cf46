"""Frames of a DICOM file. Of the header, only UIDs and calibration go further."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.pixels import apply_color_lut, iter_pixels, pixel_array

from thyroid_us.errors import NotBMode, UnreadableFile
from thyroid_us.reading.calibration import tissue_regions
from thyroid_us.reading.frames import Frame, check_size, to_bytes

ULTRASOUND_MODALITIES = ("US", "OT")  # screen captures are often filed as "other"


def read_dicom(path: Path, only: int | None = None) -> Iterator[Frame]:
    """Decode one frame at a time, or ``only`` the one at that index."""
    header = dcmread(path, stop_before_pixels=True)
    if "DirectoryRecordSequence" in header:
        raise NotBMode("a DICOM directory")
    modality = header.get("Modality")
    if modality and modality not in ULTRASOUND_MODALITIES:
        raise NotBMode(f"modality {modality}, not an ultrasound image")
    if "Rows" not in header or "Columns" not in header:
        raise UnreadableFile("its DICOM header describes no image; it may be cut short")
    check_size(header.Rows, header.Columns)

    regions, warnings = tissue_regions(header)
    study, series = (str(header.get(f"{level}InstanceUID") or "") or None for level in ("Study", "Series"))
    stored = enumerate(iter_pixels(path)) if only is None else [(only, pixel_array(path, index=only))]
    for index, values in stored:
        yield Frame(_as_displayed(values, header), index, study, series, regions, warnings)


def _as_displayed(values: np.ndarray, header: Dataset) -> np.ndarray:
    if header.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(values, header)
        # Some 16-bit tables hold 8-bit entries.
        return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
    if header.PhotometricInterpretation == "MONOCHROME1":
        values = (2**header.BitsStored - 1 if header.PixelRepresentation == 0 else values.max()) - values
    return to_bytes(values)
