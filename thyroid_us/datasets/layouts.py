"""Public data sets, as they are laid out. Items hold absolute paths until they are written."""

import csv
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from thyroid_us.datasets.data_list import Item
from thyroid_us.errors import UnreadableFile, UsageError
from thyroid_us.reading.files import decoding
from thyroid_us.reading.labels import ddti_outlines
from thyroid_us.reading.pictures import PICTURE_SUFFIXES
from thyroid_us.reading.studies import natural_order
from thyroid_us.results import Skipped

DDTI_RATINGS = {"2": "not suspicious", "3": "not suspicious"} | dict.fromkeys(("4a", "4b", "4c", "5"), "suspicious")


def read_layout(source: Path) -> Iterator[Item | Skipped]:
    if not source.is_dir():
        raise UsageError(f"{source}: no such folder")
    if (source / "thyroid-image").is_dir() and (source / "thyroid-mask").is_dir():
        return _tg3k(source)
    if any(_ddti_case(image).is_file() for image in _pictures(source) if "_" in image.stem):
        return _ddti(source)
    raise UsageError(
        f"{source}: neither DDTI (<case>.xml beside <case>_<n>.jpg) nor TG3K (thyroid-image/ and thyroid-mask/)"
    )


def _ddti(source: Path) -> Iterator[Item | Skipped]:
    for image in _pictures(source):
        case = _ddti_case(image)
        try:
            with decoding(case):
                ddti_outlines(case, image)
                score = (ElementTree.parse(case).findtext("tirads") or "").strip().lower()
        except UnreadableFile as error:
            yield Skipped(image.name, f"{case.name}: {error}")
            continue
        item = {"image": image, "patient": f"ddti-{case.stem}", "label": case, "label_format": "ddti"}
        rating = {"diagnosis": DDTI_RATINGS[score]} if score in DDTI_RATINGS else {}
        yield {**item, "outlined": ["nodule"], **rating, "centre": "ddti"}


def _ddti_case(image: Path) -> Path:
    return image.with_name(image.stem.rpartition("_")[0] + ".xml")


def _tg3k(source: Path) -> Iterator[Item | Skipped]:
    patients = _patients(source / "patients.csv")
    masks = {mask.stem: mask for mask in _pictures(source / "thyroid-mask")}
    for image in _pictures(source / "thyroid-image"):
        name, patient = image.relative_to(source).as_posix(), patients.get(image.name.lower())
        if image.stem not in masks:
            yield Skipped(name, "it has no mask")
        elif not patient:
            yield Skipped(name, "patients.csv does not name its patient")
        else:
            # The publishers state that these thyroids are healthy, so "no nodule" is known too.
            label = {"label": masks[image.stem], "label_format": "gland", "outlined": ["gland", "nodule"]}
            yield {"image": image, "patient": f"tg3k-{patient}", **label, "centre": "tg3k"}


def _patients(table: Path) -> dict[str, str]:
    """Lower-case image name to patient. The header may follow a title, and use any usual separator."""
    if not table.is_file():
        raise UsageError(f"{table}: missing. Neighbouring frames are near-identical, so a split needs their patients")
    try:
        lines = table.read_text(encoding="utf-8-sig").lower().splitlines()
    except UnicodeDecodeError as error:
        raise UsageError(f"{table}: not UTF-8 text; save it as CSV UTF-8") from error
    for separator in ",;\t|":
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]
        for number, header in enumerate(rows, start=1):
            if {"image", "patient"} <= set(header):
                records = (dict(zip(header, row, strict=False)) for row in rows[number:])
                return {record.get("image", ""): record.get("patient", "") for record in records}
    raise UsageError(f'{table}: no row names the columns "image" and "patient"')


def _pictures(folder: Path) -> list[Path]:
    visible = folder.glob("[!.]*")
    return sorted((path for path in visible if path.suffix.lower() in PICTURE_SUFFIXES), key=natural_order)
