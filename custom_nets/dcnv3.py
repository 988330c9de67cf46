"""Deformable convolution v3 (Wang et al., InternImage, CVPR 2023), in plain PyTorch."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def dcnv3_sample(values: Tensor, offsets: Tensor, weights: Tensor, groups: int, offset_scale: float) -> Tensor:
    """Sum nine bilinear samples around each pixel, per group. All tensors are channels-last.

    Args:
        values: (N, H, W, groups * C).
        offsets: (N, H, W, groups * 9 * 2) as (dx, dy); the 3x3 points are listed column by column.
        weights: (N, H, W, groups * 9).
    """
    batch, height, width, channels = values.shape
    # Half precision cannot place a point between pixels, so positions are at least float32.
    dtype = torch.promote_types(values.dtype, torch.float32)
    steps = torch.arange(-1, 2, device=values.device, dtype=dtype)
    kernel = torch.stack([steps.repeat_interleave(3), steps.repeat(3)], dim=-1)
    columns = torch.arange(width, device=values.device, dtype=dtype).expand(height, width)
    rows = torch.arange(height, device=values.device, dtype=dtype)[:, None].expand(height, width)
    pixels = torch.stack([columns, rows], dim=-1).reshape(height * width, 1, 2)

    offsets = offsets.to(dtype).reshape(batch, height * width, groups, 9, 2).transpose(1, 2)
    x, y = (pixels + offset_scale * (kernel + offsets)).flatten(0, 1).unbind(-1)
    grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], dim=-1)
    planes = values.to(dtype).permute(0, 3, 1, 2).reshape(batch * groups, -1, height, width)
    samples = F.grid_sample(planes, grid, padding_mode="zeros", align_corners=False)

    weights = weights.reshape(batch, height * width, groups, 9).transpose(1, 2).flatten(0, 1)
    summed = (samples * weights[:, None]).sum(-1)
    return summed.reshape(batch, channels, height, width).permute(0, 2, 3, 1).to(values.dtype)


class DCNv3(nn.Module):
    """A 3x3 deformable convolution on (N, C, H, W). It starts as a plain 3x3 average of projections."""

    def __init__(self, in_channels: int, out_channels: int, groups: int = 4, offset_scale: float = 1.0):
        super().__init__()
        if in_channels % groups:
            raise ValueError(f"in_channels must be a multiple of groups, got {in_channels} and {groups}.")
        self.groups = groups
        self.offset_scale = offset_scale
        self.project_values = nn.Linear(in_channels, in_channels)
        self.depthwise = nn.Conv2d(in_channels, in_channels, 3, padding=1, groups=in_channels)
        self.norm = nn.LayerNorm(in_channels)
        self.offsets = nn.Linear(in_channels, groups * 9 * 2)
        self.weights = nn.Linear(in_channels, groups * 9)
        self.project_output = nn.Linear(in_channels, out_channels)
        for parameter in (*self.offsets.parameters(), *self.weights.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        values = self.project_values(x.permute(0, 2, 3, 1))
        context = F.gelu(self.norm(self.depthwise(x).permute(0, 2, 3, 1)))
        weights = self.weights(context).unflatten(-1, (self.groups, 9)).softmax(-1).flatten(-2)
        sampled = dcnv3_sample(values, self.offsets(context), weights, self.groups, self.offset_scale)
        return self.project_output(sampled).permute(0, 3, 1, 2)
