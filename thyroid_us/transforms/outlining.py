"""From the network's probabilities to a mask in the source's pixels."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from monai.transforms import ReduceTrait, Transform

from thyroid_us.errors import UsageError
from thyroid_us.reading import Pane
from thyroid_us.results import Box, Tissue, components
from thyroid_us.transforms.fitting import restored_plane
from thyroid_us.transforms.loading import Sample
from thyroid_us.transforms.panes import frame_of

STRAY_GLAND_SHARE = 0.1
NEARBY = 1.5


class Restored(Transform):
    """Bring ``pred``, the probabilities of background, gland and nodule, to the pane's size in the source."""

    def __call__(self, data: Sample) -> Sample:
        if len(data["pred"]) != len(Tissue):
            raise UsageError(
                f"the network must put out 3 channels (background, gland, nodule), not {len(data['pred'])}"
            )
        planes = [restored_plane(plane, data, data["pane"].pixels.shape) for plane in np.asarray(data["pred"])]
        return data | {"pred": torch.from_numpy(np.array(planes))}


class Outlined(Transform, ReduceTrait):
    """Join the panes into their frame, whose ``pred`` is class numbers of (1, rows, columns).

    Its ``parts`` are all outlines that any ``confidence`` would keep, as (confidence, pane, mask of the pane).

    Args:
        classes: those that the weights were taught. No other is drawn.
        border: the probability at a nodule's border.
        confidence: a nodule's least confidence, which is the Dice that the probabilities expect of its outline.
        area: a nodule's least share of its pane.
        possible: a frame without any nodule keeps its best outline from this confidence on.
        possible_area: that outline's least share of its pane. Smaller ones are mostly vessels.
    """

    def __init__(
        self,
        classes: Sequence[str],
        border: float,
        confidence: float,
        area: float,
        possible: float | None = None,
        possible_area: float = 0.0,
    ):
        self.classes, self.possible, self.possible_area = classes, possible, possible_area
        self.border, self.confidence, self.area = border, confidence, area

    def __call__(self, data: list[Sample]) -> Sample:
        frame = frame_of(data)
        mask = np.zeros(frame["scan"].shape, np.uint8)
        outlines: list[tuple[float, Pane, np.ndarray]] = []
        for sample in frame["panes"] if frame["in_distribution"] else []:
            pane, (_, gland, nodule) = sample["pane"], np.asarray(sample["pred"])
            parts = components(gland + nodule > 0.5) if "gland" in self.classes else []
            for part in parts:
                if np.count_nonzero(part) >= STRAY_GLAND_SHARE * np.count_nonzero(parts[0]) and gland[part].max() > 0.5:
                    mask[pane.box.slices][part] = Tissue.GLAND
            for part in components(without_holes(nodule > self.border)) if "nodule" in self.classes else []:
                if np.count_nonzero(part) >= self.area * part.size:
                    outlines.append((expected_dice(part, evidence_in(sample), self.border), pane, part))
        confidences, areas = [own[0] for own in outlines], [np.count_nonzero(own[2]) / own[2].size for own in outlines]
        for number in reported(confidences, areas, self.confidence, self.possible, self.possible_area):
            _, pane, part = outlines[number]
            mask[pane.box.slices][part] = Tissue.NODULE
        return frame | {"pred": torch.from_numpy(mask)[None], "parts": outlines}


def evidence_in(sample: Sample) -> np.ndarray:
    """The restored pane's probabilities of nodule that a confidence rests on."""
    return np.asarray(sample.get("evidence", sample["pred"][Tissue.NODULE]))


def with_nodule(sample: Sample, nodule: np.ndarray) -> Sample:
    """A restored pane with another probability of nodule. That of the thyroid stays as it is."""
    background, gland, before = np.asarray(sample["pred"])
    planes = np.stack([background, gland, nodule])
    planes[Tissue.GLAND] += before
    planes[Tissue.GLAND] -= nodule
    return sample | {"pred": torch.from_numpy(planes)}


def reported(
    confidences: Sequence[float],
    areas: Sequence[float],
    confidence: float,
    possible: float | None,
    possible_area: float,
) -> list[int]:
    """The numbers of the outlines that ``Outlined`` keeps."""
    sure = [number for number, own in enumerate(confidences) if own >= confidence]
    if sure or possible is None or max(confidences, default=-1) < possible:
        return sure
    best = int(np.argmax(confidences))
    return [best] if areas[best] >= possible_area else []


def expected_dice(part: np.ndarray, probability: np.ndarray, border: float) -> float:
    """Doubt counts on both sides of the outline. Other outlines nearby do not."""
    near = Box.around(part).enlarged(NEARBY).clipped(part.shape).slices
    inside, probability = part[near], probability[near]
    hits = probability.sum(where=inside)
    return float(2 * hits / (np.count_nonzero(inside) + probability.sum(where=inside | (probability <= border))))


def without_holes(mask: np.ndarray) -> np.ndarray:
    filled = mask.astype(np.uint8)
    borders, _ = cv2.findContours(filled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(filled, borders, -1, 1, cv2.FILLED)
