"""Prove a machine: train, resume, evaluate and analyse on phantoms, and compare its device with the CPU."""

import logging
import os
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from importlib.metadata import version
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import torch
from ignite.engine import Engine, Events

from thyroid_us.api import analyze
from thyroid_us.bundles.acceleration import has_native_bfloat16
from thyroid_us.bundles.folders import DIAGNOSIS, SEGMENTATION, read_json, shipped
from thyroid_us.bundles.runner import run_config
from thyroid_us.bundles.weights import choose_device
from thyroid_us.datasets.disk_cache import PLACE
from thyroid_us.datasets.phantom_studies import write_phantoms
from thyroid_us.storage import write_json
from thyroid_us.training.run_folder import RECORDED

PATIENTS = 11  # the fewest that leave both diagnoses to validate on
LEAST_DICE = 0.6
# Of the pixels and of a probability. Half precision stays well below both.
MOST_CHANGED, MOST_SHIFT = 0.002, 0.03


class Failed(Exception):
    """A step ran, and its result is wrong."""


class Interrupted(BaseException):
    """Passes through MONAI as Ctrl-C does."""


class Interruption:
    """Ends a run at its second epoch, unless it was ``resumed``."""

    def __init__(self, resumed: bool):
        self.resumed = resumed

    def attach(self, engine: Engine) -> None:
        if not self.resumed:
            engine.add_event_handler(Events.EPOCH_STARTED(once=2), self._interrupt)

    def _interrupt(self) -> None:
        raise Interrupted


def self_test(name: str | None, say: Callable[[str], None]) -> bool:
    """Whether every step passed. It needs no network, and leaves no file."""
    device, passed = choose_device(name), True
    say(", ".join([f"Python {platform.python_version()}", *(f"{own} {version(own)}" for own in RECORDED)]))
    processor = f"{torch.get_num_threads()} threads, {'with' if has_native_bfloat16() else 'no'} native bfloat16"
    say(f"{torch.cuda.get_device_name(device)}; {processor}" if device.type == "cuda" else processor)
    with TemporaryDirectory() as folder, patch.dict(os.environ, {PLACE: folder}):
        write_phantoms(data := Path(folder), PATIENTS)
        steps: dict[str, Callable[[], str]] = {
            SEGMENTATION: lambda: _train_and_evaluate(SEGMENTATION, "nodule_dice", data, str(device)),
            DIAGNOSIS: lambda: _train_and_evaluate(DIAGNOSIS, "box_dice", data, str(device)),
            "analyze": lambda: _analyse(data, str(device)),
        }
        for title, step in steps.items():
            start = time.perf_counter()
            try:
                with _quiet():
                    outcome = f"passed: {step()}"
            except Exception as error:  # whatever a driver raises is the finding
                while error.__cause__ and isinstance(error.__cause__, Exception):
                    error = error.__cause__
                outcome, passed = f"FAILED: {type(error).__name__}: {error}", False
            say(f"{title} {outcome} ({time.perf_counter() - start:.0f} s)")
    return passed


def _train_and_evaluate(kind: str, score: str, data: Path, device: str) -> str:
    run, common = data / kind, {"dataset_dir": data, "device": device}
    overlay = {
        "start_from": "shipped",
        "batch_size": 4,
        "detector_fit": None,
        "+train#handlers": [{"_target_": f"{__name__}.Interruption", "resumed": "@resume"}],
    }
    lengths: dict[str, dict[str, object]] = {
        SEGMENTATION: {"epochs": 2},
        DIAGNOSIS: {"epochs": 1, "locator_epochs": 2, "stages": ["locator", "crop"]},
    }
    configs = [shipped(kind) / "configs/train.json", data / f"{kind}.json"]
    write_json(configs[1], overlay | lengths[kind])
    with suppress(Interrupted):
        run_config(configs, **common, output_dir=run)
    run_config(configs, **common, output_dir=run, resume=True)
    run_config([run / "configs/evaluate.json"], **common, output_dir=run / "scores")
    dice = read_json(run / "scores/summary.json")["scores"][score]["value"]
    if not dice >= LEAST_DICE:
        raise Failed(f"its Dice is {dice:.2f}, and should be at least {LEAST_DICE}")
    return f"trained, resumed and evaluated; Dice {dice:.2f}"


def _analyse(data: Path, device: str) -> str:
    studies = sorted((data / "studies").iterdir())
    expected = analyze(studies[:2], device="cpu").images
    analyze(studies[:2], device=device)  # loads the weights
    start = time.perf_counter()
    images = analyze(studies, data / "report", device=device).images
    seconds = (time.perf_counter() - start) / len(images)
    for one, other in zip(expected, images, strict=False):
        shifts = [(a.probability or 0) - (b.probability or 0) for a, b in zip(one.nodules, other.nodules, strict=False)]
        if (
            len(one.nodules) != len(other.nodules)
            or np.mean(one.mask != other.mask) > MOST_CHANGED
            or np.abs(shifts).max(initial=0) > MOST_SHIFT
        ):
            raise Failed(f"{one.source} gives other findings on {device} than on the CPU")
    if not any(image.nodules for image in images):
        raise Failed("no nodule was found")
    return f"as on the CPU; {1000 * seconds:.0f} ms a picture"


@contextmanager
def _quiet() -> Iterator[None]:
    logging.disable(logging.ERROR)
    try:
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)
