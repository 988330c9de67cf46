"""What each table compares, and how it is printed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from thyroid_us.bundles.folders import DIAGNOSIS, SEGMENTATION


@dataclass(frozen=True)
class Table:
    """``variants`` name overlays in the bundle's ``configs/variants``; the last is the paper's own.

    ``scores`` are columns, where the data can give them. The first such is the one that variants are compared by.
    """

    bundle: str
    variants: Sequence[str]
    scores: Sequence[str]
    settings: Mapping[str, Any]
    # The shipped locator may know the test patients, but has no part in a rating on true boxes.
    borrows_locator: bool = False


TABLES = {
    "segmentation": Table(
        SEGMENTATION,
        ("fcn", "unet", "unet_resnest", "sru", "asru", "dsru"),
        (
            *(f"nodule_{name}" for name in ("dice", "iou", "sensitivity", "specificity", "precision", "accuracy")),
            *("nodule_hd95_px", "box_dice", "gland_dice"),
        ),
        # The shipped teacher may have seen any split's test patients.
        {"teacher": False, "val_interval": "$max(1, @epochs // 4)"},
    ),
    "locator": Table(
        DIAGNOSIS,
        ("no_fpn", "standard_fpn", "paper_fpn"),
        ("box_dice", "ap50", "false_alarms"),
        {"stages": "locator", "val_interval": "$max(1, @locator_epochs // 4)"},
    ),
    "classifier": Table(
        DIAGNOSIS,
        ("no_addition", "fusion_only", "gsam_only", "ratio_only", "all_with_se", "all_with_gsam"),
        tuple(f"true_boxes_{name}" for name in ("auc", "accuracy", "sensitivity", "specificity")),
        {"stages": ["crop", "whole", "joint"], "classify#locator_crops": False},
        borrows_locator=True,
    ),
}

Summaries = Mapping[str, Sequence[Mapping[str, Any]]]


def fold_interval(values: np.ndarray, folds: int) -> tuple[float, float]:
    """Student's 95% interval of the mean, widened since folds share training data (Nadeau and Bengio, 2003)."""
    error = np.sqrt(values.var(ddof=1) * (1 / len(values) + 1 / (folds - 1)))
    reach = stats.t.ppf(0.975, len(values) - 1) * error
    return float(values.mean() - reach), float(values.mean() + reach)


def as_markdown(table: Table, summaries: Summaries, folds: int) -> str:
    """``summaries`` holds each variant's scores, split by split. Differences are to the last variant."""
    every = [scores for splits in summaries.values() for scores in splits]
    key, *others = [name for name in table.scores if all(name in scores for scores in every)]
    *_, reference = summaries

    def values(variant: str, name: str) -> np.ndarray:
        return np.array([scores[name]["value"] for scores in summaries[variant]])

    def estimate(values: np.ndarray, sign: str = "") -> str:
        return "{:{sign}.3f} ({:{sign}.3f} to {:{sign}.3f})".format(
            values.mean(), *fold_interval(values, folds), sign=sign
        )

    rows = [["Variant", key, f"Difference from {reference}", *others], ["---"] * (3 + len(others))]
    for variant in summaries:
        own = values(variant, key)
        difference = "" if variant == reference else estimate(own - values(reference, key), "+")
        rows.append([variant, estimate(own), difference, *(f"{values(variant, name).mean():.3f}" for name in others)])
    tested = [sum(scores[key][unit] for scores in summaries[reference][:folds]) for unit in ("images", "patients")]
    note = (
        f"Means of {len(summaries[reference])} splits with 95% intervals; {tested[0]} images of {tested[1]} patients."
    )
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{note}\n"
