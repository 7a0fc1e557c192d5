"""What the console's page asks for, read from the history."""

import sqlite3
from collections import Counter
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from stream_detector.alerts.actions import Retire
from stream_detector.alerts.summary import milliseconds
from stream_detector.history.actions import list_actions, resolutions
from stream_detector.history.alerts import AlertQuery, StoredAlert, count_open, find_alerts, worst_open
from stream_detector.history.readings import StoredSeries, count_entities, list_entities, read_presentation, read_series
from stream_detector.web.charts import CURVES, POINT, Points, as_columns, lengths_of, marks, thinned
from stream_detector.web.rendering import alert_fields, attribute_fields, by_severity, many

_MOST_ALERTS = 500
_MOST_ENTITIES = 20_000
_POINTS_A_SERIES, _POINTS = 3000, 60_000


class HealthPart(NamedTuple):
    name: str
    well: bool | None  # None where it is neither well nor ill.
    words: str
    unknown: bool = False  # Whether it stands for something that could not be checked.


def overview(database: sqlite3.Connection, query: AlertQuery, asked_for: str | None, now: int) -> dict[str, Any]:
    """Give the headline, the alerts that a query lists, and one that is asked for by its id."""
    style, (known, unjudged) = read_presentation(database), count_entities(database)
    alerts = find_alerts(database, query._replace(limit=_MOST_ALERTS), now)
    asked = find_alerts(database, AlertQuery(id=asked_for), now) if asked_for else []
    counts, resolved = count_open(database, now), resolutions(database)
    actions = list_actions(database, datetime.fromtimestamp(now / 1000, UTC))[:_MOST_ALERTS]

    def fields(alert: StoredAlert) -> dict[str, Any]:
        return alert_fields(alert.summary, alert.open) | {
            "resolved": resolved.get(alert.summary.id),
            "open_at": alert.open_at,
        }

    grave = Counter({severity: number for level, severity, number in counts if level})
    minor = sum(number for level, _, number in counts if not level)
    if grave:
        headline = f"{by_severity(grave)} {style.alert_noun}{' is' if grave.total() == 1 else 's are'} open"
    else:
        headline = "Nothing is wrong now" if known > unjudged else "Warming up" if known else "Waiting for records"
    facts = {
        f"Watching {many(known, *style.entity_nouns)}": known,
        f"{unjudged:,} not judged yet": unjudged,
        f"{many(minor, f'minor {style.alert_noun}')} open": minor,
    }
    unlisted = f"Only {_MOST_ALERTS} are listed. Search, or give a date, for the rest."
    sampled = f" Charts have one record in {style.live_stride}, and all flagged ones."
    return {
        "headline": headline,
        "subline": " · ".join(fact for fact, number in facts.items() if number),
        "style": style,
        "alerts": list(map(fields, alerts)),
        "actions": [{"id": each.id, "words": each.words, "time": milliseconds(each.time)} for each in actions],
        "asked_for": fields(asked[0]) if asked else None,
        "alerts_note": unlisted if len(alerts) == _MOST_ALERTS else "",
        "entities_note": f"The {_MOST_ENTITIES:,} that were heard of last" if known > _MOST_ENTITIES else "",
        "footer": "Times are in UTC." + (sampled if known and style.live_stride > 1 else ""),
    }


def entities(database: sqlite3.Connection, now: int) -> list[dict[str, Any]]:
    levels, actions = worst_open(database, now), list_actions(database, datetime.fromtimestamp(now / 1000, UTC))
    told = (instruction for action in actions for instruction in action.undoing.instructions)
    retired = {each.entity.casefold() for each in told if isinstance(each, Retire)}
    return [
        each._asdict() | {"level": levels.get(each.name), "retired": each.name.casefold() in retired}
        for each in list_entities(database, _MOST_ENTITIES)
    ]


def series(database: sqlite3.Connection, entity: str, first: float, last: float, around: int) -> dict[str, Any]:
    stored = read_series(database, entity, first, last, around)
    batches = [_points(number, each) for number, each in enumerate(stored)]
    lengths = lengths_of(batches, len(stored))
    budget = min(_POINTS_A_SERIES * len(stored), _POINTS)
    points = thinned(batches, lengths, np.ones(len(stored), np.int64), budget)
    marked = set(points["row"][points["mark"] > 0].tolist())
    flagged = (each.records["row", "reason"].drop_nulls().iter_rows() for each in stored)
    reasons = {row: reason for rows in flagged for row, reason in rows if row in marked}
    return {
        "attributes": attribute_fields(each.attribute for each in stored),
        "charts": as_columns(points, lengths, 1, reasons),
    }


def _points(number: int, stored: StoredSeries) -> Points:
    points, records = np.empty(len(stored.records), POINT), stored.records
    points["series"], points["row"], points["time"] = number, records["row"].to_numpy(), records["time"].to_numpy()
    points["mark"] = marks(records["label"].to_numpy(), stored.marked)
    for name, curve in zip(CURVES, stored.curves.T, strict=True):
        points[name] = curve
    points["score"] = np.nan_to_num(np.abs(points["value"] - points["low"] / 2 - points["high"] / 2))
    return points
