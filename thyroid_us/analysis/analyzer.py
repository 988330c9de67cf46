"""Run the bundles' pipelines over frames."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from thyroid_us.analysis import joining
from thyroid_us.analysis.results import ROLES, ResultBuilder, describe_model
from thyroid_us.bundles.folders import DIAGNOSIS, SEGMENTATION, shipped_bundles
from thyroid_us.bundles.pipeline import Pipeline
from thyroid_us.bundles.weights import choose_device
from thyroid_us.reading import Frame
from thyroid_us.results import ImageResult

Run = str | os.PathLike[str] | None


class Analyzer:
    """Loads the weights once. Give it a cine's frames in order."""

    def __init__(self, segmentation: Run = None, diagnosis: Run = None, device: str | None = None):
        self.models: dict[str, dict[str, Any]] = {}
        self._share = joining.LOCATOR_SHARE
        if _is_own(segmentation) != _is_own(diagnosis):
            self._share = joining.OWN_LOCATOR_SHARE if _is_own(diagnosis) else 0.0
        overrides = {"confidence": joining.JOINED_CONFIDENCE} if self._share else {}
        self._segmentation = self._load(SEGMENTATION, segmentation, device=choose_device(device), **overrides)
        self._diagnosis = self._load(DIAGNOSIS, diagnosis, device=choose_device(device))
        self._build = ResultBuilder(self._segmentation.metadata["classes"])

    def __call__(self, source: str, frame: Frame) -> ImageResult:
        outlined = self._segmentation({"scan": frame}, then="restore")
        candidates = self._diagnosis({"scan": frame}, then="locate")["candidates"] if self._share else []
        voted = joining.with_votes(outlined, candidates, self._diagnosis["confidence"], self._share)
        joined = self._segmentation["outline"](voted)
        image = self._build(source, frame, self._diagnosis["rate"](joined)["findings"])
        ovals = [
            f"Only the locator found nodule {nodule.id}, so its outline is an oval in its box."
            for nodule in image.nodules
            if joining.unseen_by_segmentation(outlined, nodule)
        ]
        return replace(image, warnings=image.warnings + ovals)

    def _load(self, kind: str, run: Run, **overrides: Any) -> Pipeline:
        pipeline = Pipeline(os.fspath(run or shipped_bundles()[kind]), kind, **overrides)
        pipeline["network"]  # bad weights stop the call before any file is read
        self.models[ROLES[kind]] = describe_model(pipeline.root)
        return pipeline


def _is_own(run: Run) -> bool:
    return run is not None and Path(run).resolve() not in shipped_bundles().values()
