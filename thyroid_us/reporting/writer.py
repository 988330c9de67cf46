"""The output folder of an analysis."""

import re
import tempfile
from dataclasses import asdict
from pathlib import Path, PurePosixPath
from typing import Any, Self

from thyroid_us.drawing import as_jpeg, heat_overlay
from thyroid_us.errors import UsageError
from thyroid_us.reading import Frame
from thyroid_us.reporting.page import Page
from thyroid_us.results import ImageResult, Nodule, Report
from thyroid_us.storage import write_csv, write_json, write_text

REPORT_FORMAT = 1
DOCUMENTS = ("nodules.csv", "report.html", "report.json")
OWN_PICTURE = re.compile(r"(masks|pictures|grad_cam)/\d{6,}_[\w-]*_frame\d+(_nodule\d+)?\.(png|jpg)")
COLUMNS = (
    *("source", "study", "series", "frame", "id", "x0", "y0", "x1", "y1", "confidence"),
    *("width_mm", "height_mm", "aspect_ratio", "probability", "label", "rating_auc"),
)


class ReportWriter:
    """Collects files in a hidden folder and publishes ``report`` when the block ends without an error."""

    def __init__(self, folder: Path, report: Report, overwrite: bool):
        if folder.is_file():
            raise UsageError(f"{folder}: is a file, not a folder")
        if not overwrite and any((folder / name).exists() for name in DOCUMENTS):
            raise UsageError(f"{folder}: already holds a report; pass --overwrite to replace it")
        self.folder, self.report = folder, report
        self._entries: list[dict[str, Any]] = []

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._temporary = tempfile.TemporaryDirectory(prefix=".partial-", dir=self.folder)
        self._stage = Path(self._temporary.name)
        self._page = Page(self._stage)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._temporary:
            if kind is None:
                self._write_documents()
                self._publish()

    def add(self, image: ImageResult, frame: Frame) -> None:
        stem = re.sub(r"[^\w-]", "_", PurePosixPath(image.source).stem, flags=re.ASCII)[:60]
        name = f"{len(self._entries) + 1:06}_{stem}_frame{image.frame}"
        entry = _fields(image, "mask_png") | {"regions": [asdict(region) for region in image.regions]}
        entry["mask"] = image.mask_png and self._store(f"masks/{name}.png", image.mask_png)
        entry["nodules"] = [
            _fields(nodule, "heat_map") | {"grad_cam": self._store_grad_cam(nodule, frame, name)}
            for nodule in image.nodules
        ]
        self._entries.append(entry)
        self._page.add(image, frame, name, {nodule["id"]: nodule["grad_cam"] for nodule in entry["nodules"]})

    def _store_grad_cam(self, nodule: Nodule, frame: Frame, name: str) -> str | None:
        if nodule.heat_map is None:
            return None
        picture = heat_overlay(frame.pane_at(nodule.box).crop(nodule.heat_map.box), nodule.heat_map.values)
        return self._store(f"grad_cam/{name}_nodule{nodule.id}.jpg", as_jpeg(picture))

    def _store(self, name: str, content: bytes) -> str:
        (self._stage / name).parent.mkdir(exist_ok=True)
        (self._stage / name).write_bytes(content)
        return name

    def _write_documents(self) -> None:
        rows = (entry | nodule | nodule["box"]._asdict() for entry in self._entries for nodule in entry["nodules"])
        auc = {"rating_auc": self.report.rating["auc"]["value"]} if self.report.rating else {}
        write_csv(self._stage / "nodules.csv", COLUMNS, (row | auc for row in rows))
        write_text(self._stage / "report.html", self._page.render(self.report))
        skipped = [{"source": skipped.source, "reason": skipped.reason} for skipped in self.report.skipped]
        content = {"format": REPORT_FORMAT, "models": self.report.models, "images": self._entries, "skipped": skipped}
        write_json(self._stage / "report.json", content, indent=None)

    def _publish(self) -> None:
        """``report.json`` goes first and comes last, so a folder that has one is whole."""
        for stale in [*(self.folder / name for name in reversed(DOCUMENTS)), *_own_pictures(self.folder)]:
            stale.unlink(missing_ok=True)
        for fresh in [*_own_pictures(self._stage), *(self._stage / name for name in DOCUMENTS)]:
            target = self.folder / fresh.relative_to(self._stage)
            target.parent.mkdir(exist_ok=True)
            fresh.replace(target)


def _fields(result: Nodule | ImageResult, without: str) -> dict[str, Any]:
    return {name: value for name, value in vars(result).items() if name != without}


def _own_pictures(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*/*") if OWN_PICTURE.fullmatch(path.relative_to(folder).as_posix())]


def summary_line(report: Report, folder: Path) -> str:
    nodules = {(image.source, nodule.id) for image in report.images for nodule in image.nodules}
    unassessed = sum(not image.assessed for image in report.images)
    return (
        f"Frames: {len(report.images)} ({unassessed} not assessed). Nodules: {len(nodules)}. "
        f"Files skipped: {len(report.skipped)}.\nReport: {folder / 'report.html'}"
    )
