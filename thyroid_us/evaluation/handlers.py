"""Score an evaluator's pictures, and write the scores down."""

from pathlib import Path
from statistics import fmean
from typing import Any

from ignite.engine import Engine, Events

from thyroid_us.errors import UsageError
from thyroid_us.evaluation.scores import describe, score_picture, summarise
from thyroid_us.storage import write_csv, write_json

SCORES = ("nodule_dice", "gland_dice", "box_dice", "healthy_clear")


class OutlineScores:
    """A key metric: the mean of the classes' Dice. Each score's own mean is published beside it."""

    def __init__(self) -> None:
        self.cases: list[dict[str, Any]] = []

    def attach(self, engine: Engine, name: str) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, lambda: self.cases.clear())
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._score)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._publish, name)

    def values(self) -> dict[str, list[tuple[str, float]]]:
        values = {name: [(case["patient"], case[name]) for case in self.cases if name in case] for name in SCORES}
        return {name: pairs for name, pairs in values.items() if pairs}

    def _score(self, engine: Any) -> None:
        sample, findings = engine.state.batch, engine.state.output["findings"]
        boxes = [nodule.box for nodule in findings.nodules]
        scores = score_picture(findings.mask, boxes, sample["truth"], sample["outlined"])
        self.cases.append(
            {"source": sample["source"], "frame": sample["scan"].index, "patient": sample["patient"], **scores}
        )

    def _publish(self, engine: Engine, name: str) -> None:
        means = {score: fmean(value for _, value in pairs) for score, pairs in self.values().items()}
        dices = [means[score] for score in SCORES[:2] if score in means]
        engine.state.metrics.update(means, **{name: fmean(dices or means.values() or [0.0])})


class ScoreSaver:
    """Write ``cases.csv`` and ``summary.json``, and print the summary."""

    def __init__(self, scores: OutlineScores, output_dir: str | None, overwrite: bool):
        self.scores, self.folder, self.overwrite = scores, Path(str(output_dir)), overwrite

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._check_free)
        engine.add_event_handler(Events.COMPLETED, self._save)

    def _check_free(self) -> None:
        if not self.overwrite and any((self.folder / name).exists() for name in ("summary.json", "cases.csv")):
            raise UsageError(f"{self.folder}: already holds an evaluation; pass --overwrite True to replace it")

    def _save(self) -> None:
        summary = {name: summarise(pairs) for name, pairs in self.scores.values().items()}
        write_csv(self.folder / "cases.csv", ["source", "frame", "patient", *SCORES], self.scores.cases)
        write_json(self.folder / "summary.json", {"format": 1, "scores": summary})
        print("\n".join(describe(*score) for score in summary.items()))
