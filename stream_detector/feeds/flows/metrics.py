"""Measures intrusion alerts: their counts by class, and the latest and largest as series."""

import time
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from stream_detector.alerts.hosts import rank_hosts
from stream_detector.alerts.intrusion import FirstFlow, FlowVerdict, IntrusionAlert, Severity, Status
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.cardinality import CardinalityLimit, NameLimit, label
from stream_detector.core.metrics.samples import Counters, Sample
from stream_detector.core.stage import Alert
from stream_detector.feeds.base import FeedMetrics
from stream_detector.feeds.flows.alert_state import AlertGroupsState
from stream_detector.feeds.flows.behaviours import RULES
from stream_detector.feeds.flows.group import Group
from stream_detector.feeds.flows.model_alerts import MISMATCH

MOST_CLASSES, MOST_SOURCES, MOST_HOSTS = 100, 500, 200
MANY, UNKNOWN = "(many)", "(unknown)"
_LISTED = 50  # Of each severity: the latest, and as many of the largest. As many hosts are ranked.
_REMEMBERED = 100_000  # Alerts whose latest message's time is kept.
_SHORT_REASONS = {
    FlowVerdict.ATTACK: "like a known attack",
    FlowVerdict.BEHAVIOUR: "named by its behaviour",
    FlowVerdict.SUSPICIOUS: "unlike any benign flow",
    FlowVerdict.OUTLIER: "unlike recent traffic",
}


class _Sent(NamedTuple):
    flows: int
    time: float | None


_NOT_SENT = _Sent(0, None)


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
        self._ids = CardinalityLimit[str](MOST_SOURCES, turnover=MOST_SOURCES)
        self._hosts = CardinalityLimit[tuple[str, str]](MOST_HOSTS, turnover=MOST_HOSTS)
        self._sent: OrderedDict[str, _Sent] = OrderedDict()

    def expect(self, name: str, *severities: Severity) -> None:
        """Start a class's counters at 0, so that Prometheus sees its first alert as a rise."""
        for severity in severities:
            for counter in (catalogue.ALERTS, catalogue.ALERTED_FLOWS):
                self.counters.add(counter, 0, *self._kind(name, severity))

    def count_alert(self, alert: Alert) -> None:
        """Count what is new in an alert, which is sent again as it grows."""
        if not isinstance(alert, IntrusionAlert):  # One that is closed since its state was lost.
            return
        story, kind = alert.story, self._kind(alert.first.name, alert.story.severity)
        self.counters.add(catalogue.ALERTS, alert.is_new, *kind)
        self.counters.add(catalogue.ALERTED_FLOWS, alert.new_flows, *kind)
        sent = self._sent.pop(alert.id, _NOT_SENT).time
        if alert.status is Status.OPEN:
            self.counters.set(catalogue.LAST_ALERT, sent := time.time(), *kind)
        self._sent[alert.id] = _Sent(story.count, sent)
        if len(self._sent) > _REMEMBERED:
            self._sent.popitem(last=False)

    def gauges(self, states: Mapping[int, AlertGroupsState]) -> Iterator[Sample]:
        yield from self._alert_gauges([group for state in states.values() for group in state.all_groups()])
        yield from self._host_gauges(states)

    def _alert_gauges(self, all_groups: list[Group]) -> Iterator[Sample]:
        series: dict[_SeriesLabels, tuple[int, float | None]] = {}
        ids: dict[str, Sample] = {}
        for severity in reversed(Severity):
            groups = [group for group in all_groups if group.story.severity == severity]
            latest = sorted(groups, key=lambda group: -group.last_row)
            largest = sorted(groups, key=lambda group: -group.story.count)
            for group in latest[:_LISTED] + largest[:_LISTED]:
                labels = self._labels(group)
                if labels not in series and self._limit.admit(labels, urgent=severity is Severity.HIGH):
                    series[labels] = group.story.count, self._time_sent(group)
                    if severity is Severity.HIGH and self._ids.admit(group.id, urgent=True):
                        ids[group.id] = catalogue.FLOOD_INFO.sample(1, labels.source, labels.attack_class, group.id)
        yield from ids.values()
        for labels, (flows, sent) in series.items():
            yield catalogue.FLOOD_FLOWS.sample(flows, *labels)
            if sent:
                yield catalogue.FLOOD_TIME.sample(sent, *labels)

    def _host_gauges(self, states: Mapping[int, AlertGroupsState]) -> Iterator[Sample]:
        points: dict[tuple[str, str], float] = {}
        for state in states.values():
            for host, _, parts in rank_hosts(state.activities(), state.now())[:_LISTED]:
                for name, worth in parts.items():
                    labels = label(host), self._classes.label(name)
                    if self._hosts.admit(labels, urgent=worth > 1):
                        points[labels] = max(points.get(labels, 0), worth)
        return (catalogue.HOST_RISK.sample(round(worth, 1), *labels) for labels, worth in points.items())

    def _time_sent(self, group: Group) -> float | None:
        """Give the time of an alert's latest message, unless another worker sent it."""
        sent = self._sent.get(group.id, _NOT_SENT)
        return sent.time if sent.flows >= group.told.count else None

    def _kind(self, name: str, severity: int) -> tuple[str, str]:
        return self._classes.label(name), Severity(severity).name.lower()

    def _labels(self, group: Group) -> _SeriesLabels:
        first = group.first
        source = MANY if first.many_sources or group.story.sources.distinct() > 1 else label(first.source or UNKNOWN)
        destination = label(first.destination or UNKNOWN)
        return _SeriesLabels(source, destination, *self._kind(first.name, group.story.severity), _short_reason(first))


class FlowMetrics(IntrusionMetrics):
    """The reducer's, whose alerts need no model."""

    def __init__(self, counters: Counters) -> None:
        super().__init__(counters)
        self.expect(FlowVerdict.OUTLIER, Severity.LOW, Severity.MEDIUM)
        for name in RULES:
            self.expect(name, *Severity)


def _short_reason(first: FirstFlow) -> str:
    """Give a reason with no numbers, which would make a new series of every alert."""
    if first.name == MISMATCH.name:
        return "the model does not fit"
    return label(f"unusual {first.attribute}") if first.attribute else _SHORT_REASONS[first.verdict]
