"""Choose, on validation patients, how the shipped networks are joined: `joined` in the segmentation's metadata.

python benchmarks/joining.py DATA LOCATOR_SHARE,HINTED_SHARE ...

Each pair of shares gets the lowest confidence that leaves nodule-free pictures clear.
"""

import argparse
import json
from collections import defaultdict
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
from accuracy import DATA_LIST, beside_and_around, loaded

from thyroid_us.analysis.joining import Join, LocatorVoted
from thyroid_us.bundles.folders import JOINED, shipped
from thyroid_us.bundles.pipeline import Pipeline
from thyroid_us.datasets.data_list import DataList
from thyroid_us.evaluation.scores import dice, outline_quality
from thyroid_us.reading import Frame
from thyroid_us.results import Box, Tissue, paint_boxes
from thyroid_us.transforms import Chain, CloserLookd
from thyroid_us.transforms.outlining import reported

LEAST_CLEAR = {"beside": 0.85, "tg3k": 0.97}
POSSIBLE = {"possible": 0.5, "possible_area": 0.015}
DOUBTED_SHARE = 0.16  # of the outlines with a Dice of 0.5 or more
TRIED = np.arange(0.5, 0.95, 0.01).round(2).tolist()


def samples(data):
    for sample in map(loaded, DataList(data, DATA_LIST).items("validation")):
        yield sample
        for beside, _ in beside_and_around(sample) if sample["centre"] == "tn5000" else []:
            yield {"scan": Frame(beside), "centre": "beside", "true_boxes": []}


def remembered(look, looks, sample):
    key = tuple(sample["hints"])
    return looks[key] if key in looks else looks.setdefault(key, look(sample))


def case_of(sample, parts):
    """By falling confidence, each outline's own Dice, and the picture's with its first 0, 1, 2, ... outlines."""
    parts, shape = sorted(parts, key=lambda own: -own[0]), sample["scan"].shape
    case = {"centre": sample["centre"], "confidences": [own[0] for own in parts], "qualities": [], "dice": [0.0]}
    case["areas"] = [own[2].mean() for own in parts]
    if sample["true_boxes"]:
        boxed, found = "boxes" in sample, np.zeros(shape, bool)
        true = paint_boxes(sample["true_boxes"], shape) if boxed else sample["truth"] == Tissue.NODULE
        for _, pane, part in parts:
            own = np.zeros(shape, bool)
            own[pane.box.slices] = paint_boxes([Box.around(part)], part.shape) if boxed else part
            found |= own
            case["qualities"].append(outline_quality(own, true))
            case["dice"].append(dice(found, true))
    return case


def kept_in(case, confidence):
    return reported(case["confidences"], case["areas"], confidence, **POSSIBLE)


def figures(cases, confidence):
    values = defaultdict(list)
    for case in cases:
        kept = len(kept_in(case, confidence))
        if case["centre"] in LEAST_CLEAR:
            values[case["centre"]].append(not kept)
        else:
            values[f"{case['centre']} reported"].append(bool(kept))
        if case["centre"] in ("ddti", "tn5000"):
            values[f"{case['centre']} dice"].append(case["dice"][kept])
            values["dice"].append(case["dice"][kept])
    return {name: round(fmean(own), 4) for name, own in values.items()}


def chosen(cases):
    def leaves_clear(least):
        return all(figures(cases, least)[centre] >= share for centre, share in LEAST_CLEAR.items())

    confidence = next(filter(leaves_clear, TRIED), TRIED[-1])
    sure, quality = np.array(
        [
            (case["confidences"][number], case["qualities"][number])
            for case in cases
            for number in kept_in(case, confidence)
            if case["qualities"]
        ]
    ).T
    review = round(max(confidence, float(np.quantile(sure[quality >= 0.5], DOUBTED_SHARE))), 3)
    doubted = {"poor": int((quality < 0.5).sum()), "poor doubted": np.mean(sure[quality < 0.5] < review).item()}
    doubted["others doubted"] = np.mean(sure[quality >= 0.5] < review).item()
    thresholds = {"confidence": confidence, "review": review, **POSSIBLE}
    return thresholds, figures(cases, confidence) | doubted


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("shares", nargs="+", type=lambda pair: tuple(map(float, pair.split(","))))
    arguments = parser.parse_args()
    joined, cases = Pipeline(shipped(JOINED)), defaultdict(list)
    outliner, finder, look = joined["outliner"], joined["finder"], joined["closer"].before("outline")
    restore = Chain([finder.before("rate"), outliner.before("outline")])
    for sample in samples(arguments.data):
        panes, looks = restore(sample), {}
        for shares in arguments.shares:
            votes = LocatorVoted(shares[0], finder["confidence"])
            closer = CloserLookd(partial(remembered, look, looks), shares[1]) if shares[1] else None
            cases[shares].append(case_of(sample, Chain([votes, closer, outliner["outline"]])(panes)["parts"]))
    for shares, own in cases.items():
        thresholds, scores = chosen(own)
        print(json.dumps(asdict(Join(*shares, thresholds, joined["join"].settings))), scores, sep="\n    ")
