"""Fill in what items lack with model-labelled masks, which are written to files before training starts."""

import hashlib
import json
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path

import cv2
import numpy as np
import torch
from tqdm import tqdm

from thyroid_us.bundles.folders import HINTED, SEGMENTATION, WEIGHTS
from thyroid_us.bundles.pipeline import Pipeline
from thyroid_us.datasets.data_list import Item, has_diagnosis_alone
from thyroid_us.datasets.disk_cache import DiskCache
from thyroid_us.errors import UsageError
from thyroid_us.results import Box, Tissue
from thyroid_us.storage import file_digest, safe_stem, write_bytes
from thyroid_us.transforms import CloserLookd, Hint, LoadScand, LoadTruthd, Sample, follow_hint

Labelling = Callable[[Sample], tuple[str, np.ndarray]]
VERDICTS = ("gland", "nodule", "doubtful", "nothing")
CLOSER_SHARE = 0.5


class Teacher:
    """A mask that ``folder`` or the ``DiskCache`` holds for the same picture, boxes and weights is used again.

    Args:
        segmentation: the run that finds the nodule behind a diagnosis.
        hinted: the run that outlines nodules in their boxes. Without it, a box stands for the oval inside it.
        glands: the run that draws glands; by default ``segmentation``.
    """

    def __init__(
        self,
        folder: str | Path,
        segmentation: str | bool,
        hinted: str | bool,
        glands: str | None = None,
        device: torch.device | str = "cpu",
    ):
        self.folder, self.device = Path(str(folder)), device
        self.segmentation, self.hinted, self.glands = segmentation, hinted, glands or segmentation
        self._cache, self._digests = DiskCache(), cache(_digests)

    def with_nodules(self, items: Sequence[Item]) -> list[Item]:
        """Outline boxes. A picture with a diagnosis alone stays only if its nodule is found without doubt."""
        taught = self.with_found_nodules(items, doubtful=False)
        for number, item in enumerate(_progress(taught, "Outlining boxes")):
            if self.hinted and item.get("boxes") and "nodule" not in item["outlined"]:
                taught[number] = _with_mask(item, self._labelled(item, self._in_boxes, self.hinted)[1])
        return taught

    def with_found_nodules(self, items: Sequence[Item], doubtful: bool = True) -> list[Item]:
        """Outline the nodules of pictures with a diagnosis alone, and drop those in which none is found."""
        taught = []
        for item in _progress(items, "Finding nodules"):
            if not has_diagnosis_alone(item):
                taught.append(item)
            elif self.segmentation:
                verdict, mask = self._labelled(item, self._found, self.segmentation, self.hinted)
                if verdict == "nodule" or (doubtful and verdict == "doubtful"):
                    taught.append(_with_mask(item, mask))
        return taught

    def with_glands(self, items: Sequence[Item], classes: Sequence[str]) -> list[Item]:
        """Add ``model_gland``, the thyroid's probability, wherever the gland is not outlined.

        Where gland and nodule are outlined in different pictures, a network would learn to tell the pictures
        apart instead of the tissues.
        """
        return [
            item | {"model_gland": str(self._labelled(item, self._gland, self.glands)[1])}
            if self.glands and "gland" in classes and "gland" not in item["outlined"]
            else item
            for item in _progress(items, "Outlining glands")
        ]

    def _labelled(self, item: Item, label: Labelling, *runs: str | bool) -> tuple[str, Path]:
        weights, configs = self._digests(runs)
        facts = [label.__name__, item.get("frame", 0), item.get("boxes"), file_digest(Path(item["image"])), *weights]
        name = f"{safe_stem(item['source'])}_{hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:12]}"
        files = {verdict: f"{name}_model-labelled_{verdict}.png" for verdict in VERDICTS}
        if not (verdict := next((own for own, file in files.items() if file in self._held), None)):
            if not (kept := self._cache.get(entry := self._cache.entry(facts, configs))):
                verdict, shares = label(LoadTruthd()(LoadScand()(item)))
                png = cv2.imencode(".png", np.rint(255 * shares).astype(np.uint8))[1]
                self._cache.put(entry, kept := bytes([VERDICTS.index(verdict)]) + png.tobytes())
            write_bytes(self.folder / files[verdict := VERDICTS[kept[0]]], kept[1:])
            self._held.add(files[verdict])
        return verdict, self.folder / files[verdict]

    @cached_property
    def _held(self) -> set[str]:
        return {path.name for path in self.folder.glob("*.png")}

    def _in_boxes(self, sample: Sample) -> tuple[str, np.ndarray]:
        """The box is the truth, so each outline is stretched to touch its sides."""
        scan, mask = sample["scan"], np.zeros(sample["truth"].shape, bool)
        for box in sample["true_boxes"]:
            part = sample["truth"][box.slices] == Tissue.NODULE
            if any(pane.box.shared_area(box) for pane in scan.panes):
                drawn = follow_hint(self._outliner, scan, Hint(box)).mask
                if drawn is not None and drawn.any():
                    part = cv2.resize(drawn[Box.around(drawn).slices], (box.width, box.height)) > 0
            mask[box.slices] |= part
        return "nodule", mask

    def _found(self, sample: Sample) -> tuple[str, np.ndarray]:
        restored, outline = self._segmenter.before("outline")(sample), self._segmenter.from_on("outline")
        findings = outline(restored)["findings"]
        doubts = [bool(nodule.doubtful) for nodule in findings.nodules]
        if doubts and self.hinted:
            closer = outline(CloserLookd(self._outliner.before("outline"), CLOSER_SHARE)(restored))["findings"]
            findings = closer if closer.nodules else findings
        return "nothing" if not doubts else "doubtful" if any(doubts) else "nodule", findings.mask == Tissue.NODULE

    def _gland(self, sample: Sample) -> tuple[str, np.ndarray]:
        thyroid = np.zeros(sample["truth"].shape, np.float32)
        for restored in self._gland_drawer.before("outline")(sample):
            thyroid[restored["pane"].box.slices] = restored["pred"][1:].sum(0)
        return "gland", thyroid.clip(0, 1)

    @cached_property
    def _segmenter(self) -> Pipeline:
        # The list says that these are thyroids with a nodule, so the likeliest one is taken, as doubtful.
        return Pipeline(str(self.segmentation), SEGMENTATION, device=self.device, detector=None, possible=0.0)

    @cached_property
    def _gland_drawer(self) -> Pipeline:
        pipeline = Pipeline(str(self.glands), SEGMENTATION, device=self.device)
        if "gland" not in pipeline.metadata["classes"]:
            raise UsageError(f"{self.glands}: cannot be the teacher, since it was not taught the gland")
        return pipeline

    @cached_property
    def _outliner(self) -> Pipeline:
        return Pipeline(str(self.hinted), HINTED, device=self.device)


def _digests(runs: Sequence[str | bool]) -> list[list[str]]:
    """Of their weights, and of their configs."""
    return [
        [file_digest(path) for run in runs for path in sorted(Path(str(run)).glob(pattern))]
        for pattern in (WEIGHTS.as_posix(), "configs/*.json")
    ]


def _with_mask(item: Item, mask: Path) -> Item:
    label = {"label": str(mask), "label_format": "nodule"}
    added: Item = {"more_labels": [*item["more_labels"], label]} if "label" in item else label
    return item | added | {"outlined": [*item["outlined"], "nodule"]}


def _progress(items: Sequence[Item], title: str) -> tqdm:
    return tqdm(items, title, delay=2, leave=False)
