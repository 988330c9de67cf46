"""How soon training reaches the box Dice with which a stock U-Net ends, on TN5000's validation patients.

python benchmarks/race.py DATA [--minutes N] [--overlay FILE]

Both start from ImageNet, learn the ovals in the same boxes, and have the same cores and precision. Clocks run during
steps alone. The peer's schedule spans the minutes; ours a quarter of them, then a half, then all, until it draws level.
"""

import argparse
import math
import tempfile
from pathlib import Path

import segmentation_models_pytorch as smp
import torch
from ignite.engine import Events
from peers import box_dice_of, scan_and_nodules, usual_trainer
from timing import now, training_workflow

from thyroid_us.bundles.folders import SEGMENTATION, shipped
from thyroid_us.bundles.weights import choose_device
from thyroid_us.datasets.data_list import DataList
from thyroid_us.evaluation.scores import describe, summarise

DATA_LIST = Path(__file__).parents[1] / "data_lists/tn5000.json"
PEER_SIZE, PEER_RATE = (192, 192), 1e-3
SHARES = (0.25, 0.5, 1.0)


class Clock:
    """Warms the learning rates up and lets them decay over ``seconds`` of steps, and then ends the training."""

    def __init__(self, trainer, seconds, rate):
        self.trainer, self.seconds, self.rate, self.spent = trainer, seconds, rate, 0.0
        trainer.add_event_handler(Events.GET_BATCH_STARTED, self._start)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._stop)

    def _start(self):
        self._started, share = now(), self.spent / self.seconds
        for group in self.trainer.optimizer.param_groups:
            group["lr"] = self.rate * min(1.0, 0.05 + share / 0.05) * (1 + math.cos(math.pi * share)) / 2

    def _stop(self):
        self.spent += now() - self._started
        if self.spent >= self.seconds:
            self.trainer.terminate()

    def result(self, name, scores):
        summary = summarise(scores)
        print(describe(f"{name}, {self.spent:.0f} s, {self.trainer.state.iteration} steps", summary), flush=True)
        return summary["value"]


def ours(folder, seconds, overlays):
    with tempfile.TemporaryDirectory() as output:
        settings = {"dataset_dir": str(folder), "data_list": str(DATA_LIST), "output_dir": output, "teacher": False}
        settings |= {"epochs": 10**4, "val_interval": 10**4, "detector_fit": None, "familiar_phantoms": 0}
        workflow = training_workflow([shipped(SEGMENTATION) / "configs/train.json", *overlays], **settings)
        part = workflow.parser.get_parsed_content
        clock = Clock(part("train#trainer"), seconds, part("learning_rate"))
        workflow.run()
        cases = part("validate#key_metric#mean_dice").cases
    return clock.result("DSRU-Net", [(case["patient"], case["box_dice"]) for case in cases])


def peer(data, seconds):
    device, network = choose_device(), smp.Unet("tu-resnet18", in_channels=1, classes=2)
    clock = Clock(trainer := usual_trainer(network, data.labelled("training"), device, PEER_SIZE), seconds, PEER_RATE)
    trainer.run()
    items = data.labelled("validation")
    scores = [(own["patient"], box_dice_of(network, *scan_and_nodules(own), PEER_SIZE, device)) for own in items]
    return clock.result("smp U-Net", scores)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds tn5000/")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--overlay", type=Path, action="append", default=[], help="for our train.json")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    goal = peer(DataList(root := arguments.data / "tn5000", DATA_LIST), seconds := 60 * arguments.minutes)
    for share in SHARES:
        if ours(root, share * seconds, arguments.overlay) >= goal:
            print(f"Ours is there at least {1 / share:g} times as soon.")
            break
