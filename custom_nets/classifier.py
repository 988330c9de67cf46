"""The two-branch nodule classifier (doi:10.1038/s41598-023-28932-2)."""

from typing import cast

import torch
from torch import Tensor, nn

from custom_nets.trunk import ResNetTrunk

HEADS = ("crop", "whole", "joint")


class TwoBranchClassifier(nn.Module):
    """One logit from a nodule's crop, its whole pane and its aspect ratio.

    Args:
        fused_stages: how many of each trunk's last stages reach the head; 1 switches fusion off.
        aspect_ratio: whether the joint head sees height over width.
    """

    def __init__(
        self,
        crop: ResNetTrunk,
        whole: ResNetTrunk,
        fused_stages: int = 3,
        aspect_ratio: bool = True,
        dropout: float = 0.3,
    ):
        super().__init__()
        self.crop, self.whole, self.fused_stages = crop, whole, fused_stages
        self.aspect_ratio = aspect_ratio
        self.dropout = nn.Dropout(dropout)
        widths = [sum(trunk.channels[-fused_stages:]) for trunk in (crop, whole)]
        self.part_widths = {"crop": widths[:1], "whole": widths[1:], "joint": widths + [1] * aspect_ratio}
        self.heads = nn.ModuleDict({head: _linear_head(sum(parts)) for head, parts in self.part_widths.items()})

    def forward(self, crop: Tensor, whole: Tensor, ratio: Tensor, head: str = "joint") -> tuple[Tensor, Tensor]:
        """(N,) logits from ``head``, and (N, h, w) Grad-CAM over the crop; over the pane for the head "whole"."""
        features, last_stage, channels = self.features(crop, whole, ratio, head)
        norm, linear = self.head_layers(head)
        with torch.autocast(crop.device.type, enabled=False):
            logits = linear(self.dropout(norm(features)))[:, 0]
            # Only means and linear maps follow the last stage, so its gradient needs no backward pass.
            gradient = linear.weight.detach()[0] * (norm.get_buffer("running_var") + norm.eps).rsqrt()
            return logits, torch.einsum("nchw,c->nhw", last_stage.detach().float(), gradient[channels]).relu()

    def features(self, crop: Tensor, whole: Tensor, ratio: Tensor, head: str) -> tuple[Tensor, Tensor, slice]:
        """What ``head`` reads; the first branch's last stage; and where that stage's means are in the features."""
        views = {"crop": crop, "whole": whole}
        branches = [getattr(self, name)(views[name])[-self.fused_stages :] for name in views if head in (name, "joint")]
        features = [stage.float().mean((2, 3)) for stages in branches for stage in stages]
        if head == "joint" and self.aspect_ratio:
            features.append(ratio.log()[:, None])
        end, last_stage = sum(stage.shape[1] for stage in branches[0]), branches[0][-1]
        return torch.cat(features, dim=1), last_stage, slice(end - last_stage.shape[1], end)

    def head_layers(self, head: str) -> tuple[nn.BatchNorm1d, nn.Linear]:
        norm, linear = self.heads[head].children()
        return cast(nn.BatchNorm1d, norm), cast(nn.Linear, linear)


def _linear_head(width: int) -> nn.Sequential:
    return nn.Sequential(nn.BatchNorm1d(width, eps=1e-4, affine=False), nn.Linear(width, 1))
