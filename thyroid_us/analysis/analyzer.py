"""Run the bundles' pipelines over frames."""

from pathlib import Path

from thyroid_us.analysis.results import ResultBuilder, describe_model
from thyroid_us.bundles.folders import SEGMENTATION, shipped_bundles
from thyroid_us.bundles.pipeline import Pipeline
from thyroid_us.bundles.weights import choose_device
from thyroid_us.reading import Frame
from thyroid_us.results import ImageResult


class Analyzer:
    """Loads the weights once. Give it a cine's frames in order."""

    def __init__(self, segmentation: Path | None = None, device: str | None = None):
        self.segmentation = Pipeline(segmentation or shipped_bundles()[SEGMENTATION], device=choose_device(device))
        self.segmentation["network"]  # bad weights stop the call before any file is read
        self.models = {"segmentation": describe_model(self.segmentation.root)}
        self._build = ResultBuilder(self.segmentation.metadata["classes"])

    def __call__(self, source: str, frame: Frame) -> ImageResult:
        return self._build(source, frame, self.segmentation({"scan": frame})["findings"])
