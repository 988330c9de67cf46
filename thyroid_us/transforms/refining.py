"""Small nodules are a few pixels wide in a whole pane, so the hinted network looks at each again, enlarged."""

from collections.abc import Callable

import cv2
import numpy as np
from monai.transforms import ReduceTrait, Transform

from thyroid_us.results import Box, Tissue, components
from thyroid_us.transforms.hinting import Hint
from thyroid_us.transforms.loading import Sample
from thyroid_us.transforms.outlining import with_nodule

FAINTEST = 0.1
MOST_LOOKS = 4


class CloserLookd(Transform, ReduceTrait):
    """Blend that ``share`` of ``look`` into the restored panes: around each nodule, or else the likeliest place.

    ``look`` is the hinted bundle's chain, up to its outlining. It outlines whatever it is shown, so the first
    probabilities stay as ``evidence``, on which confidences rest.
    """

    def __init__(self, look: Callable[[Sample], list[Sample]], share: float):
        self.look, self.share = look, share

    def __call__(self, data: list[Sample]) -> list[Sample]:
        scan, nodules = data[0]["scan"], [np.asarray(sample["pred"][Tissue.NODULE]) for sample in data]
        peak = max(float(own.max()) for own in nodules)
        if not scan.panes or not data[0]["in_distribution"] or peak < FAINTEST:
            return data
        hints = [
            Hint(focus=Box.around(part).shifted(*sample["pane"].box[:2]))
            for sample, nodule in zip(data, nodules, strict=True)
            for part in components(nodule > min(0.5, 0.6 * peak))[:MOST_LOOKS]
        ]
        looks = self.look({"scan": scan, "hints": hints}) if hints else []
        joined = []
        for sample, nodule in zip(data, nodules, strict=True):
            closer, blended = np.zeros_like(nodule), nodule.copy()
            windows = [(own["window"].slices, own["pred"]) for own in looks if own["pane"] is sample["pane"]]
            for window, probability in windows:
                np.maximum(closer[window], probability, out=closer[window])
            for window, _ in windows:
                blended[window] = cv2.addWeighted(nodule[window], 1 - self.share, closer[window], self.share, 0)
            joined.append(with_nodule(sample, blended) | {"evidence": nodule})
        return joined
