"""Scores of the classifier."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from thyroid_us.evaluation.cases import CaseScores
from thyroid_us.evaluation.scores import summarise
from thyroid_us.results.rating import Rating
from thyroid_us.transforms import Rater, Sample

CALIBRATION_BINS = 5


def auc(positive: np.ndarray, scores: np.ndarray) -> float:
    return float(roc_auc_score(positive, scores)) if 0 < positive.mean() < 1 else np.nan


def calibration_error(positive: np.ndarray, probability: np.ndarray) -> float:
    """Expected calibration error over equally wide bins."""
    bins = np.minimum(probability * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, probability - positive)).sum() / len(bins))


class LogitScores(CaseScores):
    """Validates one ``head`` on true boxes, before calibration. The key metric is named "auc" or "accuracy"."""

    def __init__(self, rater: Rater, head: str):
        super().__init__()
        self.rater, self.head = rater, head

    def score(self, sample: Sample) -> dict[str, Any]:
        logit = self.rater.picture_logit(sample["scan"], sample["true_boxes"], self.head)
        return {"positive": sample["positive"], "logit": logit}

    def metrics(self, name: str) -> dict[str, float]:
        positive, logits = np.array([row[1:] for row in self.rows("positive", "logit")]).T
        return {"auc": auc(positive, logits), "accuracy": float(np.mean((logits > 0) == positive))}


class RatingScores(CaseScores):
    """Rates each diagnosed picture on its true boxes, and end to end, where a miss has probability 0."""

    columns = ("positive", "true_boxes", "end_to_end")

    def __init__(self, rater: Rater, rating: dict[str, Any] | None):
        super().__init__()
        self.rater, self.rating = rater, Rating(**rating) if rating else None

    def score(self, sample: Sample) -> dict[str, Any]:
        if not self.rating or not sample["true_boxes"] or "positive" not in sample:
            return {}
        case: dict[str, Any] = {"positive": int(sample["positive"])}
        found = [nodule.box for nodule in sample["findings"].nodules]
        for way, boxes in {"true_boxes": sample["true_boxes"], "end_to_end": found}.items():
            logit = self.rater.picture_logit(sample["scan"], boxes, self.rating.head)
            case[way] = 0.0 if logit is None else self.rating.probability(logit)
        return case

    def metrics(self, name: str) -> dict[str, float]:
        return {}

    def summary(self) -> dict[str, Any]:
        if not (rating := self.rating):
            return {}
        if not self.rows("positive"):
            print(f"The rating is not scored: no picture's diagnosis is {rating.negative!r} or {rating.positive!r}.")
        statistics = {
            "auc": auc,
            "accuracy": partial(_correct, rating.decision, (0, 1)),
            "sensitivity": partial(_correct, rating.decision, (1,)),
            "specificity": partial(_correct, rating.decision, (0,)),
            "brier": lambda positive, probability: np.mean((probability - positive) ** 2),
            "calibration_error": calibration_error,
            "indeterminate": lambda _, probability: np.mean((rating.low <= probability) & (probability <= rating.high)),
        }
        return (
            {"prevalence": summarise(self.rows("positive"))}
            | {
                f"{way}_{name}": summarise(self.rows("positive", way), statistic)  # type: ignore[arg-type]
                for way in self.columns[1:]
                for name, statistic in statistics.items()
            }
        )


def _correct(threshold: float, among: tuple[int, ...], positive: np.ndarray, probability: np.ndarray) -> float:
    correct = ((probability >= threshold) == positive)[np.isin(positive, among)]
    return float(correct.mean()) if len(correct) else np.nan
