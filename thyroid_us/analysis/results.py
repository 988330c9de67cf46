"""Turn a pipeline's findings into the results that users see."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2

from thyroid_us.analysis.tracking import NoduleTracker
from thyroid_us.bundles.folders import ROLES, WEIGHTS, read_metadata
from thyroid_us.reading import Frame
from thyroid_us.results import ImageResult
from thyroid_us.results.rating import rests_on_too_few
from thyroid_us.storage import file_digest
from thyroid_us.transforms import Findings

RATING_KEYS = ("negative", "positive", "prevalence", "low", "high", "auc")
PLAIN_PNG = [cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE]  # a mask is smaller so, and quicker to read


class ResultBuilder:
    """``classes`` are those that the weights were taught."""

    def __init__(self, classes: Sequence[str]):
        self._knows_nodules = "nodule" in classes
        self._source: str | None = None

    def __call__(self, source: str, frame: Frame, findings: Findings) -> ImageResult:
        if source != self._source:
            self._source, self._tracker = source, NoduleTracker()
        doubts = [] if frame.panes else ["No scan area was found."]
        if not findings.in_distribution:
            doubts.append("The picture is unlike those that the weights were trained on.")
        if not self._knows_nodules:
            doubts.append("These weights were not taught nodules.")
        nodules = self._tracker.follow(frame, findings.nodules) if findings.nodules or not doubts else []
        ovals = [
            f"Only the locator found nodule {nodule.id}, so its outline is an oval in its box."
            for nodule in nodules
            if nodule.box in findings.ovals
        ]
        return ImageResult(
            source=source,
            study=frame.study,
            series=frame.series,
            frame=frame.index,
            assessed=not doubts,
            rows=frame.shape[0],
            columns=frame.shape[1],
            regions=frame.regions,
            nodules=nodules,
            warnings=frame.warnings + doubts + ovals,
            mask_png=None if findings.mask is None else cv2.imencode(".png", findings.mask, PLAIN_PNG)[1].tobytes(),
            glands=findings.glands,
            study_date=frame.study_date,
        )


def describe_models(*roots: str | Path | None, rating: dict[str, Any] | None = None) -> dict[str, Any]:
    """A report's ``models``, by role. ``rating`` is the one in use."""
    models = {}
    for root in (Path(str(own)) for own in roots if own):
        metadata = read_metadata(root)
        described = {key: metadata[key] for key in ("name", "version", "classes", "data_source")}
        described["knows_its_data"] = metadata.get("knows_its_data", False)
        if "rating" in metadata:
            described["rating"] = rating and {key: rating.get(key) for key in RATING_KEYS}
            if rating:
                described["rating"]["auc"] = rating["auc"] | {"too_few": rests_on_too_few(rating["auc"])}
        models[ROLES[metadata["name"]]] = described | {"weights_sha256": file_digest(root / WEIGHTS)}
    return models
