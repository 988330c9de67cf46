"""Turn held-out logits into probabilities and thresholds."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import roc_curve

from thyroid_us.evaluation.ratings import auc
from thyroid_us.evaluation.scores import summarise
from thyroid_us.results.rating import Rating

SENSITIVITY = 0.9
SPECIFICITY = 0.8
LEAST_SLOPE = 0.05


def fit_rating(cases: Sequence[tuple[str, bool, float]], classes: Sequence[str], head: str, basis: str) -> Rating:
    """From (patient, positive, logit). Neither label is given where the probability speaks against it."""
    positive, logits = np.array([case[1:] for case in cases], float).T
    slope, intercept = _platt(positive, logits)
    probability = expit(slope * logits + intercept)
    false_positives, true_positives, thresholds = roc_curve(positive, probability)
    low = min(0.5, np.quantile(probability[positive == 1], 1 - SENSITIVITY))
    high = max(0.5, np.quantile(probability[positive == 0], SPECIFICITY))
    decision = thresholds[1:][np.argmax((true_positives - false_positives)[1:])]
    measured = {**(summarise(cases, auc) or {}), "basis": basis}
    return Rating(classes[0], classes[1], head, slope, intercept, float(low), float(high), float(decision), measured)


def _platt(positive: np.ndarray, logits: np.ndarray) -> tuple[float, float]:
    """Platt's softened targets keep a small, cleanly split set from giving certainty; the order is never reversed."""
    positives, negatives = positive.sum(), (1 - positive).sum()
    target = np.where(positive == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def loss(line: np.ndarray) -> float:
        scaled = line[0] * logits + line[1]
        return float(np.sum(np.logaddexp(0, scaled) - target * scaled))

    slope, intercept = minimize(loss, [1.0, 0.0], bounds=[(LEAST_SLOPE, None), (None, None)]).x
    return float(slope), float(intercept)
