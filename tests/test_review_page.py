"""``thyroid-us review`` in a browser, from start to end."""

import re
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from marionette_driver import Wait
from marionette_driver.errors import NoSuchElementException
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from PIL import Image
from playwright.sync_api import expect
from pydicom import dcmread
from reviewing import card_of, drag, link_two_views, on_screen, reviewing, score, set_calipers
from support import browsing, free_port, phantom, read, saved, serving, table

import thyroid_us
from thyroid_us.analysis.analyzer import loaded_analyzer
from thyroid_us.datasets import phantom_studies
from thyroid_us.datasets.phantom_studies import as_dicom
from thyroid_us.reading import Source, read_frame
from thyroid_us.reporting.exports import export
from thyroid_us.reporting.writer import ReportWriter
from thyroid_us.results import Box, Report

pytestmark = pytest.mark.slow


def visit(folder, date):
    for number, scan in enumerate((phantom(), phantom(2), phantom(nodule_db=None)), start=1):
        uids = {f"{level}InstanceUID": f"1.2.{date}.{end}" for level, end in (("Study", 0), ("SOP", number))}
        named = {"PatientName": "MADEUP^ERIKA", "StudyDate": date}
        saved(as_dicom([scan], "ID-4711", number), folder / date / f"IM000{number}.dcm", **uids, **named)
    return folder / date


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("visit")
    thyroid_us.analyze(visit(folder, "20240105"), folder / "out", dicom=True)
    return folder / "out"


@pytest.fixture
def out(analysed, tmp_path):
    return shutil.copytree(analysed, tmp_path / "out")


def sign(page):
    page.get_by_label("Your name").fill("A. Reader")
    page.get_by_role("button", name="Sign", exact=True).click()
    expect(page.locator("#study > header")).to_contain_text("Verified by A. Reader", timeout=20_000)


def test_a_signature_shows_once_its_files_are_written_and_is_not_taken_for_anothers(page, out, monkeypatch):
    written = threading.Event()
    monkeypatch.setattr("thyroid_us.review.exporter.export", lambda *arguments: written.wait(60))
    with reviewing(out) as url:
        page.goto(url)
        page.get_by_label("Your name").fill("A. Reader")
        page.get_by_role("button", name="Sign", exact=True).click()
        for _ in range(3):
            page.wait_for_event("request", lambda request: request.url.endswith("/stamp"))
        meanwhile = page.locator("body").inner_text()
        written.set()
        assert "Verified by" not in meanwhile and "elsewhere" not in meanwhile and "Signing…" in meanwhile
        expect(page.locator("#study > header")).to_contain_text("Verified by A. Reader")


def test_a_study_is_corrected_scored_and_signed(out):
    with reviewing(out) as url, browsing(locale="de-DE") as page:
        page.goto(url)
        expect(page.locator("#study > header")).to_contain_text("MADEUP, ERIKA, ID ID-4711")
        card_of(page, "IM0003").get_by_role("button", name="Outline a nodule").click()
        viewer, stage = page.locator("#viewer"), page.locator(".stage")
        expect(stage.locator("img")).to_be_visible()
        drag(page, stage, (280, 170), (380, 240))
        expect(viewer.locator(".finding")).to_contain_text(re.compile(r"mm².*Added by the reader.*probability"))
        viewer.get_by_role("button", name="Click outside").click()
        page.mouse.click(*on_screen(stage, 350, 205))
        expect(stage.locator(".click.outside")).to_have_count(1)
        viewer.get_by_role("button", name="Close").click()
        card_of(page, "IM0001").get_by_role("button", name="Correct outline").click()
        viewer.get_by_role("button", name="Click inside").click()
        x0, y0, x1, y1 = Box.around(phantom_studies.on_screen(phantom().mask) == 2)
        page.mouse.click(*on_screen(stage, x1 + 6, (y0 + y1) // 2))
        expect(viewer.locator(".finding")).to_contain_text("corrected by the reader")
        page.keyboard.press("Escape")
        link_two_views(page)
        score(page)
        page.get_by_role("button", name="Confirm").click()
        sign(page)

        first, second, added = table(out / "nodules.csv")
        assert [own["origin"] for own in (first, second, added)] == ["corrected", "model", "added"]
        assert (int(first["x0"]), int(first["x1"])) == pytest.approx((x0, x1 + 7), abs=5)
        expect(page.locator("output")).to_contain_text(f"{float(first['volume_ml']):.2f} mL")
        assert (first["tirads_level"], added["verified_by"]) == ("TR4", "A. Reader")
        mask = np.asarray(Image.open(out / read(out / "report.json")["images"][2]["mask"]))
        assert mask[205, 350] != 2 and 2 in mask[170:240, 280:380]
        assert dcmread(report := out / "dicom/study001/measurements.dcm").VerificationFlag == "VERIFIED"
        page.pdf(path=(pdf := out.with_name("printed.pdf")))
        *sheets, _ = subprocess.check_output(["pdftotext", pdf, "-"], text=True).split("\f")
        assert all("MADEUP, ERIKA" in own for own in sheets)
        assert all(own in " ".join("".join(sheets).split()) for own in ("Verified by A. Reader", "TR4", " mL"))
        page.get_by_label("Side").select_option("isthmus")
        expect(page.locator("#study > header")).to_contain_text("not verified")
        expect(page.locator("#status")).to_have_text("Saved.")
    assert dcmread(report).VerificationFlag == "UNVERIFIED"


def test_firefox_does_the_same_for_a_screenshot(tmp_path, monkeypatch):
    def one(selector):
        return Wait(firefox, 20, ignored_exceptions=NoSuchElementException).until(
            lambda _: firefox.find_element("xpath", selector)
        )

    def choose(name, text):
        one(f"//select[@aria-label='{name}']/option[starts-with(., '{text}')]").click()

    def pull(within, start, end):
        script = """const [selector, ...points] = arguments, svg = document.querySelector(selector);
            svg.scrollIntoView({block: "center"});
            const moved = points.map((at) => new DOMPoint(...at).matrixTransform(svg.getScreenCTM()));
            return moved.map(({x, y}) => [x, y]);"""
        start, end = (
            np.rint(firefox.execute_script(script, [f"{within} .picture svg", start, end])).astype(int).tolist()
        )
        mouse = firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(*start).pointer_down().pointer_move(*end, duration=100).pointer_up().perform()

    x0, y0, x1, y1 = thyroid_us.analyze(phantom().pixels, out := tmp_path / "out").images[0].nodules[0].box
    monkeypatch.setenv("LC_ALL", "de_DE.UTF-8")
    options = {"headless": True, "port": free_port(), "prefs": {"intl.accept_languages": "de-DE"}}
    firefox = Marionette(bin=shutil.which("firefox-esr"), gecko_log=str(tmp_path / "log"), **options)
    with reviewing(out) as url, ExitStack() as stack:
        stack.callback(firefox.cleanup)
        firefox.start_session()
        firefox.navigate(url)
        assert firefox.execute_script("return (0.5).toLocaleString(navigator.language)") == "0,5"
        one("//button[.='Calibrate']").click()
        one("//dialog//input").send_keys("16,0", Keys.ENTER)  # the caliper spans half of 32 mm
        one("//button[.='Correct outline']").click()
        one("//*[@class='stage']//img")
        pull(".stage", (x0, y0), (x1, y1))
        one("//aside//small[contains(., 'corrected by the reader')]")
        one("//button[.='Close']").click()
        at = one("//article//*[@class='handle']").get_attribute("transform")
        x, y = map(float, re.findall(r"[\d.]+", at))
        pull("article", (x, y), (x - 50, y))
        one("//article//span[contains(., 'set by the reader')]")
        picks = {"Report as": "New", "Plane": "Transverse", "Composition": "solid", "Echogenicity": "hypo"}
        for name, text in (picks | {"Margin": "smooth"}).items():
            choose(name, text)
        for selector in ("//button[.='Confirm']", "//label[starts-with(., 'macro')]/input"):
            one(selector).click()
        one("//form//input").send_keys("A. Reader", Keys.ENTER)
        one("//header/p[contains(., 'Verified by A. Reader')]")
    (row,) = table(out / "nodules.csv")
    assert (row["origin"], row["tirads_points"], row["verified_by"]) == ("corrected", "5", "A. Reader")
    assert float(row["long_axis_mm"]) == pytest.approx((x1 - x0 + 50) / 10, abs=1)


def test_a_later_study_arrives_and_its_nodule_is_followed(page, out, tmp_path):
    def report_nodule(across):
        link_two_views(page)
        for source in ("IM0001", "IM0002"):
            set_calipers(page, card_of(page, source), (100, 200), (100 + across, 200), (170, 150), (170, 240))
        score(page, Shape="wider-than-tall")

    with reviewing(out) as url:
        page.goto(url)
        report_nodule(100)
        sign(page)
        thyroid_us.analyze(visit(tmp_path, "20250210"), out, add=True)
        page.locator("#overview").get_by_role("link", name="2025-02-10").click()
        expect(page.locator("h2")).to_contain_text("2025-02-10")
        report_nodule(130)
        page.get_by_label("Earlier nodule").select_option("0/1")
        expect(page.locator("output")).to_contain_text("Significant growth since 2024-01-05")
        expect(page.locator(".course")).to_contain_text("13.0 × 13.0 × 9.00.80 mL+69%")
        expect(page.get_by_role("img", name="Volume").locator("circle")).to_have_count(2)
        sign(page)
        rows = [(own["lesion"], own["growth"], own["verified_by"]) for own in table(out / "cohort.csv")]
        assert rows == [("S1N1", "", "A. Reader"), ("S1N1", "significant", "A. Reader")]
        (offline := page.context.new_page()).goto(f"{(out / 'report.html').as_uri()}#study=2")
        expect(offline.locator("output")).to_have_text(page.locator("output").text_content())
        expect(offline.locator("#study > header")).to_contain_text("Verified by A. Reader")

        page.locator("#study > header").get_by_role("link", name="2024-01-05").click()
        expect(page.locator("h2")).to_contain_text("2024-01-05")
        set_calipers(page, card_of(page, "IM0001"), (70, 200))
        page.get_by_role("link", name="All studies").click()
        expect(page.get_by_text("Edited, not signed")).to_have_count(2)  # the later one's growth rested on that size


def test_two_tabs_never_overwrite_each_other_in_silence(page, out):
    with reviewing(out) as url:
        other = page.context.new_page()
        other.route("**/stamp", lambda route: route.abort())
        for tab in (page, other):
            tab.goto(url)
        for source, choice, dismissed in (("IM0002", "Show their", [1, 0]), ("IM0002", "Replace it", [1, 1])):
            card_of(page, "IM0001").get_by_role("button", name=re.compile("Dismiss|Restore")).click()
            expect(page.locator("#status")).to_have_text("Saved.")
            card_of(other, source).get_by_role("button", name="Dismiss").click()
            expect(other.locator("#status")).to_contain_text("Not saved")
            other.get_by_role("button", name=choice).click()
            for tab in (other, page):
                for name, count in zip(("IM0001", "IM0002"), dismissed, strict=True):
                    expect(card_of(tab, name).locator(".finding.dismissed")).to_have_count(count)


def test_a_saved_edit_survives_a_kill_and_an_unsaved_one_says_so(page, out, tmp_path):
    url = f"http://127.0.0.1:{(port := free_port())}"
    arguments = [sys.executable, "-c", "from thyroid_us.cli import app; app()", "review", out, "--port", port]
    with serving(arguments, url, tmp_path / "log") as server:
        page.goto(url)
        card_of(page, "IM0001").get_by_role("button", name="Dismiss").click()
        expect(page.locator("#status")).to_have_text("Saved.")
        server.kill()
    card_of(page, "IM0002").get_by_role("button", name="Dismiss").click()
    expect(page.locator("#status")).to_contain_text("Not saved")
    export(out)
    assert [row["source"] for row in table(out / "nodules.csv")] == ["IM0002.dcm"]


def test_each_of_3000_frames_is_shown_and_outlined_and_2000_pictures_are_listed(page, tmp_path):
    """One frame's result stands for all, since the networks would take minutes."""
    scan, analyzer = phantom(spacing=(0.2, 0.2)), loaded_analyzer()
    cine = as_dicom([scan] * 2, "p")
    path = saved(cine, tmp_path / "cine.dcm", PixelData=cine.PixelData * 1500, NumberOfFrames=3000)
    image = analyzer(path.name, frame := read_frame(path))
    image = replace(image, nodules=[replace(own, heat_map=None) for own in image.nodules])
    with ReportWriter(out := tmp_path / "out", Report(analyzer.models), [Source(path, path.name)]) as writer:
        for index in range(3000):
            writer.add(replace(image, frame=index), frame)
        for number in range(2000):
            writer.add(replace(image, source=f"still{number}", study=f"1.2.{number // 4}"), frame)
    with reviewing(out) as url:
        page.goto(url)
        expect(page.locator("#overview")).to_contain_text("Studies: 501")
        page.get_by_role("row", name="cine.dcm").get_by_role("link").click()
        page.get_by_role("button", name="Correct outline").click()
        viewer = page.locator("#viewer")
        page.get_by_label("Frame number").fill("2999")
        page.keyboard.press("Enter")
        expect(viewer.locator("img").first).to_have_attribute("src", re.compile("frame2998"))
        page.get_by_label("Next frame").click()
        expect(viewer.locator(".frame")).to_have_text("Frame 3000 of 3000")
        x0, y0, x1, y1 = image.nodules[0].box
        with page.expect_request_finished(lambda own: own.url.endswith("outline")):
            drag(page, page.locator(".stage"), (x0, y0), (x1, y1))
        expect(viewer.locator(".finding")).to_contain_text("corrected by the reader")
        expect(viewer.get_by_role("status")).to_have_text("Saved.")
    assert (table(out / "nodules.csv")[0]["frame"], len(table(out / "nodules.csv"))) == ("2999", 2001)
