"""Random numbers and smooth fields for a whole batch of (N, C, rows, columns) at once."""

import torch
from torch import Tensor
from torch.nn import functional as F


def uniform(batch: Tensor, low: float, high: float) -> Tensor:
    """One number for each picture, shaped to broadcast."""
    return batch.new_empty(len(batch), 1, 1, 1).uniform_(low, high)


def chance(batch: Tensor, probability: float) -> Tensor:
    return (uniform(batch, 0, 1) < probability).to(batch.dtype)


def noise(batch: Tensor, rows: int, columns: int) -> Tensor:
    """Gaussian noise with that many cells across each picture."""
    return F.interpolate(batch.new_empty(len(batch), 1, rows, columns).normal_(), batch.shape[-2:], mode="bilinear")


def coordinates(batch: Tensor) -> tuple[Tensor, Tensor]:
    """x and y of the pixels' centres, between -1 and 1."""
    y, x = ((2 * torch.arange(size, device=batch.device) + 1) / size - 1 for size in batch.shape[-2:])
    return x.view(1, 1, 1, -1), y.view(1, 1, -1, 1)


def resample(batch: Tensor, x: Tensor, y: Tensor) -> Tensor:
    grid = torch.stack(torch.broadcast_tensors(x, y), dim=-1)[:, 0]
    return F.grid_sample(batch, grid, align_corners=False)


def blur(batch: Tensor) -> Tensor:
    """A 3x3 binomial filter."""
    padded = F.pad(batch, (1, 1, 1, 1), mode="replicate")
    across = padded[..., :-2] + 2 * padded[..., 1:-1] + padded[..., 2:]
    return (across[..., :-2, :] + 2 * across[..., 1:-1, :] + across[..., 2:, :]) / 16
