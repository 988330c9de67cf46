"""Run the bundles' pipelines over frames."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from thyroid_us.analysis import joining
from thyroid_us.analysis.parallel import batched, in_parallel
from thyroid_us.analysis.results import ROLES, ResultBuilder, describe_model
from thyroid_us.bundles.folders import DIAGNOSIS, SEGMENTATION, WEIGHTS, read_metadata, shipped_bundles
from thyroid_us.bundles.pipeline import Pipeline
from thyroid_us.bundles.weights import choose_device
from thyroid_us.reading import Frame
from thyroid_us.results import ImageResult
from thyroid_us.transforms import Findings, Sample

Run = str | os.PathLike[str] | None
GPU_BATCH = 16


class BundleAnalyzer:
    """One bundle alone, as its own ``inference`` runs it."""

    def __init__(self, kind: str, run: Run = None, device: str | None = None, **overrides: Any):
        root = os.fspath(run or shipped_bundles()[kind])
        self.pipeline = Pipeline(root, kind, device=choose_device(device), **overrides)
        for part in ("network", "preprocessing", "inferer", "postprocessing"):
            self.pipeline[part]  # bad weights stop the call before any file is read, and threads find all built
        # A GPU needs large batches to be busy. On a CPU they gain nothing, and a frame alone always gives the same.
        self.batch_size = GPU_BATCH if self.pipeline["device"].type == "cuda" else 1
        self.models = {ROLES[kind]: describe_model(self.pipeline.root)}

    def __call__(self, source: str, frame: Frame) -> ImageResult:
        ((image, _),) = self.stream([(source, frame)])
        return image

    def stream(self, frames: Iterable[tuple[str, Frame]]) -> Iterator[tuple[ImageResult, Frame]]:
        """Give it each cine's frames in order."""
        build = ResultBuilder(self.pipeline.metadata["classes"])
        batches = batched(frames, self.batch_size, lambda job: job[1].grey.size)
        for batch, found in in_parallel(lambda batch: self.find([{"scan": frame} for _, frame in batch]), batches):
            for (source, frame), findings in zip(batch, found, strict=True):
                yield build(source, frame, findings), frame

    def find(self, samples: list[Sample]) -> list[Findings]:
        return [sample["findings"] for sample in self.pipeline.together(samples)]


class Analyzer(BundleAnalyzer):
    """Both bundles, joined."""

    def __init__(self, segmentation: Run = None, diagnosis: Run = None, device: str | None = None):
        second = BundleAnalyzer(DIAGNOSIS, diagnosis, device)
        # An even vote is a veto, which a locator without one sound box in validation has not earned.
        self._share = 0.0 if second.pipeline.metadata["thresholds"].get("review") == 1 else joining.LOCATOR_SHARE
        if _is_own(segmentation) != _is_own(diagnosis):
            self._share = joining.OWN_LOCATOR_SHARE if _is_own(diagnosis) else 0.0
        own = read_metadata(Path(segmentation or shipped_bundles()[SEGMENTATION]), SEGMENTATION)["thresholds"]
        super().__init__(SEGMENTATION, segmentation, device, **joining.thresholds(own, self._share))
        self._diagnosis, self.models = second.pipeline, self.models | second.models

    def find(self, samples: list[Sample]) -> list[Findings]:
        outlined = self.pipeline.together(samples, then="restore")
        located = self._diagnosis.together(samples, then="locate") if self._share else samples
        return [self._join(*pair) for pair in zip(outlined, located, strict=True)]

    def _join(self, outlined: Sample, located: Sample) -> Findings:
        voted = joining.with_votes(outlined, located.get("candidates", []), self._diagnosis["confidence"], self._share)
        # Whichever network decides must know the picture.
        voted["familiar"] = (located if self._share > 0.5 else outlined)["familiar"]
        findings: Findings = self._diagnosis["rate"](self.pipeline["outline"](voted))["findings"]
        return replace(
            findings, ovals=[own.box for own in findings.nodules if joining.unseen_by_segmentation(outlined, own)]
        )


def loaded_analyzer(segmentation: Run, diagnosis: Run, device: str | None) -> Analyzer:
    """The last one is kept, for as long as its files stay as they are."""
    roots = [
        Path(run or shipped_bundles()[kind]) for kind, run in ((SEGMENTATION, segmentation), (DIAGNOSIS, diagnosis))
    ]
    files = [path for root in roots for path in (root / WEIGHTS, *root.glob("configs/*.json")) if path.is_file()]
    return _loaded(roots[0], roots[1], device, *((path.resolve(), path.stat().st_ctime_ns) for path in files))


@lru_cache(maxsize=1)
def _loaded(segmentation: Path, diagnosis: Path, device: str | None, *versions: object) -> Analyzer:
    return Analyzer(segmentation, diagnosis, device)


def _is_own(run: Run) -> bool:
    return run is not None and Path(run).resolve() not in shipped_bundles().values()
