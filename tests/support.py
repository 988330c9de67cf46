"""What several test modules share."""

import csv
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import monai.bundle
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from thyroid_us.bundles.folders import DIAGNOSIS, JOINED, SEGMENTATION, shipped
from thyroid_us.cli import app
from thyroid_us.datasets.data_list import SPLITS
from thyroid_us.datasets.phantom import make_phantom
from thyroid_us.errors import user_mistake
from thyroid_us.reading import find_sources, stream_frames

ROOT = Path(__file__).parents[1]
OUTLINER, LOCATOR, BOTH = map(shipped, (SEGMENTATION, DIAGNOSIS, JOINED))
ROLE = {OUTLINER: "segmentation", LOCATOR: "diagnosis"}
PATHOLOGY = {"suspicious": "malignant", "not suspicious": "benign"}
CONFIGS = {"training": "train.json", "evaluating": "evaluate.json", "inference": "inference.json"}
BRIEF = {"pretrained": False, "epochs": 1, "image_size": (64, 64), "batch_size": 4}
# With all its copies, the detector would take longer to fit than such a run takes to train.
FEW_COPIES = {"detector_fit#copies": 1}
QUICK = {OUTLINER: BRIEF | FEW_COPIES, LOCATOR: BRIEF | FEW_COPIES | {"rating_size": [48, 48]}}


def run_bundle(bundle, action, overlays=(), **settings):
    configs = [str(bundle / "configs" / name) for name in (CONFIGS[action], *overlays)]
    settings = {key: str(value) if isinstance(value, Path) else value for key, value in settings.items()}
    monai.bundle.run(action, config_file=configs, **settings)


def train(bundle, dataset_dir, output_dir, **settings):
    run_bundle(bundle, "training", dataset_dir=dataset_dir, output_dir=output_dir, **QUICK[bundle] | settings)
    return output_dir


def own_copy(bundle, folder):
    """As good as the shipped bundle, but with weights that count as a user's own."""
    shutil.copytree(bundle, folder)
    state = torch.load(folder / "models/model.pt")
    next(own for name, own in state.items() if name.endswith("num_batches_tracked")).add_(1)
    torch.save(state, folder / "models/model.pt")
    return folder


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def torchrun(processes, *arguments):
    launch = (
        f"-m torch.distributed.run --nproc_per_node {processes} --master_addr 127.0.0.1 --master_port {free_port()}"
    )
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    return python(*launch.split(), *arguments, env=environment, timeout=600)


@contextmanager
def refused(*causes):
    """The call fails with an error of ours that names each cause, however MONAI wraps it."""
    with pytest.raises((RuntimeError, ValueError)) as raised:
        yield
    mistake = user_mistake(raised.value)
    if mistake is None:
        raise raised.value
    for cause in causes:
        assert cause in str(mistake)


def read(path):
    return json.loads(path.read_text())


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def edited_list(phantoms, path, edit):
    content = read(phantoms / "data_list.json")
    edit(content)
    path.write_text(json.dumps(content))
    return path


def every_item(change):
    return lambda content: [change(item) for split in SPLITS for item in content[split]]


def phantom(seed=0, spacing=(0.1, 0.1), nodule_db=-13):
    return make_phantom(np.random.default_rng(seed), spacing, nodule_db)


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def saved(dataset, path, **changes):
    dataset.update(changes)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def streamed(*paths):
    """The (source, frame) pairs of the files, and what was skipped."""
    skipped = []
    return list(stream_frames(find_sources(paths), skipped)), skipped


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def fetch(url, data=None, method=None, **headers):
    with build_opener(ProxyHandler({})).open(Request(url, data, headers, method=method), timeout=120) as response:
        return response.read()


def store(orthanc, paths):
    """Orthanc's answer for each file."""
    kind = {"Content-Type": "application/dicom"}
    stored = [json.loads(fetch(f"{orthanc}/instances", path.read_bytes(), **kind)) for path in paths]
    assert {own["Status"] for own in stored} == {"Success"}
    return stored


@contextmanager
def serving(arguments, ready_url, log, **options):
    """Run a server of the test's own until the block ends."""
    with (
        log.open("a") as output,
        subprocess.Popen(list(map(str, arguments)), stdout=output, stderr=output, **options) as server,
    ):
        try:
            deadline = time.monotonic() + 180
            while True:
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
                with suppress(OSError):
                    fetch(ready_url)
                    break
                time.sleep(0.2)
            yield server
        finally:
            server.terminate()


@contextmanager
def browsing(**options):
    """A Chromium page. A script error or a request that leaves the machine fails the test."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        context, faults = launched.new_context(viewport={"width": 1280, "height": 1400}, **options), []
        context.set_default_timeout(20_000)
        context.on("weberror", lambda own: faults.append(own.error))
        local = ("file:", "data:", "http://127.0.0.1:")
        context.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
        yield context.new_page()
        assert faults == []


def items_of(data_list):
    """By picture, each with its split."""
    return {item["image"]: item | {"split": split} for split in SPLITS for item in read(data_list)[split]}


@contextmanager
def running_orthanc(folder, **changes):
    port = free_port()
    settings = {
        **dict.fromkeys(("StorageDirectory", "IndexDirectory"), str(folder / "orthanc")),
        **dict.fromkeys(("DicomServerEnabled", "RemoteAccessAllowed", "AuthenticationEnabled"), False),
        "HttpPort": port,
        "Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"],
    }
    (folder / "orthanc.json").write_text(json.dumps(settings | changes))
    url, program = f"http://127.0.0.1:{port}", shutil.which("Orthanc") or "/usr/sbin/Orthanc"
    with serving([program, folder / "orthanc.json"], f"{url}/system", folder / "orthanc.log"):
        yield url
