"""A file's masks and pictures, and what the page's scripts need to know of it."""

import zlib
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from thyroid_us.drawing import as_jpeg, heat_overlay
from thyroid_us.reading import Frame
from thyroid_us.reading.ruler import ruler_marks
from thyroid_us.reporting.entries import Entry, image_entry
from thyroid_us.results import Box, HeatMap, ImageResult

FRAME_FIELDS = ("assessed", "warnings", "regions", "glands")
NODULE_FIELDS = (
    *("id", "box", "confidence", "aspect_ratio", "area_px", "probability", "label"),
    *("long_axis", "short_axis", "doubtful", "cut_off", "largest", "grad_cam"),
)


class DrawnFrame(NamedTuple):
    """All that is stored of a frame. ``grad_cams`` has the ids of the nodules that were never yet so large."""

    image: ImageResult
    shown_name: str
    pixels: str
    view: dict[str, Any]
    picture: bytes | None
    ruler: bytes | None
    grad_cams: dict[int, bytes | None]


class FrameDrawer:
    """Takes each file's frames in order."""

    _source: str | None = None

    def __call__(self, image: ImageResult, frame: Frame) -> DrawnFrame:
        if image.source != self._source:
            self._source, self._sizes, self._has_ruler = image.source, dict[int, int](), False
        grown = [own for own in image.nodules if own.size > self._sizes.get(own.id, 0)]
        self._sizes |= {own.id: own.size for own in grown}
        grad_cams = {own.id: grad_cam(frame, own.heat_map) if own.heat_map else None for own in grown}
        box, picture, ruler, borders = None, None, None, []
        if frame.panes:
            box = Box.enclosing(pane.box for pane in frame.panes)
            picture = as_jpeg(frame.tissue[box.slices])
            if image.glands and (mask := image.mask) is not None:
                borders = list(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
            if not self._has_ruler and any(region.spacing_mm is None for region in image.regions):
                marks, self._has_ruler = ruler_marks(frame).astype(np.uint8) * 255, True
                ruler = cv2.imencode(".png", marks, [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes()
        view = {"view": box, "gland_outlines": list(map(_polygon, borders))}
        return DrawnFrame(image, frame.shown_name or image.source, checksum(frame), view, picture, ruler, grad_cams)


class DrawnFile:
    """Writes one file's frames, in order. Paths are relative to ``folder``."""

    def __init__(self, folder: Path, first: ImageResult, shown_name: str):
        self._folder, self.first, self._shown_name = folder, first, shown_name
        self.entries: list[Entry] = []
        self._views: list[dict[str, Any]] = []
        self._largest: dict[int, Entry] = {}
        self._ruler: str | None = None

    def add(self, drawn: DrawnFrame, name: str) -> None:
        entry = image_entry(drawn.image)
        entry["mask"] = self._store(f"masks/{name}.png", drawn.image.mask_png)
        for own in entry["nodules"]:
            id = own["id"]
            grad_cam = self._store(f"grad_cam/{name}_nodule{id}.jpg", drawn.grad_cams.get(id))
            own |= {"largest": id in drawn.grad_cams, "grad_cam": grad_cam}
            if own["largest"]:
                if (before := self._largest.get(id, {})).get("grad_cam"):
                    (self._folder / before["grad_cam"]).unlink()
                before |= {"largest": False, "grad_cam": None}
                self._largest[id] = own
        self.entries.append(entry)
        self._views.append({"picture": self._store(f"pictures/{name}.jpg", drawn.picture), **drawn.view})
        self._ruler = self._ruler or self._store(f"pictures/{name}_ruler.png", drawn.ruler)

    def page(self) -> dict[str, Any]:
        frames = [
            {"index": entry["frame"], **{name: entry[name] for name in FRAME_FIELDS}, **view}
            | {"nodules": list(map(page_nodule, entry["nodules"]))}
            for entry, view in zip(self.entries, self._views, strict=True)
        ]
        counts = {"length": len(frames), "assessed": sum(own["assessed"] for own in self.entries)}
        screen = Box(0, 0, self.first.columns, self.first.rows)
        return {"source": self._shown_name, **counts, "screen": screen, "ruler": self._ruler, "frames": frames}

    def _store(self, name: str, content: bytes | None) -> str | None:
        if content is None:
            return None
        (self._folder / name).parent.mkdir(exist_ok=True)
        (self._folder / name).write_bytes(content)
        return name


def checksum(frame: Frame) -> str:
    return f"{frame.index}:{frame.study}:{zlib.crc32(frame.grey.tobytes())}"


def grad_cam(frame: Frame, heat: HeatMap) -> bytes:
    return as_jpeg(heat_overlay(frame.shown(heat.box), heat.values))


def page_nodule(nodule: Entry, tolerance: float = 0.8) -> dict[str, Any]:
    x0, y0, x1, y1 = nodule["box"]
    border = np.array(nodule["outline"] or [(x0, y0), (x1 - 1, y0), (x1 - 1, y1 - 1), (x0, y1 - 1)])
    return {name: nodule.get(name) for name in NODULE_FIELDS} | {"outline": _polygon(border, tolerance)}


def _polygon(border: np.ndarray, tolerance: float = 0.8) -> str:
    return " ".join(map(str, cv2.approxPolyDP(border.astype(np.int32), tolerance, closed=True).ravel().tolist()))
