"""Scores of one picture, and summaries with intervals."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from thyroid_us.results import Box, Tissue, components, paint_boxes

BOOTSTRAP_ROUNDS = 1000
SIZE_ERRORS = ("size_error_mm", "size_error_share")


def dice(predicted: np.ndarray, true: np.ndarray) -> float:
    return float(2 * np.count_nonzero(predicted & true) / (np.count_nonzero(predicted) + np.count_nonzero(true)))


def box_dice(predicted: Iterable[Box], true: Iterable[Box], shape: tuple[int, ...]) -> float:
    return dice(paint_boxes(predicted, shape), paint_boxes(true, shape))


def outline_quality(outline: np.ndarray, nodules: np.ndarray) -> float:
    """One outline's Dice with the true nodule that it matches best."""
    return float(max((dice(outline, true) for true in components(nodules)), default=0.0))


def judged_masks(
    mask: np.ndarray, truth: np.ndarray, outlined: Sequence[str]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """(predicted, true) of each class that the truth holds. Where nodules are not outlined, they count as gland."""
    judged = {}
    if "nodule" in outlined and (truth == Tissue.NODULE).any():
        judged["nodule"] = mask == Tissue.NODULE, truth == Tissue.NODULE
    if "gland" in outlined and (truth == Tissue.GLAND).any():
        judged["gland"] = (
            (mask == Tissue.GLAND, truth == Tissue.GLAND) if "nodule" in outlined else (mask > 0, truth > 0)
        )
    return judged


def score_picture(
    mask: np.ndarray, boxes: Sequence[Box], truth: np.ndarray, outlined: Sequence[str]
) -> dict[str, float]:
    """Only what the truth can judge: Dice of the classes it holds, or whether a healthy picture stayed clear."""
    judged = judged_masks(mask, truth, outlined)
    scores = {f"{tissue}_dice": dice(*pair) for tissue, pair in judged.items()}
    if "nodule" in judged:
        _, nodules = judged["nodule"]
        scores["box_dice"] = box_dice(
            boxes, [Box.around(part) for part in components(nodules) or [nodules]], truth.shape
        )
    elif "nodule" in outlined:
        scores["healthy_clear"] = float(not boxes)
    return scores


def pixel_scores(predicted: np.ndarray, true: np.ndarray) -> dict[str, float | None]:
    hits, found, wanted = (int(np.count_nonzero(mask)) for mask in (predicted & true, predicted, true))
    clear = true.size - found - wanted + hits
    ratios = {
        "iou": (hits, found + wanted - hits),
        "sensitivity": (hits, wanted),
        "specificity": (clear, true.size - wanted),
        "precision": (hits, found),
        "accuracy": (hits + clear, true.size),
    }
    return {name: part / whole if whole else None for name, (part, whole) in ratios.items()}


def size_errors(found: float, true: float, calibrated: bool) -> dict[str, float]:
    errors = {"size_error_share": abs(found - true) / true}
    return errors | {"size_error_mm": abs(found - true)} if calibrated else errors


def summarise(cases: Iterable[tuple[Any, ...]], statistic: Callable[..., Any] = np.mean) -> dict[str, Any] | None:
    """A ``statistic`` of the columns of (patient, value, ...) cases, with a 95% interval from resampling patients.

    None where it is undefined, which the statistic says with NaN.
    """
    numbers: dict[Any, int] = {}
    table = np.array([(numbers.setdefault(patient, len(numbers)), *values) for patient, *values in cases], float)
    if not numbers or np.isnan(value := statistic(*table[:, 1:].T)):
        return None
    patients, interval = table[:, 0].astype(int), None
    if len(numbers) > 1:
        draws = _draws(len(numbers))
        if statistic is np.mean:
            repeats = draws @ np.bincount(patients, table[:, 1]) / (draws @ np.bincount(patients))
        else:
            repeats = [statistic(*table[:, 1:].repeat(draw[patients], axis=0).T) for draw in draws]
        interval = np.nanpercentile(repeats, [2.5, 97.5]).round(4).tolist()
    return {"value": round(float(value), 4), "interval": interval, "images": len(table), "patients": len(numbers)}


@lru_cache(maxsize=2)
def _draws(patients: int) -> np.ndarray:
    """How often each round draws each patient."""
    random = np.random.default_rng(0)
    return np.array(
        [np.bincount(random.integers(patients, size=patients), minlength=patients) for _ in range(BOOTSTRAP_ROUNDS)]
    )


def describe(name: str, summary: dict[str, Any]) -> str:
    interval = "{:.3f} to {:.3f}".format(*summary["interval"]) if summary["interval"] else "no interval"
    return f"{name}: {summary['value']:.3f} ({interval}; {summary['images']} images, {summary['patients']} patients)"
