"""Each station's state, coordinates and latest readings, as series."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from stream_detector.alerts.incident import IncidentType
from stream_detector.core.arrays import Floats
from stream_detector.core.columns import nulls
from stream_detector.core.entities import entities
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.cardinality import CardinalityLimit, label
from stream_detector.core.metrics.samples import Metric, Sample
from stream_detector.core.packed import slots_of
from stream_detector.feeds.base import Judgement
from stream_detector.feeds.incidents.tracker import TrackerState

MOST_STATIONS = MOST_READINGS = 5000
STATES = {-1: "warming", 0: "well", 1: "info", 2: "warning", 3: "critical", 4: "silent"}
_WARMING, _WELL, _WARNING, _SILENT = -1, 0, 2, 4
WHOLE_FEED = "(feed)"
_TURNOVER = 500
_MOST_ATTRIBUTES = 20  # Of one station.
_BACKLOG_ROWS = 50_000  # Only the latest reading is shown, so a fast feed's older batches are never looked at.
_COORDINATES = {"latitude": catalogue.STATION_LATITUDE, "longitude": catalogue.STATION_LONGITUDE}
_READING = catalogue.READING.name, catalogue.READING_LOW.name, catalogue.READING_HIGH.name


@dataclass
class _ListedStation:
    shard: int
    warming: bool = False  # Whether its records have come, but none with a score.
    numbers: dict[Metric, float] = field(default_factory=dict)
    readings: dict[str, list[float]] = field(default_factory=dict)


def station_label(entity: str | None) -> str:
    return label(entity) if entity else WHOLE_FEED


class StationSeries:
    """Keeps series for a limited number of stations. One in trouble takes the place of one that is well."""

    def __init__(self) -> None:
        self._limit = CardinalityLimit[str](MOST_STATIONS, _TURNOVER)
        self._reading_limit = CardinalityLimit[tuple[str, str]](MOST_READINGS, _TURNOVER)
        self._stations: dict[str, _ListedStation] = {}
        self._backlogs: dict[int, deque[Judgement]] = {}
        self._rows: dict[int, int] = {}
        self._shards: set[int] = set()

    def __len__(self) -> int:
        return len(self._stations)

    def add(self, shard: int, batch: Judgement) -> None:
        backlog = self._backlogs.setdefault(shard, deque())
        backlog.append(batch)
        self._rows[shard] = self._rows.get(shard, 0) + len(batch.records)
        while self._rows[shard] - len(backlog[0].records) >= _BACKLOG_ROWS:
            self._rows[shard] -= len(backlog.popleft().records)

    def samples(self, trackers: Mapping[int, TrackerState]) -> Iterator[Sample]:
        troubles = self._list_troubled(trackers)
        for shard, backlog in self._backlogs.items():
            self._read(shard, backlog, troubles)
        self._backlogs, self._rows = {}, {}
        self._stations = {
            name: station
            for name, station in self._stations.items()
            if name in self._limit and station.shard in trackers
        }
        for name, station in self._stations.items():  # Thousands of times, so each set of labels is made once.
            labels, state = {"station": name}, troubles.get(name, _WARMING if station.warming else _WELL)
            yield Sample(catalogue.STATION_STATE.name, labels, state)
            for metric, value in station.numbers.items():
                yield Sample(metric.name, labels, value)
            for attribute, values in list(station.readings.items()):
                if (name, attribute) in self._reading_limit:
                    labels = {"station": name, "attribute": attribute}
                    yield from map(Sample, _READING, (labels, labels, labels), values)
                else:
                    del station.readings[attribute]

    def _list_troubled(self, trackers: Mapping[int, TrackerState]) -> dict[str, int]:
        """Give the state of each station with an open incident. For a shard that is new here, list the others too."""
        found = [
            (_SILENT if incident.type == IncidentType.SILENCE else incident.severity + 1, shard, incident.entity)
            for shard, tracker in trackers.items()
            for incident in tracker.incidents()
        ]
        troubles: dict[str, int] = {}
        for state, shard, entity in sorted(found, reverse=True)[:MOST_STATIONS]:
            name = station_label(entity)
            if self._listed(name, shard, urgent=state >= _WARNING):
                troubles.setdefault(name, state)
        for shard in trackers.keys() - self._shards:
            for entity, _ in trackers[shard].slots[-MOST_STATIONS:]:
                self._listed(station_label(entity), shard)
        self._shards = set(trackers)
        return troubles

    def _listed(self, name: str, shard: int, *, urgent: bool = False) -> _ListedStation | None:
        if not self._limit.admit(name, urgent=urgent):
            return None
        return self._stations.get(name) or self._stations.setdefault(name, _ListedStation(shard))

    def _read(self, shard: int, batches: deque[Judgement], troubles: Mapping[str, int]) -> None:
        names = pl.concat(entities(batch.records.table) for batch in batches)
        stations = {}
        for entity in names.unique(maintain_order=True).tail(2 * MOST_STATIONS):
            if station := self._listed(name := station_label(entity), shard):
                stations[entity] = name, station
        listed = list(stations.values())
        indices = (
            names.cast(pl.Enum(list(stations)), strict=False).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        )

        def latest(values: Floats) -> Iterator[tuple[str, _ListedStation, int]]:
            """Yield each station's last row that has a value."""
            last, rows = np.full(len(listed) + 1, -1), np.flatnonzero(~np.isnan(values))
            np.maximum.at(last, indices[rows], rows)
            return ((*each, row) for each, row in zip(listed, last.tolist(), strict=False) if row >= 0)

        numbers = {metric: _column(batches, name) for name, metric in _COORDINATES.items()}
        numbers[catalogue.STATION_SCORE] = np.concatenate([batch.verdicts.score for batch in batches])
        for metric, values in numbers.items():
            for _, station, row in latest(values):
                station.numbers[metric] = values.item(row)
        for _, station in listed:
            station.warming = catalogue.STATION_SCORE not in station.numbers
        for names_by_row, reading in _readings(batches):
            for name, station, row in latest(reading[0]):
                attribute = names_by_row(row)
                if self._reading_limit.admit((name, attribute), urgent=troubles.get(name, _WELL) >= _WARNING):
                    station.readings[attribute] = reading[:, row].tolist()


def _column(batches: deque[Judgement], name: str) -> Floats:
    tables = (batch.records.table for batch in batches)
    return np.concatenate(
        [
            table[name].cast(pl.Float64, strict=False).to_numpy() if name in table else np.full(len(table), np.nan)
            for table in tables
        ]
    )


def _readings(batches: deque[Judgement]) -> Iterator[tuple[Callable[[int], str], Floats]]:
    """Yield each attribute's values, usual lows and usual highs as three rows, after what names it in a given row."""
    slots = {slot.value: slot.name for slot in slots_of(batches[-1].records.table)}
    for name in list(batches[-1].usual_ranges())[:_MOST_ATTRIBUTES]:
        ranges = [batch.usual_ranges().get(name, np.full((2, len(batch.records)), np.nan))[:2] for batch in batches]
        yield (
            _namer(batches, name, slots.get(name)),
            np.vstack([_column(batches, name), np.concatenate(ranges, axis=1)]),
        )


def _namer(batches: deque[Judgement], column: str, slot: str | None) -> Callable[[int], str]:
    if slot is None:
        shown = label(column)
        return lambda _: shown
    tables = (batch.records.table for batch in batches)
    names = pl.concat(each.get_column(slot, default=nulls(len(each))) for each in tables)
    return lambda row: label(names[row])
