"""The open incidents and the latest closed ones, as series: one for each station, attribute and kind of fault."""

import heapq
import math
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from stream_detector.alerts.incident import Incident, Severity
from stream_detector.alerts.tracker import TYPES, TrackerState
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.cardinality import Seats, label
from stream_detector.core.metrics.samples import Sample, Tally

MOST_ROWS = 1000
WHOLE_FEED, WHOLE_STATION = "(feed)", "(all)"
_MOST_OPEN, _MOST_CLOSED = 200, 50
_NUMBERS = {
    "value": catalogue.INCIDENT_VALUE,
    "usual_low": catalogue.INCIDENT_LOW,
    "usual_high": catalogue.INCIDENT_HIGH,
}

_Message = dict[str, Any]
_Row = tuple[str, str, str]


def station_label(entity: str | None) -> str:
    return label(entity) if entity else WHOLE_FEED


class IncidentBoard:
    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._seats = Seats[_Row](MOST_ROWS, turnover=MOST_ROWS)
        self._closed: deque[_Message] = deque(maxlen=_MOST_CLOSED)
        for name in TYPES:
            tally.add(catalogue.INCIDENTS, 0, name)

    def add(self, message: _Message) -> None:
        if message["event"] == "open":
            self._tally.add(catalogue.INCIDENTS, 1, message["type"])
        elif message["event"] == "close":
            self._closed.appendleft(message)

    def samples(self, trackers: Mapping[int, TrackerState]) -> Iterator[Sample]:
        unsettled: list[Incident] = []
        for shard, tracker in trackers.items():
            for name, incidents in tracker.open.items():
                counts = Counter(incident.severity for incident in incidents.values())
                for severity in Severity:
                    yield catalogue.OPEN_INCIDENTS.sample(counts[severity], shard, name, severity.name.lower())
                unsettled += incidents.values()
        worst = heapq.nlargest(_MOST_OPEN, unsettled, key=lambda incident: (incident.severity, incident.last_row))
        ranked = [(incident.severity + 1, incident.message("update", 0, math.nan, None)) for incident in worst]
        ranked += [(0, message) for message in self._closed if message["shard"] in trackers]
        rows: dict[_Row, list[Sample]] = {}
        for level, message in ranked:
            for fault in message["attributes"] or [{"attribute": WHOLE_STATION, "kind": message["type"]}]:
                row = station_label(message["entity"]), label(fault["attribute"]), fault["kind"]
                if row not in rows and self._seats.admit(row, urgent=level > Severity.CRITICAL):
                    rows[row] = list(_row_samples(row, level, message["first_time"], fault))
        yield from (sample for row, samples in rows.items() if row in self._seats for sample in samples)


def _row_samples(row: _Row, level: int, start: str | None, fault: _Message) -> Iterator[Sample]:
    yield catalogue.INCIDENT_SEVERITY.sample(level, *row)
    if start:
        yield catalogue.INCIDENT_START.sample(datetime.fromisoformat(start).timestamp(), *row)
    yield from (metric.sample(fault[name], *row) for name, metric in _NUMBERS.items() if fault.get(name) is not None)
