"""Under torchrun, each process analyses its share of the studies, and the first stores all in their order."""

import heapq
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

from thyroid_us.bundles.distributed import gathered, on_first, processes, rank, received_from, send_to_first
from thyroid_us.errors import UsageError
from thyroid_us.reading import Frame, Source
from thyroid_us.reading.streaming import Instance
from thyroid_us.reporting.pictures import DrawnFrame, FrameDrawer
from thyroid_us.reporting.writer import ReportWriter
from thyroid_us.results import ImageResult, Report, Skipped

AHEAD = 500  # frames that a process may have ready while the first waits for another's long study

Record = tuple[int, DrawnFrame | Skipped]  # with its file's place among all


class SharedWriter:
    """Takes what ``ReportWriter`` takes. In the end, the first process's ``report`` has every process's skips."""

    def __init__(self, folder: Path, report: Report, sources: Sequence[Source], *options: bool):
        self.report, self._whole, self._draw = report, Report(report.models), FrameDrawer()
        self._arguments = folder, self._whole, sources, *options
        self._view = report.models, zlib.crc32(ascii([own.name for own in sources]).encode())
        self._skips, self._sent = 0, deque[Future[None]]()

    def __enter__(self) -> Self:
        if any(own != self._view for own in gathered([self._view])):
            raise UsageError("the processes do not all see the same files and weights")
        with ExitStack() as stack:
            on_first(self._open, stack)
            self._sender = ThreadPoolExecutor(1)
            stack.callback(self._sender.shutdown, wait=False, cancel_futures=True)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        if error[0]:
            self._stack.__exit__(*error)
            return
        with self._stack:
            self._pass_skips(len(self._places))
            if rank():
                self._send(None, 0)
            else:
                self._store_others(len(self._places))
                self.report.skipped[:] = self._whole.skipped
        gathered([])  # a process that left sooner might take the connection with it

    def chosen(self, instances: Sequence[Instance]) -> Iterator[Instance]:
        """A study stays together, so that a second copy of an instance meets the first."""
        names = on_first(lambda: [own.source.name for own in self._writer.chosen(instances)])
        self._places = {name: place for place, name in enumerate(names)}
        wanted = (own for own in instances if own.source.name in self._places)
        for number, (_, study) in enumerate(groupby(wanted, lambda own: own.study or own.source)):
            if number % processes() == rank():
                yield from study

    def add(self, image: ImageResult, frame: Frame) -> ImageResult:
        self._pass_skips(place := self._places[image.source])
        self._pass((place, self._draw(image, frame)))
        return image

    def _open(self, stack: ExitStack) -> None:
        self._writer = stack.enter_context(ReportWriter(*self._arguments))  # type: ignore[arg-type]
        self._others = heapq.merge(*map(received_from, range(1, processes())), key=itemgetter(0))
        self._waiting: Record | None = None

    def _pass_skips(self, before: int) -> None:
        """Reading runs ahead, so a skip waits for its turn."""
        for skipped in self.report.skipped[self._skips :]:
            if self._places[skipped.source] < before:
                self._skips += 1
                self._pass((self._places[skipped.source], skipped))

    def _pass(self, record: Record) -> None:
        if rank():
            self._send(record, AHEAD)
        else:
            self._store_others(record[0])
            self._store(record[1])

    def _send(self, record: Record | None, ahead: int) -> None:
        self._sent.append(self._sender.submit(send_to_first, record))
        while len(self._sent) > ahead:
            self._sent.popleft().result()

    def _store_others(self, before: int) -> None:
        while (record := self._waiting or next(self._others, None)) and record[0] < before:
            self._waiting = None
            self._store(record[1])
        self._waiting = record

    def _store(self, result: DrawnFrame | Skipped) -> None:
        if isinstance(result, Skipped):
            self._whole.skipped.append(result)
        else:
            self._writer.store(result)
