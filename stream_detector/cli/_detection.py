"""One run of the stages within a process. The command `detect` and the function of that name share it."""

import fnmatch
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING

from stream_detector.cli._mutes import parse_rule
from stream_detector.cli._reading import worded
from stream_detector.cli._terminal import tally
from stream_detector.core.overlap import ahead
from stream_detector.core.packed import packed_names
from stream_detector.core.records import ENTITY, Pause, Records, Reject, StageNote
from stream_detector.core.stage import Alert, Labels, Stage
from stream_detector.formats.notes import Note
from stream_detector.settings.alerts import AlertSettings, MuteSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings
from stream_detector.settings.rules import RuleSettings

if TYPE_CHECKING:
    from stream_detector.web.writer import Report


class Detection:
    """Scores records, and keeps what the summary and the report need. `say` gets each line for the user."""

    _stages: list[Stage]
    _report: "Report | None" = None

    def __init__(
        self,
        reading: ReadSettings,
        detector: DetectorSettings,
        alerts: AlertSettings,
        muting: MuteSettings,
        ruling: RuleSettings,
        say: Callable[[str], None],
    ) -> None:
        self._reading, self._detector, self._alerts, self._say = reading, detector, alerts, say
        self._mutes = [parse_rule(rule) for rule in muting.mute]
        self._rules = ruling.rules
        self._unmatched = {rule.entity.casefold() for rule in self._rules} - {"*"}
        self._labels, self._rejected, self._empty = Counter[str](), 0, 0
        self._noted: set[str] = set()

    def keep_report(self, scratch: IO[bytes], sources: Sequence[Path]) -> None:
        """Keep the results in a scratch file, for `page`."""
        from stream_detector.web.writer import Report

        self._report = Report(scratch, sources)

    def tell(self, news: Reject | Note) -> None:
        """Take what a reader has to say."""
        self._rejected += isinstance(news, Reject)
        self._say(worded(news))

    def run(self, batches: Iterable[Records], *, alerting: bool) -> Generator[Labels | Alert, None, None]:
        """Yield the results, and with `alerting` the incidents' events."""
        from stream_detector.core.precompiling import precompiling

        with precompiling("stream_detector.fnrof.precompile"), ahead(batches) as read:
            # Only now, so that reading goes on while the kernels load.
            from consumers.specs import stage_specs
            from stream_detector.bus.driver import Driver

            pipeline, columns = PipelineSettings(groups=1, label_normal=True), set[str]()
            alerting = alerting or self._report is not None
            first, *others = stage_specs(
                self._detector, self._reading, pipeline, self._alerts, alerting=alerting
            ).values()
            ingest, scoring = Driver([first], pipeline.group_count), Driver(others, pipeline.group_count)
            self._stages = [stage for _, stage in (*ingest.tasks, *scoring.tasks)]
            frames = chain(self._mutes, self._rules, read, [Pause()])
            with (
                ahead(list(ingest.send(frame)) for frame in frames) as ingested,
                ahead(list(scoring.receive(each)) for each in ingested) as outputs,
            ):
                for _, payload in chain.from_iterable(outputs):
                    if isinstance(payload, Labels):
                        self._add(payload)
                        columns.update(payload.table.columns, packed_names(payload.table))
                        yield payload
                    elif isinstance(payload, Alert):
                        if self._report:
                            self._report.add_alert(payload)
                        yield payload
                    elif isinstance(payload, Reject):
                        self._say(worded(payload))
                    elif isinstance(payload, StageNote) and payload.subject not in self._noted:
                        self._noted.add(payload.subject)
                        self._say(f"note: {payload.text}")
        directed = dict.fromkeys((*self._alerts.rises_only, *self._alerts.drops_only), "one direction")
        for name, what in (directed | {rule.attribute: "rule" for rule in self._rules}).items():
            if name.casefold() not in map(str.casefold, columns):
                self._say(f"no attribute is named {name}, so its {what} had no effect")
        for entity in sorted(self._unmatched):
            self._say(f"no entity matches {entity}, so its rule had no effect")

    def summary(self) -> str:
        """Count the labels, and say why if most of the input was not judged."""
        from consumers.ingest import Ingest

        line, labels = tally("records", self._labels), self._labels
        line += f"; {self._rejected:,} rejected" * bool(self._rejected)
        line += f"; see the {'note' if len(self._noted) == 1 else 'notes'} above" * bool(self._noted)
        if 2 * (self._rejected + labels["warming"]) <= labels.total() + self._rejected:
            return line
        ingest = self._stages[0]
        assert isinstance(ingest, Ingest)
        evicted, early = ingest.extractor.entity_counts().evicted, labels["warming"] - self._empty
        causes = {
            f"{self._rejected:,} lines were rejected": self._rejected,
            f"{self._empty:,} records have no value to score": self._empty,
            f"entities were evicted {evicted:,} times, for lack of room": evicted,
            f"{early:,} records came before there was enough history": early > 0,
        }
        return f"{line}. Most of the input was not judged: {'; '.join(cause for cause in causes if causes[cause])}"

    def page(self) -> bytes:
        """Render the report. There is one group of subsets, so ingest and the mapper are a whole detector."""
        from consumers.reducer import Reducer
        from stream_detector.fnrof.detector import Detector, DetectorState

        ingest, mapper, reducer = self._stages
        assert self._report
        assert isinstance(reducer, Reducer)
        for alert in reducer.alerter.open_alerts():  # It may have grown since its last event.
            self._report.add_alert(alert)
        detector = Detector(self._detector)
        detector.restore(DetectorState(ingest.snapshot().preprocessor, mapper.snapshot().counter))
        self._report.rejected = self._rejected
        return self._report.page(detector)

    def _add(self, labels: Labels) -> None:
        self._labels.update(dict(labels.table["label"].value_counts().iter_rows()))
        if self._unmatched and ENTITY in labels.table:
            names = [name.casefold() for name in labels.table[ENTITY].drop_nulls().unique()]
            self._unmatched = {
                each for each in self._unmatched if each not in names and not fnmatch.filter(names, each)
            }
        self._empty += labels.judgement.records.count_empty()
        if self._report:
            self._report.journal.add(labels.judgement)
