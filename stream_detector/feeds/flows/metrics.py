"""Measures intrusion alerts: their counts by class, and the latest and largest as series."""

import itertools
import time
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from stream_detector.alerts.intrusion import FirstFlow, FlowVerdict, IntrusionAlert
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.cardinality import CardinalityLimit, NameLimit, label
from stream_detector.core.metrics.samples import Counters, Sample
from stream_detector.feeds.base import FeedMetrics
from stream_detector.feeds.flows.alert_groups import AlertGroupsState, Group

MOST_CLASSES, MOST_SOURCES = 100, 500
SEVERITIES = {FlowVerdict.ATTACK: "high", FlowVerdict.OUTLIER: "medium", FlowVerdict.SUSPICIOUS: "low"}
MANY, UNKNOWN = "(many)", "(unknown)"
_LISTED = 50  # Of each severity: the latest, and as many of the largest.
_REMEMBERED = 100_000  # Alerts whose counts may yet grow.


class _Sent(NamedTuple):
    flows: int
    time: float | None  # None if another worker sent it.


class _SeriesLabels(NamedTuple):
    source: str
    destination: str
    attack_class: str
    severity: str
    reason: str


class IntrusionMetrics(FeedMetrics):
    def __init__(self, counters: Counters) -> None:
        super().__init__(counters)
        self._classes = NameLimit(MOST_CLASSES)
        self._limit = CardinalityLimit[_SeriesLabels](MOST_SOURCES, turnover=MOST_SOURCES)
        self._sent: OrderedDict[str, _Sent] = OrderedDict()

    def expect(self, name: str, verdict: FlowVerdict) -> None:
        """Start a class's counters at 0, so that Prometheus sees its first alert as a rise."""
        for counter in (catalogue.ALERTS, catalogue.ALERTED_FLOWS):
            self.counters.add(counter, 0, self._classes.label(name), SEVERITIES[verdict])

    def count_alert(self, alert: IntrusionAlert) -> None:
        """Count what is new in an alert, which is sent again as its group grows."""
        flows, now, kind = alert.span.count, time.time(), self._class_and_severity(alert.first)
        before = self._sent.pop(alert.id, None)
        self.counters.add(catalogue.ALERTS, flows == 1, *kind)
        self.counters.add(catalogue.ALERTED_FLOWS, flows - before.flows if before else 1, *kind)
        self.counters.set(catalogue.LAST_ALERT, now, *kind)
        self._sent[alert.id] = _Sent(flows, now)
        if len(self._sent) > _REMEMBERED:
            self._sent.popitem(last=False)

    def gauges(self, states: Mapping[int, AlertGroupsState]) -> Iterator[Sample]:
        by_verdict: dict[FlowVerdict, list[Group]] = {verdict: [] for verdict in SEVERITIES}
        for group in itertools.chain.from_iterable(reversed(state.groups.values()) for state in states.values()):
            by_verdict[group.first.verdict].append(group)
            if group.id not in self._sent or self._sent[group.id].flows < group.reported:
                self._sent[group.id] = _Sent(group.reported, None)
        series: dict[_SeriesLabels, _Sent] = {}
        for verdict, groups in by_verdict.items():
            largest = sorted(groups, key=lambda group: -group.span.count)
            for group in groups[:_LISTED] + largest[:_LISTED]:
                labels = self._labels(group.first)
                if labels not in series and self._limit.admit(labels, urgent=verdict == FlowVerdict.ATTACK):
                    series[labels] = _Sent(group.span.count, self._sent[group.id].time)
        for labels, (flows, sent) in series.items():
            yield catalogue.FLOOD_FLOWS.sample(flows, *labels)
            if sent:
                yield catalogue.FLOOD_TIME.sample(sent, *labels)

    def _class_and_severity(self, first: FirstFlow) -> tuple[str, str]:
        return self._classes.label(first.name), SEVERITIES[first.verdict]

    def _labels(self, first: FirstFlow) -> _SeriesLabels:
        source = MANY if first.many_sources else label(first.source or UNKNOWN)
        destination = label(first.destination or UNKNOWN)
        return _SeriesLabels(source, destination, *self._class_and_severity(first), _short_reason(first))


class FlowMetrics(IntrusionMetrics):
    """The reducer's, whose alerts are all outliers."""

    def __init__(self, counters: Counters) -> None:
        super().__init__(counters)
        self.expect(FlowVerdict.OUTLIER, FlowVerdict.OUTLIER)


def _short_reason(first: FirstFlow) -> str:
    """Give a reason with no numbers, which would make a new series of every alert."""
    if first.verdict == FlowVerdict.ATTACK:
        return "like a known attack"
    if first.verdict == FlowVerdict.SUSPICIOUS:
        return "unlike any benign flow"
    return label(f"unusual {first.attribute}") if first.attribute else "unlike recent traffic"
