"""Losses of the three networks."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class PartialDiceCELoss(nn.Module):
    """Class-weighted cross entropy plus squared Dice loss with smoothing 1, summed over classes.

    Classes are nested: class k lies inside class k - 1 (background, gland, nodule). So where a class is
    not outlined, its pixels carry the label of the class around it, and the loss scores the two as one.
    With every class outlined this is the paper's loss.

    The target is (N, C, H, W) probabilities; a class that is not outlined is negative throughout.
    """

    class_weights: Tensor

    def __init__(self, class_weights: Sequence[float]):
        super().__init__()
        self.register_buffer("class_weights", torch.tensor(class_weights, dtype=torch.float32))

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        outlined = target[:, :, :1, :1] >= 0
        target = target.clamp(min=0)
        planes = list(logits.float().softmax(1).unbind(1))
        for inner in range(len(planes) - 1, 0, -1):
            planes[inner - 1] = planes[inner - 1] + planes[inner] * ~outlined[:, inner]
        predicted = torch.stack(planes, dim=1) * outlined

        weighted = target * self.class_weights.to(target.device)[:, None, None]
        cross_entropy = -(weighted * predicted.clamp(min=1e-12).log()).sum() / weighted.sum()
        over_batch = (0, 2, 3)
        overlap = (predicted * target).sum(over_batch)
        size = predicted.square().sum(over_batch) + target.square().sum(over_batch)
        return cross_entropy + (1 - (2 * overlap + 1) / (size + 1)).sum()


class SumOfLosses(nn.Module):
    """For a network that returns its own losses, as detectors do."""

    def forward(self, losses: Tensor, target: object) -> Tensor:
        return losses.sum()


class BalancedBCELoss(nn.Module):
    """Binary cross entropy on a classifier's (logits, heat maps), with both classes weighing the same.

    Args:
        prevalence: the share of positives. At 0.5 this is the plain loss.
    """

    def __init__(self, prevalence: float = 0.5):
        super().__init__()
        self.prevalence = prevalence

    def forward(self, output: tuple[Tensor, Tensor], target: Tensor) -> Tensor:
        weights = 0.5 / torch.where(target > 0.5, self.prevalence, 1 - self.prevalence)
        return nn.functional.binary_cross_entropy_with_logits(output[0], target, weights)
