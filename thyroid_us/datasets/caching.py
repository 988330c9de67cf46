"""Samples that are prepared once, within bounded memory."""

import json
import os
import pickle
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import batched, chain, takewhile
from multiprocessing.reduction import DupFd
from pathlib import Path
from typing import Any

import torch
from monai.data import Dataset
from monai.transforms import Compose, RandomizableTrait, ScaleIntensityRanged
from safetensors.torch import load, save
from torch.utils.data import get_worker_info
from tqdm import tqdm

from thyroid_us.datasets.data_list import Item
from thyroid_us.datasets.disk_cache import DiskCache
from thyroid_us.storage import file_digest
from thyroid_us.transforms import Chain, Sample
from thyroid_us.transforms.dictionary import Stacked

CHUNK = 32
# Of an item's keys: those that name files, and those that change no sample.
FILES, UNREAD = {"image", "label", "model_gland"}, {"number", "weight", "split", "patient"}


class SampleCache(Dataset):
    """Applies the transforms before the first random one now, so that a bad file stops a run before it starts.

    Results of our own steps that are tensors alone, and so hold no name, lie in the ``DiskCache``. Others lie in a
    nameless file on the disk of ``near``, since /tmp is often memory. The other transforms get a whole batch at a
    time: on ``device``, except in a loader's workers.
    """

    def __init__(self, data: Sequence[Item], transform: Compose, near: str | None = None, device: Any = "cpu"):
        super().__init__(data, steps := Chain(transform))
        random = steps.get_index_of_first(lambda step: isinstance(step, RandomizableTrait))
        self._prepare = steps[:random]
        rest = steps.transforms[len(self._prepare.transforms) :]
        self._rest = Chain([Stacked(step) if type(step) is ScaleIntensityRanged else step for step in rest])
        self._device = torch.device(device)
        folder = next(own for own in [Path(str(near)), *Path(str(near)).absolute().parents] if own.is_dir())
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._spans: dict[int, tuple[int, int]] = {}
        self._disk, ours = DiskCache(), list(takewhile(bool, map(_described, self._prepare.transforms)))
        self._all_ours = len(ours) == len(self._prepare.transforms)
        # Validation's samples are not kept. An empty entry says that the files were sound, so they can wait.
        known = bool(ours) and (self._all_ours or not rest)
        self._entries = [self._disk.entry(ours, self._all_ours, _facts(item)) for item in data] if known else []
        self._read([n for n in range(len(data)) if not (known and n and self._disk.has(self._entries[n]))])

    def _read(self, numbers: Sequence[int]) -> None:
        with ThreadPoolExecutor(min(8, torch.get_num_threads())) as pool:
            chunks = (pool.map(self._prepare, [self.data[n] for n in chunk]) for chunk in batched(numbers, CHUNK))  # noqa: B911
            samples = tqdm(chain.from_iterable(chunks), "Reading", len(numbers), delay=2, leave=False)
            for number, sample in zip(numbers, samples, strict=True):
                self._keep(number, sample)

    def _keep(self, number: int, sample: Any) -> None:
        packed = _packed(sample) if self._all_ours else b""
        if not (self._entries and self._disk.put(self._entries[number], packed) and packed):
            start = self._file.tell()
            _ArrayPickler(self._file, pickle.HIGHEST_PROTOCOL).dump(sample)
            self._file.flush()
            self._spans[number] = self._file.tell() - start, start

    def __getstate__(self) -> dict[str, Any]:
        """Loader workers get the open file, which has no name."""
        return vars(self) | {"_file": DupFd(self._file.fileno())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _file=os.fdopen(state["_file"].detach(), "rb"))

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        samples = list(map(self.cached, indices))
        if self._device.type != "cpu" and not get_worker_info():
            _move(samples, self._device)
        return self._rest.together(samples)

    def _transform(self, index: int) -> Any:
        return self.__getitems__([index])[0]

    def cached(self, index: int) -> Any:
        """Before any random transform."""
        number = range(len(self))[index]
        if number in self._spans:
            return pickle.loads(os.pread(self._file.fileno(), *self._spans[number]))  # workers share the position
        if packed := self._disk.get(self._entries[number]):
            return _unpacked(packed)
        sample = self._prepare(self.data[number])
        if not get_worker_info():
            self._keep(number, sample)
        return sample


def _described(step: Any) -> str | None:
    """A step's class and settings, if it is wholly ours. Another's may depend on anything."""

    def settings(own: Any) -> Any:
        if not type(own).__module__.startswith("thyroid_us."):
            raise TypeError
        return type(own).__qualname__, vars(own)

    with suppress(TypeError):
        return json.dumps(step, default=settings)
    return None


def _facts(item: Item) -> Item:
    """With each file's content in place of its full path."""
    facts = {key: own for key, own in item.items() if key not in UNREAD}
    for key in facts.keys() & FILES:
        facts[key] = Path(item[key]).name, file_digest(Path(item[key]))
    return facts | {"more_labels": list(map(_facts, item.get("more_labels", [])))}


def _packed(panes: Any) -> bytes:
    """Empty unless they are tensors alone."""
    if not isinstance(panes, list) or any(type(own) is not torch.Tensor for pane in panes for own in pane.values()):
        return b""
    named = {f"{number} {key}": own for number, pane in enumerate(panes) for key, own in pane.items()}
    return save({name: own.contiguous().clone() for name, own in named.items()})  # it refuses shared memory


def _unpacked(packed: bytes) -> list[Sample]:
    panes: dict[int, Sample] = defaultdict(dict)
    for name, tensor in sorted(load(packed).items()):
        number, key = name.split(" ", 1)
        panes[int(number)][key] = tensor
    return [panes[number] for number in range(len(panes))]


class _ArrayPickler(pickle.Pickler):
    """A tensor's own format takes ten times as long to read as an array's."""

    def reducer_override(self, value: Any) -> Any:
        plain = type(value) is torch.Tensor and value.is_cpu and value.dtype != torch.bfloat16
        return (torch.from_numpy, (value.detach().numpy(),)) if plain else NotImplemented


def _move(samples: list[list[Sample] | Sample], device: torch.device) -> None:
    """Each copy waits for the device, so tensors of one kind go together."""
    alike = defaultdict(list)
    for pane in (pane for own in samples for pane in (own if isinstance(own, list) else [own])):
        for key, own in pane.items():
            if type(own) is torch.Tensor:
                alike[key, own.shape, own.dtype].append(pane)
            elif isinstance(own, torch.Tensor):
                pane[key] = own.to(device)
    for (key, *_), panes in alike.items():
        for pane, moved in zip(panes, torch.stack([pane[key] for pane in panes]).to(device), strict=True):
            pane[key] = moved
