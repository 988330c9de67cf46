"""The pictures that the app serves: a folder's, or a DICOMweb server's. Requests reach files through these alone."""

import re
import shutil
from collections import Counter
from functools import lru_cache
from pathlib import Path, PurePosixPath

from thyroid_us.archive.web import PLACE, UID, WebArchive
from thyroid_us.errors import UnreadableFile, UsageError
from thyroid_us.label.server import LOGIN
from thyroid_us.reading import Source, find_sources
from thyroid_us.reading.dicom import ULTRASOUND_MODALITIES, is_dicom, read_header
from thyroid_us.reading.files import decoding, reader_for, stem
from thyroid_us.storage import replacing

UPLOADS = "uploads"


class Missing(UsageError):
    """Something that a request names does not exist."""


class FolderStudies:
    """An id is a file's path within the folder, less its suffix unless another file then has the same."""

    def __init__(self, folder: Path):
        self.folder = folder.resolve()
        self._listed: dict[str, Source] = {}

    def refresh(self) -> dict[str, Source]:
        try:
            files = find_sources([self.folder])
        except UsageError:  # it is still empty
            files = []
        sources = [own for own in files if self._holds(own.path) and _is_picture(own.path, own.path.stat().st_mtime_ns)]
        short = {own: str(PurePosixPath(own.name).parent / stem(own.path)) for own in sources}
        uses = Counter(short.values())
        self._listed = {id if uses[id] == 1 else own.name: own for own, id in short.items()}
        return self._listed

    def listed(self) -> dict[str, Source]:
        """As last seen, for calls that must be quick."""
        return self._listed or self.refresh()

    def source(self, id: str) -> Source:
        for listing in (self.listed, self.refresh):
            listed = listing()
            found = listed.get(id) or next((own for own in listed.values() if own.name == id), None)
            if found and (found := self._at_hand(found)):
                return found
        raise Missing(f"{id}: no such image among the studies")

    def add(self, id: str, upload: Path) -> str:
        name = PurePosixPath(UPLOADS, re.sub(r"[^\w-]", "_", id)[:100] + upload.name[len(stem(upload)) :])
        if (self.folder / name).exists():
            raise UsageError(f"{name}: already exists; give the image another name")
        with upload.open("rb") as content, replacing(self.folder / name) as file:
            shutil.copyfileobj(content, file)
        return next(id for id, own in self.refresh().items() if own.name == str(name))

    def _at_hand(self, source: Source) -> Source | None:
        return source if self._holds(source.path) else None

    def _holds(self, path: Path) -> bool:
        return path.is_file() and path.resolve().is_relative_to(self.folder)


class WebStudies(FolderStudies):
    """An id is an instance's UID, or that of a series of one instance. Each is fetched into the folder when needed."""

    def __init__(self, url: str, folder: Path):
        super().__init__(folder)
        self._archive = WebArchive(url, login=LOGIN)

    def refresh(self) -> dict[str, Source]:
        places = [[own[name] for name in PLACE] for own in self._archive.instances(Modality="US")]
        names = {place[2]: "/".join(place) + ".dcm" for place in sorted(places) if all(map(UID.fullmatch, place))}
        self._listed = {id: Source(self.folder / name, name) for id, name in names.items()}
        return self._listed

    def source(self, id: str) -> Source:
        in_series = [own for own, source in self.listed().items() if source.path.parent.name == id]
        if len(in_series) > 1:
            raise UsageError(f"the series {id} has {len(in_series)} instances; name one, such as {in_series[0]}")
        return super().source(in_series[0] if in_series else id)

    def add(self, id: str, upload: Path) -> str:
        raise UsageError("images are not uploaded to a DICOMweb server; store them there yourself")

    def _at_hand(self, source: Source) -> Source:
        if not source.path.is_file():
            self._archive.fetch(source.name.removesuffix(".dcm").split("/"), source.path)
        return source


@lru_cache(maxsize=2**17)
def _is_picture(path: Path, changed: int) -> bool:
    """A damaged one is listed too, so that asking for it gives the cause."""
    try:
        with decoding(path):
            if not is_dicom(path):
                return bool(reader_for(path)) or path.suffix.lower() == ".dcm"
            return (
                path.name.upper() != "DICOMDIR"
                and (read_header(path, "Modality").get("Modality") or "US") in ULTRASOUND_MODALITIES
            )
    except UnreadableFile:
        return True
