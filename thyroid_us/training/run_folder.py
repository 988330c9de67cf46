"""A training run's folder, which is itself a bundle."""

import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events

from thyroid_us.bundles.folders import WEIGHTS, read_json, read_metadata, shipped_bundles
from thyroid_us.bundles.runner import running_workflow
from thyroid_us.bundles.weights import save_weights
from thyroid_us.datasets.data_list import DataList
from thyroid_us.errors import UsageError
from thyroid_us.storage import replacing, write_json

LAST = Path("checkpoints/last.pt")
# A resumed run may have moved, but what it learns from and how must not change.
MAY_CHANGE = {
    "bundle_root",
    "dataset_dir",
    "data_list",
    "output_dir",
    "resume",
    "overwrite",
    "device",
    "amp",
    "teacher",
}


class RunFolder:
    """Keeps the configs, the best weights and the last checkpoint of a run."""

    def __init__(self, output_dir: str | None, bundle_root: str, resume: bool, overwrite: bool):
        self.path, self.template = Path(str(output_dir)), Path(str(bundle_root))
        self.resume, self.overwrite = resume, overwrite

    def check_free(self) -> None:
        if self.path.resolve() in shipped_bundles().values():
            raise UsageError(f"{self.path}: is a shipped bundle; choose another --output_dir")
        if self.resume:
            if not (self.path / LAST).is_file():
                raise UsageError(f"{self.path}: nothing to resume, since it lacks {LAST}")
        elif not self.overwrite and any((self.path / part).exists() for part in ("configs", WEIGHTS, LAST)):
            raise UsageError(f"{self.path}: already holds a run; pass --resume True or --overwrite True")

    def train(self, trainer: Any, evaluator: Any, schedule: Any, data: DataList, settings: dict[str, Any]) -> None:
        """Run the trainer. ``settings`` are those that the run's metadata passes on to inference."""
        parts = {"trainer": trainer, "network": trainer.network, "optimizer": trainer.optimizer, "schedule": schedule}
        config = {key: value for key, value in running_workflow().parser.get().items() if key != "_meta_"}
        if self.resume:
            self._check_unchanged(config, data)
            self._restore(parts, evaluator)
        else:
            self._create(config, data, settings)
        evaluator.add_event_handler(Events.COMPLETED, self._keep_if_best)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, _validate_at_the_end, evaluator)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: self._checkpoint(parts, evaluator))
        if trainer.state.epoch < trainer.state.max_epochs:  # ignite would start a finished run again
            trainer.run()
        best = evaluator.state
        print(f"Best validation score {best.best_metric:.3f}, at epoch {best.best_metric_epoch}. Run: {self.path}")

    def _create(self, config: dict[str, Any], data: DataList, settings: dict[str, Any]) -> None:
        configs = {name: read_json(self.template / f"configs/{name}.json") for name in ("inference", "evaluate")}
        configs["inference"]["network_def"] = config["network_def"]
        fresh = {
            "bundle_root": configs["inference"]["bundle_root"],
            "output_dir": None,
            "resume": False,
            "overwrite": False,
        }
        configs["train"] = config | fresh
        configs["metadata"] = (
            read_metadata(self.template)
            | settings
            | {
                "monai_version": version("monai"),
                "pytorch_version": version("torch"),
                "numpy_version": version("numpy"),
                "data_source": data.path.name,
                "training_data": data.describe(),
            }
        )
        for stale in (WEIGHTS, LAST):
            (self.path / stale).unlink(missing_ok=True)
        for events in self.path.glob("tensorboard/events.out.tfevents.*"):
            events.unlink()
        for name, content in configs.items():
            write_json(self.path / f"configs/{name}.json", content)
        if not self.path.samefile(self.template):
            shutil.copyfile(self.template / "configs/logging.conf", self.path / "configs/logging.conf")

    def _check_unchanged(self, config: dict[str, Any], data: DataList) -> None:
        stored = read_json(self.path / "configs/train.json")
        for key in [key for key in config if key not in MAY_CHANGE and stored.get(key) != config[key]]:
            raise UsageError(f"{self.path}: was started with {key} = {stored.get(key)}; resume it with the same")
        if read_metadata(self.path)["training_data"]["sha256"] != data.describe()["sha256"]:
            raise UsageError(f"{self.path}: was started with another data list than {data.path}")

    def _keep_if_best(self, evaluator: Any) -> None:
        if evaluator.state.best_metric_epoch == evaluator.state.epoch:
            save_weights(evaluator.network, self.path)

    def _checkpoint(self, parts: dict[str, Any], evaluator: Engine) -> None:
        state = {name: dict(part.state_dict()) for name, part in parts.items()}
        best = {key: getattr(evaluator.state, key) for key in ("best_metric", "best_metric_epoch")}
        with replacing(self.path / LAST) as file:
            torch.save({**state, "best": best, "random": torch.get_rng_state()}, file)

    def _restore(self, parts: dict[str, Any], evaluator: Engine) -> None:
        state = torch.load(self.path / LAST, map_location="cpu", weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(state[name])
        vars(evaluator.state).update(state["best"])
        torch.set_rng_state(state["random"])


def _validate_at_the_end(trainer: Engine, evaluator: Any) -> None:
    """The last epoch need not fall on the validation interval."""
    if trainer.state.epoch == trainer.state.max_epochs != evaluator.state.epoch:
        evaluator.run(trainer.state.epoch)
