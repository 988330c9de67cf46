"""Split by patient, keeping patients who share a picture on one side."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from thyroid_us.datasets.data_list import SPLITS, Item
from thyroid_us.reading import Pane

HELD_OUT_SHARE = 0.15
SAME_PICTURE = 0.9


def fingerprint(pane: Pane) -> np.ndarray:
    """A unit vector of mid-scale detail, which recompression keeps and two scans do not share."""
    small = cv2.resize(pane.pixels, (32, 32), interpolation=cv2.INTER_AREA).astype(np.float32)
    detail = (small - cv2.blur(small, (5, 5)))[3:-3, 3:-3].ravel()
    return detail / max(float(np.linalg.norm(detail)), 1e-6)


def group_patients(prints: Sequence[tuple[str, np.ndarray]]) -> DisjointSet:
    """Join the patients of every two (patient, fingerprint) pairs that show the same picture."""
    groups = DisjointSet(patient for patient, _ in prints)
    vectors = np.array([vector for _, vector in prints])
    for start in range(0, len(vectors), 1024):
        for one, other in np.argwhere(vectors[start : start + 1024] @ vectors[start:].T > SAME_PICTURE):
            groups.merge(prints[start + one][0], prints[start + other][0])
    return groups


def split_items(items: Sequence[Item], groups: DisjointSet, seed: int) -> dict[str, list[Item]]:
    """Hold out 15% of each centre's groups for validation and 15% for testing, evenly over diagnoses."""
    leaders = {item["patient"]: min(groups.subset(item["patient"])) for item in items}
    centres: dict[str, dict[str, str]] = defaultdict(dict)
    for item in items:
        if leaders[item["patient"]] == item["patient"]:
            diagnoses = centres[item.get("centre", "")]
            diagnoses[item["patient"]] = diagnoses.get(item["patient"]) or item.get("diagnosis", "")

    side = {}
    for diagnoses in centres.values():
        shuffled = sorted(
            diagnoses, key=lambda name: (diagnoses[name], hashlib.sha256(f"{seed}{name}".encode()).digest())
        )
        held_out = max(round(HELD_OUT_SHARE * len(shuffled)), 1 if len(shuffled) >= 3 else 0)
        for number in range(2 * held_out):
            side[shuffled[(2 * number + 1) * len(shuffled) // (4 * held_out)]] = SPLITS[1 + number % 2]
    return {
        split: [item for item in items if side.get(leaders[item["patient"]], "training") == split] for split in SPLITS
    }
