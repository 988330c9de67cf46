import shutil
import site
import subprocess

import pytest
from support import ROOT, python, read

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


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_analyses_from_another_folder(source, repository, study, tmp_path):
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
    subprocess.run([programs / "thyroid-us", "analyze", study, "--output", "out"], cwd=tmp_path, check=True)
    assert read(tmp_path / "out/report.json")["images"][0]["nodules"][0]["label"]
