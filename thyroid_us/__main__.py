"""The process of the ``thyroid-us`` command, also for ``torchrun -m thyroid_us``."""

import atexit
import os
import sys
from contextlib import suppress

from thyroid_us.cli import app


def run() -> None:
    status: list[int] = []
    atexit.register(_leave, status)  # the first to be registered runs last
    try:
        app(prog_name="thyroid-us")
    except SystemExit as ending:
        if isinstance(ending.code, int):
            status.append(ending.code)
        raise


def _leave(status: list[int]) -> None:
    """All is closed by now, and taking MONAI's modules apart would cost another second."""
    with suppress(OSError, IndexError):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status[0])


if __name__ == "__main__":
    run()
