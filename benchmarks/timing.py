"""Time calls and commands, and print them as rows of a table."""

import argparse
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from ignite.engine import Events
from monai.bundle import ConfigWorkflow

PROGRAM = str(Path(sys.executable).with_name("thyroid-us"))
# A child's peak starts at its parent's size, so a small process goes between.
LAUNCHER = """import resource, subprocess, sys
assert subprocess.call(sys.argv[2:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) == int(sys.argv[1])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


class FirstStep:
    """A trainer's handler that ends the process there."""

    def attach(self, engine):
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: os._exit(0))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def now():
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def run_command(*arguments, status=0):
    """Return its peak memory in bytes."""
    return 1024 * int(
        subprocess.check_output([sys.executable, "-S", "-c", LAUNCHER, str(status), *map(str, arguments)])
    )


def bundle_command(action, config, **settings):
    options = [part for name, value in settings.items() for part in (f"--{name}", value)]
    return sys.executable, "-m", "monai.bundle", "run", action, "--config_file", config, *options


def training_workflow(configs, **settings):
    workflow = ConfigWorkflow([str(path) for path in configs], **settings)
    workflow.initialize()
    return workflow


def row(name, seconds, peak=None):
    scale, unit = (1, "s") if statistics.median(seconds) >= 1 else (1000, "ms")
    low, middle, high = (f"{scale * pick(seconds):.3g}" for pick in (min, statistics.median, max))
    spread = f" ({low} to {high})" if len(seconds) > 1 else ""
    print(f"| {name} | {middle} {unit}{spread} | {f'{peak / 1e9:.2f} GB' if peak else ''} |", flush=True)


def compare(works, rounds, each=1, warm_up=True):
    """Take turns, so that all meet the same machine. A work may return its peak memory. Times are per ``each``."""
    times, peaks = {name: [] for name in works}, {}
    for _ in range(rounds + warm_up):
        for name, work in works.items():
            start, peak = now(), work()
            times[name].append((now() - start) / each)
            peaks[name] = peak if isinstance(peak, int) else None
    for name in works:
        row(name, times[name][warm_up:], peaks[name])


def run_parts(description, *parts):
    """Those that the command line names, each with a scratch folder."""
    named, parser = {part.__name__: part for part in parts}, argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds the public sets")
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(named)}")
    arguments, device = parser.parse_args(), "CUDA" if torch.cuda.is_available() else "the CPU"
    print(
        f"On {device} with {torch.get_num_threads()} threads\n\n| Work | Median (range) | Peak memory |\n|---|---|---|"
    )
    for name in arguments.parts or named:
        with tempfile.TemporaryDirectory() as folder:
            named[name](arguments.data.resolve(), Path(folder))
