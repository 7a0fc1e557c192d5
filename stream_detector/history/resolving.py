"""Finds what a person should know before resolving an incident whose fault goes on."""

import math
import sqlite3
from collections.abc import Iterator

from stream_detector.alerts.actions import Resolution, Symptom
from stream_detector.alerts.faults import FaultKind
from stream_detector.alerts.incident import IncidentType
from stream_detector.alerts.incident_message import IncidentMessage
from stream_detector.alerts.summary import milliseconds
from stream_detector.history.readings import read_series

_LATEST_RECORDS = 50  # An attribute need not be in each.


def doubts_about_resolving(
    database: sqlite3.Connection, incident: IncidentMessage, resolution: Resolution
) -> Iterator[str]:
    """Name each limit that is still broken, and each value that is called fixed while it is still unusual."""
    if incident.outcome or incident.type != IncidentType.OUTLIERS:
        return
    latest = _latest_values(database, incident)
    for symptom in incident.attributes:
        value = latest.get(symptom.attribute, symptom.latest)
        if value is None or not _is_outside(value, symptom):
            continue
        reading = f"{symptom.attribute} last read {value:.7g}"
        if symptom.kind == FaultKind.LIMIT.words:
            yield (
                f"{reading}, beyond its limit. A limit never becomes normal, so the next such reading opens another "
                "incident. To stop that, change the rule or mute it"
            )
        elif resolution is Resolution.FIXED and None not in (symptom.usual_low, symptom.usual_high):
            yield (
                f"{reading}, still outside its usual {symptom.usual_low:.4g} to {symptom.usual_high:.4g}. Calling it "
                "fixed now teaches that level as usual. Left open, the incident closes when the readings return"
            )


def _latest_values(database: sqlite3.Connection, incident: IncidentMessage) -> dict[str, float]:
    """Give each attribute's latest stored value, where that is no older than the incident's message."""
    since, values = milliseconds(incident.time), {}
    for series in read_series(database, incident.entity or "", math.inf, math.inf, _LATEST_RECORDS):
        row, time = series.records["row", "time"].row(-1)
        if row >= incident.last_row if None in (time, since) else time >= since:
            values[series.attribute.name] = float(series.curves[-1, 0])
    return values


def _is_outside(value: float, symptom: Symptom) -> bool:
    low = -math.inf if symptom.usual_low is None else symptom.usual_low
    high = math.inf if symptom.usual_high is None else symptom.usual_high
    return high < value < low if low > high else not low <= value <= high
