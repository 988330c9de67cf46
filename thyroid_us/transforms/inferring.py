"""Run a network on a frame's panes."""

from typing import Any, NamedTuple

import torch
from monai.inferers import Inferer
from torch import Tensor

from custom_nets.familiarity import Familiarity, traits


class Prediction(NamedTuple):
    """Both have a row for each pane."""

    output: Tensor
    traits: Tensor

    def is_familiar(self, familiarity: Familiarity | None) -> bool:
        return familiarity is None or not len(self.traits) or familiarity.knows(self.traits.cpu())


class MirroredInferer(Inferer):
    """With ``mirror``, the network also sees each pane's mirror image."""

    def __init__(self, mirror: bool = True):
        self.mirror = mirror

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Prediction:
        if not len(inputs):
            return Prediction(inputs.new_zeros(0, 1), inputs.new_zeros(0, 1))
        views = torch.cat([inputs, inputs.flip(-1)]) if self.mirror else inputs
        stages = network.encode(views)
        seen = traits(stages).unflatten(0, (-1, len(inputs))).mean(0)
        return Prediction(self.merge(*network.decode(stages, views).split(len(inputs)), width=inputs.shape[-1]), seen)

    def merge(self, plain: Tensor, mirrored: Tensor | None = None, *, width: int) -> Tensor:
        raise NotImplementedError
