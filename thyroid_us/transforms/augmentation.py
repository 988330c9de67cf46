"""Random changes to a whole batch on the training device. The first channel is the picture."""

from collections.abc import Sequence

import torch
from torch import Tensor

from thyroid_us.transforms.random_fields import blur, chance, coordinates, noise, resample, uniform

CROSSES = 4


class MoveProbe:
    """Mirror, crop, stretch, rotate and bend, ending at ``size``.

    Args:
        crop: the range of the side that stays in view, as a share of the pane's.
        stretch: the largest change of aspect, as a logarithm.
        rotate: in radians.
        bend: the deviation of a smooth displacement, in half sides.
        upside_down: the chance of a vertical flip.
    """

    def __init__(
        self,
        size: Sequence[int],
        crop: Sequence[float],
        stretch: float,
        rotate: float,
        bend: float,
        upside_down: float = 0.0,
    ):
        self.size, self.crop, self.stretch, self.rotate, self.bend = size, crop, stretch, rotate, bend
        self.upside_down = upside_down

    def __call__(self, batch: Tensor) -> Tensor:
        canvas = batch.new_empty(len(batch), 1, *self.size)
        x, y = coordinates(canvas)
        x = x * (1 - 2 * chance(batch, 0.5)) + self.bend * noise(canvas, 4, 4)
        y = y * (1 - 2 * chance(batch, self.upside_down)) + self.bend * noise(canvas, 4, 4)
        side = uniform(batch, *self.crop)
        aspect = uniform(batch, -self.stretch / 2, self.stretch / 2).exp()
        width, height = side * aspect, side / aspect
        angle = uniform(batch, -self.rotate, self.rotate)
        x, y = x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()
        # The thyroid is shallow, so crops lean to the top.
        left = ((1 - width).abs() + 0.05) * uniform(batch, -1, 1)
        top = ((1 - height).abs() + 0.05) * uniform(batch, -1, 0.5)
        return resample(batch, x * width + left, y * height + top)


class ChangeScanner:
    """Vary what differs between scanners: smoothing, speckle, local gain, shadows and the grey curve."""

    def __init__(self, strength: float = 1.0):
        self.strength = strength

    def __call__(self, batch: Tensor) -> Tensor:
        image = batch[:, :1]
        rows, columns = image.shape[-2:]
        x, y = coordinates(image)

        def vary(low: float, high: float, probability: float = 1.0) -> Tensor:
            return self.strength * uniform(image, low, high) * chance(image, probability)

        image = torch.lerp(image, blur(image), vary(-0.7, 1.3, 0.7))
        speckle = torch.lerp(noise(image, rows, columns * 2 // 3), noise(image, rows // 2, columns // 3), vary(0, 1))
        shadow = torch.exp(-(((x - uniform(image, -1, 1)) / uniform(image, 0.04, 0.25)) ** 2))
        shadow = shadow * torch.sigmoid(6 * (y - uniform(image, -1.2, 0.4)))
        gain = vary(0, 0.25, 0.5) * speckle + vary(0, 0.2) * noise(image, 4, 4) + vary(-0.3, 0.3) * y
        image = (image * (gain - vary(0, 0.8, 0.25) * shadow).exp()).clamp(0, 1)

        curved = image ** vary(-0.45, 0.45).exp()
        # Brightness is set apart from the curve, so the two never add up to a black or white picture.
        over = (1, 2, 3)
        level = image.mean(over, keepdim=True) / curved.mean(over, keepdim=True).clamp(min=1e-3)
        image = curved * level * vary(-0.4, 0.45).exp() + vary(-0.05, 0.08, 0.4)
        return torch.cat([image.clamp(0, 1), batch[:, 1:]], dim=1)


class DrawMarks:
    """Burn caliper crosses in with that ``probability``.

    Half lie at random, and half span the nodules or else the thyroid, as a sonographer's would.
    A network learns to follow the latter.
    """

    def __init__(self, probability: float):
        self.probability = probability

    def __call__(self, batch: Tensor) -> Tensor:
        image = batch[:, :1]
        (x, y), arm, pixel = coordinates(image), uniform(image, 0.015, 0.04), 2 / image.shape[-1]
        places = image.new_empty(2, len(image), 1, CROSSES, 1).uniform_(-0.8, 0.6)
        if batch.shape[1] > 1:
            places = torch.lerp(places, _spanning(batch), chance(image, 0.5))
        across, down = (x - places[0]).abs(), (y - places[1].mT).abs()
        (thin_x, thin_y), (long_x, long_y) = (
            [((reach - own) / pixel + 0.5).clamp(0, 1) for own in (across, down)] for reach in (pixel / 3, arm)
        )
        ink = (thin_y @ long_x + long_y @ thin_x).clamp(max=1) * uniform(image, 0.5, 1)
        return torch.cat([image + (1 - image) * ink * chance(image, self.probability), batch[:, 1:]], dim=1)


def _spanning(batch: Tensor) -> Tensor:
    """([x, y], N, 1, CROSSES, 1): the ends of both axes. An oval's radius is twice its deviation."""
    thyroid, nodule = batch[:, 1:2], batch[:, 2:3]
    weight = torch.where(nodule.amax((2, 3), keepdim=True) > 0.5, nodule, thyroid).clamp(min=1e-6)
    weight = weight / weight.sum((2, 3), keepdim=True)
    places = []
    for along, ends in zip(coordinates(batch), ([-2, 2, 0, 0], [0, 0, -2, 2]), strict=True):
        centre = (weight * along).sum((2, 3), keepdim=True)
        deviation = (weight * (along - centre) ** 2).sum((2, 3), keepdim=True).sqrt()
        places.append(centre + deviation * batch.new_tensor(ends)[:, None])
    return torch.stack(places)


class ChangeContrast:
    """The paper's only changes of appearance: add up to ``brightness``, scale by up to ``contrast``."""

    def __init__(self, brightness: float, contrast: float):
        self.brightness, self.contrast = brightness, contrast

    def __call__(self, batch: Tensor) -> Tensor:
        image = batch[:, :1] * uniform(batch, 1 - self.contrast, 1 + self.contrast)
        image = image + uniform(batch, -self.brightness, self.brightness)
        return torch.cat([image.clamp(0, 1), batch[:, 1:]], dim=1)
