"""The transforms that the bundles' configs declare."""

from thyroid_us.transforms.augmentation import ChangeContrast, ChangeScanner, DrawMarks, MoveProbe
from thyroid_us.transforms.batches import BoxBatch, OutlineBatch, RatingBatch
from thyroid_us.transforms.drawn_nodules import DrawNodules
from thyroid_us.transforms.fitting import Fitting
from thyroid_us.transforms.loading import FitPanesd, LoadScand, LoadTruthd, Sample
from thyroid_us.transforms.locating import BoxInferer, KeepConfidentd, MergeBoxesd
from thyroid_us.transforms.outlining import Findings, Outlined, PaneInferer, RestorePanesd
from thyroid_us.transforms.rating import NoduleViews, RateNodulesd, Rater
from thyroid_us.transforms.targets import RandPickPaned, StackTargetsd, StackViewsd

__all__ = [
    "BoxBatch",
    "BoxInferer",
    "ChangeContrast",
    "ChangeScanner",
    "DrawMarks",
    "DrawNodules",
    "Findings",
    "FitPanesd",
    "Fitting",
    "KeepConfidentd",
    "LoadScand",
    "LoadTruthd",
    "MergeBoxesd",
    "MoveProbe",
    "NoduleViews",
    "OutlineBatch",
    "Outlined",
    "PaneInferer",
    "RandPickPaned",
    "RateNodulesd",
    "Rater",
    "RatingBatch",
    "RestorePanesd",
    "Sample",
    "StackTargetsd",
    "StackViewsd",
]
