"""From the locator's proposals to nodule boxes in the source's pixels."""

from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import Inferer
from monai.transforms import Transform
from torchvision import ops

from thyroid_us.results import Box, Nodule
from thyroid_us.transforms.fitting import Fitting
from thyroid_us.transforms.loading import Sample
from thyroid_us.transforms.outlining import Findings

LEAST_OBJECTNESS = 0.02
NESTED_SHARE = 0.6


class BoxInferer(Inferer):
    """Each pane's proposals as (proposals, [x0, y0, x1, y1, objectness]); ``mirror`` adds its mirror image's."""

    def __init__(self, mirror: bool = True):
        self.mirror = mirror

    def __call__(self, inputs: torch.Tensor, network: Callable, *args: Any, **kwargs: Any) -> torch.Tensor:
        if not len(inputs):
            return inputs.new_zeros(0, 0, 5)
        if not self.mirror:
            return network(inputs).transpose(1, 2)
        plain, mirrored = network(torch.cat([inputs, inputs.flip(-1)])).transpose(1, 2).chunk(2)
        mirrored[..., [0, 2]] = inputs.shape[-1] - mirrored[..., [2, 0]]
        return torch.cat([plain, mirrored], dim=1)


class MergeBoxesd(Transform):
    """Add ``candidates``: every distinct box as a nodule, the most confident first.

    Non-maximum suppression at ``overlap`` picks the boxes; each is then the mean of those it suppressed.
    """

    def __init__(self, fitting: Fitting, overlap: float):
        self.fitting, self.overlap = fitting, overlap

    def __call__(self, data: Sample) -> Sample:
        candidates = []
        for pane, proposals in zip(data["scan"].panes, data["pred"].cpu(), strict=True):
            proposals = proposals[proposals[:, 4] > LEAST_OBJECTNESS]
            boxes, scores = proposals[:, :4], proposals[:, 4]
            peaks = ops.nms(boxes, scores, self.overlap)
            votes = (ops.box_iou(boxes[peaks], boxes) >= self.overlap) * scores**2
            kept: list[Box] = []
            for corners, score in zip(votes @ boxes / votes.sum(1, keepdim=True), scores[peaks], strict=True):
                box = self.fitting.restore_box(corners.nan_to_num().tolist(), pane.pixels.shape)
                if box.area and all(box.nesting(other) < NESTED_SHARE for other in kept):
                    kept.append(box)
                    candidates.append(Nodule.measured(box.shifted(*pane.box[:2]), float(score), pane.region))
        return {**data, "candidates": sorted(candidates, key=lambda nodule: -nodule.confidence)}


class KeepConfidentd(Transform):
    """Add ``findings``: the candidates of at least this ``confidence``. A locator draws no mask."""

    def __init__(self, confidence: float):
        self.confidence = confidence

    def __call__(self, data: Sample) -> Sample:
        nodules = [nodule for nodule in data["candidates"] if nodule.confidence >= self.confidence]
        return {**data, "findings": Findings(None, nodules)}
