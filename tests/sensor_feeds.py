"""Small sensor feeds, and a pipeline to run them through."""

import itertools
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from consumers.specs import stage_specs
from stream_detector.bus.driver import Driver
from stream_detector.core.codec import decode, encode
from stream_detector.core.records import TIME_TYPE, Attribute, Records, Reject, StageNote
from stream_detector.core.stage import Alert, Labels
from stream_detector.feeds.sensors import SENSORS
from stream_detector.feeds.table import TABLE
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings

START = datetime(2026, 1, 1, tzinfo=UTC)
HOUR = 3600


class Results(NamedTuple):
    table: pl.DataFrame
    events: list[dict]
    rejects: list[Reject]
    notes: list[str]

    @property
    def outliers(self):
        return self.table.filter(label="outlier")["row"].to_list()

    @property
    def incidents(self):
        """The last event of each."""
        return list({event["id"]: event for event in self.events}.values())

    def at(self, row):
        return [incident for incident in self.incidents if incident["first_row"] <= row <= incident["last_row"]]


def after(seconds):
    return START + timedelta(seconds=seconds)


def feed(values, *, every=1, seconds=None, entity="s", attributes=()):
    """`values` is one series, named x, or several by name. With no entity it is a plain table."""
    columns = values if isinstance(values, dict) else {"x": values}
    table = pl.DataFrame(
        [pl.Series(name, np.array(column, float), nan_to_null=True) for name, column in columns.items()]
    )
    described = {attribute.name: attribute for attribute in attributes}
    attributes = tuple(described.get(name, Attribute(name)) for name in columns)
    if every:
        seconds = np.arange(len(table)) * every if seconds is None else np.asarray(seconds)
        table.insert_column(
            0, pl.Series("time", ((START.timestamp() + seconds) * 1e6).astype(np.int64)).cast(TIME_TYPE)
        )
    if entity is None:
        return Records(TABLE, table, attributes)
    names = [entity] * len(table) if isinstance(entity, str) else entity
    return Records(SENSORS, table.insert_column(0, pl.Series("entity", names, pl.String)), attributes)


def merged(*feeds):
    return replace(feeds[0], table=pl.concat(each.table for each in feeds).sort("time", maintain_order=True))


def pieces(records, *cuts):
    """Each has only the attributes for which it has values, as a batch of messages would."""
    for start, end in itertools.pairwise([0, *sorted(cuts), len(records)]):
        table = records.table[start:end]
        absent = {each.name for each in records.attributes if not table[each.name].count()}
        attributes = tuple(each for each in records.attributes if each.name not in absent)
        yield Records(records.feed, table.drop(absent) if table.width > len(absent) else table, attributes)


def normal(count, seed=0):
    return np.random.default_rng(seed).normal(50, 2, count)


def weather(hours, seed=0):
    """A temperature at the given hours: a daily cycle, slow swings and a little noise."""
    hours, random = np.asarray(hours), np.random.default_rng(seed)
    swings = sum(np.sin(2 * np.pi * (hours / period + random.random())) for period in (53, 97, 211))
    return (15 + 5 * np.sin(2 * np.pi * hours / 24) + swings + random.normal(0, 0.3, len(hours))).round(1)


def run(*frames, restarts=False, window=16_384, false_alarm_rate=0.002, **alerts):
    detector = DetectorSettings(window=window, false_alarm_rate=false_alarm_rate)
    specs = stage_specs(
        detector, ReadSettings(), PipelineSettings(groups=1, label_normal=True), AlertSettings(**alerts)
    )
    driver, payloads = Driver(specs.values(), 1), []
    for frame in frames:
        payloads += [payload for _, payload in driver.send(frame)]
        if restarts:
            stopped, driver = driver, Driver(specs.values(), 1)
            for (spec, old), (_, new) in zip(stopped.tasks, driver.tasks, strict=True):
                new.restore(decode(encode(old.snapshot()), spec.state_type))
    table = pl.concat((each.table for each in payloads if isinstance(each, Labels)), how="diagonal_relaxed")
    events = [each.message() for each in payloads if isinstance(each, Alert)]
    notes = [each.text for each in payloads if isinstance(each, StageNote)]
    return Results(table, events, [each for each in payloads if isinstance(each, Reject)], notes)
