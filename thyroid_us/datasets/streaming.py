"""The frames that a bundle's ``inference`` runs over."""

from collections.abc import Iterator
from pathlib import Path

from torch.utils.data import IterableDataset

from thyroid_us.datasets.data_list import DataList
from thyroid_us.reading import Source, find_sources, stream_frames
from thyroid_us.reading.streaming import Choice
from thyroid_us.results import Skipped
from thyroid_us.transforms import Sample


class FrameStream(IterableDataset[Sample]):
    """The studies in ``dataset_dir``, or the files of a list's ``split``. The rest collects in ``skipped``."""

    def __init__(self, dataset_dir: str | None, data_list: str | None, split: str, leave_out: str | None):
        self.skipped: list[Skipped] = []
        self.data: list[Source] = []
        self.chosen: Choice = iter
        if data_list:
            items = DataList(dataset_dir, data_list).items(split)
            self.data = list(dict.fromkeys(Source(Path(item["image"]), item["source"]) for item in items))
        elif dataset_dir is not None:
            self.data = find_sources([Path(str(dataset_dir))], Path(str(leave_out)))

    def __iter__(self) -> Iterator[Sample]:
        self.skipped.clear()
        for source, scan in stream_frames(self.data, self.skipped, self.chosen):
            yield {"source": source, "scan": scan}
