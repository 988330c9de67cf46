"""The papers' comparisons on TN5000, cut down to a few hours on one core.

python benchmarks/comparing.py DATA OUTPUT [TABLE ...]
"""

import argparse
from pathlib import Path

from thyroid_us.comparison.variants import compare
from thyroid_us.datasets.data_list import SPLITS, DataList, write_data_list

DATA_LIST = Path(__file__).parents[1] / "data_lists/tn5000.json"
EVERY, FOLDS, EPOCHS, MUON = 4, 5, 3, "thyroid_us.training.muon.Muon"
SHORT = {"epochs": EPOCHS, "val_interval": EPOCHS, "keep": "last", "mirror": False, "detector_fit": None}
SETTINGS = {
    "classifier": {
        "stages": ["joint"],
        "rating_size": [64, 64],
        "batch_size": 32,
        "classify#optimizer#_target_": MUON,
        "classify#rates#joint": {"trunk": 0.0015, "new": 0.001},
    },
    "locator": {
        "image_size": [96, 96],
        "batch_size": 8,
        "teacher": False,
        "frozen": ["trunk.layers.conv1", "trunk.layers.bn1"],
        "network_def#locator#hard_negatives": 0.0,  # as in the paper
        "network_def#locator#trunk#style_mixing": 0.0,
    },
    "segmentation": {
        "image_size": [96, 96],
        "batch_size": 16,
        "learning_rate": 0.0015,
        "optimizer#_target_": MUON,
        "frozen": ["stem"],
    },
}
# Differences are to the last variant.
ORDERS = {
    "classifier": ["fusion_only", "gsam_only", "ratio_only", "all_with_se", "all_with_gsam", "no_addition"],
    "locator": ["no_fpn", "standard_fpn", "paper_fpn"],
    "segmentation": ["sru", "asru", "dsru"],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds tn5000/")
    parser.add_argument("output", type=Path)
    parser.add_argument("tables", nargs="*", help=f"some of {', '.join(SETTINGS)}")
    arguments = parser.parse_args()
    root, shorter = arguments.data / "tn5000", arguments.output / "list.json"
    write_data_list(shorter, {split: DataList(root, DATA_LIST).stored(split)[::EVERY] for split in SPLITS})
    for name in arguments.tables or SETTINGS:
        given = name, DataList(root, shorter), arguments.output / name
        print(compare(*given, ORDERS[name], [], FOLDS, 1, 0, **SHORT, **SETTINGS[name]))
        if name == "classifier":
            print(compare(*given, ["all_with_gsam", "all_with_se"], [], FOLDS, 1, 0, **SHORT, **SETTINGS[name]))
