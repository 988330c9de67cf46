import pytest
from PIL import Image
from support import ROOT, phantom, read
from typer.testing import CliRunner

from thyroid_us.cli import app
from thyroid_us.datasets.data_list import SPLITS

TABLE = [("image", "patient"), *((f"{number}.jpg", f"sweep{number // 2}") for number in range(12))]


def imported(output, *sources):
    return CliRunner().invoke(app, ["import", *map(str, sources), "--output", str(output)])


def sides(content):
    return {item["image"]: split for split in SPLITS for item in content[split]}


@pytest.fixture
def tg3k(tmp_path):
    for folder in ("thyroid-image", "thyroid-mask"):
        (tmp_path / "tg3k" / folder).mkdir(parents=True)
    for number in range(12):
        scan = phantom(number, (0.2, 0.2), None)
        Image.fromarray(scan.pixels).save(tmp_path / f"tg3k/thyroid-image/{number}.jpg")
        Image.fromarray(scan.mask * 255).save(tmp_path / f"tg3k/thyroid-mask/{number}.jpg")
    (tmp_path / "tg3k/patients.csv").write_text("\n".join(map(",".join, TABLE)))
    return tmp_path / "tg3k"


@pytest.mark.parametrize("name", ["ddti", "tg3k", "ddti_tg3k"])
def test_shipped_lists_are_what_import_writes(data, name, tmp_path):
    assert imported(tmp_path / "list.json", *(data / part for part in name.split("_"))).exit_code == 0
    assert read(tmp_path / "list.json") == read(ROOT / f"data_lists/{name}.json")


def test_shipped_lists_keep_patients_and_duplicates_together():
    content = read(ROOT / "data_lists/ddti_tg3k.json")
    patients = [{item["patient"] for item in content[split]} for split in SPLITS]
    assert sum(map(len, patients)) == len(set.union(*patients))
    for cases in ((150, 233, 323, 326, 349), (353, 396)):
        assert any({f"ddti-{case}" for case in cases} <= side for side in patients)
    for name in ("ddti", "tg3k"):  # the teacher must not have seen the joint list's held-out patients
        alone = sides(read(ROOT / f"data_lists/{name}.json"))
        assert {f"{name}/{image}": split for image, split in alone.items()}.items() <= sides(content).items()


def test_a_recompressed_copy_joins_two_patients(tg3k, tmp_path):
    Image.open(tg3k / "thyroid-image/0.jpg").save(tg3k / "thyroid-image/11.jpg", quality=50)
    assert "tg3k-sweep0, tg3k-sweep5" in imported(tmp_path / "list.json", tg3k).output
    side = sides(read(tmp_path / "list.json"))
    assert side["thyroid-image/0.jpg"] == side["thyroid-image/10.jpg"]


def test_a_table_as_people_save_it_imports_like_a_clean_one(tg3k, tmp_path):
    imported(tmp_path / "clean.json", tg3k)
    rows = [f"{patient.upper()} ; {image}" for image, patient in TABLE]
    (tg3k / "patients.csv").write_text("\r\n".join(["Sweeps, 2017", "", *rows, ";"]), encoding="utf-8-sig")
    assert imported(tmp_path / "saved.json", tg3k).exit_code == 0
    assert read(tmp_path / "saved.json") == read(tmp_path / "clean.json")


def test_a_damaged_picture_costs_only_itself(tg3k, tmp_path):
    (tg3k / "thyroid-image/3.jpg").write_bytes(b"nothing")
    result = imported(tmp_path / "list.json", tg3k)
    assert result.exit_code == 1 and "thyroid-image/3.jpg" in result.output
    assert len(sides(read(tmp_path / "list.json"))) == 11


def test_wrong_calls_name_their_cause_and_lose_nothing(tg3k, tmp_path):
    (tmp_path / "mine.json").write_text("mine")
    assert imported(tmp_path / "mine.json", tg3k).exit_code == 2
    assert (tmp_path / "mine.json").read_text() == "mine"
    assert "neither DDTI" in imported(tmp_path / "list.json", tmp_path).output
    (tg3k / "patients.csv").unlink()
    assert "patients.csv: missing" in imported(tmp_path / "list.json", tg3k).output
