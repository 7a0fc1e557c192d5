"""The reduce stage: joins every group's scores for a batch, labels its records, and raises the alerts."""

import math
from collections.abc import Iterable, Iterator
from copy import deepcopy
from datetime import UTC, datetime
from typing import Any

import numpy as np
from msgspec import Struct, field

from consumers.frames import ContextFrame, ScoreFrame
from consumers.join import Join
from consumers.labels import label_table
from stream_detector.alerts.abandoned import abandoned
from stream_detector.alerts.actions import Instruction, Resolve, Retire
from stream_detector.alerts.mutes import Mutes
from stream_detector.alerts.rules import Rules
from stream_detector.core.codec import typed
from stream_detector.core.records import Mute, Pause, Reject, Tick
from stream_detector.core.stage import Alert, Labels, Lane, Output, Remains, Stage, Task, Topic
from stream_detector.feeds.base import Alerter
from stream_detector.feeds.readings import readings_of
from stream_detector.feeds.registry import FIRST_FEED, feed_named
from stream_detector.fnrof.approximations import Merged, merge
from stream_detector.fnrof.baseline import Baseline
from stream_detector.fnrof.batch import BaselineRows, ScoredBatch
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.rules import Rule


class ReducerState(Struct, frozen=True):
    join: Join
    baseline: Baseline | None
    mutes: Mutes
    feed: str
    alerter: Any  # Of its `state_type`.
    others: dict[str, Any] = {}  # The other kinds' alerters, until one kind is settled.
    settings: AlertSettings | None = None
    rules: Rules = field(default_factory=Rules)


class Instructions(Struct, frozen=True):
    """What operators have put in force. It outlives a new warm-up."""

    mutes: Mutes
    rules: Rules


class Reducer(Stage):
    def __init__(
        self,
        task: Task,
        detector: DetectorSettings,
        pipeline: PipelineSettings,
        alerts: AlertSettings,
        alerting: bool,
        charting: bool = False,
    ) -> None:
        self._task, self._detector, self._pipeline = task, detector, pipeline
        self._alerts = self._own_alerts = alerts  # A replay runs under those of its snapshot.
        self._alerting, self._charting = alerting, charting
        self._others: dict[str, Any] = {}
        self._durable: Instructions | None = None
        self._join, self._mutes, self._rules = Join(in_step=task.epoch == 0), Mutes(), Rules()
        self._baseline: Baseline | None = None
        self._begin(FIRST_FEED)

    @property
    def awaits(self) -> Lane:
        return Lane(Topic.SCORES, len(self._join.scores)) if self._join.context else Lane(Topic.CONTEXT)

    def process(self, frame: ContextFrame | ScoreFrame | Tick | Pause | Instruction) -> Iterator[Output]:
        if isinstance(frame, Tick):
            self._mutes.tick(frame.time)
            yield from _raised(self.alerter.tick(frame.time))
        elif isinstance(frame, Pause):
            yield from _raised(self.alerter.pause())
        elif isinstance(frame, Mute):
            self._mutes.add(frame)
            self._durable = None
        elif isinstance(frame, Rule | Resolve | Retire):
            self._rules.add(frame)
            self._durable = None
            yield from _raised(self.alerter.reconsider() if isinstance(frame, Rule) else self.alerter.act(frame))
        else:
            for batch in self._join.add(frame, self._pipeline.group_count):
                yield from [Output(Lane(Topic.REJECTED), batch)] if isinstance(batch, Reject) else self._label(*batch)

    def snapshot(self) -> ReducerState:
        alerter = self.alerter.snapshot()
        return ReducerState(
            self._join, self._baseline, self._mutes, self.feed, alerter, self._others, self._alerts, self._rules
        )

    def restore(self, state: ReducerState) -> None:
        self._join, self._baseline, self._mutes, self._rules = state.join, state.baseline, state.mutes, state.rules
        self._others, self._alerts = state.others, state.settings or self._own_alerts
        self._begin(state.feed, state.alerter)

    def reconfigure(self) -> bool:
        if changed := self._alerts != self._own_alerts:
            self._alerts = self._own_alerts
            self._begin(self.feed, self.alerter.snapshot())
        return changed

    def durable(self) -> Instructions | None:
        if not self._durable and (self._mutes or self._rules):
            self._durable = deepcopy(Instructions(self._mutes, self._rules))
        return self._durable

    def salvage(self, remains: Remains) -> Iterator[Output]:
        state: ReducerState | None = remains.state
        if kept := remains.durable or state:
            self._mutes, self._rules = kept.mutes, kept.rules
        self._begin(self.feed)
        known = self._alerter(state.feed, state.alerter).open_alerts() if state else ()
        return _raised(abandoned(self._task.shard, known, remains.alerts, remains.time))

    def _begin(self, feed: str, state: Any = None) -> None:
        self.feed, self.alerter = feed, self._alerter(feed, state)

    def _alerter(self, feed: str, state: Any) -> Alerter:
        alerter = feed_named(feed).alerter(self._task, self._alerts, self._mutes)
        alerter.follow(self._rules)
        if state is not None:
            alerter.restore(typed(state, alerter.state_type))
        return alerter

    def _close_kind(self, feed: str, state: Any) -> Iterable[Alert]:
        """Close the incidents of a kind of feed of which no more will come."""
        alerter, clock = self._alerter(feed, state), self._mutes.clock
        now = datetime.fromtimestamp(clock / 1e6, UTC) if math.isfinite(clock) else None
        return abandoned(self._task.shard, alerter.open_alerts(), (), now)

    def _label(self, context: ContextFrame, groups: list[ScoreFrame]) -> Iterator[Output]:
        first_row, records = context.position.row, context.records
        if records.feed != self.feed:
            self._others[self.feed] = self.alerter.snapshot()
            self._begin(records.feed, self._others.pop(records.feed, None))
        while context.settled and self._others:
            yield from _raised(self._close_kind(*self._others.popitem()))
        judgement = feed_named(self.feed).judge(records, context.evidence, self._merge(context, groups))
        judgement = self.alerter.review(judgement)
        ranges = (
            {name: rows[:2] for name, rows in judgement.usual_ranges().items()} if self._alerts.usual_ranges else {}
        )
        table = label_table(first_row, records, judgement.verdicts, judgement.reasons, ranges)
        shown = table if self._pipeline.label_normal else table.filter(judgement.verdicts.flagged)
        yield Output(Lane(Topic.LABELS), Labels(shown, judgement))
        if self._charting:
            style = feed_named(self.feed).presentation
            if len((readings := readings_of(first_row, judgement, style, style.live_stride)).records):
                yield Output(Lane(Topic.READINGS), readings)
        if self._alerting:
            yield from _raised(self.alerter.process(first_row, judgement))

    def _merge(self, context: ContextFrame, groups: list[ScoreFrame]) -> ScoredBatch:
        """Merge each block's scores. A block stays unscored if any stage was still warming."""
        merged, parts, remaining = [], list[BaselineRows](), np.flatnonzero(context.included)
        for index, block in enumerate(context.blocks):
            rows, remaining = remaining[: block.length], remaining[block.length :]
            self._baseline = baseline = block.baseline or self._baseline
            scores = [part for group in groups if (part := group.blocks[index])]
            if block.view_scores and baseline and len(scores) == len(groups):
                merged.append((rows, merge(self._detector.scoring, block.view_scores, scores)))
                earlier = [parts.pop().rows] if parts and parts[-1].baseline is baseline else []
                parts.append(BaselineRows(baseline, np.concatenate([*earlier, rows])))
        return ScoredBatch(self._detector, Merged.assembled(len(context.records), merged), parts)


def _raised(alerts: Iterable[Alert]) -> Iterator[Output]:
    return (Output(Lane(Topic.ALERTS), alert) for alert in alerts)
