"""The one way from a file to frames, for training, inference and analysis alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydicom.misc import is_dicom

from thyroid_us.errors import NotBMode, UnreadableFile
from thyroid_us.reading.dicom import read_dicom
from thyroid_us.reading.frames import Frame
from thyroid_us.reading.pictures import PICTURE_SUFFIXES, read_picture


def read_frames(path: Path, only: int | None = None) -> Iterator[Frame]:
    """Stream a file's frames. The errors give the cause; the caller knows what to call the file."""
    with decoding(path):
        if is_dicom(path):
            yield from read_dicom(path, only)
        elif path.suffix.lower() in PICTURE_SUFFIXES:
            if only:
                raise UnreadableFile(f"a still has no frame {only}")
            yield read_picture(path)
        elif path.suffix.lower() in (".dcm", ".dicom"):
            raise UnreadableFile("it lacks the DICOM file header")
        elif path.stat().st_size == 0:
            raise UnreadableFile("it is empty")
        else:
            raise NotBMode("not a DICOM, PNG or JPEG file")


def read_frame(path: Path, index: int = 0) -> Frame:
    """One frame, with errors that name the file."""
    try:
        return next(read_frames(path, index))
    except (UnreadableFile, NotBMode) as error:
        raise UnreadableFile(f"{path}: {error}") from error


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Decoders fail in many ways on a damaged file; all mean the same to a user."""
    try:
        yield
    except (UnreadableFile, NotBMode):
        raise
    except Exception as error:
        cause = " ".join(str(error).replace(str(path), path.name).split())
        raise UnreadableFile(f"it cannot be decoded ({cause or type(error).__name__})") from error
