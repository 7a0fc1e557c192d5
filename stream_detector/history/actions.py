"""The list of what operators have put in force."""

import sqlite3
from datetime import datetime

import msgspec

from stream_detector.alerts.actions import Action
from stream_detector.bus.actions import read_action


def add_action(database: sqlite3.Connection, key: bytes, message: bytes) -> None:
    database.execute("DELETE FROM actions WHERE id = ?", [key.decode(errors="replace")])
    if action := read_action(message):
        database.execute(
            "REPLACE INTO actions VALUES (?, ?, ?, ?)", [action.id, action.alert, action.resolution, message]
        )


def list_actions(database: sqlite3.Connection, now: datetime) -> list[Action]:
    """List those in force, latest first."""
    rows = database.execute("SELECT json FROM actions ORDER BY rowid DESC")
    actions = (msgspec.json.decode(json, type=Action) for (json,) in rows)
    return [action for action in actions if action.holds(now)]


def resolutions(database: sqlite3.Connection) -> dict[str, str]:
    """Give what each resolved alert was resolved as, by its id."""
    return dict(database.execute("SELECT alert, resolution FROM actions WHERE alert NOT NULL"))
