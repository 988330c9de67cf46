"""Recognise colour overlays, which hide the tissue that the networks were trained on."""

import cv2
import numpy as np

from thyroid_us.reading.frames import Frame
from thyroid_us.results import Box

VIVID_CHROMA = 40
OVERLAY_SHARE = 0.003


def has_colour_overlay(frame: Frame) -> bool:
    """True for patches of vivid colour in the scan. A tint follows brightness, and calipers are thin."""
    if frame.pixels.ndim == 2:
        return False
    for pane in frame.panes:
        colours = cv2.cvtColor(frame.pixels[pane.box.slices], cv2.COLOR_RGB2YCrCb)
        brightness, chroma = colours[..., 0], colours[..., 1:].astype(np.float32) - 128
        if np.abs(chroma).max() < VIVID_CHROMA:
            continue
        vivid = (np.linalg.norm(chroma - _tint(brightness, chroma), axis=-1) > VIVID_CHROMA) & (pane.pixels > 0)
        patches = cv2.morphologyEx(vivid.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        if patches.mean() > OVERLAY_SHARE and not _is_colour_mapped(frame, pane.region.box):
            return True
    return False


def _is_colour_mapped(frame: Frame, region: Box) -> bool:
    """Where one vivid colour fills a third of the region beside the scan, the grey map shows silence in colour."""
    beside = frame.pixels[region.slices] * (frame.tissue[region.slices] == 0)[..., None]
    colours, counts = np.unique(beside[::8, ::8].reshape(-1, 3), axis=0, return_counts=True)
    return bool((np.ptp(colours[counts > counts.sum() / 3], axis=1) > VIVID_CHROMA).any())


def _tint(brightness: np.ndarray, chroma: np.ndarray) -> np.ndarray:
    """The chroma that a mild tint explains: the picture's median, in proportion to brightness."""
    level = brightness[..., None] + 16.0
    return level * np.median((chroma / level)[::4, ::4], axis=(0, 1)).clip(-0.4, 0.4)
