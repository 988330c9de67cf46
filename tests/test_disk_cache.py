"""What a training run prepares serves the next, and never in place of something else."""

import os
import shutil
from compression import zstd

import numpy as np
import pytest
import torch
from monai.transforms import Compose, Lambdad
from PIL import Image
from support import OUTLINER, phantom, refused, train

from thyroid_us.bundles.folders import HINTED, shipped
from thyroid_us.datasets.caching import SampleCache
from thyroid_us.datasets.data_list import with_defaults
from thyroid_us.datasets.disk_cache import DiskCache
from thyroid_us.datasets.teacher import Teacher
from thyroid_us.transforms import (
    Fitd,
    KeepTargetsd,
    KeepViewsd,
    LoadScand,
    LoadTruthd,
    NoduleViews,
    RandPickPaned,
    SplitPanesd,
    loading,
)


@pytest.fixture(autouse=True)
def place(tmp_path, monkeypatch):
    monkeypatch.setenv("THYROID_US_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/prepared"


@pytest.fixture
def reads(monkeypatch):
    names, real = [], loading.read_frame
    monkeypatch.setattr(loading, "read_frame", lambda path, frame: names.append(path.stem) or real(path, frame))
    return names


@pytest.fixture
def items(tmp_path):
    (folder := tmp_path / "Jane Roe").mkdir()
    for number in range(4):
        Image.fromarray((scan := phantom(number)).pixels).save(folder / f"{number}.png")
        Image.fromarray(scan.mask).save(folder / f"{number}_mask.png")
    named = [{"image": f"{folder}/{number}.png", "label": f"{folder}/{number}_mask.png"} for number in range(4)]
    return [with_defaults(item) | {"source": item["image"], "patient": "Jane Roe"} for item in named]


def training(items, *more, size=64):
    steps = [LoadScand(), LoadTruthd(), SplitPanesd(), KeepTargetsd(), Fitd([size, size]), *more, RandPickPaned()]
    return SampleCache(items, Compose(steps), items[0]["image"])


def assert_same(one, other):
    torch.testing.assert_close([one[n] for n in range(len(one))], [other[n] for n in range(len(other))], rtol=0, atol=0)


def test_a_second_run_reads_only_what_has_changed(items, reads, monkeypatch):
    training(items)
    Image.fromarray(phantom(9).pixels).save(items[1]["image"])
    Image.fromarray(phantom(9).mask).save(items[2]["label"])
    reads.clear()
    second = training(items)
    assert len([second[number] for number in range(4)]) == 4
    assert sorted(reads) == ["0", "1", "2"]  # the first is always read, to try the steps
    monkeypatch.setenv("THYROID_US_CACHE_GB", "0")
    assert_same(second, training(items))


def test_other_settings_and_foreign_steps_get_their_own_samples(items):
    training(items)
    assert training(items, size=48)[3]["image"].shape == (1, 48, 48)
    assert not training([item | {"outlined": ["nodule"]} for item in items])[3]["known"][1]
    for level in (1, 2):
        flattened = Lambdad("image", lambda image, level=level: 0 * image + level, track_meta=False)
        assert training(items, flattened)[3]["image"].unique().tolist() == [level]


def test_both_panes_of_a_dual_display_come_back_in_order(tmp_path):
    left, right = (np.roll(phantom(number).pixels, 30 * number, 0)[100:300, 150:400] for number in (1, 2))
    Image.fromarray(np.hstack([left, 255 - right // 2])).save(path := tmp_path / "dual.png")
    item = with_defaults({"image": str(path), "boxes": [[20, 20, 90, 60], [300, 20, 340, 100]], "positive": True})
    steps = Compose([LoadScand(), LoadTruthd(), KeepViewsd(NoduleViews([32, 32], 0.07))])
    expected = steps(item)
    assert len(expected) == 2
    torch.testing.assert_close(SampleCache([item], steps, path).cached(0), expected, rtol=0, atol=0)


def test_a_run_outlives_a_deleted_or_damaged_cache(items, place, monkeypatch):
    kept = training(items)
    monkeypatch.setenv("THYROID_US_CACHE_GB", "0")
    fresh = training(items)
    for entry in place.iterdir():
        entry.write_bytes((content := entry.read_bytes())[:900] + bytes(len(content) - 900))
    assert_same(kept, fresh)
    shutil.rmtree(place.parent)
    assert_same(kept, fresh)


def test_it_is_private_and_holds_no_name_and_no_whole_screen(items, place, reads):
    training(items)
    validation = Compose([LoadScand(), LoadTruthd()])
    SampleCache(items, validation, place)
    contents = [zstd.decompress(entry.read_bytes()) for entry in place.iterdir()]
    assert sorted(map(bool, contents)) == [False] * 4 + [True] * 4 and not any(b"Roe" in own for own in contents)
    assert max(map(len, contents)) < 5 * 64 * 64 and place.stat().st_mode & 0o077 == 0

    reads.clear()
    waiting = SampleCache(items, validation, place)
    assert reads == ["0"]
    assert all(np.array_equal(waiting[2]["scan"].pixels, phantom(2).pixels) for _ in range(2)) and reads == ["0", "2"]
    Image.new("L", (9, 9)).save(items[3]["label"])
    with refused("3_mask.png"):
        SampleCache(items, validation, place)


def test_it_keeps_to_its_size_by_dropping_the_least_recently_used(place, monkeypatch):
    monkeypatch.setenv("THYROID_US_CACHE_GB", "0.000035")
    noise, first = np.random.default_rng(0).bytes(10_000), DiskCache()
    assert [first.put(first.entry(number), noise) for number in range(4)] == [True, True, True, False]
    for number in range(3):
        os.utime(first.entry(number), (number, number))
    second = DiskCache()
    assert second.get(second.entry(0)) == noise and second.put(second.entry(3), noise)
    assert [second.has(second.entry(number)) for number in range(4)] == [True, False, True, True]
    monkeypatch.setenv("THYROID_US_CACHE_GB", "much")
    with refused("THYROID_US_CACHE_GB"):
        DiskCache()


def test_a_teachers_masks_serve_another_run(items, reads, tmp_path):
    boxed = [with_defaults({"image": items[0]["image"], "source": "0.png", "boxes": [[150, 80, 260, 170]]})]
    masks = []
    for run in ("first", "second"):
        teacher = Teacher(tmp_path / run, str(OUTLINER), str(shipped(HINTED)))
        teacher.with_glands(teacher.with_nodules(boxed), ["gland"])
        masks.append({path.name: path.read_bytes() for path in (tmp_path / run).iterdir()})
    assert masks[0] == masks[1] and len(masks[0]) == len(reads) == 2


def test_training_from_the_cache_gives_the_same_weights(phantoms, tmp_path, monkeypatch):
    def weights(name):
        return torch.load(train(OUTLINER, phantoms, tmp_path / name, detector_fit=None) / "models/model.pt")

    weights("first")
    second = weights("second")
    monkeypatch.setenv("THYROID_US_CACHE_GB", "0")
    torch.testing.assert_close(second, weights("without"), rtol=0, atol=0)
