"""Measures IDS alerts, the classifier and its model, and the trainer."""

import itertools
import time
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from stream_detector.bus.observer import Work
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.cardinality import OTHER, Names, Seats, label
from stream_detector.core.metrics.samples import Sample, Tally
from stream_detector.core.stage import Alert, Stage
from stream_detector.feeds.flows.alert_groups import FloodState
from stream_detector.feeds.flows.alerter import OUTLIER
from stream_detector.gasvm.model import ATTACK, BENIGN, SUSPICIOUS, Classifier
from stream_detector.metrics.worker import View

MOST_CLASSES, MOST_FEATURES, MOST_SOURCES = 100, 500, 500
SEVERITIES = {ATTACK: "high", OUTLIER: "medium", SUSPICIOUS: "low"}
MANY, UNKNOWN = "(many)", "(unknown)"
_LISTED = 50  # Of each severity: the latest, and as many of the largest.
_REMEMBERED = 100_000  # Alerts whose counts may yet grow.


class _Told(NamedTuple):
    flows: int
    time: float | None  # None if it was another worker that told.


class AlertBoard:
    def __init__(self, tally: Tally) -> None:
        self._tally, self._classes = tally, Names(MOST_CLASSES)
        self._seats = Seats[tuple[str, ...]](MOST_SOURCES, turnover=MOST_SOURCES)
        self._told: OrderedDict[str, _Told] = OrderedDict()

    def expect(self, name: str, verdict: str) -> None:
        for counter in (catalogue.ALERTS, catalogue.ALERTED_FLOWS):
            self._tally.add(counter, 0, self._classes.label(name), SEVERITIES[verdict])

    def add(self, alert: Alert) -> None:
        """An alert is sent again as its flood grows, and only the growth is new."""
        flows, now, kind = alert.message()["stream_detector"]["count"], time.time(), self._kind(alert.message())
        before = self._told.pop(alert.id, None)
        self._tally.add(catalogue.ALERTS, flows == 1, *kind)
        self._tally.add(catalogue.ALERTED_FLOWS, flows - before.flows if before else 1, *kind)
        self._tally.set(catalogue.LAST_ALERT, now, *kind)
        self._told[alert.id] = _Told(flows, now)
        if len(self._told) > _REMEMBERED:
            self._told.popitem(last=False)

    def samples(self, states: Sequence[FloodState]) -> Iterator[Sample]:
        by_verdict: dict[str, list[Any]] = {verdict: [] for verdict in SEVERITIES}
        for key, flood in itertools.chain.from_iterable(reversed(state.floods.items()) for state in states):
            by_verdict[flood.alert["stream_detector"]["verdict"]].append((key, flood))
            alert_id = flood.alert["event"]["id"]
            if alert_id not in self._told or self._told[alert_id].flows < flood.reported:
                self._told[alert_id] = _Told(flood.reported, None)
        rows: dict[tuple[str, ...], _Told] = {}
        for verdict, entries in by_verdict.items():
            largest = sorted(entries, key=lambda entry: -entry[1].span.count)
            for (_, source, destination), flood in entries[:_LISTED] + largest[:_LISTED]:
                ends = _ends(flood.alert, crowd=source is None and destination is not None)
                row: tuple[str, ...] = *ends, *self._kind(flood.alert), _reason(flood.alert)
                if row not in rows and self._seats.admit(row, urgent=verdict == ATTACK):
                    rows[row] = _Told(flood.span.count, self._told[flood.alert["event"]["id"]].time)
        for row, (flows, told) in rows.items():
            yield catalogue.FLOOD_FLOWS.sample(flows, *row)
            if told:
                yield catalogue.FLOOD_TIME.sample(told, *row)

    def _kind(self, alert: dict[str, Any]) -> tuple[str, str]:
        return self._classes.label(alert["rule"]["name"]), SEVERITIES[alert["stream_detector"]["verdict"]]


def _ends(alert: dict[str, Any], *, crowd: bool) -> tuple[str, str]:
    source, destination = (label(alert.get(end, {}).get("address") or UNKNOWN) for end in ("source", "destination"))
    return MANY if crowd else source, destination


def _reason(alert: dict[str, Any]) -> str:
    """Without its numbers, which would make a new series of every alert."""
    verdict = alert["stream_detector"]["verdict"]
    if verdict == ATTACK:
        return "like a known attack"
    if verdict == SUSPICIOUS:
        return "unlike any benign flow"
    words = alert["event"]["reason"].split()
    attribute = next((word for word in words if word in alert["stream_detector"]["features"]), None)
    return label(f"unusual {attribute}") if attribute else "unlike recent traffic"


class ClassifierView(View):
    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._alerts, self._classes, self._features = AlertBoard(tally), Names(MOST_CLASSES), Names(MOST_FEATURES)
        self._alerts.expect(SUSPICIOUS, SUSPICIOUS)

    def count(self, work: Work) -> None:
        for _, payload in work.outputs:
            if isinstance(payload, Alert):
                self._alerts.add(payload)

    def look(self, stages: Mapping[int, Any]) -> Iterator[Sample]:
        states = {shard: stage.snapshot() for shard, stage in stages.items()}
        yield from self._alerts.samples([state.floods for state in states.values()])
        for shard, state in states.items():
            yield catalogue.REJECTING.sample(stages[shard].rejecting, shard)
            for verdict in (BENIGN, SUSPICIOUS, ATTACK):
                yield catalogue.VERDICTS.sample(state.verdicts.get(verdict, 0), shard, verdict)
        if armed := [shard for shard, stage in stages.items() if stage.classifier]:
            newest = max(armed, key=lambda shard: states[shard].published)
            yield catalogue.MODEL_TIME.sample(states[newest].published.timestamp())
            yield from self._describe(stages[newest].classifier)

    def _describe(self, classifier: Classifier) -> Iterator[Sample]:
        model, summary = classifier.model, classifier.model.summary
        for name in model.classes:
            if name != model.benign:
                self._alerts.expect(name, ATTACK)
        yield catalogue.MODEL.sample(1, classifier.version)
        yield catalogue.MODEL_F.sample(summary.with_search.macro_f_measure)
        for name, measures in summary.with_search.classes.items():
            if (shown := self._classes.label(name)) != OTHER:
                yield catalogue.MODEL_CLASS_F.sample(measures.f_measure, shown)
        for name in (*summary.features, *summary.dropped):
            if (shown := self._features.label(name)) != OTHER:
                yield catalogue.MODEL_MASK.sample(name in summary.features, shown)


class TrainerView(View):
    def look(self, stages: Mapping[int, Stage]) -> Iterator[Sample]:
        for state in (stage.snapshot() for stage in stages.values()):
            yield catalogue.NEW_LABELS.sample(state.news)
            yield catalogue.DRIFT.sample(state.drifted)
            if state.trained:
                yield catalogue.TRAINED.sample(state.trained.timestamp())
