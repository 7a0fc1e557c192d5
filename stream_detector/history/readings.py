"""The entities, and their readings with the usual ranges."""

import itertools
import sqlite3
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from stream_detector.core.arrays import Bools, Floats, Ints
from stream_detector.core.packed import slots_of
from stream_detector.core.records import Attribute
from stream_detector.feeds.presentation import Presentation
from stream_detector.feeds.readings import BOUNDARY, COORDINATES, LONGEST_REASON, SCORE, Readings
from stream_detector.history.database import read_note, write_note

_MOST_VALUES = 200_000  # That one query reads.
_VALUE = np.dtype([("attribute", "<i4"), ("marked", "?"), ("curves", "<f8", 4)])  # A record stores those that it has.
_AT = pl.coalesce("time", "row")
_ADD_ENTITY = """
INSERT INTO entities VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    records = records + excluded.records, label = max(label, excluded.label), timed = excluded.timed,
    first_at = iif(timed = excluded.timed, min(first_at, excluded.first_at), excluded.first_at),
    last_at = iif(timed = excluded.timed, max(last_at, excluded.last_at), excluded.last_at),
    published = excluded.published,
    latitude = coalesce(excluded.latitude, latitude), longitude = coalesce(excluded.longitude, longitude)
"""


class StoredEntity(NamedTuple):
    name: str
    judged: bool
    last_time: int | None
    latitude: float | None
    longitude: float | None


class StoredSeries(NamedTuple):
    attribute: Attribute
    records: pl.DataFrame  # row, time, label and reason.
    curves: Floats  # By record: the value, the usual low and high, and what the neighbours suggest.
    marked: Bools


def add_readings(database: sqlite3.Connection, readings: Readings, published: int, *, flagged_only: bool) -> None:
    """Store a batch. With `flagged_only`, only the records of entities that have a flagged one in it."""
    records = readings.records.with_columns(timed=pl.col("time").is_not_null(), at=_AT, published=published)
    entities = records.group_by("entity").agg(
        pl.len(),
        pl.max("label"),
        pl.last("timed"),
        pl.min("at").alias("first"),
        pl.max("at"),
        pl.last("published"),
        pl.col(*COORDINATES).drop_nulls().last(),
    )
    database.executemany(_ADD_ENTITY, entities.iter_rows())
    if read_presentation(database) != readings.presentation:
        write_note(database, "presentation", readings.presentation)

    curves = readings.curves().transpose(2, 0, 1)
    present = np.isfinite(curves[:, :, 0])
    if flagged_only:
        present &= records.select(pl.max("label").over("entity") >= BOUNDARY).to_numpy()
    values = np.empty(present.sum(), _VALUE)
    values["attribute"] = _numbers(database, readings).T[present]
    values["curves"], values["marked"] = curves[present], readings.marks().T[present]
    counts, data = present.sum(axis=1), values.tobytes()
    ends = (np.cumsum(counts[counts > 0]) * _VALUE.itemsize).tolist()
    reason = pl.col("reason").str.head(LONGEST_REASON)
    columns = records.filter(counts > 0).select("entity", "timed", "at", "row", "label", reason, "published")
    blobs = (data[start:end] for start, end in itertools.pairwise([0, *ends]))
    database.executemany(
        "INSERT INTO readings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
        zip(*(column.to_list() for column in columns), blobs, strict=True),
    )


def read_presentation(database: sqlite3.Connection) -> Presentation:
    return read_note(database, "presentation", Presentation, Presentation())


def list_entities(database: sqlite3.Connection, limit: int) -> list[StoredEntity]:
    """List those that were heard of last."""
    columns = "name, label > 0, iif(timed, last_at, NULL), latitude, longitude"
    rows = database.execute(f"SELECT {columns} FROM entities ORDER BY published DESC, name LIMIT ?", [limit])
    return list(itertools.starmap(StoredEntity, rows))


def count_entities(database: sqlite3.Connection) -> tuple[int, int]:
    """Count all entities, and those of which no record has been judged."""
    known, unjudged = database.execute("SELECT count(*), total(label = 0) FROM entities").fetchone()
    return known, int(unjudged)


def attribute_names(database: sqlite3.Connection) -> set[str]:
    return {attribute.name for attribute in _attributes(database).values()} - {SCORE.name}


def read_series(
    database: sqlite3.Connection, entity: str, first: float, last: float, around: int
) -> list[StoredSeries]:
    """Read an entity's records between two times or rows, and so many on each side. Of too many, read the latest."""
    select = """SELECT at, row, iif(timed, at, NULL), label, reason, curves FROM readings
        WHERE entity = ?1 AND timed = (SELECT timed FROM entities WHERE name = ?1) AND"""
    before = database.execute(f"{select} at < ?2 ORDER BY at DESC LIMIT ?3", [entity, first, around]).fetchall()
    after = database.execute(f"{select} at > ?2 ORDER BY at LIMIT ?3", [entity, last, around]).fetchall()
    within, room = [], _MOST_VALUES * _VALUE.itemsize
    for row in database.execute(f"{select} at BETWEEN ?2 AND ?3 ORDER BY at DESC", [entity, first, last]):
        within.append(row)
        if (room := room - len(row[-1])) < 0:
            before = []
            break
    rows = sorted(before + within + after, key=lambda row: row[:2])
    schema = pl.Schema({**dict.fromkeys(("row", "time", "label"), pl.Int64()), "reason": pl.String()})
    records = pl.DataFrame([row[1:-1] for row in rows], schema, orient="row")
    values = np.frombuffer(b"".join(row[-1] for row in rows), _VALUE)
    record = np.repeat(np.arange(len(rows)), [len(row[-1]) // _VALUE.itemsize for row in rows])
    attributes, series = _attributes(database), []
    for number in np.unique(values["attribute"]).tolist():
        own = values["attribute"] == number
        series.append(
            StoredSeries(attributes[number], records[record[own]], values["curves"][own], values["marked"][own])
        )
    return series


def _attributes(database: sqlite3.Connection) -> dict[int, Attribute]:
    rows = database.execute("SELECT * FROM attributes")
    return {number: msgspec.json.decode(json, type=Attribute) for number, json in rows}


def _numbers(database: sqlite3.Connection, readings: Readings) -> Ints:
    """Give the number of the attribute of each record's score and readings."""
    attributes, records = (SCORE, *readings.attributes), readings.records
    slots = {slot.value: records[slot.name] for slot in slots_of(records)}
    numbers = np.empty((len(attributes), len(records)), np.int64)
    for row, attribute in zip(numbers, attributes, strict=True):
        if (names := slots.get(attribute.name)) is None:
            row[:] = _number_of(database, attribute)
        else:
            known = {name: _number_of(database, Attribute(name)) for name in names.drop_nulls().unique()}
            row[:] = names.replace_strict(known, default=0, return_dtype=pl.Int64).to_numpy()
    return numbers


def _number_of(database: sqlite3.Connection, attribute: Attribute) -> int:
    json = msgspec.json.encode(attribute)
    found = database.execute("SELECT id FROM attributes WHERE json = ?", [json]).fetchone()
    return int(
        found[0] if found else database.execute("INSERT INTO attributes VALUES (NULL, ?)", [json]).lastrowid or 0
    )
