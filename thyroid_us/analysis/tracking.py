"""Give a nodule one id across a cine's frames."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from thyroid_us.reading import Frame
from thyroid_us.results import Box, Nodule

LEAST_OVERLAP = 0.2
# At its poles a nodule grows so fast that its boxes nest without overlapping much.
NESTED_WEIGHT = 0.25
LONGEST_GAP = 5  # in assessed frames, unless the probe has stayed where it was
SAME_SCENE, SAME_PLACE = 0.45, 0.85  # correlations
REMEMBERED = 16
SIDE, REACH = 80, 14  # of a thumbnail, and how far the tissue may move in it


class Sighting(NamedTuple):
    step: int
    box: Box
    thumbnail: np.ndarray


class NoduleTracker:
    def __init__(self) -> None:
        self._last_seen: dict[int, Sighting] = {}
        self._count = self._step = 0

    def follow(self, frame: Frame, nodules: list[Nodule]) -> list[Nodule]:
        """Each nodule takes the id of the earlier one that it overlaps most once the probe's motion is undone.

        Give it only assessed frames, so that black ones make no gap.
        """
        self._step += 1
        if not nodules:
            return []
        thumbnail = _thumbnail(frame)
        ids: dict[int, int] = {}
        expected = {id: box for id, seen in self._last_seen.items() for box in self._moved(seen, thumbnail, frame)}
        pairs = [
            (max(nodule.box.iou(box), nodule.box.nesting(box) * NESTED_WEIGHT), number, id)
            for number, nodule in enumerate(nodules)
            for id, box in expected.items()
        ]
        for overlap, number, id in sorted(pairs, reverse=True):
            if overlap >= LEAST_OVERLAP and number not in ids and id not in ids.values():
                ids[number] = id
        for number, nodule in enumerate(nodules):
            if number not in ids:
                ids[number] = self._count = self._count + 1
            self._last_seen[ids[number]] = Sighting(self._step, nodule.box, thumbnail)
        self._last_seen = dict(sorted(self._last_seen.items(), key=lambda own: own[1].step)[-REMEMBERED:])
        return [replace(nodule, id=ids[number]) for number, nodule in enumerate(nodules)]

    def _moved(self, seen: Sighting, thumbnail: np.ndarray, frame: Frame) -> list[Box]:
        """Where that nodule lies now; nowhere if this is other tissue."""
        matches = cv2.matchTemplate(thumbnail, seen.thumbnail[REACH:-REACH, REACH:-REACH], cv2.TM_CCOEFF_NORMED)
        _, correlation, _, place = cv2.minMaxLoc(matches)
        if correlation < (SAME_SCENE if self._step - seen.step <= LONGEST_GAP + 1 else SAME_PLACE):
            return []
        return [seen.box.shifted(*np.rint(np.subtract(place, REACH) * frame.shape[::-1] / SIDE).astype(int).tolist())]


def _thumbnail(frame: Frame) -> np.ndarray:
    """Less the slow changes of brightness and the scan's own edges, which any two frames share."""
    step = max(1, min(frame.shape) // (3 * SIDE))
    small = cv2.resize(frame.grey[::step, ::step], (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    inside = np.zeros_like(small)
    for pane in frame.panes:
        x0, y0, x1, y1 = np.multiply(pane.box, SIDE / np.array(frame.shape[::-1] * 2)).astype(int)
        inside[y0 + 1 : y1, x0 + 1 : x1] = 1
    level = cv2.GaussianBlur(small * inside, (0, 0), 4) / (cv2.GaussianBlur(inside, (0, 0), 4) + 1e-3)
    return np.asarray(cv2.GaussianBlur((small - level) * inside, (0, 0), 0.7))
