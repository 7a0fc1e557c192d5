"""Each alert's latest message."""

import sqlite3
from contextlib import suppress
from typing import NamedTuple

from stream_detector.alerts.messages import read_alert
from stream_detector.alerts.summary import AlertSummary

_FOR_EVER = 2**62
_IS_OPEN = "open_until > :now"
# An alert is sent again only when there is news, so the time is its entity's latest, or has run on since the message.
_FEED_NOW = """max(time + max(:now - published, 0),
    coalesce((SELECT last_at FROM entities WHERE name = entity AND timed), time))"""


class StoredAlert(NamedTuple):
    summary: AlertSummary
    message: bytes
    open: bool
    open_at: int | None  # The time now on the feed's clock, if it is open and has times.


class AlertQuery(NamedTuple):
    """Which alerts to list. Without `since`, only the open ones. Times are in milliseconds."""

    since: float | None = None
    until: float | None = None
    entity: str | None = None  # Or any other name that the alert goes by, or a pattern.
    words: str = ""
    id: str | None = None
    limit: int = -1


def add_alert(database: sqlite3.Connection, message: bytes, published: int) -> None:
    if not (alert := read_alert(message)):
        return
    names = "\n".join(["", alert.entity, *alert.related, ""]).casefold()
    words = f"{names}{alert.title}\n{alert.reason}\n{alert.id}".casefold()
    open_until = 0 if alert.outcome else published + alert.lapses_after * 1000 if alert.lapses_after else _FOR_EVER
    span = (alert.rows or (None, None)) if alert.first_time is None else (alert.first_time, alert.last_time)
    time = published if alert.time is None else alert.time
    row = alert.id, alert.entity, names, words, alert.level, alert.severity, alert.count, time, published, open_until
    with suppress(OverflowError):  # Another client's message, with a number that no alert of ours has.
        database.execute("REPLACE INTO alerts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (*row, *span, message))


def close_all(database: sqlite3.Connection) -> None:
    """End what is open, when the topic that would have told of its end is gone."""
    database.execute("UPDATE alerts SET open_until = 0")


def find_alerts(database: sqlite3.Connection, query: AlertQuery, now: int) -> list[StoredAlert]:
    """List the open alerts, worst first, and then the others, latest first."""
    conditions = {
        _IS_OPEN if query.since is None else f"({_IS_OPEN} OR time >= :since)": query.id is None,
        "(time <= :until OR first_at <= :until)": query.until is not None,
        "(instr(names, :entity) OR names GLOB '*' || :entity || '*')": query.entity is not None,
        "instr(words, :words)": bool(query.words),
        "id = :id": query.id is not None,
    }
    where = " AND ".join(condition for condition, applies in conditions.items() if applies)
    given = {"now": now, "entity": f"\n{query.entity}\n".casefold(), "words": query.words.casefold()}
    rows = database.execute(
        f"""SELECT message, {_IS_OPEN} AS open, {_FEED_NOW} FROM alerts WHERE {where}
        ORDER BY open DESC, open * level DESC, open * count DESC, time DESC LIMIT :limit""",
        query._asdict() | given,
    )
    return [
        StoredAlert(alert, message, bool(is_open), feed_now if is_open and alert.first_time is not None else None)
        for message, is_open, feed_now in rows
        if (alert := read_alert(message))
    ]


def count_open(database: sqlite3.Connection, now: int) -> list[tuple[int, str, int]]:
    """Give each level and its word, worst first, with the number of open alerts."""
    counts = f"SELECT level, severity, count(*) FROM alerts WHERE {_IS_OPEN} GROUP BY 1, 2 ORDER BY 1 DESC"
    return database.execute(counts, {"now": now}).fetchall()


def worst_open(database: sqlite3.Connection, now: int) -> dict[str, int]:
    """Give the level of each entity's worst open alert."""
    return dict(database.execute(f"SELECT entity, max(level) FROM alerts WHERE {_IS_OPEN} GROUP BY 1", {"now": now}))
