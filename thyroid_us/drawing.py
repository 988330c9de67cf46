"""Outlines over pictures: gland blue and nodule red, as in the paper."""

import cv2
import numpy as np

from thyroid_us.results import Tissue

COLOURS = {Tissue.GLAND: (70, 140, 255), Tissue.NODULE: (255, 60, 60)}


def overlay(grey: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """An RGB copy of an 8-bit picture, with the mask's outlines."""
    picture = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    for tissue, colour in COLOURS.items():
        outlines, _ = cv2.findContours((mask >= tissue).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(picture, outlines, -1, colour, max(1, round(max(grey.shape) / 400)))
    return picture
