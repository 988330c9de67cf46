"""TensorBoard curves and sample overlays, and the line that each validation prints."""

from pathlib import Path
from typing import Any

import numpy as np
from ignite.engine import Engine, Events
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from thyroid_us.drawing import overlay


class TensorBoardLog:
    """Attach to the trainer. Nothing is created until training starts."""

    def __init__(self, output_dir: str | None, evaluator: Engine, samples: int = 6):
        self.folder, self.evaluator, self.samples = Path(str(output_dir), "tensorboard"), evaluator, samples

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._open)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._log_step)
        engine.add_event_handler(Events.COMPLETED, lambda: self.writer.close())
        self.evaluator.add_event_handler(Events.ITERATION_COMPLETED, self._log_overlay)
        self.evaluator.add_event_handler(Events.COMPLETED, self._log_scores)

    def _open(self) -> None:
        self.writer = SummaryWriter(self.folder)

    def _log_step(self, trainer: Any) -> None:
        self.writer.add_scalar("train/loss", trainer.state.output["loss"].item(), trainer.state.iteration)
        self.writer.add_scalar("train/rate", trainer.optimizer.param_groups[0]["lr"], trainer.state.iteration)

    def _log_overlay(self, evaluator: Any) -> None:
        state = evaluator.state
        number, rest = divmod(state.iteration - 1, -(-state.epoch_length // self.samples))
        if rest == 0 and state.batch["scan"].panes:
            pane = state.batch["scan"].panes[0]
            masks = (state.batch["truth"], state.output["findings"].mask)
            pair = np.hstack([overlay(pane.pixels, mask[pane.box.slices]) for mask in masks])
            self.writer.add_image(f"truth_and_prediction/{number}", pair, state.epoch, dataformats="HWC")

    def _log_scores(self, evaluator: Engine) -> None:
        scores = evaluator.state.metrics
        for name, value in scores.items():
            self.writer.add_scalar(f"validation/{name}", value, evaluator.state.epoch)
        tqdm.write(
            f"Epoch {evaluator.state.epoch}: " + ", ".join(f"{name} {value:.3f}" for name, value in scores.items())
        )
