"""The history's file and its tables. Times are in milliseconds. `at` is a time, or a row where there is none."""

import hashlib
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import platformdirs

from stream_detector.core.errors import UserError
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.console import HistorySettings

_APPLICATION, _VERSION = 0x53444831, 1
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, json BLOB);
CREATE TABLE IF NOT EXISTS alerts (
    id TEXT PRIMARY KEY, entity TEXT, names TEXT, words TEXT, level INT, severity TEXT, count INT, time INT,
    published INT, open_until INT, first_at INT, last_at INT, message BLOB
);
CREATE INDEX IF NOT EXISTS alerts_by_entity ON alerts (entity, last_at);
CREATE INDEX IF NOT EXISTS alerts_by_time ON alerts (time);
CREATE INDEX IF NOT EXISTS open_alerts ON alerts (open_until);
CREATE TABLE IF NOT EXISTS actions (id TEXT PRIMARY KEY, alert TEXT, resolution TEXT, json BLOB);
CREATE TABLE IF NOT EXISTS entities (
    name TEXT PRIMARY KEY, records INT, label INT, timed INT, first_at INT, last_at INT, published INT,
    latitude REAL, longitude REAL
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS attributes (id INTEGER PRIMARY KEY, json BLOB UNIQUE);
CREATE TABLE IF NOT EXISTS readings (
    id INTEGER PRIMARY KEY AUTOINCREMENT, entity TEXT, timed INT, at INT, row INT, label INT, reason TEXT,
    published INT, curves BLOB
);
CREATE INDEX IF NOT EXISTS readings_by_entity ON readings (entity, timed, at);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {_VERSION};
COMMIT;
"""
# The cache, in KiB, holds the pages that a batch of readings changes. Else they are written out more than once.
_TUNING = "PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4194304; PRAGMA cache_size = -16384"

_T = TypeVar("_T")


def now_ms() -> int:
    return round(time.time() * 1000)


def history_path(cluster: ClusterSettings, settings: HistorySettings) -> Path:
    if settings.history_file:
        return Path(settings.history_file).expanduser()
    servers = hashlib.sha256(",".join(sorted(cluster.addresses)).encode()).hexdigest()[:8]
    return platformdirs.user_data_path("stream-detector") / "history" / f"{cluster.pipeline}-{servers}.sqlite"


@contextmanager
def opened(path: Path) -> Iterator[sqlite3.Connection]:
    """Open the history, and make it if it is missing. Any number of processes may have it open."""
    try:
        if not path.exists():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            for companion in "-wal", "-shm":  # Left by a history that was deleted while it was open.
                Path(f"{path}{companion}").unlink(missing_ok=True)
            path.touch(0o600)
        with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as database:
            identity = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
            application, version, tables = database.execute(identity).fetchone()
            if not tables:
                database.executescript(_SCHEMA)
            elif (application, version) != (_APPLICATION, _VERSION):
                raise UserError(f"{path} is not a history that this release can read; give another --history-file")
            database.executescript(_TUNING)
            yield database
    except (sqlite3.Error, PermissionError) as error:
        raise UserError(f"cannot use the history {path}: {error}. If it is deleted, it is rebuilt") from error


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield


def read_note(database: sqlite3.Connection, name: str, kind: type[_T], default: _T) -> _T:
    row = database.execute("SELECT json FROM notes WHERE name = ?", [name]).fetchone()
    return msgspec.json.decode(row[0], type=kind) if row else default


def write_note(database: sqlite3.Connection, name: str, value: Any) -> None:
    database.execute("REPLACE INTO notes VALUES (?, ?)", [name, msgspec.json.encode(value)])
