"""Run a bundle's chain over frames."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from thyroid_us.analysis.parallel import batched, in_parallel
from thyroid_us.analysis.results import ResultBuilder
from thyroid_us.bundles.folders import JOINED, KINDS, WEIGHTS, shipped
from thyroid_us.bundles.pipeline import Pipeline
from thyroid_us.bundles.weights import choose_device
from thyroid_us.reading import Frame
from thyroid_us.results import ImageResult, Tissue
from thyroid_us.transforms import Findings, Hint, follow_hint

Run = str | os.PathLike[str] | None
GPU_BATCH = 16


class Analyzer:
    """``root`` is a bundle or a run; by default the joined model. ``settings`` are those of its ``inference.json``."""

    def __init__(self, root: Run = None, device: str | None = None, **settings: Any):
        self.pipeline = Pipeline(Path(root or shipped(JOINED)), device=choose_device(device), **settings)
        # Now, so that bad weights stop a call before any file is read, and threads find every part built.
        self.chain, self.models = self.pipeline["chain"], self.pipeline["models"]
        # A GPU needs large batches to be busy. On a CPU they gain nothing, and a frame alone always gives the same.
        self.batch_size = GPU_BATCH if self.pipeline["device"].type == "cuda" else 1

    def __call__(self, source: str, frame: Frame) -> ImageResult:
        ((image, _),) = self.stream([(source, frame)])
        return image

    def stream(self, frames: Iterable[tuple[str, Frame]]) -> Iterator[tuple[ImageResult, Frame]]:
        """Give it each cine's frames in order."""
        build = ResultBuilder(self.pipeline["classes"])
        np.empty(30_000_000, np.uint8)  # once so large a block is freed, glibc reuses memory instead of mapping it anew
        batches = batched(frames, self.batch_size, lambda job: job[1].grey.size)
        for batch, found in in_parallel(lambda batch: self._find([frame for _, frame in batch]), batches):
            for (source, frame), findings in zip(batch, found, strict=True):
                yield build(source, frame, findings), frame

    def outline(self, source: str, frame: Frame, hint: Hint, accepted: bool | None = None) -> ImageResult:
        """With the joined model. The user vouches for the nodule, so any picture is outlined, but not any is rated.

        ``accepted`` says whether the weights know the picture, where an analysis has shown that already.
        """
        prior = np.zeros(frame.shape, np.float32)
        if hint.box or hint.inside or hint.focus:
            panes = self.pipeline["outliner"].before("outline")({"scan": frame})
            accepted = panes[0]["in_distribution"] if accepted is None else accepted
            for own in panes if accepted and "nodule" in self.pipeline["classes"] else []:
                prior[own["pane"].box.slices] = own["pred"][Tissue.NODULE]
        else:
            (found,) = self._find([frame])
            accepted, boxes = found.in_distribution, [nodule.box for nodule in found.nodules]
            hint = replace(hint, focus=min(boxes, key=lambda box: min(map(box.distance, hint.outside)), default=None))
        findings = Findings(np.zeros(frame.shape, np.uint8), [])
        if hint.box or hint.inside or hint.focus:
            findings = follow_hint(self.pipeline["hint_outliner"], frame, hint, prior)
        if accepted:
            findings = self.pipeline["finder"]["rate"]({"scan": frame, "findings": findings})["findings"]
        return ResultBuilder(["nodule"])(source, frame, replace(findings, in_distribution=accepted))

    def _find(self, frames: list[Frame]) -> list[Findings]:
        return [sample["findings"] for sample in self.chain.together([{"scan": frame} for frame in frames])]


def loaded_analyzer(device: str | None = None, prevalence: float | None = None, **runs: Run) -> Analyzer:
    """The joined model with these ``runs``, by role. The last one is kept, while its files stay as they are."""
    roots = {role: Path(runs.get(role) or shipped(KINDS[role])) for role in ("segmentation", "diagnosis", "hinted")}
    files = [own for root in roots.values() for own in (root / WEIGHTS, *root.glob("configs/*.json")) if own.is_file()]
    return _loaded(device, prevalence, *((path.resolve(), path.stat().st_ctime_ns) for path in files), **roots)


@lru_cache(maxsize=1)
def _loaded(device: str | None, prevalence: float | None, *versions: object, **roots: Path) -> Analyzer:
    return Analyzer(None, device, prevalence=prevalence, **roots)
