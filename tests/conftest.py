import os
from pathlib import Path

import pytest
import torch
from support import LOCATOR, OUTLINER, browsing, running_orthanc, train

from thyroid_us.datasets.phantom_studies import write_phantoms

LONGEST = {"test_bundles", "test_comparison", "test_installs", "test_model_cards", "test_training"}


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no core is left alone with one at the end."""
    items.sort(key=lambda item: item.path.stem not in LONGEST)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    torch.manual_seed(0)


@pytest.fixture(scope="session", autouse=True)
def key(tmp_path_factory):
    """So that no test makes or reads the user's own."""
    (path := tmp_path_factory.mktemp("key") / "key").write_text("5a" * 32)
    os.environ["THYROID_US_KEY_FILE"] = str(path)
    return path


@pytest.fixture(scope="session", autouse=True)
def disk_cache(tmp_path_factory):
    """Likewise."""
    os.environ["THYROID_US_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("THYROID_DATA"):
        pytest.skip("THYROID_DATA is not set")
    return Path(os.environ["THYROID_DATA"]).resolve()


@pytest.fixture(scope="session")
def cases(data):
    if not (data.parent / "cases").is_dir():
        pytest.skip("the cases are not beside THYROID_DATA")
    return data.parent / "cases"


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    """Seven patients to train on, two to validate with and two to test."""
    folder = tmp_path_factory.mktemp("phantoms")
    write_phantoms(folder, patients=11)
    return folder


@pytest.fixture(scope="session")
def study(phantoms):
    """Two stills with a nodule, then a healthy one."""
    return phantoms / "studies/phantom-0-001"


@pytest.fixture(scope="session")
def runs(phantoms, tmp_path_factory):
    """A barely trained run of each bundle, with networks that differ from the shipped ones."""
    changes = {OUTLINER: {"network_def#context": "aspp"}, LOCATOR: {"attention": "se", "aspect_ratio": False}}
    return {bundle: train(bundle, phantoms, tmp_path_factory.mktemp("run"), **own) for bundle, own in changes.items()}


@pytest.fixture(params=[OUTLINER, LOCATOR], ids=lambda bundle: bundle.name)
def bundle(request):
    return request.param


@pytest.fixture
def orthanc(tmp_path):
    """The URL of an empty Orthanc with its DICOMweb plug-in, which serves loopback alone."""
    with running_orthanc(tmp_path) as url:
        yield url


@pytest.fixture
def page():
    with browsing() as page:
        yield page
