"""The reduce stage: joins every group's scores for a batch, labels its records, and raises the alerts."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from consumers.frames import ContextFrame, ScoreFrame
from consumers.join import Join
from consumers.judging import Judge, Witness
from consumers.labels import label_table
from stream_detector.alerts.tracker import IncidentTracker, TrackerState
from stream_detector.core.records import Mute, Reject, Tick
from stream_detector.core.stage import Alert, Judged, Labels, Lane, Output, Stage, Task, Topic
from stream_detector.feeds.flows import FLOWS
from stream_detector.feeds.flows.alert_groups import FloodState
from stream_detector.feeds.flows.alerter import FlowOutlierAlerts
from stream_detector.fnrof.approximations import Label
from stream_detector.fnrof.baseline import Baseline
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings


class ReducerState(Struct, frozen=True):
    join: Join
    baseline: Baseline | None
    incidents: TrackerState
    floods: FloodState


class Reducer(Stage):
    def __init__(
        self,
        task: Task,
        detector: DetectorSettings,
        pipeline: PipelineSettings,
        alerts: AlertSettings,
        alerting: bool,
        witness: Witness | None,
    ) -> None:
        self._pipeline, self._alerting = pipeline, alerting
        self._witness, self._shows_ranges = witness, alerts.usual_ranges
        self._join = Join(in_step=task.epoch == 0)
        self._judge = Judge(detector, alerts.usual_ranges or witness is not None)
        self._incidents = IncidentTracker(task, alerts)
        self._flow_alerts = FlowOutlierAlerts(task)

    @property
    def awaits(self) -> Lane:
        return Lane(Topic.SCORES, len(self._join.scores)) if self._join.context else Lane(Topic.CONTEXT)

    def process(self, frame: ContextFrame | ScoreFrame | Tick | Mute) -> Iterator[Output]:
        if isinstance(frame, Tick):
            yield from _raised([*self._incidents.tick(frame), *self._flow_alerts.tick(frame)])
        elif isinstance(frame, Mute):
            self._flow_alerts.mute(frame)
            self._incidents.mute(frame)
        else:
            for batch in self._join.add(frame, self._pipeline.groups):
                yield from [Output(Lane(Topic.REJECTED), batch)] if isinstance(batch, Reject) else self._label(*batch)

    def snapshot(self) -> ReducerState:
        return ReducerState(self._join, self._judge.baseline, self._incidents.snapshot(), self._flow_alerts.snapshot())

    def restore(self, state: ReducerState) -> None:
        self._join, self._judge.baseline = state.join, state.baseline
        self._incidents.restore(state.incidents)
        self._flow_alerts.restore(state.floods)

    def _label(self, context: ContextFrame, groups: list[ScoreFrame]) -> Iterator[Output]:
        first_row, records = context.position.row, context.records
        verdicts, reasons, faults, ranges = judgement = self._judge.judge(context, groups)
        if self._witness:
            self._witness(records, judgement)
        ranges = ranges if self._shows_ranges and records.feed != FLOWS else {}
        table = label_table(first_row, records, verdicts, reasons, ranges)
        shown = table if self._pipeline.label_normal else table.filter(verdicts.label >= Label.BOUNDARY)
        findings = context.featured.findings if context.featured else None
        judged = Judged(records, verdicts.label, verdicts.score, findings)
        yield Output(Lane(Topic.LABELS), Labels(shown, judged))
        if self._alerting and records.feed == FLOWS:
            yield from _raised(self._flow_alerts.process(records, table))
        elif self._alerting:
            yield from _raised(self._incidents.process(first_row, records, verdicts.label, faults))


def _raised(alerts: Iterable[Alert]) -> Iterator[Output]:
    return (Output(Lane(Topic.ALERTS), alert) for alert in alerts)
