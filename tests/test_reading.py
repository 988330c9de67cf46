import shutil
import subprocess

import cv2
import numpy as np
import pytest
from PIL import Image
from support import phantom, refused

from thyroid_us.datasets.phantom_studies import LEFT, TOP, as_dicom, on_screen
from thyroid_us.reading import Frame, find_sources, read_frame, read_frames, read_label, stream_frames
from thyroid_us.reading.colour import has_colour_overlay
from thyroid_us.results import Box


@pytest.mark.parametrize(
    ("name", "frames", "spacing"),
    [
        ("OBXXXX1A.dcm", 1, 0.2623),
        ("OBXXXX1A_rle_2frame.dcm", 2, 0.2623),
        ("examples_palette.dcm", 1, None),
        ("DIRW0007", 65, 0.5248),
        ("examples_ybr_color.dcm", 30, None),
        ("GH364.dcm", 1, None),
    ],
)
def test_real_dicom_has_the_right_frames_and_millimetres(data, name, frames, spacing):
    read = [frame for _, frame in stream_frames(find_sources([data / "dicom" / name]))]
    assert [frame.index for frame in read] == list(range(frames))
    (region,) = read[0].regions
    assert region.spacing_mm == (spacing and pytest.approx((spacing, spacing), abs=1e-4))


@pytest.mark.parametrize("name", ["US1_UNCR.dcm", "color-pl.dcm", "ExplVR_BigEnd.dcm"])
def test_real_colour_flow_is_skipped(data, name):
    (skipped,) = stream_frames(find_sources([data / "dicom" / name]))
    assert "colour Doppler" in skipped.reason and not skipped.unreadable


@pytest.mark.slow
@pytest.mark.parametrize("name", ["OBXXXX1A.dcm", "US1_UNCR.dcm", "color-pl.dcm", "ExplVR_BigEnd.dcm"])
def test_pixels_agree_with_dcmtk(data, name, tmp_path):
    subprocess.run(["dcmj2pnm", "--write-png", data / "dicom" / name, tmp_path / "theirs.png"], check=True)
    theirs = np.asarray(Image.open(tmp_path / "theirs.png"), int)
    assert np.abs(read_frame(data / "dicom" / name).pixels - theirs).max() <= 1


@pytest.mark.slow
@pytest.mark.parametrize("frames", [1, 2])
def test_phantoms_are_valid_dicom(frames, tmp_path):
    as_dicom([phantom()] * frames, "p").save_as(tmp_path / "a.dcm", enforce_file_format=True)
    verdict = subprocess.run(["dciodvfy", tmp_path / "a.dcm"], capture_output=True, text=True).stderr
    assert "US" in verdict and "Error" not in verdict, verdict


def test_tinted_pictures_and_coloured_calipers_are_b_mode(data):
    pictures = [*data.glob("tn5000/JPEGImages/*"), *data.glob("ddti/*.jpg")]
    assert len(pictures) > 400
    assert [path.name for path in pictures if has_colour_overlay(read_frame(path))] == []


def test_ddti_panes_hold_the_nodules_and_none_of_the_score_strip(data):
    dual = 0
    for image in data.glob("ddti/1??_1.jpg"):
        frame = read_frame(image)
        dual += len(frame.panes) == 2
        assert (len(frame.panes) == 2) == (sum(pane.box.width for pane in frame.panes) > 440), image.name
        assert not frame.tissue[-15:].any(), image.name
    assert dual > 10


def test_the_scan_area_is_found_without_a_header(tmp_path):
    scan = phantom()
    (pane,) = Frame(as_dicom([scan], "DOE JANE").pixel_array).panes
    assert np.abs(np.subtract(pane.box, Box(0, 0, *scan.pixels.shape[::-1]).shifted(LEFT, TOP))).max() <= 2
    assert pane.region.spacing_mm is None


@pytest.mark.parametrize("gap", [0, 6])
def test_dual_panes_are_split_at_their_seam(gap):
    left, right = phantom(0).pixels, phantom(1).pixels[::-1]
    one, other = Frame(on_screen(np.hstack([left, np.zeros((len(left), gap), np.uint8), right]))).panes
    assert one.box.x1 == other.box.x0 == pytest.approx(LEFT + left.shape[1] + gap / 2, abs=5)


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_picture_has_no_pane(level):
    assert Frame(np.full((200, 300), level, np.uint8)).panes == []


def test_pictures_are_read_as_a_viewer_shows_them(tmp_path):
    grey = phantom().pixels.copy()
    grey[0, 0] = 255
    picture = Image.fromarray(grey)
    picture.convert("RGBA").save(tmp_path / "alpha.PNG")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    palette = Image.fromarray(255 - grey)
    palette.putpalette(np.arange(255, -1, -1).repeat(3).tolist())
    palette.save(tmp_path / "palette.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    picture.rotate(90, expand=True).save(tmp_path / "rotated.png", exif=exif)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(np.atleast_3d(read_frame(path).pixels)[..., 0], grey, err_msg=path.name)


def test_monochrome1_is_inverted(tmp_path):
    dataset = as_dicom([phantom()], "p")
    shown = dataset.pixel_array
    dataset.set_pixel_data(255 - shown, "MONOCHROME1", 8)
    dataset.save_as(tmp_path / "a", enforce_file_format=True)
    np.testing.assert_array_equal(next(read_frames(tmp_path / "a")).pixels, shown)


def test_absurd_dimensions_are_refused(tmp_path):
    dataset = as_dicom([phantom()], "p")
    dataset.Rows = dataset.Columns = 60_000
    dataset.save_as(tmp_path / "huge.dcm", enforce_file_format=True)
    with refused("huge.dcm", "60000 x 60000", "8192"):
        read_frame(tmp_path / "huge.dcm")


def test_equal_names_from_two_inputs_stay_apart(study, tmp_path):
    for folder in ("a", "b"):
        shutil.copytree(study, tmp_path / folder)
    names = [source.name for source in find_sources([tmp_path / "a", tmp_path / "b", tmp_path / "a/IM0001.dcm"])]
    assert names == [f"{folder}/IM000{number}.dcm" for folder in "ab" for number in (1, 2, 3)]


def test_ddti_arrows_are_not_nodules_and_overlaps_are_filled(tmp_path):
    def region(kind, x0, x1):
        points = ", ".join(f'{{"x": {x}, "y": {y}}}' for x, y in ((x0, 2), (x1, 2), (x1, 8), (x0, 8)))
        return f'{{"regionType": "{kind}", "points": [{points}]}}'

    svg = f"[{region('freehand', 2, 12)}, {region('freehand', 6, 16)}, {region('arrow', 20, 28)}]"
    (tmp_path / "7.xml").write_text(f"<case><mark><image>2</image><svg>{svg}</svg></mark></case>")
    expected = cv2.rectangle(np.zeros((10, 30), np.uint8), (2, 2), (16, 8), 2, cv2.FILLED)
    np.testing.assert_array_equal(read_label(tmp_path / "7.xml", "ddti", tmp_path / "7_2.jpg", (10, 30)), expected)
    with refused("7.xml", "no outline"):
        read_label(tmp_path / "7.xml", "ddti", tmp_path / "7_1.jpg", (10, 30))
