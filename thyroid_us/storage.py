"""Write files whole or not at all."""

import codecs
import csv
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

# Within a folder of studies: the labels, runs and logs of MONAI Label. They are not studies themselves.
LABEL_FOLDER = "monai_label"
# Within an analysed folder: its findings and reviews, and the pictures of signed studies, for training.
STORE, SIGNED_FOLDER = "findings.sqlite", "signed"


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """Unless it is ``durable``, a power cut may leave the file damaged."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")  # processes may write the same mask
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes, durable: bool = True) -> None:
    with replacing(path, durable) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_parts(path, [text])


def write_parts(path: Path, parts: Iterable[str]) -> None:
    with replacing(path) as file:
        file.writelines(part.encode(errors="replace") for part in parts)


def write_json(path: Path, content: Any, indent: int | None = 2) -> None:
    write_text(path, json.dumps(content, indent=indent, allow_nan=False) + "\n")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    with replacing(path) as file:
        writer = csv.writer(codecs.getwriter("utf-8")(file, "replace"))
        writer.writerow(columns)
        writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)


def safe_stem(source: str) -> str:
    """For the name of a file that is made from that source."""
    return re.sub(r"[^\w-]", "_", PurePosixPath(source).stem, flags=re.ASCII)[:60]


def file_digest(path: Path) -> str:
    """Its SHA-256. A cine is named by each of its frames, and read once."""
    status = path.stat()
    return _digest(os.fspath(path), status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=2**14)
def _digest(path: str, *version: int) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
