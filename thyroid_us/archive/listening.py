"""Analyse each study that a receiver has taken, once it has gone quiet."""

import time
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import Any, NoReturn

from thyroid_us import api
from thyroid_us.analysis.analyzer import loaded_analyzer
from thyroid_us.archive.receiver import Receiver
from thyroid_us.archive.sending import Archive, send
from thyroid_us.errors import UsageError
from thyroid_us.reporting.writer import ReportWriter
from thyroid_us.results import Report

POLL_SECONDS = 0.2
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 5, 900
# The tables and the page are written whole after each call, so studies that wait go together.
LOT = 50


def listen(
    receiver: Receiver, output: Path, quiet: float, dicom: bool, archive: Archive | None, **weights: Any
) -> NoReturn:
    """``weights`` are settings of ``analyze``. A study that fails is tried again alone, ever more slowly."""
    # A folder that cannot take these weights is a wrong call, and `review` can open a new one at once.
    with ReportWriter(output, Report(loaded_analyzer(**weights).models), [], add=True, dicom=dicom):
        pass
    failed: dict[tuple[Path, float], tuple[float, float]] = {}
    with receiver.running():
        print("Listening as {} at {}:{}".format(receiver.title, *receiver.address), flush=True)
        while True:
            waiting = receiver.quiet(quiet)
            again = [(own,) for own in waiting if own in failed and failed[own][0] <= time.monotonic()]
            for lot in [*batched((own for own in waiting if own not in failed), LOT, strict=False), *again]:
                try:
                    for line in _analysed([study for study, _ in lot], output, archive, weights):
                        print(line, flush=True)
                    for own in lot:
                        receiver.done(*own)
                except Exception as error:  # the messages of others may quote a header
                    cause = error if isinstance(error, UsageError | OSError) else type(error).__name__
                    for own in lot:
                        _, wait = failed.get(own, (0, FIRST_WAIT_SECONDS))
                        print(f"{own[0].name}: will be tried again in {wait:g} s: {cause}", flush=True)
                        failed[own] = time.monotonic() + wait, min(2 * wait, LONGEST_WAIT_SECONDS)
            receiver.sweep()
            time.sleep(POLL_SECONDS)


def _analysed(studies: list[Path], output: Path, archive: Archive | None, weights: dict[str, Any]) -> Iterator[str]:
    # A kill may have come before a study's first file, or the user has removed it.
    if not (studies := [own for own in studies if any(own.glob("*.dcm"))]):
        return
    report = api.analyze(studies, output, add=True, keep_images=False, **weights)
    for own in (own for own in report.skipped if own.unreadable):
        holders = [study.name for study in studies if (study / own.source).exists()]
        yield ": ".join([*holders, f"left out {own.source}", own.reason])
    yield from (f"{study.name}: analysed" for study in studies)
    if archive:
        names = [study.name for study in studies]
        yield f"{', '.join(names)}: {send(output, archive, set(names))}"
