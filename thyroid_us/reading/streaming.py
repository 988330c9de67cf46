"""From an export's files to its B-mode frames, in the order of its studies."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from thyroid_us.errors import NotBMode, UnreadableFile
from thyroid_us.reading.colour import OVERLAY, has_colour_overlay
from thyroid_us.reading.dicom import header_uid, is_dicom, read_header
from thyroid_us.reading.files import decoding, read_frames
from thyroid_us.reading.frames import Frame
from thyroid_us.reading.privacy import IDENTIFYING, hiding, naming_parts
from thyroid_us.reading.studies import Source
from thyroid_us.results import Skipped


class Instance(NamedTuple):
    source: Source
    study: str | None = None
    place: tuple[int, str, int] = (0, "", 0)
    uid: str | None = None
    private: frozenset[str] = frozenset()


def in_study_order(sources: Iterable[Source]) -> list[Instance]:
    """Studies as they first occur, each by series and instance number. Other files keep their order."""
    studies: dict[str | None, list[Instance]] = {}
    for instance in map(_instance, sources):
        studies.setdefault(instance.study, []).append(instance)
    return [instance for study in studies.values() for instance in sorted(study, key=lambda own: own.place)]


Choice = Callable[[list[Instance]], Iterable[Instance]]


def stream_frames(
    sources: Sequence[Source], skipped: list[Skipped], chosen: Choice = iter
) -> Iterator[tuple[str, Frame]]:
    """Each B-mode frame with its source's name. The rest is added to ``skipped``, so a bad file costs only itself.

    ``chosen`` picks the files to read from all, once they are in order.
    """
    # Anonymisers reuse UIDs, so a second copy must have the same pixels too.
    read: dict[str | None, dict[int, str]] = {}
    instances = in_study_order(sources)
    private = {part for own in instances for part in own.private}  # a folder may hold other files too
    for (path, name), _, _, uid, _ in chosen(instances):
        coloured = total = checksum = 0
        shown = hiding(private, name)
        try:
            if uid and uid in read and (first := read[uid].get(_checksum(read_frames(path)))):
                raise NotBMode(f"the same instance as {first}")
            for frame in read_frames(path):
                total += 1
                checksum = _checksum([frame], checksum) if uid else 0
                if has_colour_overlay(frame):
                    coloured += 1
                else:
                    yield name, frame.named(shown)
            read.setdefault(uid, {})[checksum] = shown
        except (UnreadableFile, NotBMode) as error:
            reason = str(error).replace(path.name, shown.rpartition("/")[2])
            skipped.append(Skipped(name, reason, isinstance(error, UnreadableFile), shown))
        if coloured:
            share = "" if coloured == total else f" in {coloured} of {total} frames"
            skipped.append(Skipped(name, OVERLAY + share, shown_name=shown))


def _instance(source: Source) -> Instance:
    try:
        with decoding(source.path):
            if not source.path.is_file() or not is_dicom(source.path):
                return Instance(source)
            uids = (f"{level}InstanceUID" for level in ("Study", "Series", "SOP"))
            header = read_header(source.path, "SeriesNumber", "InstanceNumber", *IDENTIFYING, *uids)
            series, number = (str(header.get(f"{level}Number")) for level in ("Series", "Instance"))
            place = (_number(series), header_uid(header, "Series") or "", _number(number))
            private = frozenset(naming_parts(source.name, header))
            return Instance(source, header_uid(header, "Study"), place, header_uid(header, "SOP"), private)
    except UnreadableFile:
        return Instance(source)  # reading it gives the cause


def _number(text: str) -> int:
    return int(text) if text.isdecimal() else 2**31


def _checksum(frames: Iterable[Frame], start: int = 0) -> int:
    for frame in frames:
        start = zlib.crc32(repr((frame.study, frame.declared)).encode(), zlib.crc32(frame.grey.tobytes(), start))
    return start
