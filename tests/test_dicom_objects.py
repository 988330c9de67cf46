import json
import subprocess
from dataclasses import replace

import highdicom
import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread
from pydicom.sr.codedict import codes
from support import command, fetch, files, phantom, read, saved

from thyroid_us.datasets.phantom_studies import as_dicom

NAME = "Müller^Zoë"


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """Three patients: a still and a cine; a still without calibration or optional attributes; a blank screen."""
    folder, scan = tmp_path_factory.mktemp("export"), phantom(spacing=(0.08, 0.13))
    named = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": NAME}
    saved(as_dicom([scan], "ID-4711"), folder / "in/still", **named)
    sweep = [replace(scan, pixels=phantom(spacing=(0.08, 0.13), nodule_db=None).pixels), scan, scan]
    saved(as_dicom(sweep, "ID-4711", 2), folder / "in/cine", **named)
    bare = as_dicom([phantom(1)], "ID-0815")
    for name in ("SequenceOfUltrasoundRegions", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID"):
        delattr(bare, name)
    saved(bare, folder / "in/bare")
    blank = as_dicom([scan], "ID-0007")
    saved(blank, folder / "in/blank", PixelData=bytes(len(blank.PixelData)))
    Image.fromarray(scan.pixels).save(folder / "in/picture.png")
    before = files(folder / "in")
    result = command("analyze", folder / "in", "--output", folder / "out", "--dicom")
    assert result.exit_code == 0 and files(folder / "in") == before
    return folder


def results(export):
    """By (instance UID, frame number from 1)."""
    images = [image for image in read(export / "out/report.json")["images"] if image["study"]]
    return {(dcmread(export / "in" / image["source"]).SOPInstanceUID, image["frame"] + 1): image for image in images}


def check_segmentation(export, dataset):
    seg = highdicom.seg.Segmentation.from_dataset(dataset)
    (source,) = seg.PerFrameFunctionalGroupsSequence[0].DerivationImageSequence[0].SourceImageSequence
    image = results(export)[source.ReferencedSOPInstanceUID, source.get("ReferencedFrameNumber", 1)]
    if "ReferencedFrameNumber" in source:
        mask = seg.get_pixels_by_source_frame(
            source.ReferencedSOPInstanceUID, [image["frame"] + 1], combine_segments=True
        )
    else:
        mask = seg.get_pixels_by_source_instance([source.ReferencedSOPInstanceUID], combine_segments=True)
    np.testing.assert_array_equal(mask[0], Image.open(export / "out" / image["mask"]))
    assert mask.max() == 2 and seg.StudyInstanceUID == image["study"]
    assert {segment.SegmentAlgorithmType for segment in seg.SegmentSequence} == {"AUTOMATIC"}
    assert "PixelMeasuresSequence" not in seg.SharedFunctionalGroupsSequence[0]
    return image["source"], image["frame"]


def test_each_key_frames_segmentation_equals_its_mask(export):
    checked = {check_segmentation(export, dcmread(path)) for path in export.glob("out/dicom/*/seg*.dcm")}
    assert checked == {("still", 0), ("cine", 1), ("bare", 0)}
    (picture,) = (image for image in read(export / "out/report.json")["images"] if not image["study"])
    assert "No DICOM object" in picture["warnings"][0]


def test_a_partly_assessed_cine_does_not_pass_for_clear(tmp_path):
    healthy = phantom(nodule_db=None)
    blank = replace(healthy, pixels=np.zeros_like(healthy.pixels))
    cine = saved(as_dicom([blank, healthy, blank], "ID-4711"), tmp_path / "cine")
    assert command("analyze", cine, "--output", tmp_path / "out", "--dicom").exit_code == 0
    content = highdicom.sr.srread(tmp_path / "out/dicom/study001/measurements.dcm").content
    assert "2 of 3 frames not assessed" in content.get_image_measurement_groups()[0].tracking_identifier


def test_the_structured_report_holds_the_measurements_and_no_invented_ones(export):
    checked = set()
    for path in export.glob("out/dicom/*/measurements.dcm"):
        document = highdicom.sr.srread(path)
        assert (document.VerificationFlag, document.PreliminaryFlag) == ("UNVERIFIED", "PRELIMINARY")
        assert document.ContentTemplateSequence[0].TemplateIdentifier == "1500"
        for group in document.content.get_planar_roi_measurement_groups():
            source = group.roi.ContentSequence[0].ReferencedSOPSequence[0]
            image = results(export)[source.ReferencedSOPInstanceUID, source.get("ReferencedFrameNumber", 1)]
            (nodule,) = image["nodules"]
            lengths = [own.value for own in group.get_measurements(codes.SCT.LongAxis)]
            assert lengths == ([nodule["long_axis_mm"]] if image["source"] != "bare" else [])
            assert (group.roi.value[:-1] - 0.5).tolist() == nodule["outline"]
            checked.add(image["source"])
    assert checked == {"still", "cine", "bare"}


def test_names_reach_the_dicom_objects_alone(export):
    for name, content in files(export / "out").items():
        assert "ID-" not in name
        if not name.endswith(".dcm"):
            assert not any(secret in content for secret in (b"ID-4711", b"ID-0815", b"ller^", b"PHANTOM")), name
    objects = map(dcmread, export.glob("out/dicom/*/*"))
    assert [str(own.PatientName) for own in objects if own.PatientID == "ID-4711"] == [NAME] * 3


@pytest.mark.slow
def test_dciodvfy_finds_no_error(export, data, tmp_path):
    assert command("analyze", data / "dicom", "--output", tmp_path, "--dicom").exit_code == 0
    paths = [*export.glob("out/dicom/*/*"), *tmp_path.glob("dicom/*/*")]
    assert len(paths) > 6  # of other organs, only reports that they were not assessed
    for path in paths:
        verdict = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace").stderr
        assert ("Segmentation" in verdict or "ComprehensiveSR" in verdict) and "Error" not in verdict, verdict


@pytest.mark.slow
def test_orthanc_files_the_objects_with_their_sources(export, orthanc, tmp_path):
    def store(paths):
        stored = [
            json.loads(fetch(f"{orthanc}/instances", path.read_bytes(), **{"Content-Type": "application/dicom"}))
            for path in paths
        ]
        assert {own["Status"] for own in stored} == {"Success"}
        return stored

    sources = store(path for path in export.glob("in/*") if not path.suffix)
    assert {own["ParentStudy"] for own in store(export.glob("out/dicom/*/*"))} == {
        own["ParentStudy"] for own in sources
    }
    query = json.dumps({"Level": "Instance", "Query": {"Modality": "SEG"}}).encode()
    found = json.loads(fetch(f"{orthanc}/tools/find", query))
    assert len(found) == 3
    for instance in found:
        (tmp_path / "back").write_bytes(fetch(f"{orthanc}/instances/{instance}/file"))
        check_segmentation(export, dcmread(tmp_path / "back"))
