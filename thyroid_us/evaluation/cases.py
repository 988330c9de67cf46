"""Key metrics that keep a row for each picture, and the handler that writes them down."""

from collections import ChainMap
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from ignite.engine import Engine, Events

from thyroid_us.errors import UsageError
from thyroid_us.evaluation.scores import describe, score_picture, summarise
from thyroid_us.storage import write_csv, write_json
from thyroid_us.transforms import Sample


class CaseScores:
    """Subclasses score one sample into ``columns``. Unless they say otherwise, a score is a column's mean."""

    columns: Sequence[str]

    def __init__(self) -> None:
        self.cases: list[dict[str, Any]] = []

    def attach(self, engine: Engine, name: str) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, lambda: self.cases.clear())
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._add)
        engine.add_event_handler(Events.EPOCH_COMPLETED, lambda: engine.state.metrics.update(self.metrics(name)))

    def score(self, sample: Sample) -> dict[str, Any]:
        raise NotImplementedError

    def metrics(self, name: str) -> dict[str, float]:
        """What is logged after a validation; ``name`` is the key metric's."""
        raise NotImplementedError

    def summary(self) -> dict[str, Any]:
        return {column: summarise(self.rows(column)) for column in self.columns}

    def rows(self, *columns: str) -> list[tuple[Any, ...]]:
        complete = [case for case in self.cases if all(case.get(column) is not None for column in columns)]
        return [tuple(case[column] for column in ("patient", *columns)) for case in complete]

    def means(self, columns: Iterable[str]) -> dict[str, float]:
        return {column: fmean(value for _, value in rows) for column in columns if (rows := self.rows(column))}

    def _add(self, engine: Any) -> None:
        sample = engine.state.batch | engine.state.output
        names = {"source": sample["source"], "frame": sample["scan"].index, "patient": sample["patient"]}
        self.cases.append(names | self.score(sample))


class OutlineScores(CaseScores):
    """The key metric is the mean of the classes' Dice."""

    columns = ("nodule_dice", "gland_dice", "box_dice", "healthy_clear")

    def score(self, sample: Sample) -> dict[str, Any]:
        boxes = [nodule.box for nodule in sample["findings"].nodules]
        return score_picture(sample["findings"].mask, boxes, sample["truth"], sample["outlined"])

    def metrics(self, name: str) -> dict[str, float]:
        means = self.means(self.columns)
        return {**means, name: fmean(self.means(self.columns[:2]).values() or means.values() or [0.0])}


class ScoreSaver:
    """Write ``cases.csv`` and ``summary.json``, and print the summary."""

    def __init__(self, scores: Sequence[CaseScores], output_dir: str | None, overwrite: bool):
        self.scores, self.folder, self.overwrite = scores, Path(str(output_dir)), overwrite

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._check_free)
        engine.add_event_handler(Events.COMPLETED, self._save)

    def _check_free(self) -> None:
        if not self.overwrite and any((self.folder / name).exists() for name in ("summary.json", "cases.csv")):
            raise UsageError(f"{self.folder}: already holds an evaluation; pass --overwrite True to replace it")

    def _save(self) -> None:
        summary = {name: score for part in self.scores for name, score in part.summary().items() if score}
        columns = ["source", "frame", "patient", *(column for part in self.scores for column in part.columns)]
        rows = (ChainMap(*parts) for parts in zip(*(part.cases for part in self.scores), strict=True))
        write_csv(self.folder / "cases.csv", columns, rows)
        write_json(self.folder / "summary.json", {"format": 1, "scores": summary})
        print("\n".join(describe(*score) for score in summary.items()))
