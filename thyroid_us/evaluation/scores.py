"""Scores of one picture, and summaries with intervals."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from thyroid_us.results import Box, Tissue, components, paint_boxes

BOOTSTRAP_ROUNDS = 1000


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


def summarise(cases: Iterable[tuple[Any, ...]], statistic: Callable[..., Any] = np.mean) -> dict[str, Any] | None:
    """A ``statistic`` of the columns of (patient, value, ...) cases, with a 95% interval from resampling patients.

    None where it is undefined, which the statistic says with NaN.
    """
    by_patient = defaultdict(list)
    for patient, *values in cases:
        by_patient[patient].append(values)
    groups = [np.array(own, float) for own in by_patient.values()]
    if not groups or np.isnan(value := statistic(*np.concatenate(groups).T)):
        return None
    interval = None
    if len(groups) > 1:
        random = np.random.default_rng(0)
        draws = (random.integers(len(groups), size=len(groups)) for _ in range(BOOTSTRAP_ROUNDS))
        repeats = [statistic(*np.concatenate([groups[index] for index in draw]).T) for draw in draws]
        interval = np.nanpercentile(repeats, [2.5, 97.5]).round(4).tolist()
    return {
        "value": round(float(value), 4),
        "interval": interval,
        "images": sum(map(len, groups)),
        "patients": len(groups),
    }


def describe(name: str, summary: dict[str, Any]) -> str:
    interval = "{:.3f} to {:.3f}".format(*summary["interval"]) if summary["interval"] else "no interval"
    return f"{name}: {summary['value']:.3f} ({interval}; {summary['images']} images, {summary['patients']} patients)"
