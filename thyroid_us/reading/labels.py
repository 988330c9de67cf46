"""Outlines, from the files that data lists point to."""

import json
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np

from thyroid_us.errors import UnreadableFile
from thyroid_us.reading.files import decoding
from thyroid_us.reading.pictures import on_black, open_upright
from thyroid_us.results import Tissue

LABEL_FORMATS = ("classes", "gland", "nodule", "ddti")


def read_label(path: Path, label_format: str, image: Path, shape: tuple[int, int]) -> np.ndarray:
    """A mask of ``Tissue`` values for ``image``, whose (rows, columns) are ``shape``."""
    try:
        with decoding(path):
            if label_format == "ddti":
                mask = _fill(ddti_outlines(path, image), shape)
            elif label_format == "classes":
                mask = _class_values(path)
            else:
                white = np.asarray(on_black(open_upright(path)).convert("L"))
                drawn = white > (127 if white.max() > 1 else 0)
                mask = drawn.astype(np.uint8) * np.uint8(Tissue[label_format.upper()])
        if mask.shape != shape:
            raise UnreadableFile(
                f"the mask's size is {mask.shape[1]} x {mask.shape[0]}, but {image.name} is {shape[1]} x {shape[0]}"
            )
    except UnreadableFile as error:
        raise UnreadableFile(f"{path}: {error}") from error
    return mask


def ddti_outlines(case: Path, image: Path) -> list[np.ndarray]:
    """The nodule polygons of ``<case>_<number>.jpg``."""
    number = image.stem.rpartition("_")[2]
    marks = [mark for mark in ElementTree.parse(case).iter("mark") if mark.findtext("image") == number]
    try:
        regions = [region for mark in marks for region in json.loads(mark.findtext("svg") or "[]")]
    except json.JSONDecodeError as error:
        raise UnreadableFile("its outline is cut short") from error
    outlines = [
        np.array([(point["x"], point["y"]) for point in region["points"]], np.int32)
        for region in regions
        if region["regionType"] != "arrow" and len(region["points"]) >= 3
    ]
    if not outlines:
        raise UnreadableFile("it has no outline")
    return outlines


def _fill(outlines: list[np.ndarray], shape: tuple[int, int]) -> np.ndarray:
    mask = np.zeros(shape, np.uint8)
    for outline in outlines:  # one call for all would leave overlaps empty
        cv2.fillPoly(mask, [outline], int(Tissue.NODULE))
    return mask


def _class_values(path: Path) -> np.ndarray:
    values = np.atleast_3d(np.asarray(open_upright(path)))
    if values.shape[2] >= 3 and (values[..., 1:3] != values[..., :1]).any():
        raise UnreadableFile("the mask is in colour; its values must be 0, 1 (gland) and 2 (nodule)")
    mask = values[..., 0]
    if mask.max() > max(Tissue):
        raise UnreadableFile(
            f"label value {mask.max()} is none of 0, 1 (gland) and 2 (nodule); "
            'for a black and white mask, set the item\'s "label_format" to "gland" or "nodule"'
        )
    return mask.astype(np.uint8)
