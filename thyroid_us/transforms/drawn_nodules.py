"""Draw nodules into glands, so that no scanner or data set means "healthy" to a network."""

import torch
from torch import Tensor
from torch.nn import functional as F

from thyroid_us.transforms.random_fields import chance, coordinates, noise, resample, uniform

SMALLEST_GLAND_SHARE = 0.015


class DrawNodules:
    """Takes and returns (N, [image, thyroid, nodule], rows, columns).

    Args:
        healthy: the chance for a pane without a nodule.
        nodular: the chance for a pane that has one already.
    """

    def __init__(self, healthy: float, nodular: float):
        self.healthy, self.nodular = healthy, nodular

    def __call__(self, batch: Tensor, fully_outlined: Tensor) -> Tensor:
        free = (batch[:, 1:2] > 0.7) & (batch[:, 2:3] == 0)
        odds = torch.where(batch[:, 2].amax((1, 2)) > 0, self.nodular, self.healthy)
        roomy = free.float().mean((1, 2, 3)) > SMALLEST_GLAND_SHARE
        chosen = (torch.rand_like(odds) < odds) & roomy & fully_outlined
        if chosen.any():
            batch = batch.clone()
            batch[chosen] = _draw(batch[chosen], free[chosen].float())
        return batch


def _draw(batch: Tensor, free: Tensor) -> Tensor:
    x, y = coordinates(batch)
    centre_x, centre_y = _deep_inside(free)
    x, y = x - centre_x, y - centre_y
    gland_radius = (free.mean((1, 2, 3), keepdim=True) * 4 / torch.pi).sqrt()
    radius = (gland_radius * uniform(batch, -1.6, -0.1).exp()).clamp(min=0.04)

    # A growing nodule pushes the tissue around it aside.
    push = uniform(batch, 0, 0.6) * chance(batch, 0.6) * torch.exp(-(x**2 + y**2) / (4 * radius**2))
    image, thyroid, nodule = resample(batch, centre_x + x * (1 - push), centre_y + y * (1 - push)).split(1, 1)

    stretch = uniform(batch, -0.2, 0.35).exp()
    across = (x + uniform(batch, -0.3, 0.3) * y) / stretch
    distance = torch.hypot(across, y * stretch) / radius + uniform(batch, 0, 0.15) * noise(batch, 14, 14)
    inside = torch.sigmoid((1 - distance) / uniform(batch, 0.02, 0.07)) * (2 * thyroid - 0.6).clamp(0, 1)

    cystic, haloed = chance(batch, 0.2), chance(batch, 0.3)
    # Fainter ones than these teach a network to take any shade in a healthy gland for a nodule.
    echo = torch.lerp(uniform(batch, 0.3, 0.62) + haloed * uniform(batch, 0, 0.5), uniform(batch, 0.03, 0.3), cystic)
    texture = uniform(batch, 0, 0.3) * noise(batch, 24, 20) + uniform(batch, 0, 0.25) * noise(batch, 80, 56)
    halo = haloed * uniform(batch, 0.45, 0.75) * torch.exp(-(((distance - 0.92) / 0.1) ** 2)) * thyroid
    behind = torch.sigmoid(y / radius * 4) * torch.exp(-((across / radius) ** 4) - y.abs()) * (1 - inside)
    image = image * torch.lerp(torch.ones_like(inside), echo * texture.exp(), inside) * (1 - halo)
    image = image * (1 + behind * uniform(batch, 0, 0.5) * (cystic + 0.3))

    drawn = (inside > 0.5).float()
    return torch.cat([image.clamp(0, 1), torch.maximum(thyroid, drawn), torch.maximum(nodule, drawn)], dim=1)


def _deep_inside(free: Tensor) -> tuple[Tensor, Tensor]:
    """A random point of each mask, most likely far from its border."""
    cells = 32
    depth = F.avg_pool2d(F.adaptive_avg_pool2d(free, cells), 3, 1, 1) ** 6
    cell = torch.multinomial(depth.flatten(1), 1).view(-1, 1, 1, 1)
    return (2 * (cell % cells) + 1) / cells - 1, (2 * (cell // cells) + 1) / cells - 1
