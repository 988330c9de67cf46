"""Make a bundle's ``inference`` write what ``analyze`` writes."""

from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events

from thyroid_us.analysis.results import ResultBuilder
from thyroid_us.bundles import distributed
from thyroid_us.datasets.streaming import FrameStream
from thyroid_us.errors import UnreadableFile
from thyroid_us.reporting.sharing import SharedWriter
from thyroid_us.reporting.writer import ReportWriter, summary_line
from thyroid_us.results import Report


class ReportSaver:
    def __init__(
        self, stream: FrameStream, models: dict[str, Any], classes: list[str], output_dir: str | None, overwrite: bool
    ):
        self.stream, self.models, self._build = stream, models, ResultBuilder(classes)
        self.folder, self.overwrite = Path(str(output_dir)), overwrite

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._add)

    def run(self, evaluator: Any) -> None:
        report = Report(self.models, skipped=self.stream.skipped)
        kind = SharedWriter if distributed.processes() > 1 else ReportWriter
        with kind(self.folder, report, self.stream.data, self.overwrite) as self._writer:
            self.stream.chosen = self._writer.chosen
            evaluator.run()
        if distributed.rank():
            return
        print(summary_line(self.folder))
        if failures := [f"{skipped.source}: {skipped.reason}" for skipped in report.skipped if skipped.unreadable]:
            raise UnreadableFile("; ".join(failures))

    def _add(self, engine: Any) -> None:
        (sample,) = engine.state.output
        image = self._build(sample["source"], sample["scan"], sample["findings"])
        self._writer.add(image, sample["scan"])
