"""Fetching, sending and listening, against Orthanc and DCMTK."""

import io
import json
import logging
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from base64 import b64encode
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
from pydicom import dcmread
from support import command, fetch, files, free_port, phantom, read, running_orthanc, saved, store

from thyroid_us.archive.receiver import Receiver
from thyroid_us.archive.web import WebArchive
from thyroid_us.datasets.phantom_studies import as_dicom
from thyroid_us.reporting.store import Store

pytestmark = pytest.mark.slow
SECRET = "hunter2"
ODD = "A&B=1 *"


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """By patient. The first has two stills, and an ID that also matches the second's as a pattern."""
    folder, days = tmp_path_factory.mktemp("scans"), {ODD: "20260320", "A&B=1 X": "20260321", "C": "20260401"}
    return {
        patient: [
            saved(as_dicom([phantom(number)], patient, number), folder / f"{day}-{number}", StudyDate=day)
            for number in range(1, 2 + (patient == ODD))
        ]
        for patient, day in days.items()
    }


@pytest.fixture(scope="module")
def archive(scans, tmp_path_factory):
    """It takes queries over DICOM only from the AE title KNOWN."""
    port, known = free_port(), {"known": ["KNOWN", "127.0.0.1", 104]}
    settings = {"DicomServerEnabled": True, "DicomPort": port, "DicomModalities": known, "DicomCheckCalledAet": True}
    with running_orthanc(tmp_path_factory.mktemp("archive"), **settings) as url:
        store(url, (path for own in scans.values() for path in own))
        yield SimpleNamespace(url=url, web=f"{url}/dicom-web", dicom=f"dicom://127.0.0.1:{port}/ORTHANC")


@pytest.fixture
def results(archive):
    """Lists the archive's objects of ours, which are deleted afterwards."""

    def found():
        query = {"Level": "Instance", "Query": {"Manufacturer": "thyroid-us"}}
        return json.loads(fetch(f"{archive.url}/tools/find", json.dumps(query).encode()))

    yield found
    for id in found():
        fetch(f"{archive.url}/instances/{id}", method="DELETE")


@pytest.fixture(scope="module")
def analysed(scans, tmp_path_factory):
    """A folder with a capture, a SEG and an SR."""
    folder = tmp_path_factory.mktemp("analysed")
    assert command("analyze", *scans["C"], "--output", folder, "--dicom").exit_code == 0
    return folder


@contextmanager
def faulty(archive, fault):
    """The archive behind a server of the test's own. ``fault`` answers a request, given a way to pass it on."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            def passed(path=self.path):
                content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                answer = session.request(self.command, archive.url + path, data=content, headers=dict(self.headers))
                return answer.status_code, {"Content-Type": answer.headers.get("Content-Type", "")}, answer.content

            status, headers, content = fault(self, passed)
            with suppress(OSError):
                self.send_response_only(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(content)

        do_POST = do_GET

    with requests.Session() as session, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        session.trust_env = False
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/dicom-web"
        finally:
            server.shutdown()


def taken(url, folder, *options):
    return command("analyze", "--from", url, "--received", folder / "in", "--output", folder / "out", *options)


def dates(output):
    return sorted(image["study_date"][5:] for image in read(output / "report.json")["images"])


def is_private(folder):
    return not any(path.stat().st_mode & 0o077 for path in (folder, *folder.rglob("*")))


def test_studies_are_taken_by_patient_date_or_uid_and_nothing_is_sent(archive, scans, results, tmp_path):
    assert taken(archive.web, tmp_path, "--patient", ODD, "--dicom").exit_code == 0
    assert dates(tmp_path / "out") == ["03-20"] * 2 and results() == [] and is_private(tmp_path / "in")
    assert taken(archive.web, tmp_path, "--date", "2026-03-01..2026-03-31", "--add").exit_code == 0
    assert dates(tmp_path / "out") == ["03-20", "03-20", "03-21"]
    assert taken(archive.web, tmp_path, "--study", dcmread(scans["C"][0]).StudyInstanceUID, "--add").exit_code == 0
    assert dates(tmp_path / "out") == ["03-20", "03-20", "03-21", "04-01"]


def test_results_go_back_once_even_from_another_analysis(archive, results, tmp_path):
    for name, words in (("first", ": 3. Already there: 0"), ("second", ": 0. Already there: 3")):
        result = taken(archive.web, tmp_path / name, "--date", "2026-04-01", "--send", archive.web)
        assert result.exit_code == 0 and words in result.output
        assert len(results()) == 3 and dates(tmp_path / name / "out") == ["04-01"]
    fetch(f"{archive.url}/instances/{results()[0]}", method="DELETE")
    assert ": 1. Already there: 2" in command("send", tmp_path / "first/out", "--to", archive.web).output


@pytest.mark.parametrize(("title", "from_a_copy"), [("KNOWN", 0), ("STRANGER", 3)])
def test_c_store_sends_once_whether_or_not_it_may_ask(archive, results, analysed, tmp_path, title, from_a_copy):
    first, copy = (shutil.copytree(analysed, tmp_path / name) for name in ("first", "copy"))
    for folder, new in ((first, 3), (first, 0), (copy, from_a_copy)):
        result = command("send", folder, "--to", archive.dicom, "--title", title)
        assert result.exit_code == 0 and f": {new}. Already there: {3 - new}" in result.output
        assert len(results()) == 3
    result = command("send", first, "--to", archive.dicom + "X")
    assert result.exit_code == 1 and "rejects its own AE title" in result.output


def test_a_signed_study_is_sent_beside_the_machines(archive, results, analysed, tmp_path):
    folder = shutil.copytree(analysed, tmp_path / "out")
    assert command("send", folder, "--to", archive.web).exit_code == 0
    with Store(folder) as held, held.transaction():
        held.sign(0, held.study(0)["version"], "Reader")
    assert command("send", folder, "--to", archive.web).exit_code == 0
    stored = [dcmread(io.BytesIO(fetch(f"{archive.url}/instances/{id}/file"))) for id in results()]
    assert sorted(own.VerificationFlag for own in stored if own.Modality == "SR") == ["UNVERIFIED", "VERIFIED"]


def test_an_archive_that_takes_only_captures_gets_them(analysed, tmp_path):
    (tmp_path / "profile").write_text(
        "[[TransferSyntaxes]]\n[Old]\nTransferSyntax1 = LittleEndianImplicit\n"
        "[[PresentationContexts]]\n[Few]\nPresentationContext1 = SecondaryCaptureImageStorage\\Old\n"
        "[[Profiles]]\n[Plain]\nPresentationContexts = Few\n"
    )
    port, folder = free_port(), shutil.copytree(analysed, tmp_path / "out")
    with subprocess.Popen([dcmtk("storescp"), "-xf", "profile", "Plain", str(port)], cwd=tmp_path) as server:
        try:
            until(lambda: "refused the" not in command("send", folder, "--to", f"dicom://127.0.0.1:{port}/A").output)
            result = command("send", folder, "--to", f"dicom://127.0.0.1:{port}/A")
        finally:
            server.terminate()
    assert result.exit_code == 1 and "Already there: 1" in result.output and "no Segmentation Storage" in result.output
    assert dcmread(next(tmp_path.glob("SC.*"))).PixelData == dcmread(next(folder.glob("dicom/*/capture*"))).PixelData


@pytest.mark.parametrize(("listening", "cause"), [(False, "refused the connection"), (True, "timed out after 0.3 s")])
def test_a_dead_or_silent_archive_is_named(analysed, tmp_path, listening, cause):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        place = "{}:{}".format(*silent.getsockname())
        if listening:
            silent.listen()
        result = taken(f"http://{place}/web", tmp_path, "--patient", "C", "--timeout", 0.3)
        assert result.exit_code == 2 and f"{place}/web: {cause}" in result.output and files(tmp_path) == {}
        for address in (f"http://{place}/web", f"dicom://{place}/A"):
            result = command("send", analysed, "--to", address, "--timeout", 0.3)
            assert result.exit_code == 1 and address in result.output and cause in result.output


@pytest.mark.parametrize("way", ["half", "half of its length", "missing", "stalled", "unlisted"])
def test_a_study_cut_short_is_left_out_until_it_is_whole(archive, scans, tmp_path, way):
    second = dcmread(scans[ODD][1])

    def fault(request, passed):
        status, headers, content = passed()
        if way == "unlisted" and f"{second.StudyInstanceUID}/instances" in request.path and content:
            return status, headers, json.dumps(json.loads(content)[:1] * ("offset" not in request.path)).encode()
        if second.SOPInstanceUID not in request.path:
            return status, headers, content
        time.sleep(1.2 * (way == "stalled"))
        length = {"Content-Length": len(content)} if "length" in way else {}
        return 404 if way == "missing" else status, headers | length, content[: len(content) // 2]

    with faulty(archive, fault) as url:
        result = taken(url, tmp_path, "--date", "2026-03-20..2026-03-21", "--timeout", 1)
    assert result.exit_code == 1 and f"Left out the study {second.StudyInstanceUID}" in result.output
    assert dates(tmp_path / "out") == ["03-21"]
    assert taken(archive.web, tmp_path, "--date", "2026-03-20", "--add").exit_code == 0
    assert dates(tmp_path / "out") == ["03-20", "03-20", "03-21"]


def test_pages_are_followed_and_a_server_that_ignores_offset_or_filters_is_survived(archive, tmp_path):
    def paged(request, passed):
        return passed(request.path + "&limit=1" * ("?" in request.path))

    def deaf(request, passed):
        return passed(re.sub(r"&?(offset|PatientID)=[^&]*", "", request.path))

    def holding_back(request, passed):
        status, headers, content = passed(re.sub(r"&?offset=\d+", "", request.path) + "&limit=1")
        return status, headers | {"Warning": "299 x: There are 2 additional results that can be requested"}, content

    for fault in (paged, deaf):
        with faulty(archive, fault) as url:
            assert len(WebArchive(url).instances(Modality="US")) == 4
            assert taken(url, tmp_path / fault.__name__, "--patient", "C").exit_code == 0
            assert dates(tmp_path / fault.__name__ / "out") == ["04-01"]
    with faulty(archive, holding_back) as url:
        result = taken(url, tmp_path, "--date", "2026-01-01..2026-12-31")
    assert result.exit_code == 2 and "ignores `offset`" in result.output


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((200, {"Content-Type": "text/html"}, b"Sign in"), "a web page"),
        ((307, {"Location": "/elsewhere"}, b""), "redirects"),
        ((409, {}, b""), "Refused: 3, since answered 409"),
        ((503, {}, b""), "answered 503"),
    ],
)
def test_what_an_archive_did_not_store_does_not_count_as_sent(archive, analysed, answer, cause):
    def fault(request, passed):
        request.rfile.read(int(request.headers.get("Content-Length", 0)))
        return answer

    with faulty(archive, fault) as url:
        result = command("send", analysed, "--to", url)
    assert result.exit_code == 1 and cause in result.output and not any(analysed.glob(".sent*"))


@pytest.mark.parametrize(
    ("login", "header"),
    [
        ({"USERNAME": "zoë", "PASSWORD": SECRET}, "Basic " + b64encode(f"zoë:{SECRET}".encode()).decode()),
        ({"TOKEN": SECRET}, f"Bearer {SECRET}"),
    ],
)
def test_a_login_comes_from_the_environment_and_is_written_nowhere(
    archive, tmp_path, monkeypatch, caplog, login, header
):
    def guarded(request, passed):
        return passed() if request.headers["Authorization"] == header else (401, {}, b"")

    caplog.set_level(logging.DEBUG)
    with faulty(archive, guarded) as url:
        refused = [taken(own, tmp_path, "--patient", "C") for own in (url, url.replace("//", f"//me:{SECRET}@"))]
        refused.append(taken(f"{url}?token={SECRET}", tmp_path, "--patient", "C"))
        monkeypatch.setenv("THYROID_US_ARCHIVE_TOKEN", f"{SECRET}\n{SECRET}")
        refused.append(taken(url, tmp_path, "--patient", "C"))
        assert all("THYROID_US_ARCHIVE_" in own.output for own in refused)
        for name, value in login.items():
            monkeypatch.setenv(f"THYROID_US_ARCHIVE_{name}", value)
        refused.append(taken(url, tmp_path, "--patient", "C", "--send", archive.web))
        result = taken(url, tmp_path, "--patient", "C")
    assert {own.exit_code for own in refused} == {2} and result.exit_code == 0
    written = [caplog.text, *(own.output for own in (*refused, result)), *map(str, files(tmp_path).values())]
    assert not any(SECRET in own or header in own for own in written)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "choose studies"),
        (["--patient", "", "--date", "2026-03-20"], "choose studies"),
        (["--patient", "*"], "no such ultrasound study"),
        (["--date", "20.3.2026"], "--date takes"),
        (["--study", "1.2/../3"], "--study takes"),
        (["--patient", "C", "--send", "pacs:104"], "dicom://HOST:PORT/AE_TITLE"),
        (["--patient", "C", "."], "either paths"),
    ],
)
def test_a_wrong_choice_fetches_nothing(archive, tmp_path, options, cause):
    result = taken(archive.web, tmp_path, *options)
    assert result.exit_code == 2 and cause in result.output and files(tmp_path) == {}


def dcmtk(program):
    """pynetdicom installs programs of the same names."""
    return Path(shutil.which("dcmdump")).with_name(program)


def storescu(port, *paths, title="SCANNER", options=()):
    call = [dcmtk("storescu"), "-v", "-aet", title, *options, "127.0.0.1", str(port), *paths]
    return subprocess.run(call, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")


def until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@contextmanager
def listener(folder, port, *options):
    """Yields a function that waits for words in its log. It ends by a kill."""

    def said(words, times=1):
        until(lambda: process.poll() is not None or log.read_text().count(words) >= times)
        assert process.poll() is None, log.read_text()

    log, folders = folder / "log", ["--received", folder / "in", "--output", folder / "out"]
    call = [Path(sys.executable).with_name("thyroid-us"), "listen", *folders, "--port", str(port), *options]
    with log.open("w") as file, subprocess.Popen(call, stdout=file, stderr=file) as process:
        try:
            said("Listening as THYROID_US at 127.0.0.1")
            yield said
        finally:
            process.kill()


def test_what_was_acknowledged_survives_a_kill_and_late_files_join_their_study(archive, scans, results, tmp_path):
    port, (first, late), down = free_port(), scans[ODD], threading.Event()
    with listener(tmp_path, port, "--quiet", "600"):
        assert storescu(port, first).returncode == 0
    assert dates(tmp_path / "out") == []
    down.set()
    with (
        faulty(archive, lambda _, passed: (503, {}, b"") if down.is_set() else passed()) as url,
        listener(tmp_path, port, "--quiet", "1", "--send", url) as said,
    ):
        said("will be tried again")
        down.clear()
        said(": 3. Already there: 0")
        assert dates(tmp_path / "out") == ["03-20"]
        subprocess.run(["dcmcjpeg", late, tmp_path / "jpeg"], check=True)
        assert storescu(port, first, tmp_path / "jpeg", options=["-xs"]).returncode == 0
        said(": 3. Already there: 2")
        assert storescu(port, *tmp_path.glob("out/dicom/*/*"), options=["-R"]).returncode == 0
        said(": 0. Already there: 5")
    assert dates(tmp_path / "out") == ["03-20"] * 2 and len(results()) == 6 and is_private(tmp_path / "in")
    assert not re.search("PHANTOM|A&B", (tmp_path / "log").read_text())


def test_studies_that_wait_are_analysed_and_sent_together(archive, scans, results, tmp_path):
    port = free_port()
    with listener(tmp_path, port, "--quiet", "600"):
        assert storescu(port, *scans[ODD], *scans["C"]).returncode == 0
    with listener(tmp_path, port, "--quiet", "0", "--send", archive.web) as said:
        said("Already there: 0")
    log = (tmp_path / "log").read_text()
    assert log.count(": analysed") == 2 and log.count("Sent to") == 1
    assert len(dates(tmp_path / "out")) == len(scans[ODD] + scans["C"])
    assert len(results()) == len(list(tmp_path.glob("out/dicom/*/*")))


@pytest.fixture
def receiving(tmp_path, monkeypatch):
    @contextmanager
    def started(*callers, reserve=1):
        receiver = Receiver(tmp_path / "in", "127.0.0.1", port := free_port(), "US", callers, reserve)
        receiver.folder.mkdir(exist_ok=True)
        with receiver.running():
            yield receiver, port

    monkeypatch.setattr("tempfile.tempdir", None)  # so that it is put back
    return started


def test_only_named_callers_are_taken(receiving, scans):
    with receiving("SCANNER@localhost", "PACS", "OTHER@127.0.0.2") as (receiver, port):
        for title in ("STRANGER", "OTHER", "scanner"):
            assert "Calling AE Title Not Recognized" in storescu(port, *scans["C"], title=title).stdout
        assert receiver.quiet(0) == []
        assert [storescu(port, *scans["C"], title=own).returncode for own in ("SCANNER", "PACS")] == [0, 0]
        assert len(receiver.quiet(0)) == 1 and receiver.quiet(600) == []


def test_files_are_refused_before_the_disk_is_full(receiving, scans, tmp_path):
    large = saved(as_dicom([phantom()] * 60, "p"), tmp_path / "large")
    with receiving(reserve=10**18) as (receiver, port):
        assert storescu(port, large).returncode != 0
        assert "Refused: OutOfResources" in storescu(port, *scans["C"]).stdout
        until(lambda: not any(receiver.folder.rglob("*.dcm")))


def test_odd_and_reused_uids_lose_nothing_and_stay_in_the_folder(receiving, tmp_path):
    paths = [saved(as_dicom([phantom(own)], "p"), tmp_path / str(own), StudyInstanceUID="../..") for own in (1, 2)]
    nameless = saved(as_dicom([phantom()], "p"), tmp_path / "nameless", StudyInstanceUID="")
    with receiving() as (receiver, port):
        assert storescu(port, *paths, *paths).returncode == 0
        assert "CannotUnderstand" in storescu(port, nameless).stdout
        ((study, arrived),) = receiver.quiet(0)
        storescu(port, paths[0])
        receiver.done(study, arrived)
        assert len(receiver.quiet(0)) == 1
    assert study.parent == receiver.folder
    assert sorted(dcmread(own).PixelData for own in study.glob("*.dcm")) == sorted(
        dcmread(own).PixelData for own in paths
    )


def test_a_transfer_that_breaks_off_leaves_only_whole_files(receiving, scans):
    def relay(source, target, most):
        with suppress(OSError):
            while most > 0 and (data := source.recv(4096)):
                most -= target.send(data)
            target.shutdown(socket.SHUT_RDWR)

    with receiving() as (receiver, port), socket.create_server(("127.0.0.1", 0)) as middle:
        call = [dcmtk("storescu"), "-R", *map(str, middle.getsockname()), *scans[ODD]]
        far = socket.create_connection(("127.0.0.1", port))
        with subprocess.Popen(call) as sender, middle.accept()[0] as near, far:
            threading.Thread(target=relay, args=(far, near, 10**9)).start()
            relay(near, far, 1.5 * scans[ODD][0].stat().st_size)
        assert sender.returncode != 0
    with receiving() as (receiver, _):
        (kept,) = receiver.folder.rglob("*.dcm")
        assert dcmread(kept).PixelData == dcmread(scans[ODD][0]).PixelData and len(receiver.quiet(0)) == 1


def test_listen_refuses_an_open_host_or_folder(tmp_path):
    (tmp_path / "shared").mkdir(0o755)
    (tmp_path / "shared/notes").touch()
    for received, options, cause in (
        ("in", ["--host", "0.0.0.0"], "--caller"),
        ("in", ["--caller", " "], "an AE title has"),
        ("shared", [], "open to other users"),
        ("out/in", [], "patients' names"),
    ):
        result = command("listen", "--received", tmp_path / received, "--output", tmp_path / "out", *options)
        assert result.exit_code == 2 and cause in result.output
