"""Time every interface beside the stock stack, on CUDA if there is one: `make bench`.

python benchmarks/speed.py DATA [PART ...]
"""

import itertools
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from ignite.engine import Events
from peers import SEGMENTERS, stock_stack, usual_trainer, yolo
from timing import PROGRAM, bundle_command, compare, free_port, now, row, run_command, run_parts, training_workflow

import thyroid_us
from thyroid_us.bundles.folders import DIAGNOSIS, HINTED, SEGMENTATION, shipped
from thyroid_us.bundles.pipeline import Pipeline
from thyroid_us.bundles.weights import choose_device
from thyroid_us.datasets.data_list import DataList
from thyroid_us.datasets.phantom import make_phantom
from thyroid_us.datasets.phantom_studies import as_dicom

LISTS = Path(__file__).parents[1] / "data_lists"
BUNDLES, DEVICE = {kind: shipped(kind) for kind in (SEGMENTATION, DIAGNOSIS)}, choose_device()
STILLS, FRAMES, CALLS = 500, 300, 10


def stills(data, folder, count):
    """Thyroid and breast screenshots, repeated as needed."""
    (folder := folder / f"stills{count}").mkdir(exist_ok=True)
    real = [
        *sorted(data.glob("ddti/*.jpg")),
        *sorted(data.glob("tn5000/*/*.jpg"))[::100],
        *sorted(data.glob("breast/*/case???.png")),
    ]
    for number, path in zip(range(count), itertools.cycle(real)):
        shutil.copyfile(path, folder / f"{number}{path.suffix}")
    return folder


def cine(folder, count):
    (folder := folder / f"cine{count}").mkdir(exist_ok=True)
    scan = make_phantom(np.random.default_rng(0), (0.063, 0.064), -13)  # on a screen of 795 x 600
    frames = [replace(scan, pixels=np.roll(scan.pixels, number % 20, 0)) for number in range(count)]
    as_dicom(frames, "p").save_as(folder / "cine.dcm", enforce_file_format=True)
    return folder


def repeated(call):
    return lambda: [call() for _ in range(CALLS)]


def commands(studies, scratch):
    works = {"CLI": partial(run_command, PROGRAM, "analyze", studies, "--output", scratch / "out", "--overwrite")}
    for name, root in BUNDLES.items():
        settings = {"dataset_dir": studies, "output_dir": scratch / "out", "overwrite": True}
        works[f"`inference` of {name}"] = partial(
            run_command, *bundle_command("inference", root / "configs/inference.json", **settings)
        )
    return works


def start_up(data, scratch):
    works = {"`import monai`": partial(run_command, sys.executable, "-c", "import monai")}
    works["`thyroid-us --help`"] = partial(run_command, PROGRAM, "--help")
    compare(
        works
        | {f"One still, cold, {name}": work for name, work in commands(stills(data, scratch, 1), scratch).items()},
        3,
    )


def networks(data, scratch):
    outliner, finder, hinted = (Pipeline(root, device=DEVICE) for root in (*BUNDLES.values(), shipped(HINTED)))
    view = torch.rand(2, 1, *finder["rating_size"], device=DEVICE)
    calls = [
        partial(own["network"], torch.rand(2, channels, *own["image_size"], device=DEVICE))
        for own, channels in ((outliner, 1), (finder, 1), (hinted, 4))
    ]
    calls.append(partial(finder["network"].classifier, view, view, view.new_ones(2)))

    def ours():
        return [call() for call in calls]

    works = {
        "Stock stack, fp32": stock_stack(DEVICE),
        "Stock stack, folded and in our precision": stock_stack(DEVICE, True),
    }
    works["Our networks, one pane and nodule with mirror images"] = torch.no_grad()(ours)
    compare({name: repeated(work) for name, work in works.items()}, 5, CALLS)


def peers(data, scratch):
    paths, stock = sorted(data.glob("tn5000/JPEGImages/*"))[::43], stock_stack(DEVICE)
    predict = yolo(DEVICE, paths[0], scratch)
    ours = partial(thyroid_us.analyze, paths, scratch / "out", overwrite=True)
    thyroid_us.analyze(paths[0])
    for _ in range(3):
        compare({"Stock stack, fp32": repeated(stock)}, 1, CALLS)
        works = {"YOLO11n-seg": lambda: list(map(predict, paths)), f"{len(paths)} TN5000 stills, each, API": ours}
        compare(works, 1, len(paths), False)


def analysis(data, scratch):
    inputs = {
        f"{STILLS} stills": (stills(data, scratch, STILLS), STILLS),
        f"A cine of {FRAMES} frames": (cine(scratch, FRAMES), FRAMES),
    }
    thyroid_us.analyze(stills(data, scratch, 1))
    stock = stock_stack(DEVICE)
    for title, (studies, count) in inputs.items():
        api = partial(thyroid_us.analyze, studies, scratch / "out", overwrite=True)
        for _ in range(3):  # a shared machine drifts, so the stock stack is timed beside each round
            compare({"Stock stack, fp32": repeated(stock)}, 3, CALLS)
            compare({f"{title}, each, API": api}, 1, count, False)
        works = commands(studies, scratch)
        launch = (
            "-m",
            "torch.distributed.run",
            "--nproc_per_node",
            torch.get_num_threads(),
            "--master_addr",
            "127.0.0.1",
        )
        launch += "--master_port", free_port(), "-m", "thyroid_us"
        works["torchrun"] = partial(run_command, sys.executable, *launch, *works["CLI"].args[1:])
        compare({f"{title}, each, {name}": work for name, work in works.items()}, 1, count, False)


def label(data, scratch):
    from monailabel.client import MONAILabelClient

    studies = Path(shutil.copytree(stills(data, scratch, STILLS), scratch / "label"))
    shutil.copytree(cine(scratch, FRAMES), studies, dirs_exist_ok=True)
    port = free_port()
    client, quiet = (
        MONAILabelClient(f"http://127.0.0.1:{port}", str(scratch)),
        dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL),
    )
    with subprocess.Popen([PROGRAM, "label", "--studies", studies, "--port", str(port)], **quiet) as server:
        try:
            while server.poll() is None:
                with suppress(OSError):
                    client.info()
                    break
                time.sleep(0.2)
            ask = partial(client.infer, "thyroid", params={})
            works = {
                "One still, warm, API": partial(thyroid_us.analyze, studies / "0.jpg"),
                "One still, warm, MONAI Label": partial(ask, "0"),
                "A click in a cine, MONAI Label": partial(
                    client.infer, "thyroid_clicks", "cine", {"foreground": [[400, 280, 70]], "background": []}
                ),
            }
            compare({name: repeated(work) for name, work in works.items()}, 5, CALLS)
            compare(
                {f"{STILLS} stills, each, MONAI Label": lambda: [ask(str(own)) for own in range(STILLS)]},
                1,
                STILLS,
                False,
            )
            compare({f"A cine of {FRAMES} frames, each, MONAI Label": partial(ask, "cine")}, 1, FRAMES, False)
        finally:
            server.terminate()


def time_steps(name, trainer, batch_size, steps):
    ends = []
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: ends.append(now()))
    trainer.add_event_handler(Events.ITERATION_COMPLETED(once=steps + 1), trainer.terminate)
    trainer.run()
    row(f"Training, each image, {name}", np.diff(ends) / batch_size)


def training(data, scratch):
    items, slow_steps = (
        DataList(data / "ddti", LISTS / "ddti.json").labelled("training"),
        10 if DEVICE.type == "cuda" else 1,
    )
    settings = {"dataset_dir": str(data / "ddti"), "data_list": str(LISTS / "ddti.json"), "output_dir": str(scratch)}
    for name, root in BUNDLES.items():
        for preset, steps in ((["train"], 10), (["train", "paper"], slow_steps)):
            workflow = training_workflow([root / f"configs/{own}.json" for own in preset], **settings)
            part = workflow.parser.get_parsed_content
            time_steps(f"{name}, {preset[-1]}.json", part("train#trainer"), part("batch_size"), steps)
        if name == SEGMENTATION:
            time_steps(
                "the same network in a usual pipeline",
                usual_trainer(part("network"), items, DEVICE, (512, 512), 8),
                8,
                steps,
            )
    for name, network in SEGMENTERS.items():
        time_steps(name, usual_trainer(network(), items, DEVICE), 16, 3 * slow_steps)


def scale(data, scratch):
    from playwright.sync_api import sync_playwright

    for title, studies, count in (
        ("2,000 stills", stills(data, scratch, 2000), 2000),
        ("A cine of 3,000 frames", cine(scratch, 3000), 3000),
    ):
        compare({f"{title}, each, CLI": commands(studies, scratch)["CLI"]}, 1, count, False)
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            compare({f"{title}, opening the page": partial(page.goto, (scratch / "out/report.html").as_uri())}, 3)


if __name__ == "__main__":
    run_parts(__doc__, start_up, networks, peers, analysis, label, training, scale)
