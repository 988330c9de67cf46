"""A stage is one trainer's part of a run."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from custom_nets import Locator
from thyroid_us.evaluation.boxes import BoxScores
from thyroid_us.results import Box, components
from thyroid_us.transforms import Sample


class Engines(NamedTuple):
    trainer: Any
    evaluator: Any
    schedule: Any


class Stage:
    """With ``keep_best`` false, a stage keeps its last weights instead of those that validate best."""

    name = "segmentation"
    keep_best = True

    def __init__(self, trainer: Any, evaluator: Any, schedule: Any):
        self._engines = Engines(trainer, evaluator, schedule)

    def prepare(self) -> Engines:
        """Called once the earlier stages have finished, and before a checkpoint is restored."""
        return self._engines

    def learned(self) -> dict[str, Any]:
        """The metadata that goes with the weights that were just validated."""
        return {}


class LocatorStage(Stage):
    """Derives the anchors from the training set, and the confidence threshold from validation."""

    name = "locator"

    def __init__(
        self, trainer: Any, evaluator: Any, schedule: Any, scores: BoxScores, size: Sequence[int], new_anchors: bool
    ):
        super().__init__(trainer, evaluator, schedule)
        self.scores, self.size, self.new_anchors = scores, size, new_anchors

    def prepare(self) -> Engines:
        trainer = self._engines.trainer
        locator: Locator = trainer.network.locator
        samples = trainer.data_loader.dataset if self.new_anchors else []
        if sides := [side for sample in samples for side in self._box_sides(sample)]:
            locator.proposer.fit_anchors(torch.tensor(sides))
        return self._engines

    def learned(self) -> dict[str, Any]:
        return {"thresholds": {"confidence": self.scores.confidence}}

    def _box_sides(self, sample: Sample) -> list[tuple[float, float]]:
        nodules = sample["planes"][2].numpy() > 127
        scale = self.size[0] / nodules.shape[0]
        return [(box.width * scale, box.height * scale) for box in map(Box.around, components(nodules))]
