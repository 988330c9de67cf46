"""The Python entry point."""

import os
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from copy import deepcopy
from pathlib import Path

from tqdm import tqdm

from thyroid_us.analysis.analyzer import loaded_analyzer
from thyroid_us.analysis.hints import checked_hint
from thyroid_us.bundles import distributed
from thyroid_us.errors import UsageError
from thyroid_us.reading import find_sources, read_frame, stream_frames
from thyroid_us.reading.arrays import Picture, Spacing, as_frame, held_frames
from thyroid_us.reading.colour import OVERLAY, has_colour_overlay
from thyroid_us.reporting.sharing import SharedWriter
from thyroid_us.reporting.writer import ReportWriter
from thyroid_us.results import ImageResult, Report

AnyPath = str | os.PathLike[str]


def analyze(
    paths: AnyPath | Picture | Iterable[AnyPath] | Iterable[Picture],
    output: AnyPath | None = None,
    *,
    spacing_mm: Spacing = None,
    device: str | None = None,
    segmentation: AnyPath | None = None,
    diagnosis: AnyPath | None = None,
    prevalence: float | None = None,
    dicom: bool = False,
    overwrite: bool = False,
    add: bool = False,
    keep_images: bool = True,
    shared: bool = False,
) -> Report:
    """Analyse every B-mode frame in the given files and folders, or in NumPy arrays and PIL images.

    Args:
        output: a folder for the report and masks. Without it nothing is written.
        spacing_mm: of a pixel, or (x, y), for arrays and PIL images.
        device: a torch device; by default CUDA when present.
        segmentation: a run of the segmentation bundle, to use in place of the shipped weights.
        diagnosis: likewise, a run of the detect-classify bundle.
        prevalence: the share of positives that probabilities assume, in place of the rating's own.
        dicom: also write SEG and SR objects into ``output``.
        overwrite: replace a report that ``output`` already holds.
        add: keep what ``output`` holds, with its reviews, and analyse and return only the files that it lacks.
        keep_images: if false, the returned ``images`` stay empty, so that memory does not grow with a cohort.
        shared: under torchrun, share the studies among the processes. Each returns its own images.

    Raises:
        UsageError: for a wrong call. A file that cannot be read is listed in ``skipped`` instead.
    """
    inputs = [paths] if isinstance(paths, str | os.PathLike | Picture) else list(paths)
    pictures = [own for own in inputs if isinstance(own, Picture)]
    folder = None if output is None else Path(output)
    for name, asked in {"dicom": dicom, "add": add, "shared": shared}.items():
        if asked and (folder is None or pictures):
            raise UsageError(f"{name} needs an output folder, and files to refer to")
    if 0 < len(pictures) < len(inputs):
        raise UsageError("pass either paths or pictures")
    _check_spacing(spacing_mm, bool(pictures))
    files = [Path(own) for own in inputs if not isinstance(own, Picture)]
    sources = [] if pictures else find_sources(files, leave_out=folder)
    if shared:
        distributed.start()
    kind = SharedWriter if shared and distributed.processes() > 1 else ReportWriter
    analyzer = loaded_analyzer(device, prevalence, segmentation=segmentation, diagnosis=diagnosis)
    report = Report(deepcopy(analyzer.models))
    with kind(folder, report, sources, overwrite, add, dicom) if folder else nullcontext() as writer:
        frames = (
            held_frames(pictures, spacing_mm, report.skipped)
            if pictures
            else stream_frames(sources, report.skipped, writer.chosen if writer else iter)
        )
        for image, frame in tqdm(analyzer.stream(frames), unit="frame", disable=None, delay=2, leave=False):
            image = writer.add(image, frame) if writer else image
            if keep_images:
                report.images.append(image)
    return report


def outline(
    image: AnyPath | Picture,
    box: Sequence[float] | None = None,
    inside: Iterable[Sequence[float]] | None = None,
    outside: Iterable[Sequence[float]] | None = None,
    *,
    frame: int = 0,
    spacing_mm: Spacing = None,
    device: str | None = None,
    segmentation: AnyPath | None = None,
    diagnosis: AnyPath | None = None,
    hinted: AnyPath | None = None,
    prevalence: float | None = None,
) -> ImageResult:
    """Outline, measure and rate the one nodule that the hints point to. They are in the source's pixels.

    Args:
        box: [x0, y0, x1, y1] around the nodule. It may be loose.
        inside: (x, y) of clicks in the nodule.
        outside: (x, y) of clicks beside it. Alone, they correct the nearest nodule that ``analyze`` finds.
        frame: of a cine, counted from 0.
        hinted: a run of ``hinted.json``, to use in place of the shipped weights. The rest is as for ``analyze``.

    Raises:
        UsageError: for a wrong hint, or a picture that is not B-mode.
        UnreadableFile: for a file that cannot be read.
    """
    _check_spacing(spacing_mm, isinstance(image, Picture))
    if isinstance(image, Picture):
        name, scan = "picture 1", as_frame("picture 1", image, spacing_mm)
    elif Path(image).is_file():
        name, scan = Path(image).name, read_frame(Path(image), frame)
    else:
        raise UsageError(f"{image}: no such file")
    if has_colour_overlay(scan):
        raise UsageError(f"{name}: shows {OVERLAY}")
    hint = checked_hint(name, scan, box, inside, outside)
    analyzer = loaded_analyzer(device, prevalence, segmentation=segmentation, diagnosis=diagnosis, hinted=hinted)
    return analyzer.outline(name, scan, hint)


def _check_spacing(spacing_mm: Spacing, in_memory: bool) -> None:
    if spacing_mm is not None and not in_memory:
        raise UsageError("spacing_mm is for arrays and PIL images; a file's own calibration is used")
