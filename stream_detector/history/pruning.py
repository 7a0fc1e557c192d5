"""Keeps the history within its age and its size.

Readings are sifted in the order of their arrival: those around an alert stay as long as it does, and the rest go.
"""

import sqlite3

from stream_detector.history.database import read_note, transaction, write_note
from stream_detector.settings.console import HistorySettings

_DAY = 86_400_000
_RECENT = 7 * _DAY  # For so long, every reading is kept.
_AROUND = 60  # Of an entity's usual intervals, on each side of an alert.
_STEP = 2000  # Rows.
_SIFT = f"""
DELETE FROM readings WHERE id > :after AND id <= :up_to AND NOT EXISTS (
    SELECT 1 FROM (
        SELECT {_AROUND} * (last_at - first_at) / max(records - 1.0, 1) AS margin
        FROM entities WHERE name = readings.entity
    ) CROSS JOIN alerts
    WHERE alerts.entity = readings.entity AND alerts.last_at >= readings.at - margin
    AND alerts.first_at <= readings.at + margin
)"""


def prune(database: sqlite3.Connection, settings: HistorySettings, now: int) -> None:
    oldest = now - round(settings.history_days * _DAY)
    with transaction(database):
        while _sift(database, max(now - _RECENT, oldest)):
            pass
        database.execute("DELETE FROM alerts WHERE open_until < ? AND published < ?", [now, oldest])
        database.execute("DELETE FROM entities WHERE published < ?", [oldest])
        first_young = "SELECT id FROM readings WHERE published >= ? ORDER BY id LIMIT 1"
        database.execute(f"DELETE FROM readings WHERE id < coalesce(({first_young}), 9e18)", [oldest])
    shrink(database, settings, now)


def shrink(database: sqlite3.Connection, settings: HistorySettings, now: int) -> None:
    """While the history is too large, take the oldest rows from whichever part has most."""
    while (excess := _size(database) / (settings.history_megabytes * 900_000) - 1) > 0:
        with transaction(database):
            sifted = read_note(database, "sifted", int, 0)
            recent, kept, entities, alerts = database.execute(
                """SELECT coalesce((SELECT max(id) FROM readings), 0) - ?1,
                (SELECT count(*) FROM readings WHERE id <= ?1),
                (SELECT count(*) FROM entities), (SELECT count(*) FROM alerts)""",
                [sifted],
            ).fetchone()
            most = max(recent, kept, entities, alerts)
            if not most:
                return
            rows = int(most * min(excess + 0.02, 0.5)) + 1
            if most == recent:
                _sift(database, 2**62, rows)
            elif most == kept:
                _drop_first(database, "readings", "id", "id", rows)
            elif most == entities:
                _drop_first(database, "entities", "name", "name IN (SELECT entity FROM alerts), published", rows)
            else:
                _drop_first(database, "alerts", "id", f"open_until > {now}, level, published", rows)


def _sift(database: sqlite3.Connection, before: int, rows: int = _STEP) -> bool:
    """Sift the next readings that were published before a time, and say whether there were any."""
    after = read_note(database, "sifted", int, 0)
    upcoming = "SELECT id, published FROM readings WHERE id > ? ORDER BY id LIMIT ?"
    (up_to,) = database.execute(
        f"SELECT max(id) FROM ({upcoming}) WHERE published < ?", [after, rows, before]
    ).fetchone()
    if up_to:
        database.execute(_SIFT, {"after": after, "up_to": up_to})
        write_note(database, "sifted", up_to)
    return bool(up_to)


def _drop_first(database: sqlite3.Connection, table: str, key: str, order: str, rows: int) -> None:
    database.execute(f"DELETE FROM {table} WHERE {key} IN (SELECT {key} FROM {table} ORDER BY {order} LIMIT ?)", [rows])


def _size(database: sqlite3.Connection) -> int:
    pages = "SELECT (page_count - freelist_count) * page_size"
    return int(
        database.execute(f"{pages} FROM pragma_page_count, pragma_freelist_count, pragma_page_size").fetchone()[0]
    )
