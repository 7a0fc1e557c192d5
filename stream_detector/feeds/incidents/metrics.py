"""The open incidents and the latest closed ones, as series: one for each station, attribute and kind of fault."""

import heapq
import math
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from itertools import product
from typing import NamedTuple

from stream_detector.alerts.incident import AttributeFault, Event, IncidentEvent, IncidentType, Severity
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.cardinality import CardinalityLimit, label
from stream_detector.core.metrics.samples import Counters, Sample
from stream_detector.feeds.base import FeedMetrics
from stream_detector.feeds.incidents.liveness import WHOLE_FEED
from stream_detector.feeds.incidents.station_metrics import StationSeries, station_label
from stream_detector.feeds.incidents.tracker import TrackerState

MOST_ROWS = 1000
WHOLE_STATION = "(all)"
_MOST_OPEN, _MOST_CLOSED, _MOST_IDS = 200, 50, 500
_CLOSED = 0  # An open incident's level is its severity plus 1.


class _IncidentLabels(NamedTuple):
    station: str
    attribute: str
    kind: str


class IncidentMetrics(FeedMetrics):
    def __init__(self, counters: Counters) -> None:
        super().__init__(counters)
        self.stations = StationSeries()
        self._limit = CardinalityLimit[_IncidentLabels](MOST_ROWS, turnover=MOST_ROWS)
        self._ids = CardinalityLimit[tuple[str, ...]](_MOST_IDS, turnover=_MOST_IDS)
        self._closed: deque[IncidentEvent] = deque(maxlen=_MOST_CLOSED)
        for type_ in IncidentType:
            counters.add(catalogue.INCIDENTS, 0, type_)

    def count_alert(self, alert: IncidentEvent) -> None:
        if alert.event == Event.OPEN:
            self.counters.add(catalogue.INCIDENTS, 1, alert.type)
        elif alert.event == Event.CLOSE:
            self._closed.appendleft(alert)

    def gauges(self, states: Mapping[int, TrackerState]) -> Iterator[Sample]:
        for shard, state in states.items():
            counts = Counter((incident.type, incident.severity) for incident in state.incidents())
            for type_, severity in product(IncidentType, Severity):
                yield catalogue.OPEN_INCIDENTS.sample(counts[type_, severity], shard, type_, severity.name.lower())
            if math.isfinite(state.clock["live_since"].item()):
                silence = state.open[IncidentType.SILENCE].get(WHOLE_FEED)
                since = silence.first_time / 1e6 if silence and silence.id not in state.resolved else 0
                yield catalogue.SILENT_SINCE.sample(since, shard)
        series: dict[_IncidentLabels, list[Sample]] = {}
        for level, event in self._listed(states):
            faults: list[AttributeFault | None] = [*event.attributes] or [None]
            for fault in faults:
                about = (label(fault.attribute), fault.kind.words) if fault else (WHOLE_STATION, event.type)
                labels = _IncidentLabels(station_label(event.entity), *about)
                if labels not in series and self._limit.admit(labels, urgent=level > Severity.CRITICAL):
                    series[labels] = list(_samples(labels, level, event, fault))
                    if level > Severity.CRITICAL and self._ids.admit((*labels, event.id), urgent=True):
                        series[labels].append(catalogue.INCIDENT_INFO.sample(1, *labels, event.id))
        yield from (sample for labels, samples in series.items() if labels in self._limit for sample in samples)
        yield from self.stations.samples(states)

    def _listed(self, states: Mapping[int, TrackerState]) -> Iterator[tuple[int, IncidentEvent]]:
        """Yield the gravest open incidents and then the latest closed ones, each with its level."""
        unsettled = (each for state in states.values() for each in state.incidents())
        for incident in heapq.nlargest(_MOST_OPEN, unsettled, key=lambda each: (each.severity, each.last_row)):
            yield incident.severity + 1, incident.event(Event.UPDATE, 0, math.nan, None)
        yield from ((_CLOSED, event) for event in self._closed if event.shard in states)


def _samples(
    labels: _IncidentLabels, level: int, event: IncidentEvent, fault: AttributeFault | None
) -> Iterator[Sample]:
    yield catalogue.INCIDENT_SEVERITY.sample(level, *labels)
    if math.isfinite(event.first_time):
        yield catalogue.INCIDENT_START.sample(event.first_time / 1e6, *labels)
    if fault:
        yield catalogue.INCIDENT_VALUE.sample(fault.value, *labels)
        yield catalogue.INCIDENT_LOW.sample(fault.usual_low, *labels)
        yield catalogue.INCIDENT_HIGH.sample(fault.usual_high, *labels)
