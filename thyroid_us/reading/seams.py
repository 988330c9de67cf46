"""Find where the views of a dual or quad display meet."""

import cv2
import numpy as np
from PIL import Image

from thyroid_us.results import Box

SEAM_STRENGTH = 1.55
STEP_STRENGTH = 5.0
SMALLEST_PANE = 64


def split_panes(grey: np.ndarray, box: Box) -> list[Box]:
    """One, two or four views, in reading order."""
    strength, row = _strongest_step(grey[box.slices])
    tiers = [box._replace(y1=box.y0 + row), box._replace(y0=box.y0 + row)] if strength >= STEP_STRENGTH else [box]
    return [pane for tier in tiers for pane in _side_by_side(grey, tier)]


def _side_by_side(grey: np.ndarray, box: Box) -> list[Box]:
    strength, column = _strongest_seam(grey[box.slices])
    if strength < SEAM_STRENGTH:
        return [box]
    return [box._replace(x1=box.x0 + column), box._replace(x0=box.x0 + column)]


def _strongest_step(scan: np.ndarray) -> tuple[float, int]:
    """A lower view's skin begins in one row across the whole width. No layer of tissue is that straight and sharp."""
    height, width = scan.shape
    if min(height // 2, width) < SMALLEST_PANE:
        return 0.0, 0
    reach, start, stop = max(1, round(height / 500)), int(0.3 * height), int(0.75 * height)
    strips = np.asarray(Image.fromarray(scan).resize((16, height), Image.Resampling.BOX), np.float32)
    steps = np.abs(strips[2 * reach :] - strips[: -2 * reach])
    across = np.partition(steps, 3, axis=1)[:, 3]  # all strips but three step at least so far
    row = start + int(across[start:stop].argmax())
    usual = min(np.median(steps[row - 12 * reach : row]), np.median(steps[row : row + 12 * reach]))
    return float(min(across[row] / (usual + 0.5), across[row] / 3)), row + reach


def _strongest_seam(scan: np.ndarray) -> tuple[float, int]:
    """Echoes continue from one column to the next, except where two pictures meet.

    A shadow's edge is a step too, but a soft one, and the skin above it is unbroken.
    """
    height, width = scan.shape
    reach = max(1, round(width / 400))
    scan = cv2.boxFilter(scan, cv2.CV_32F, (1, 3))
    steps = cv2.sqrt(cv2.absdiff(scan[:, 2 * reach :], scan[:, : -2 * reach]))
    np.minimum(steps, 2.5 * cv2.mean(steps)[0], out=steps)  # or two calipers above each other would make a seam
    profiles = np.stack([steps.mean(0), steps[: height // 4].mean(0)]) ** 2
    start, stop = int(0.45 * width) - reach, int(0.55 * width) - reach + 1
    column = start + int(profiles[0, start:stop].argmax())
    around = profiles[:, column - 8 * reach : column + 8 * reach + 1]
    ratios = profiles[:, column] / (np.median(around, axis=1) + 0.5)
    return float(ratios.min()), column + reach
