"""Put an analysis into its folder: a new one, in place of another, or beside what it holds."""

import json
import os
import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any, Self

from filelock import FileLock
from pydicom import Dataset

from thyroid_us.errors import UnreadableFile, UsageError
from thyroid_us.reading import Frame, Source, read_frame
from thyroid_us.reading.dicom import header_uid, is_dicom, read_header
from thyroid_us.reading.streaming import Instance
from thyroid_us.reporting.exports import DOCUMENTS, OBJECT, export, exporting
from thyroid_us.reporting.keys import PATIENT, VARIABLE, Key
from thyroid_us.reporting.pictures import DrawnFile, DrawnFrame, FrameDrawer, checksum
from thyroid_us.reporting.store import Store
from thyroid_us.results import ImageResult, Report
from thyroid_us.storage import STORE, file_digest, safe_stem

OWN_PART = re.compile(
    r"(masks|pictures|grad_cam)/(?P<number>\d{6,})_[\w-]*_frame\d+(_nodule\d+|_ruler)?\.(png|jpg)"
    rf"|dicom/study\d{{3,}}/{OBJECT.pattern}"
)
STAGE_PREFIX = ".thyroid-us-partial-"
SAVE_EVERY_S = 2
# Pictures without a study are reviewed by folder, in lots of this many files. A signed lot takes no more.
LOT = 100


class ReportWriter:
    """Stores finished files as it goes, and exports when the block ends without an error.

    With ``overwrite`` it works in a hidden folder until then. One writer at a time works on a folder; others wait.
    """

    def __init__(
        self,
        folder: Path,
        report: Report,
        sources: Sequence[Source],
        overwrite: bool = False,
        add: bool = False,
        dicom: bool = False,
    ):
        if folder.is_file():
            raise UsageError(f"{folder}: is a file, not a folder")
        if add and overwrite:
            raise UsageError("pass either --add or --overwrite")
        self.folder, self.report, self._overwrite, self._add, self._dicom = folder, report, overwrite, add, dicom
        self._paths, self._key = {source.name: source.path for source in sources}, Key()
        self._draw = FrameDrawer()
        self._files: list[tuple[DrawnFile, dict[str, Any]]] = []
        self._held, self._frames, self._unreadable = 0, 0, set[str]()
        self._saved_at, self._skips, self._tried = time.monotonic(), 0, list[str]()

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            stack.enter_context(FileLock(self.folder / ".analysis.lock"))
            self._stage = self.folder
            if self._check() and self._overwrite:
                self._stage = Path(stack.enter_context(tempfile.TemporaryDirectory("", STAGE_PREFIX, self.folder)))
            self._store = stack.enter_context(Store(self._stage))
            self._start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._stack:
            self._save(self._files[:-1] if kind else self._files)
            if kind is None:
                export(self._stage, documents=True)
                if self._stage != self.folder:
                    self._store.__exit__()
                    self._replace()

    def chosen(self, instances: Sequence[Instance]) -> Iterator[Instance]:
        return (own for own in instances if self._lacks(own.source, own.uid))

    def _lacks(self, source: Source, instance: str | None) -> bool:
        """Whether the folder lacks that file, under any name. An archive may send an instance encoded anew."""
        if not self._held:
            return True
        with suppress(OSError, UnreadableFile):  # reading it gives the cause
            sql = "SELECT id, pixels FROM files WHERE id < ? AND {} = ?"
            if source.path.is_file() and self._store.run(sql.format("digest"), self._held, file_digest(source.path)):
                return False
            for _, pixels in self._store.run(sql.format("instance"), self._held, instance):
                if pixels == checksum(read_frame(source.path, int(pixels.partition(":")[0]))):
                    return False
        self._tried.append(self._place(source.name))
        return True

    def add(self, image: ImageResult, frame: Frame) -> ImageResult:
        """Give it each file's frames in order. It returns the result with its patient."""
        return self.store(self._draw(image, frame))

    def store(self, frame: DrawnFrame) -> ImageResult:
        if not self._files or self._files[-1][1]["name"] != frame.image.source:
            if time.monotonic() - self._saved_at > SAVE_EVERY_S:
                self._save(self._files)
            self._files.append(self._new_file(frame))
        (file, _), self._frames = self._files[-1], self._frames + 1
        image = replace(frame.image, source=file.first.source, patient=file.first.patient)
        file.add(frame._replace(image=image), f"{self._frames:06}_{safe_stem(frame.shown_name)}_frame{image.frame}")
        return image

    def _check(self) -> bool:
        """Whether the folder holds results."""
        documents = [name for name in DOCUMENTS if (self.folder / name).exists()]
        if (self.folder / STORE).exists():
            with Store(self.folder) as store:
                if self._overwrite and store.has_reviews():
                    raise UsageError(f"{self.folder}: holds reviews, which would be lost; pass --add, or use another")
                if not documents and not store.next_id("files"):
                    return False
        elif not documents:
            return False
        elif self._add:
            raise UsageError(f"{self.folder}: has no {STORE}, so what it holds is unknown; use another folder")
        if not self._overwrite and not self._add:
            held = "a report" if documents else "an unfinished analysis"
            raise UsageError(f"{self.folder}: already holds {held}; pass --add to go on, or --overwrite to replace it")
        for name in documents:
            with (self.folder / name).open("rb") as file:
                if DOCUMENTS[name] not in file.read(512):
                    raise UsageError(
                        f"{self.folder / name}: is not as an analysis writes it, so it is not replaced; move it"
                    )
        return True

    def _start(self) -> None:
        store, key, models = self._store, self._key.digest("key"), json.loads(json.dumps(self.report.models))
        self._held, self._frames = store.next_id("files"), store.value("SELECT count(*) FROM frames")
        if self._held and store.fact("key") != key:
            raise UsageError(f"{self.folder}: its patients were not named with your key; give its own in {VARIABLE}")
        if self._held and store.fact("models") != models:
            raise UsageError(f"{self.folder}: was analysed with other weights or another prevalence; use another")
        with store.transaction():
            store.note(id=store.fact("id") or secrets.token_hex(8), key=key, models=models)
            if not self._add:
                store.run("DELETE FROM skipped")
            if self._dicom:
                store.ask_for_dicom()
        self._tried = [] if self._held else list(map(self._place, self._paths))
        for path, number in _own_parts(self._stage):
            if number > self._frames:  # of a file that a kill left unfinished
                path.unlink()

    def _new_file(self, frame: DrawnFrame) -> tuple[DrawnFile, dict[str, Any]]:
        image, shown = frame.image, frame.shown_name
        path, name = self._paths.get(image.source), image.source
        header = read_header(path, *PATIENT, "SOPInstanceUID") if path and is_dicom(path) else Dataset()
        row: dict[str, Any] = {"name": name, "instance": header_uid(header, "SOP"), "pixels": frame.pixels}
        if path:
            places = str(path.absolute()), os.path.relpath(path.resolve(), self.folder.resolve())
            row |= {"digest": file_digest(path), "places": list(map(self._key.sealed, places))}
        for copy in count(2):
            taken = self._store.value("SELECT 1 FROM files WHERE source = ?", json.dumps(name))
            if not taken and (name == image.source or name not in self._paths):
                break
            name, shown = (_numbered(own, copy) for own in (image.source, frame.shown_name))
        first = replace(image, source=name, patient=self._key.pseudonym(header))
        # One study UID under two patients is an export's mistake, which must not mix their findings.
        row["key"] = self._key.digest(image.study or (path and path.absolute().parent), first.patient)
        return DrawnFile(self._stage, first, shown), row

    def _save(self, files: list[tuple[DrawnFile, dict[str, Any]]]) -> None:
        store = self._store
        self._unreadable |= {own.source for own in self.report.skipped[self._skips :] if own.unreadable}
        with store.transaction():
            for study in dict.fromkeys([self._save_file(drawn, **row) for drawn, row in files]):
                store.conclude(study)
            for place in self._tried:
                store.run("DELETE FROM skipped WHERE place = ?", place)
            for skipped in self.report.skipped[self._skips :]:
                store.add("skipped", place=self._place(skipped.source), entry=asdict(skipped))
        self._files, self._tried, self._skips, self._saved_at = [], [], len(self.report.skipped), time.monotonic()

    def _save_file(self, drawn: DrawnFile, name: str, key: str, **row: Any) -> int:
        store, first, id = self._store, drawn.first, self._store.next_id("files")
        study = store.value("SELECT max(id) FROM studies WHERE key = ?", key)
        closed = "SELECT count(*) >= ? OR count(signature) FROM files JOIN studies ON study = studies.id AND study = ?"
        if study is None or (not first.study and store.value(closed, LOT, study)):
            study = store.add_study(key, first.study, first.study_date, first.patient)
        if name in self._unreadable:
            row["instance"] = None  # it is cut short, and must not keep out a whole copy
        store.add("files", id=id, study=study, source=json.dumps(first.source), page=drawn.page(), **row)
        for entry in drawn.entries:
            store.add("frames", file=id, frame=entry["frame"], machine=entry)
        return int(study)

    def _place(self, name: str) -> str:
        return self._key.digest(self._paths[name].absolute() if name in self._paths else name)

    def _replace(self) -> None:
        """``report.json`` goes first and comes last, so a folder that has one is whole."""
        with exporting(self.folder):
            self._check()  # a review may have begun meanwhile
            stale = [path for path, _ in _own_parts(self.folder)]
            for path in [*(self.folder / name for name in (*reversed(DOCUMENTS), STORE)), *stale]:
                path.unlink(missing_ok=True)
            emptied = {up for path in stale for up in path.relative_to(self.folder).parents[:-1]}
            for folder in sorted(emptied, reverse=True):
                with suppress(OSError):  # it holds a user's own files
                    (self.folder / folder).rmdir()
            parts = [path for path, _ in _own_parts(self._stage)]
            for fresh in [*parts, *(self._stage / name for name in (STORE, *DOCUMENTS))]:
                target = self.folder / fresh.relative_to(self._stage)
                target.parent.mkdir(parents=True, exist_ok=True)
                fresh.replace(target)
        for abandoned in self.folder.glob(f"{STAGE_PREFIX}*"):  # a killed run cannot tidy up after itself
            shutil.rmtree(abandoned)


def _numbered(name: str, copy: int) -> str:
    path = PurePosixPath(name)
    return path.with_name(f"{path.stem} ({copy}){path.suffix}").as_posix()


def _own_parts(folder: Path) -> Iterator[tuple[Path, int]]:
    """Each with the number of its frame, or 0."""
    for pattern in ("*/*", "dicom/*/*"):
        for path in folder.glob(pattern):
            if own := OWN_PART.fullmatch(path.relative_to(folder).as_posix()):
                yield path, int(own["number"] or 0)


def summary_line(folder: Path) -> str:
    """Of all that the folder holds."""
    with Store(folder) as store:
        summaries, skipped = [own["summary"] for own in store.overview()], store.value("SELECT count(*) FROM skipped")
    frames, declined, nodules, doubtful = (
        sum(own[name] for own in summaries) for name in ("frames", "declined_frames", "findings", "doubtful")
    )
    doubts = f" ({doubtful} doubtful)" if doubtful else ""
    return (
        f"Frames: {frames} ({declined} not assessed). Nodules: {nodules}{doubts}. "
        f"Files skipped: {skipped}.\nReport: {folder / 'report.html'}"
    )
