"""What both kinds of object take from a source."""

from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from highdicom import SOPClass
from pydicom import Dataset
from pydicom.uid import UID, UltrasoundImageStorage, generate_uid

from thyroid_us.reading.dicom import read_header
from thyroid_us.results import ImageResult

PRODUCT = "thyroid-us"
CAUTION = "Automatic, unverified, research only"
UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "PatientOrientation", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
IDENTITY_GROUPS = (0x0008, 0x0010, 0x0012, 0x0020, 0x0028, 0x0032, 0x0038)


class KeyFrame(NamedTuple):
    """``declined`` is how many frames of its file were not assessed."""

    image: ImageResult
    header: Dataset
    declined: int

    @property
    def reference(self) -> tuple[UID, UID, list[int] | None]:
        """Class, instance and, for a cine, the frame's number, which DICOM counts from 1."""
        cine = int(self.header.get("NumberOfFrames") or 1) > 1
        return self.header.SOPClassUID, self.header.SOPInstanceUID, [self.image.frame + 1] if cine else None

    def stand_in(self) -> Dataset:
        """A plain still, since highdicom refuses a cine and a header that lacks or misspells optional values."""
        still = Dataset()
        for name in (*MAY_BE_EMPTY, *UIDS):
            setattr(still, name, self.header.get(name) if name in UIDS else "")
        still.SOPClassUID, still.Modality = UltrasoundImageStorage, "US"
        still.Rows, still.Columns = self.image.rows, self.image.columns
        return still


def source_header(path: Path) -> Dataset:
    """Without its private data and palettes, which would add up over a large export."""
    header = read_header(path)
    for tag in list(header.keys()):
        if tag.group not in IDENTITY_GROUPS or (tag.group == 0x0028 and tag.element > 0x1000):
            del header[tag]
    return header


def new_object(series_number: int) -> dict[str, Any]:
    """The arguments that every object is made with."""
    return {
        "sop_instance_uid": generate_uid(None),
        "series_number": series_number,
        "series_description": f"{PRODUCT}: {CAUTION}",
        "manufacturer": PRODUCT,
        "manufacturer_model_name": PRODUCT,
        "software_versions": version(PRODUCT),
        "device_serial_number": "none",
    }


def file_with_source(made: SOPClass, header: Dataset) -> None:
    """Give it the source's patient and study, spelled as the source spells them, so that an archive matches them."""
    made.copy_patient_and_study_information(header)
    if header.get("SpecificCharacterSet"):
        made.SpecificCharacterSet = header.SpecificCharacterSet
