"""Between a pane's own pixels and the network's fixed size."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from monai.transforms import Transform

from thyroid_us.errors import UsageError
from thyroid_us.results import Box
from thyroid_us.transforms.loading import Sample
from thyroid_us.transforms.soft_labels import plain, rounded


class Fitting:
    """Stretch to ``size`` (rows, columns), or keep the aspect and pad right and below with zeros."""

    def __init__(self, size: Sequence[int], keep_aspect: bool = False):
        self.rows, self.columns = size
        self.keep_aspect = keep_aspect

    def fit(self, plane: np.ndarray, nearest: bool = False) -> np.ndarray:
        rows, columns = self._filled(plane.shape)
        if nearest:
            plane = cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT)
        return np.pad(_resize(plane, rows, columns), ((0, self.rows - rows), (0, self.columns - columns)))

    def restore(self, plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        rows, columns = self._filled(shape)
        return _resize(plane[:rows, :columns], *shape)

    def scale(self, shape: tuple[int, ...]) -> tuple[float, float]:
        """Input pixels for each pixel of the pane, along x and y."""
        rows, columns = self._filled(shape)
        return columns / shape[1], rows / shape[0]

    def _filled(self, shape: tuple[int, ...]) -> tuple[int, int]:
        if not self.keep_aspect:
            return self.rows, self.columns
        scale = min(self.rows / shape[0], self.columns / shape[1])
        return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


class Fitd(Transform):
    """Fit a pane's ``image`` and any labels to ``size``, times ``enlarge`` for augmentation to crop from."""

    def __init__(self, size: Sequence[int], keep_aspect: bool = False, enlarge: float = 1.0):
        self.fitting = Fitting([round(side * enlarge) for side in size], keep_aspect)

    def __call__(self, data: Sample) -> Sample:
        fitted = {
            key: torch.from_numpy(np.array([self.fitting.fit(own, key == "label") for own in np.asarray(data[key])]))
            for key in ("image", "label", "soft_label")
            if key in data
        }
        if "soft_label" in data and torch.equal(rounded(plain(data["soft_label"])), plain(data["label"])):
            fitted["label"] = rounded(fitted["soft_label"])
        if "pane" not in data:
            return data | fitted
        if getattr(data["image"], "applied_operations", None):
            raise UsageError("a transform that moves or resizes the picture cannot be undone if it precedes Fitd")
        return data | fitted | {"fitting": self.fitting}


def restored_plane(plane: np.ndarray, sample: Sample, shape: tuple[int, ...]) -> np.ndarray:
    """From the grid of the network's input to ``shape``. What a stock transform cropped away becomes 0."""
    fitting = sample["fitting"]
    if (move := _stock_move(sample)) is not None:
        size = fitting.columns, fitting.rows
        seen = cv2.warpAffine(np.ones_like(plane), move, size, flags=cv2.INTER_NEAREST)
        plane = seen * cv2.warpAffine(plane, move, size, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(fitting.restore(plane, shape))


def restored_box(corners: np.ndarray, sample: Sample) -> Box:
    """Likewise, to the pixels of the sample's pane."""
    if (move := _stock_move(sample)) is not None:
        points = (corners[[[0, 1], [2, 1], [0, 3], [2, 3]]] - 0.5) @ move[:, :2].T + move[:, 2] + 0.5
        corners = np.concatenate([points.min(0), points.max(0)])
    shape = sample["pane"].pixels.shape
    return Box(*np.rint(corners / (sample["fitting"].scale(shape) * 2)).astype(int).tolist()).clipped(shape)


def _stock_move(sample: Sample) -> np.ndarray | None:
    """MONAI's spatial transforms keep an affine from their output's (row, column) to their input's. This is in x, y."""
    image = sample["image"]
    return image.affine.numpy()[[1, 0]][:, [1, 0, -1]] if getattr(image, "applied_operations", None) else None


def _resize(plane: np.ndarray, rows: int, columns: int) -> np.ndarray:
    if rows >= plane.shape[0] and columns >= plane.shape[1] and plane.dtype == np.float32:
        return cv2.resize(plane, (columns, rows))
    # Area averaging stops speckle from aliasing, but enlarges in blocks, so each axis gets its own rule.
    for size in ((columns, plane.shape[0]), (columns, rows)):
        shrinks = size[0] * size[1] < plane.size
        plane = cv2.resize(plane, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
    return plane
