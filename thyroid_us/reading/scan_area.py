"""Tell the scan from the rest of the screen: text, rulers, grey bars and banners."""

import cv2
import numpy as np

from thyroid_us.results import Box, components

SMALLEST_SIDE = 24
LARGEST_SIDE = 1280
SEAM_STRENGTH = 1.55


def find_scan_area(grey: np.ndarray) -> np.ndarray:
    """A boolean mask of the convex area that holds tissue; empty for a blank picture."""
    if (shrink := -(-max(grey.shape) // LARGEST_SIDE)) > 1:  # enlarged speckle would pass for flat
        small = cv2.resize(grey, [-(-side // shrink) for side in grey.shape[::-1]], interpolation=cv2.INTER_AREA)
        return cv2.resize(find_scan_area(small).view(np.uint8), grey.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0
    # Tissue is lit and textured over wide areas. Text is thin, and a banner is flat.
    stroke = _square(max(3, min(grey.shape) / 50))
    black = int(np.percentile(grey[::4, ::4], 0.5))
    lit = cv2.blur(grey, (3, 3)) > black + 2
    flat = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _square(5)) <= 1
    flat = cv2.dilate(flat.astype(np.uint8), _square(5)) > 0
    solid = cv2.morphologyEx((lit & ~flat).astype(np.uint8), cv2.MORPH_OPEN, stroke)
    cores = cv2.morphologyEx(solid, cv2.MORPH_OPEN, _square(min(grey.shape) / 16))

    area = np.zeros(grey.shape, np.uint8)
    parts = components(cores)
    parts = [part for part in parts if part.sum() >= 0.15 * parts[0].sum()]
    if parts:
        outlines, _ = cv2.findContours(np.any(parts, 0).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.fillConvexPoly(area, cv2.convexHull(np.concatenate(outlines)), 1)
    box = Box.around(area)
    return area > 0 if min(box.width, box.height) >= SMALLEST_SIDE else np.zeros(grey.shape, bool)


def split_panes(grey: np.ndarray, box: Box) -> list[Box]:
    """The two halves of a side-by-side view, or the box itself."""
    strength, column = _strongest_seam(grey[box.slices])
    if strength < SEAM_STRENGTH:
        return [box]
    return [box._replace(x1=box.x0 + column), box._replace(x0=box.x0 + column)]


def _strongest_seam(scan: np.ndarray) -> tuple[float, int]:
    """Echoes continue from one column to the next, except where two pictures meet.

    A shadow's edge is a step too, but a soft one, and the skin above it is unbroken.
    """
    height, width = scan.shape
    reach = max(1, round(width / 400))
    scan = cv2.blur(scan.astype(np.float32), (1, 3))
    steps = np.sqrt(np.abs(scan[:, 2 * reach :] - scan[:, : -2 * reach]))
    steps = np.minimum(steps, 2.5 * steps.mean())  # or two calipers above each other would make a seam
    profiles = np.stack([steps.mean(0), steps[: height // 4].mean(0)]) ** 2
    start, stop = int(0.45 * width) - reach, int(0.55 * width) - reach + 1
    column = start + int(profiles[0, start:stop].argmax())
    around = profiles[:, column - 8 * reach : column + 8 * reach + 1]
    ratios = profiles[:, column] / (np.median(around, axis=1) + 0.5)
    return float(ratios.min()), column + reach


def _square(side: float) -> np.ndarray:
    return np.ones((int(side) | 1,) * 2, np.uint8)
