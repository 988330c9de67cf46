"""Findings over pictures: gland blue and nodule red, as in the paper."""

import io
from collections.abc import Iterable

import cv2
import numpy as np
from PIL import Image

from thyroid_us.results import Box, Tissue

COLOURS = {Tissue.GLAND: (70, 140, 255), Tissue.NODULE: (255, 60, 60)}
HEAT_MAP_SIDE = 192


def overlay(grey: np.ndarray, mask: np.ndarray | None, boxes: Iterable[Box] = ()) -> np.ndarray:
    """An RGB copy of an 8-bit picture with the mask's outlines, and the boxes in which it has no nodule."""
    picture, thickness = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), max(1, round(max(grey.shape) / 400))
    for box in boxes:
        if mask is None or Tissue.NODULE not in mask[box.slices]:
            cv2.rectangle(picture, box[:2], (box.x1 - 1, box.y1 - 1), COLOURS[Tissue.NODULE], thickness)
    if mask is None:
        return picture
    for tissue, colour in COLOURS.items():
        outlines, _ = cv2.findContours((mask >= tissue).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(picture, outlines, -1, colour, thickness)
    return picture


def heat_overlay(grey: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """A small RGB copy of the picture, warmer where the coarse map ``heat`` is higher."""
    size = [max(1, round(side * HEAT_MAP_SIDE / max(grey.shape))) for side in grey.shape[::-1]]
    heat = cv2.resize(heat.astype(np.float32) / max(float(heat.max()), 1e-12), size)
    colours = cv2.applyColorMap((96 + 159 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    small = cv2.cvtColor(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), cv2.COLOR_GRAY2RGB)
    return cv2.blendLinear(small, colours, 1 - 0.6 * heat, 0.6 * heat)


def as_jpeg(picture: np.ndarray) -> bytes:
    content = io.BytesIO()
    Image.fromarray(picture).save(content, "JPEG", quality=88, subsampling=0)
    return content.getvalue()
