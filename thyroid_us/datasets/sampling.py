"""Which items make up an epoch."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import torch
from torch.utils.data import Sampler

from thyroid_us.datasets.data_list import Item


class PatientSampler(Sampler[int]):
    """Draws whole batches, since split attention cannot train on a batch of one.

    A patient with n frames weighs n ** ``frame_power``: the frames of a sweep are near-identical.
    """

    def __init__(self, items: Sequence[Item], batch_size: int, frame_power: float):
        frames = Counter(item["patient"] for item in items)
        self.weights = torch.tensor([frames[item["patient"]] ** (frame_power - 1.0) for item in items])
        self.length = batch_size * max(1, math.ceil(len(items) / batch_size))

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[int]:
        return iter(torch.multinomial(self.weights, self.length, replacement=True).tolist())
