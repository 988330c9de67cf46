"""Where the networks differ: the locator's boxes vote on the segmentation's pixels.

Outlines are drawn once, after the vote, so the mask and the list of nodules cannot disagree.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from monai.transforms import Transform
from scipy.special import expit

from thyroid_us.bundles.folders import DIAGNOSIS, SEGMENTATION, WEIGHTS, read_metadata, shipped
from thyroid_us.reading import Pane
from thyroid_us.results import Nodule, Tissue
from thyroid_us.storage import file_digest
from thyroid_us.transforms import Sample
from thyroid_us.transforms.outlining import with_nodule

# For two runs of a user's own. A vote blurs the border, which lowers the confidence.
EVEN_SHARE = 0.5
EVEN_SCALE = {"confidence": 0.8, "review": 0.885}
# A user's own locator knows their data, and the shipped segmentation may not.
OWN_LOCATOR_SHARE = 0.9
OWN_LOCATOR_THRESHOLDS = {"confidence": 0.6, "review": None, "possible": None}
# Objectness has no fixed scale, so votes are set against the locator's own threshold.
VOTE_AT_THRESHOLD = 0.8


@dataclass(frozen=True)
class Join:
    """Each network's share of the vote, the ``thresholds`` that replace the segmentation's, and ``settings`` of all."""

    locator_share: float = 0.0
    hinted_share: float = 0.0
    thresholds: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def draws_ovals(self) -> bool:
        """A closer look outlines what only the locator found."""
        return bool(self.locator_share and not self.hinted_share)

    @classmethod
    def of(cls, segmentation: str | Path, diagnosis: str | Path) -> Join:
        """Weights are told by their content, so a copy acts as its original does."""
        outliner, finder = read_metadata(segmentation, SEGMENTATION), read_metadata(diagnosis, DIAGNOSIS)
        own_outliner, own_finder = _is_own(segmentation, SEGMENTATION), _is_own(diagnosis, DIAGNOSIS)
        if not own_outliner:
            measured = outliner.get("joined") or {}
            return cls(OWN_LOCATOR_SHARE, 0.0, OWN_LOCATOR_THRESHOLDS) if own_finder else cls(**measured)
        # An even vote is a veto, which a locator without one sound box in validation has not earned.
        if not own_finder or finder["thresholds"].get("review") == 1:
            return cls()
        own = outliner["thresholds"]
        return cls(EVEN_SHARE, 0.0, {name: scale * own[name] for name, scale in EVEN_SCALE.items() if own.get(name)})


class LocatorVoted(Transform):
    """Give the locator's ``candidates`` that ``share`` of a restored pane's nodule probability.

    ``threshold`` is the locator's own. ``unvoted`` keeps where the segmentation alone saw a nodule.
    """

    def __init__(self, share: float, threshold: float):
        self.share, self.threshold = share, threshold

    def __call__(self, data: Sample) -> Sample:
        nodule, votes = (
            np.asarray(data["pred"][Tissue.NODULE]),
            _votes(data["pane"], data["candidates"], self.threshold),
        )
        voted = with_nodule(data, cv2.addWeighted(nodule, 1 - self.share, votes, self.share, 0, dst=votes))
        if self.share == OWN_LOCATOR_SHARE:  # whichever network decides must know the picture
            voted["in_distribution"] = data["findings"].in_distribution
        return voted | {"unvoted": nodule >= 0.5}


class MarkOvalsd(Transform):
    """Note the ``findings`` that only the locator saw."""

    def __call__(self, data: Sample) -> Sample:
        ovals = [
            nodule.box
            for nodule in data["findings"].nodules
            for sample in data["panes"]
            if sample["pane"] is data["scan"].pane_at(nodule.box)
            and not sample["unvoted"][sample["pane"].local(nodule.box).slices].any()
        ]
        return data | {"findings": replace(data["findings"], ovals=ovals)}


def _is_own(root: str | Path, kind: str) -> bool:
    weights = Path(str(root)) / WEIGHTS
    return not weights.is_file() or file_digest(weights) != file_digest(shipped(kind) / WEIGHTS)


def _votes(pane: Pane, candidates: list[Nodule], threshold: float) -> np.ndarray:
    """Each box's vote over the soft ellipse inside it."""
    votes = np.zeros(pane.pixels.shape, np.float32)
    for nodule in candidates:
        if nodule.box.shared_area(pane.box):
            box = pane.local(nodule.box)
            reach = box.enlarged(1.5).clipped(votes.shape)
            y, x = (np.arange(span.start, span.stop, dtype=np.float32) + 0.5 for span in reach.slices)
            x, y = 2 * (x - box.x0) / box.width - 1, 2 * (y - box.y0) / box.height - 1
            oval = expit(10 * (1 - np.sqrt(x**2 + y[:, None] ** 2)))
            vote = float(np.interp(nodule.confidence, [0, threshold, 1], [0, VOTE_AT_THRESHOLD, 1]))
            np.maximum(votes[reach.slices], vote * oval, out=votes[reach.slices])
    return votes
