"""What one training run prepares and the next can use again. Any entry may vanish at any time."""

import hashlib
import json
import os
import time
from compression import zstd
from contextlib import suppress
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2
from platformdirs import user_cache_path

import custom_nets
from thyroid_us.errors import UsageError
from thyroid_us.storage import file_digest, write_bytes

PLACE, SIZE = "THYROID_US_CACHE", "THYROID_US_CACHE_GB"
DEFAULT_GB = 5
BLOCK = 4096


class DiskCache:
    """Bytes by the facts that they follow from. Over its size, it drops what was used longest ago."""

    def __init__(self) -> None:
        self.folder = Path(os.environ.get(PLACE) or user_cache_path("thyroid-us")) / "prepared"
        try:
            self._limit = int(1e9 * float(size := os.environ.get(SIZE) or DEFAULT_GB))
        except (ValueError, OverflowError) as error:
            raise UsageError(f"{SIZE} must be a number of gigabytes, or 0; got {size!r}") from error
        self._opened, self._used = time.time() - 1, 0

    def entry(self, *facts: Any) -> Path:
        """Where it lies or would lie. Other code may give other results, so the code is among the facts."""
        return self.folder / f"{hashlib.sha256(json.dumps([_code(), facts], sort_keys=True).encode()).hexdigest()}.zst"

    def has(self, entry: Path) -> bool:
        with suppress(OSError):
            if self._limit > 0:
                os.utime(entry)
                return True
        return False

    def get(self, entry: Path) -> bytes | None:
        with suppress(OSError, zstd.ZstdError):
            return zstd.decompress(entry.read_bytes()) if self.has(entry) else None
        return None

    def put(self, entry: Path, content: bytes) -> bool:
        """Whether it is kept. A run does not depend on that, so a full or locked disk is no error."""
        packed = zstd.compress(content, options={zstd.CompressionParameter.checksum_flag: True})
        with suppress(OSError):
            if self._limit > 0 and self._make_room(max(BLOCK, len(packed))):
                self.folder.mkdir(0o700, exist_ok=True)  # it may have been deleted meanwhile
                write_bytes(entry, packed, durable=False)
                return True
        return False

    def _make_room(self, size: int) -> bool:
        """What this run has used stays, or a list larger than the cache would evict itself."""
        while self._earlier and self._used + size > self._limit:
            _, own, entry = self._earlier.pop()
            if entry.stat().st_mtime < self._opened:
                entry.unlink()
                self._used -= own
        fits = self._used + size <= self._limit
        self._used += size * fits
        return fits

    @cached_property
    def _earlier(self) -> list[tuple[float, int, Path]]:
        """The entries before this one's first write, the oldest last."""
        if not self.folder.is_dir():
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            print(f"Prepared pictures are kept for later runs in {self.folder}, which may be deleted.")
        found = [(own.stat(), own) for own in self.folder.glob("[0-9a-f]" * 64 + ".zst")]
        entries = [(status.st_mtime, max(BLOCK, status.st_size), entry) for status, entry in found]
        self._used = sum(size for _, size, _ in entries)
        return sorted(entries, reverse=True)


@cache
def _code() -> str:
    folders = Path(__file__).parents[1], Path(custom_nets.__file__).parent
    files = sorted(own for folder in folders for pattern in ("**/*.py", "reading/*.pt") for own in folder.glob(pattern))
    libraries = [cv2.__version__, *map(version, ("pillow", "pydicom", "numpy", "torch"))]
    return hashlib.sha256(repr([*map(file_digest, files), *libraries]).encode()).hexdigest()
