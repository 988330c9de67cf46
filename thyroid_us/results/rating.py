"""What a classifier's logit means."""

import math
from dataclasses import dataclass
from typing import Any

INDETERMINATE = "indeterminate"


@dataclass(frozen=True)
class Rating:
    """The ``rating`` of a bundle's metadata.

    Attributes:
        negative, positive: the training list's names for the classes.
        head: the classifier's head that was trained last.
        slope, intercept: Platt's calibration of the logit.
        low, high: between these probabilities the label is indeterminate.
        decision: the one threshold behind accuracy, sensitivity and specificity.
        auc: as measured, with its interval, n and ``basis``.
    """

    negative: str
    positive: str
    head: str
    slope: float
    intercept: float
    low: float
    high: float
    decision: float
    auc: dict[str, Any]

    def probability(self, logit: float) -> float:
        return (1 + math.tanh((self.slope * logit + self.intercept) / 2)) / 2

    def label(self, probability: float) -> str:
        if probability < self.low:
            return self.negative
        return self.positive if probability > self.high else INDETERMINATE
