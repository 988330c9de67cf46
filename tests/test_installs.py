import json
import os
import re
import shutil
import site
import subprocess

import pytest
import torch
from support import ROOT, command, python, read

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The tracked files as they are now, committed to a repository of their own."""
    folder = tmp_path_factory.mktemp("repository")
    for name in subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    for step in ("init -q", "add .", "-c user.name=test -c user.email=test@example.invalid commit -qm test"):
        subprocess.run(["git", *step.split()], cwd=folder, check=True)
    return folder


def installed(source, repository, tmp_path):
    """The programs of a new environment, and its bundles' folders."""
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        python("-m", "build", "--outdir", tmp_path, repository, check=True)
        (requirement,) = tmp_path.glob("*.whl")
    python("-m", "venv", tmp_path / "venv", check=True)
    programs = tmp_path / "venv/bin"
    subprocess.run([programs / "pip", "install", "--quiet", "--no-deps", requirement], check=True)
    # Borrow the dependencies. A folder named in a .pth file does not bring its editable installs along.
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])

    folders = subprocess.check_output([programs / "thyroid-us", "bundles"], cwd=tmp_path, text=True).splitlines()
    assert len(folders) == 2 and all(folder.startswith(str(packages)) for folder in folders)
    return programs, folders


def test_after_an_install_from_git_the_readmes_commands_work_from_another_folder(repository, study, tmp_path):
    programs, _ = installed("git", repository, tmp_path)
    subprocess.run([programs / "thyroid-us", "analyze", study, "--output", "out"], cwd=tmp_path, check=True)
    assert read(tmp_path / "out/report.json")["images"][0]["nodules"][0]["label"]
    (commands,) = re.findall(r"```sh\n(thyroid-us import.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    script = "thyroid-us phantoms --output DATA --patients 10\n" + re.sub(r"--epochs \d+", "--epochs 1", commands)
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": f"{programs}:/usr/bin"}, check=True)
    assert read(tmp_path / "runs/first/scores/summary.json")["scores"]["nodule_dice"]["value"] > 0.7


def test_a_new_user_gets_from_a_hospitals_folder_to_reports_that_say_malignant(repository, data, tmp_path):
    def run(*arguments):
        subprocess.run([programs / arguments[0], *arguments[1:]], cwd=tmp_path, check=True)

    programs, folders = installed("wheel", repository, tmp_path)
    run("thyroid-us", "import", data / "breast", "--output", "list.json")
    listed = read(tmp_path / "list.json")
    fewer = {split: listed[split][::4] for split in ("training", "validation")}
    (tmp_path / "list.json").write_text(json.dumps(listed | fewer))
    bundle = ["python", "-m", "monai.bundle", "run"]
    lists = ["--dataset_dir", data / "breast", "--data_list", "list.json"]
    for folder, name in zip(folders, ("outliner", "rater"), strict=True):
        quick = ["--start_from", "shipped", "--epochs", "1", "--detector_fit#copies", "1"]
        run(*bundle, "training", "--config_file", f"{folder}/configs/train.json", *lists, "--output_dir", name, *quick)
        run(
            *bundle,
            "evaluating",
            "--config_file",
            f"{name}/configs/evaluate.json",
            *lists,
            "--output_dir",
            f"{name}/scores",
        )
        assert read(tmp_path / name / "scores/summary.json")["scores"]["box_dice"]["value"] > 0.4
    tested = [data / "breast" / item["image"] for item in listed["test"]]
    run("thyroid-us", "analyze", *tested, "--output", "out", "--segmentation", "outliner", "--diagnosis", "rater")
    assert ",malignant," in (tmp_path / "out/nodules.csv").read_text()
    assert "“malignant”" in (tmp_path / "out/report.html").read_text()


def test_check_proves_a_machine_and_fails_on_one_that_computes_wrongly(monkeypatch):
    result = command("check", "--device", "cpu")
    assert result.exit_code == 0 and result.output.count(" passed: ") == 3 and "monai 1." in result.output

    monkeypatch.setattr(torch.optim.AdamW, "step", lambda self: 1 / 0)
    result = command("check", "--device", "cpu")
    assert result.exit_code == 1 and result.output.count("FAILED: ZeroDivisionError") == 2
    assert command("check", "--device", "cuda:99").exit_code == 2
