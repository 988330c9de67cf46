"""Scores of one picture, and their means with intervals."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from thyroid_us.results import Box, Tissue, components, paint_boxes

BOOTSTRAP_ROUNDS = 2000


def dice(predicted: np.ndarray, true: np.ndarray) -> float:
    return 2 * np.count_nonzero(predicted & true) / (np.count_nonzero(predicted) + np.count_nonzero(true))


def box_dice(predicted: Iterable[Box], true: Iterable[Box], shape: tuple[int, ...]) -> float:
    return dice(paint_boxes(predicted, shape), paint_boxes(true, shape))


def score_picture(
    mask: np.ndarray, boxes: Sequence[Box], truth: np.ndarray, outlined: Sequence[str]
) -> dict[str, float]:
    """Only what the truth can judge: Dice of the classes it holds, or whether a healthy picture stayed clear."""
    scores = {}
    if "gland" in outlined and (truth == Tissue.GLAND).any():
        if "nodule" in outlined:
            scores["gland_dice"] = dice(mask == Tissue.GLAND, truth == Tissue.GLAND)
        else:
            scores["gland_dice"] = dice(mask > 0, truth > 0)
    if "nodule" in outlined:
        nodules = truth == Tissue.NODULE
        if nodules.any():
            scores["nodule_dice"] = dice(mask == Tissue.NODULE, nodules)
            true_boxes = [Box.around(part) for part in components(nodules) or [nodules]]
            scores["box_dice"] = box_dice(boxes, true_boxes, truth.shape)
        else:
            scores["healthy_clear"] = float(not boxes)
    return scores


def summarise(values: Iterable[tuple[str, float]]) -> dict[str, Any]:
    """The mean of (patient, value) pairs, with a 95% interval from resampling patients."""
    by_patient = defaultdict(list)
    for patient, value in values:
        by_patient[patient].append(value)
    sums = np.array([sum(own) for own in by_patient.values()])
    counts = np.array([len(own) for own in by_patient.values()])
    interval = None
    if len(sums) > 1:
        random = np.random.default_rng(0)
        draws = (random.integers(len(sums), size=len(sums)) for _ in range(BOOTSTRAP_ROUNDS))
        means = [sums[draw].sum() / counts[draw].sum() for draw in draws]
        interval = np.percentile(means, [2.5, 97.5]).round(4).tolist()
    mean = round(float(sums.sum() / counts.sum()), 4)
    return {"mean": mean, "interval": interval, "images": int(counts.sum()), "patients": len(sums)}


def describe(name: str, summary: dict[str, Any]) -> str:
    interval = "{:.3f} to {:.3f}".format(*summary["interval"]) if summary["interval"] else "no interval"
    return f"{name}: {summary['mean']:.3f} ({interval}; {summary['images']} images, {summary['patients']} patients)"
