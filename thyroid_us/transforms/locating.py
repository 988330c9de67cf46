"""From the locator's proposals to nodule boxes in the source's pixels."""

import torch
from monai.transforms import Transform
from torch import Tensor
from torchvision import ops

from custom_nets.familiarity import Familiarity
from thyroid_us.results import Box, Nodule
from thyroid_us.transforms.fitting import Fitting
from thyroid_us.transforms.inferring import MirroredInferer
from thyroid_us.transforms.loading import Sample
from thyroid_us.transforms.outlining import Findings

LEAST_OBJECTNESS = 0.02
NESTED_SHARE = 0.6


class BoxInferer(MirroredInferer):
    """Each pane's proposals from all its views, as (proposals, [x0, y0, x1, y1, objectness])."""

    def merge(self, plain: Tensor, mirrored: Tensor | None = None, *, width: int) -> Tensor:
        if mirrored is None:
            return plain.mT
        mirrored[:, [0, 2]] = width - mirrored[:, [2, 0]]
        return torch.cat([plain, mirrored], dim=2).mT


class MergeBoxesd(Transform):
    """Add ``familiar``, and ``candidates``: every distinct box as a nodule, the most confident first.

    Non-maximum suppression at ``overlap`` picks the boxes; each is then the mean of those it suppressed.
    """

    def __init__(self, fitting: Fitting, overlap: float, familiarity: Familiarity | None = None):
        self.fitting, self.overlap, self.familiarity = fitting, overlap, familiarity

    def __call__(self, data: Sample) -> Sample:
        candidates = []
        for pane, proposals in zip(data["scan"].panes, data["pred"].output.cpu(), strict=True):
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
        candidates.sort(key=lambda nodule: -nodule.confidence)
        return {**data, "candidates": candidates, "familiar": data["pred"].is_familiar(self.familiarity)}


class KeepConfidentd(Transform):
    """Add ``findings``: the candidates of at least this ``confidence``, doubtful below ``review``, and no mask."""

    def __init__(self, confidence: float, review: float | None = None):
        self.confidence, self.review = confidence, review

    def __call__(self, data: Sample) -> Sample:
        if not data["familiar"]:
            return {**data, "findings": Findings(None, [], familiar=False)}
        nodules = [own.reviewed(self.review) for own in data["candidates"] if own.confidence >= self.confidence]
        return {**data, "findings": Findings(None, nodules)}
