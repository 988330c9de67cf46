"""``report.html``: each still, and the key frames of each cine, with outlines."""

from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from thyroid_us.drawing import as_jpeg, overlay
from thyroid_us.reading import Frame
from thyroid_us.results import Box, ImageResult, Report, paint_boxes

NO_NODULE = 0


@dataclass(frozen=True)
class Figure:
    """``picture`` shows the part ``view`` of the source; both are None without a scan area."""

    image: ImageResult
    picture: str | None
    view: Box | None
    grad_cams: dict[int, str | None]


@dataclass
class Entry:
    """One file. ``figures`` holds each nodule's largest frame by id, and the first frame."""

    source: str
    study: str | None
    frames: int = 0
    assessed: int = 0
    figures: dict[int, Figure] = field(default_factory=dict)
    areas: dict[int, int] = field(default_factory=dict)

    @property
    def shown(self) -> list[Figure]:
        with_nodules = {figure.image.frame: figure for id, figure in self.figures.items() if id != NO_NODULE}
        return [with_nodules[frame] for frame in sorted(with_nodules)] or [self.figures[NO_NODULE]]


class Page:
    def __init__(self, folder: Path):
        self._folder = folder
        self._entries: dict[str, Entry] = {}
        (folder / "pictures").mkdir()

    def add(self, image: ImageResult, frame: Frame, name: str, grad_cams: dict[int, str | None]) -> None:
        entry = self._entries.setdefault(image.source, Entry(image.source, image.study))
        entry.frames += 1
        entry.assessed += image.assessed
        areas = {NO_NODULE: int(image.assessed)} | {nodule.id: nodule.box.area for nodule in image.nodules}
        larger = {id: area for id, area in areas.items() if area > entry.areas.get(id, -1)}
        if larger:
            entry.areas |= larger
            entry.figures |= dict.fromkeys(larger, Figure(image, *self._draw(image, frame, name), grad_cams))

    def render(self, report: Report) -> str:
        shown = {figure.picture for entry in self._entries.values() for figure in entry.shown}
        for picture in list(self._folder.glob("pictures/*")):
            if f"pictures/{picture.name}" not in shown:
                picture.unlink()
        studies: dict[str | None, list[Entry]] = {}
        for entry in self._entries.values():
            studies.setdefault(entry.study, []).append(entry)
        templates = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
        return templates.get_template("report.html").render(report=report, studies=studies, rating=report.rating)

    def _draw(self, image: ImageResult, frame: Frame, name: str) -> tuple[str | None, Box | None]:
        if not frame.panes:
            return None, None
        view = Box.around(paint_boxes((pane.box for pane in frame.panes), frame.shape))
        picture = f"pictures/{name}.jpg"
        drawn = overlay(frame.tissue, image.mask, [nodule.box for nodule in image.nodules])
        (self._folder / picture).write_bytes(as_jpeg(drawn[view.slices]))
        return picture, view
