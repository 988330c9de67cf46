"""Findings as DICOM objects, for the archive that their sources came from."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from pydicom import Dataset
from pydicom.uid import generate_uid

from thyroid_us.reading.dicom import is_dicom
from thyroid_us.reporting.dicom.measurements import measurement_report
from thyroid_us.reporting.dicom.segmentation import segmentation
from thyroid_us.reporting.dicom.sources import UIDS, KeyFrame, source_header
from thyroid_us.results import Report, key_frames
from thyroid_us.storage import replacing


def write_objects(folder: Path, report: Report, paths: Mapping[str, Path]) -> None:
    """A SEG for each assessed key frame and an SR for each study. A file that cannot have them gains a warning."""
    studies: dict[tuple[str, str], list[KeyFrame]] = {}
    causes: dict[str, str] = {}
    referred: set[str] = set()

    @contextmanager
    def costing_only(*sources: str) -> Iterator[None]:
        try:
            yield
        except OSError:
            raise
        except Exception as error:  # the message may quote the header
            causes.update(dict.fromkeys(sources, f"its header cannot be carried over ({type(error).__name__})"))

    for source, group in groupby(report.images, key=lambda image: image.source):
        with costing_only(source):
            header = source_header(paths[source]) if is_dicom(paths[source]) else Dataset()
            if not all(map(header.get, UIDS)) or header.SOPInstanceUID in referred:
                causes[source] = "the source has no UIDs of its own to refer to"
                continue
            referred.add(header.SOPInstanceUID)
            # One study UID under two patients is an export's mistake, which must not mix their findings.
            study = studies.setdefault((header.StudyInstanceUID, str(header.get("PatientID"))), [])
            images = list(group)
            declined = sum(not image.assessed for image in images)
            study += [KeyFrame(image, header, declined) for image in key_frames(images)]
    weights = "+".join(model["weights_sha256"][:12] for model in report.models.values())
    for number, frames in enumerate(studies.values(), start=1):
        own, series = folder / f"study{number:03}", generate_uid(None)
        for instance, frame in enumerate((frame for frame in frames if frame.image.assessed), start=1):
            with costing_only(frame.image.source):
                _save(segmentation(frame, series, instance, weights), own / f"seg{instance:06}.dcm")
        with costing_only(*(frame.image.source for frame in frames)):
            _save(measurement_report(frames, weights), own / "measurements.dcm")
    for number, image in enumerate(report.images):
        if cause := causes.get(image.source):
            report.images[number] = replace(
                image, warnings=[*image.warnings, f"No DICOM object is written, since {cause}."]
            )


def _save(made: Dataset, path: Path) -> None:
    with replacing(path) as file:
        made.save_as(file)
