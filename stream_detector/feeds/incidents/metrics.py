"""The open incidents and the latest closed ones, as series: one for each station, attribute and kind of fault."""

import heapq
import math
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from itertools import product
from typing import NamedTuple

import numpy as np

from stream_detector.alerts.faults import Cause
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
    cause: str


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
            counts = Counter((incident.type, incident.severity, incident.cause) for incident in state.incidents())
            for type_, severity, cause in product(IncidentType, Severity, Cause):
                words = type_, severity.name.lower(), cause.name.lower()
                yield catalogue.OPEN_INCIDENTS.sample(counts[type_, severity, cause], shard, *words)
            yield from _liveness(shard, state)
            yield from _weather(shard, state)
        series: dict[_IncidentLabels, list[Sample]] = {}
        listed: set[tuple[str, ...]] = set()
        for level, event in self._listed(states):
            faults: list[AttributeFault | None] = [*event.attributes] or [None]
            for fault in faults:
                about = (label(fault.attribute), fault.kind.words) if fault else (WHOLE_STATION, event.type)
                labels = _IncidentLabels(station_label(event.entity), *about, event.cause.name.lower())
                if labels[:3] not in listed and self._limit.admit(labels, urgent=level > Severity.CRITICAL):
                    listed.add(labels[:3])
                    series[labels] = list(_samples(labels, level, event, fault))
                    if level > Severity.CRITICAL and self._ids.admit((*labels, event.id), urgent=True):
                        series[labels].append(catalogue.INCIDENT_INFO.sample(1, *labels, event.id))
        yield from (sample for labels, samples in series.items() if labels in self._limit for sample in samples)
        yield from self.stations.samples(states)

    def _listed(self, states: Mapping[int, TrackerState]) -> Iterator[tuple[int, IncidentEvent]]:
        """Yield the gravest open incidents, weather last, and then the latest closed ones, each with its level."""
        unsettled = (each for state in states.values() for each in state.incidents())
        gravest = heapq.nlargest(
            _MOST_OPEN, unsettled, key=lambda each: (each.cause != Cause.WEATHER, each.severity, each.last_row)
        )
        for incident in gravest:
            yield incident.severity + 1, incident.event(Event.UPDATE, 0, math.nan, None)
        yield from ((_CLOSED, event) for event in self._closed if event.shard in states)


def _liveness(shard: int, state: TrackerState) -> Iterator[Sample]:
    if math.isfinite(state.clock["live_since"].item()):
        silence = state.open[IncidentType.SILENCE].get(WHOLE_FEED)
        since = silence.first_time / 1e6 if silence and silence.id not in state.resolved else 0
        yield catalogue.SILENT_SINCE.sample(since, shard)
    if len(intervals := state.liveness["interval"][state.liveness["live"]]):
        yield catalogue.INTERVAL.sample(float(np.median(intervals)) / 1e6, shard)


def _weather(shard: int, state: TrackerState) -> Iterator[Sample]:
    starts: dict[str, float] = {}
    for incident in (each for each in state.incidents() if each.cause == Cause.WEATHER):
        began = incident.first_time / 1e6 if math.isfinite(incident.first_time) else 0
        for attribute in incident.faults:
            starts[attribute] = min(starts.get(attribute, began), began)
    return (catalogue.WEATHER.sample(began, shard, label(attribute)) for attribute, began in starts.items())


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
