"""From a data list's item to the network's input. A sample is one frame; its panes form the batch."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform

from thyroid_us.reading import read_frame, read_label
from thyroid_us.transforms.fitting import Fitting

Sample = dict[str, Any]


class LoadScand(Transform):
    """Add ``scan``, the frame that ``image`` and ``frame`` name, unless it was decoded already."""

    def __call__(self, data: Sample) -> Sample:
        if "scan" in data:
            return data
        return {**data, "scan": read_frame(Path(data["image"]), data.get("frame", 0))}


class LoadTruthd(Transform):
    """Add ``truth``, the mask that ``label`` names, at the source's size. It precedes ``FitPanesd``."""

    def __call__(self, data: Sample) -> Sample:
        label, image = Path(data["label"]), Path(data["image"])
        return {**data, "truth": read_label(label, data["label_format"], image, data["scan"].shape)}


class FitPanesd(Transform):
    """Set ``image`` to (panes, 1, rows, columns) in [0, 1]."""

    def __init__(self, fitting: Fitting):
        self.fitting = fitting

    def __call__(self, data: Sample) -> Sample:
        panes = np.array([self.fitting.fit(pane.pixels) for pane in data["scan"].panes], np.float32)
        return {**data, "image": torch.from_numpy(panes / 255).reshape(-1, 1, self.fitting.rows, self.fitting.columns)}
