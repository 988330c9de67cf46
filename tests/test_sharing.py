"""Several processes give the report that one gives."""

import shutil

import pytest
from PIL import Image
from support import BOTH, command, files, phantom, read, saved, torchrun

from thyroid_us.datasets.phantom_studies import as_dicom

pytestmark = pytest.mark.slow


@pytest.fixture
def archive(phantoms, tmp_path):
    """Studies, loose pictures, and files that are skipped, at the start, between them and at the end."""
    folder = tmp_path / "in"
    for study in sorted((phantoms / "studies").iterdir())[:4]:
        shutil.copytree(study, folder / study.name)
    shutil.copy(next(folder.glob("*/IM0002.dcm")), folder / "second copy.dcm")
    cine = saved(as_dicom([phantom(3)] * 4, "cine"), folder / "cut short.dcm")
    cine.write_bytes(cine.read_bytes()[:-1000])
    for number, name in enumerate(["a.png", "m.png", "y.png"]):
        Image.fromarray(phantom(number).pixels).save(folder / name)
    for name in ("0.png", "b.txt", "c.png", "z.png"):
        (folder / name).write_text("no picture")
    return folder


def results(folder):
    return {name: own for name, own in files(folder).items() if not name.endswith(("sqlite", "html", "lock"))}


def test_three_processes_analyse_and_add_as_one_does(archive, tmp_path):
    one, three = tmp_path / "one", tmp_path / "three"
    for options in ([], ["--add"]):
        alone = command("analyze", archive, "--output", one, "--device", "cpu", *options)
        shared = torchrun(3, "-m", "thyroid_us", "analyze", archive, "--output", three, *options)
        assert alone.exit_code == shared.returncode == 1 and shared.stderr.count("Left out z.png") == 1
        assert shared.stdout == alone.stdout.replace(str(one), str(three))
        assert results(three) == results(one)
        saved(as_dicom([phantom(8), phantom(9)], "late"), archive / "late.dcm")
        Image.fromarray(phantom(7).pixels).save(archive / "c.png")
    report = read(three / "report.json")
    assert {"late.dcm", "c.png"} <= {own["source"] for own in report["images"]} and len(report["skipped"]) >= 4

    again = torchrun(2, "-m", "thyroid_us", "analyze", archive, "--output", three)
    assert "already holds a report" in again.stderr and results(three) == results(one)


def test_a_bundles_inference_is_shared_too(study, tmp_path):
    """With more processes than studies."""
    options = "--config_file", BOTH / "configs/inference.json", "--dataset_dir", study, "--output_dir", tmp_path / "two"
    shared = torchrun(2, "-m", "monai.bundle", "run", "inference", *options)
    assert shared.returncode == 0 and shared.stdout.count("Frames: 3") == 1, shared.stderr[-3000:]
    assert command("analyze", study, "--output", tmp_path / "one", "--device", "cpu").exit_code == 0
    assert results(tmp_path / "two") == results(tmp_path / "one")
