"""Training samples: each pane with the shares of thyroid and of nodule in every pixel."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from monai.transforms import RandomizableTransform, Transform

from thyroid_us.bundles.pipeline import Pipeline
from thyroid_us.errors import UsageError
from thyroid_us.results import Tissue
from thyroid_us.transforms.fitting import Fitting
from thyroid_us.transforms.loading import Sample


class StackTargetsd(Transform):
    """Reduce a sample to ``panes``, 8-bit (panes, [image, thyroid, nodule], rows, columns), and ``known``.

    Where gland and nodule are outlined in different pictures, a network learns to tell the pictures apart
    instead of the tissues. So a ``teacher`` bundle supplies the gland wherever it is not outlined.

    Args:
        classes: those outlined anywhere in the list.
    """

    def __init__(self, fitting: Fitting, classes: Sequence[str], teacher: str | bool, device: torch.device):
        self.fitting, self.classes, self.teacher, self.device = fitting, classes, teacher, device

    def __call__(self, data: Sample) -> Sample:
        panes, truth = data["scan"].panes, data["truth"]
        if not panes:
            raise UsageError(f"{data['image']}: no scan area was found in it; remove it from the list")
        known = {name: name in data["outlined"] for name in ("gland", "nodule")}
        nodules = [(truth[pane.box.slices] == Tissue.NODULE) & known["nodule"] for pane in panes]
        thyroids = [truth[pane.box.slices] > 0 for pane in panes] if known["gland"] else nodules
        if self.teacher and "gland" in self.classes and not known["gland"]:
            guesses = [gland + nodule for gland, nodule in self._teacher(data)["pred"]]
            thyroids = [np.maximum(guess, nodule) for guess, nodule in zip(guesses, nodules, strict=True)]
            known["gland"] = True
        stacks = [
            [self.fitting.fit(plane) for plane in (pane.pixels, _to_bytes(thyroid), _to_bytes(nodule))]
            for pane, thyroid, nodule in zip(panes, thyroids, nodules, strict=True)
        ]
        return {"panes": torch.from_numpy(np.array(stacks)), "known": torch.tensor([True, *known.values()])}

    @cached_property
    def _teacher(self) -> Pipeline:
        teacher = Pipeline(Path(str(self.teacher)), device=self.device)
        if "gland" not in teacher.metadata["classes"]:
            raise UsageError(f"{self.teacher}: cannot be the teacher, since it was not taught the gland")
        return teacher


class RandPickPaned(RandomizableTransform):
    """Keep one of a frame's panes, so that every frame weighs the same."""

    def __call__(self, data: Sample) -> Sample:
        return {"pane": data["panes"][self.R.randint(len(data["panes"]))], "known": data["known"]}


def _to_bytes(shares: np.ndarray) -> np.ndarray:
    return np.rint(shares.clip(0, 1) * 255.0).astype(np.uint8)
