"""Scores of the locator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score

from thyroid_us.evaluation.cases import CaseScores
from thyroid_us.evaluation.scores import box_dice, summarise
from thyroid_us.results import Box
from thyroid_us.transforms import Sample

MATCH = 0.5
HEALTHY_CLEAR = 0.97


class BoxScores(CaseScores):
    """The key metric is box Dice, less any shortfall of clear healthy pictures below 97%.

    Without a ``confidence``, the threshold that gives the best key metric is chosen and stored there.
    """

    columns = ("box_dice", "false_alarms", "healthy_clear")

    def __init__(self, confidence: float | None = None):
        super().__init__()
        self.choose, self.confidence = confidence is None, confidence or 0.0

    def score(self, sample: Sample) -> dict[str, Any]:
        boxes, true = [nodule.box for nodule in sample["candidates"]], sample["true_boxes"]
        return {
            "confidences": np.array([nodule.confidence for nodule in sample["candidates"]]),
            "hits": np.array(match_boxes(boxes, true), bool),
            "nodules": len(true),
            "dice_of_first": true and [box_dice(boxes[:n], true, sample["scan"].shape) for n in range(len(boxes) + 1)],
        }

    def metrics(self, name: str) -> dict[str, float]:
        if self.choose:
            self.confidence = max(np.arange(0.05, 1, 0.025).round(3).tolist(), key=self._merit)
        means = self._apply(self.confidence)
        ap50 = np.nan_to_num(self._average_precision(np.arange(len(self.cases))))
        return {**means, "ap50": float(ap50), name: self._merit(self.confidence)[0]}

    def summary(self) -> dict[str, Any]:
        numbered = [(case["patient"], number) for number, case in enumerate(self.cases)]
        return {**super().summary(), "ap50": summarise(numbered, self._average_precision)}

    def _apply(self, confidence: float) -> dict[str, float]:
        for case in self.cases:
            kept = int((case["confidences"] >= confidence).sum())
            case["false_alarms"] = int((~case["hits"][:kept]).sum())
            case.update(
                {"box_dice": case["dice_of_first"][kept]} if case["nodules"] else {"healthy_clear": float(not kept)}
            )
        return self.means(self.columns)

    def _merit(self, confidence: float) -> tuple[float, float]:
        means = self._apply(confidence)
        merit = means.get("box_dice", 0.0) - max(0.0, HEALTHY_CLEAR - means.get("healthy_clear", 1.0))
        return merit, -abs(confidence - 0.5)

    def _average_precision(self, numbers: np.ndarray) -> float:
        cases = [self.cases[int(number)] for number in numbers]
        confidences, hits = (np.concatenate([case[key] for case in cases]) for key in ("confidences", "hits"))
        return average_precision(confidences, hits, sum(case["nodules"] for case in cases))


def match_boxes(found: Sequence[Box], true: Sequence[Box]) -> list[bool]:
    """Whether each box, taken in order, overlaps a true box that no earlier one claimed."""
    free, hits = list(true), []
    for box in found:
        nearest = max(free, key=box.iou, default=None)
        hits.append(nearest is not None and box.iou(nearest) >= MATCH)
        if nearest and hits[-1]:
            free.remove(nearest)
    return hits


def average_precision(confidences: np.ndarray, hits: np.ndarray, nodules: int) -> float:
    """scikit-learn's average precision, with recall counted over all true nodules, also those never proposed."""
    if not hits.any():
        return 0.0 if nodules else np.nan
    return float(average_precision_score(hits, confidences) * hits.sum() / nodules)
