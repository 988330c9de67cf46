"""Time the work around an analysis, on small and large inputs.

python benchmarks/workflow.py DATA [PART ...]
"""

import itertools
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
from PIL import Image
from pynetdicom import AE
from timing import PROGRAM, bundle_command, compare, free_port, now, row, run_command, run_parts

import thyroid_us
from thyroid_us.analysis.analyzer import loaded_analyzer
from thyroid_us.bundles.folders import JOINED, SEGMENTATION, shipped
from thyroid_us.datasets.data_list import DataList
from thyroid_us.datasets.phantom import make_phantom
from thyroid_us.datasets.phantom_studies import as_dicom
from thyroid_us.reading import read_frame
from thyroid_us.reporting.pictures import FrameDrawer
from thyroid_us.reporting.store import NO_EDITS, Store
from thyroid_us.reporting.writer import ReportWriter
from thyroid_us.results import Report

LISTS, TRAIN = Path(__file__).parents[1] / "data_lists", shipped(SEGMENTATION) / "configs/train.json"
COHORT, TRAINED_ON, DISTINCT = 20_000, 7000, 250


def phantom(seed=0, spacing=(0.1, 0.1)):
    return make_phantom(np.random.default_rng(seed), spacing, -13)


def importing(data, scratch):
    options = "--output", scratch / "list.json", "--overwrite"
    # One of TN5000's pictures has not the size that it was annotated at.
    for name, count, status in (("breast", 256, 0), ("tn5000", 4284, 1)):
        work = partial(run_command, PROGRAM, "import", data / name, *options, status=status)
        compare({f"`import` of {name}, {count:,} pictures": work}, 1, warm_up=False)


def evaluating(data, scratch):
    config = shipped(JOINED) / "configs/evaluate.json"
    for name, count in (("ddti", 58), ("tn5000", 611)):
        settings = {"dataset_dir": data / name, "data_list": LISTS / f"{name}.json", "output_dir": scratch / name}
        work = partial(run_command, *bundle_command("evaluating", config, **settings))
        compare({f"`evaluating` of the joined model, {count} pictures": work}, 1, warm_up=False)


def cohort(folder, count):
    """An analysed study, and then ``count`` copies of its result, four to a study."""
    folder.mkdir()
    as_dicom([phantom()], "first").save_as(path := folder / "first.dcm", enforce_file_format=True)
    (image,) = thyroid_us.analyze(path, folder / "out").images
    drawn = FrameDrawer()(image, read_frame(path))
    with ReportWriter(folder / "out", Report(loaded_analyzer().models), [], add=True) as writer:
        for number in range(count):
            writer.store(drawn._replace(image=replace(image, source=f"still{number}", study=f"1.2.{number // 4}")))
    return folder / "out", image.nodules[0].box


def started(*arguments):
    """It has printed its first line."""
    process = subprocess.Popen([PROGRAM, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    process.stdout.readline()
    return process


def servers(data, scratch):
    for count in (0, COHORT):
        folder, box = cohort(scratch / str(count), count)
        _review(folder, box, f"`review`, {count + 1:,} pictures")
        _listen(folder, f"`listen`, {count + 1:,} pictures")


def _review(folder, box, title):
    port, reviews = free_port(), itertools.cycle([NO_EDITS, NO_EDITS | {"findings": {"0/1": {"dismissed": True}}}])
    edits = itertools.pairwise(reviews)
    with Store(folder) as store:
        api = f"api/{store.fact('id')}"

    def ask(path, method="GET", **body):
        content = json.dumps(body).encode() if body else None
        request = Request(
            f"http://127.0.0.1:{port}/{path}", content, {"Content-Type": "application/json"}, method=method
        )
        with build_opener(ProxyHandler({})).open(request) as answer:
            return answer.read()

    def sign():
        ask(f"{api}/studies/0/signature", "PUT", version=json.loads(ask(f"{api}/studies/0"))["version"], reader="R")

    works = {
        "the page": partial(ask, ""),
        "a study": partial(ask, f"{api}/studies/0"),
        "an outline": partial(ask, f"{api}/files/0/frames/0/outline", "POST", box=box),
        "an edit": lambda: ask(
            f"{api}/studies/0/review", "PUT", **dict(zip(("base", "review"), next(edits), strict=True))
        ),
    }
    with started("review", folder, "--port", port) as server:
        try:
            compare({f"{title}: {name}": work for name, work in works.items()}, 5)
            compare({f"{title}: signing": sign}, 3)
        finally:
            server.terminate()


def _listen(folder, title):
    port, times = free_port(), []
    with started(
        "listen", "--received", folder.parent / "in", "--output", folder, "--port", port, "--quiet", 0
    ) as server:
        try:
            for number in range(4):
                still, scanner = as_dicom([phantom(number + 1)], f"patient{number}"), AE()
                scanner.add_requested_context(still.SOPClassUID, still.file_meta.TransferSyntaxUID)
                start, association = now(), scanner.associate("127.0.0.1", port, ae_title="THYROID_US")
                association.send_c_store(still)
                association.release()
                server.stdout.readline()
                times.append(now() - start)
        finally:
            server.terminate()
    row(f"{title}: a study of one still, from sending to report", times[1:])


def _to_first_step(scratch, name, **settings):
    stop = {"_target_": "timing.FirstStep"}
    (overlay := scratch / "stop.json").write_text(json.dumps({"+train#handlers": [stop]}))
    os.environ["PYTHONPATH"] = str(Path(__file__).parent)
    command = bundle_command("training", [str(TRAIN), str(overlay)], output_dir=scratch / name, **settings)
    return partial(run_command, *command)


def second_run(data, scratch):
    """With both teachers. Copies of a few pictures spare the first run their work; the second cannot tell."""
    os.environ["THYROID_US_CACHE"], lists = str(scratch), DataList(data, LISTS / "thyroid.json")
    glands = [own for own in lists.items("training") if own["centre"] == "tg3k"][:8]
    boxed = [own for own in lists.items("training") if "boxes" in own][:DISTINCT]
    copies = [
        item | {"image": str(shutil.copyfile(item["image"], scratch / f"{number}.jpg"))}
        for number, item in zip(range(TRAINED_ON), itertools.cycle(boxed))
    ]
    validation = [own for own in lists.items("validation") if "boxes" in own]
    (scratch / "data_list.json").write_text(json.dumps({"training": glands + copies, "validation": validation}))
    works = {
        f"The {name} run, to its first step": _to_first_step(scratch, name, dataset_dir=scratch)
        for name in ("first", "second")
    }
    compare(works | {"`import monai`": partial(run_command, sys.executable, "-c", "import monai")}, 1, warm_up=False)


def large_list(data, scratch):
    """Few files under many patients. Without the cache, each item is still read on its own."""
    os.environ["THYROID_US_CACHE_GB"], scan = "0", phantom(spacing=(0.2, 0.2))
    for name, plane in (("image.png", scan.pixels), ("label.png", scan.mask)):
        Image.fromarray(plane).save(scratch / name)
    items = [{"image": "image.png", "label": "label.png", "patient": number} for number in range(50_100)]
    (scratch / "data_list.json").write_text(json.dumps({"training": items[100:], "validation": items[:100]}))
    work = _to_first_step(scratch, "run", dataset_dir=scratch)
    compare({"50,000 small images, to the first step": work}, 1, warm_up=False)


if __name__ == "__main__":
    run_parts(__doc__, importing, evaluating, servers, second_run, large_list)
