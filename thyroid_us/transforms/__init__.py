"""The transforms that the bundles' configs declare."""

from thyroid_us.transforms.augmentation import AugmentBatch, ChangeContrast, ChangeScanner, MoveProbe
from thyroid_us.transforms.drawn_nodules import DrawNodules
from thyroid_us.transforms.fitting import Fitting
from thyroid_us.transforms.loading import FitPanesd, LoadScand, LoadTruthd, Sample
from thyroid_us.transforms.outlining import Findings, Outlined, PaneInferer, RestorePanesd
from thyroid_us.transforms.targets import RandPickPaned, StackTargetsd

__all__ = [
    "AugmentBatch",
    "ChangeContrast",
    "ChangeScanner",
    "DrawNodules",
    "Findings",
    "FitPanesd",
    "Fitting",
    "LoadScand",
    "LoadTruthd",
    "MoveProbe",
    "Outlined",
    "PaneInferer",
    "RandPickPaned",
    "RestorePanesd",
    "Sample",
    "StackTargetsd",
]
