"""Each station's state, place and latest readings, as series."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from stream_detector.alerts.tracker import SILENCE, TrackerState
from stream_detector.core.arrays import Floats
from stream_detector.core.entities import entities
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.cardinality import Seats, label
from stream_detector.core.metrics.samples import Metric, Sample
from stream_detector.core.stage import Judged
from stream_detector.feeds.incident_metrics import station_label

MOST_STATIONS = MOST_READINGS = 5000
STATES = {-1: "warming", 0: "well", 1: "info", 2: "warning", 3: "critical", 4: "silent"}
_WARMING, _WELL, _WARNING, _SILENT = -1, 0, 2, 4
_TURNOVER = 500
_MOST_ATTRIBUTES = 20  # Of one station.
_BACKLOG_ROWS = 50_000  # Only the latest reading is shown, so a fast feed's older batches are never looked at.
_PLACE = {"latitude": catalogue.STATION_LATITUDE, "longitude": catalogue.STATION_LONGITUDE}
_READING = catalogue.READING.name, catalogue.READING_LOW.name, catalogue.READING_HIGH.name


@dataclass
class _Station:
    shard: int
    warming: bool = False  # Whether its records have come, but none with a score.
    numbers: dict[Metric, float] = field(default_factory=dict)
    readings: dict[str, list[float]] = field(default_factory=dict)


class StationBoard:
    """A station in trouble takes the seat of one that is well."""

    def __init__(self) -> None:
        self._seats = Seats[str](MOST_STATIONS, _TURNOVER)
        self._reading_seats = Seats[tuple[str, str]](MOST_READINGS, _TURNOVER)
        self._stations: dict[str, _Station] = {}
        self._backlogs: dict[int, deque[Judged]] = {}
        self._rows: dict[int, int] = {}
        self._shards: set[int] = set()

    def add(self, shard: int, batch: Judged) -> None:
        if not batch.findings:
            return
        backlog = self._backlogs.setdefault(shard, deque())
        backlog.append(batch)
        self._rows[shard] = self._rows.get(shard, 0) + len(batch.records)
        while self._rows[shard] - len(backlog[0].records) >= _BACKLOG_ROWS:
            self._rows[shard] -= len(backlog.popleft().records)

    def samples(self, trackers: Mapping[int, TrackerState]) -> Iterator[Sample]:
        troubles = self._seat_troubled(trackers)
        for shard, backlog in self._backlogs.items():
            self._read(shard, backlog, troubles)
        self._backlogs, self._rows = {}, {}
        self._stations = {
            name: station
            for name, station in self._stations.items()
            if name in self._seats and station.shard in trackers
        }
        for name, station in self._stations.items():  # Thousands of times, so each set of labels is made once.
            labels, state = {"station": name}, troubles.get(name, _WARMING if station.warming else _WELL)
            yield Sample(catalogue.STATION_STATE.name, labels, state)
            for metric, value in station.numbers.items():
                yield Sample(metric.name, labels, value)
            for attribute, values in list(station.readings.items()):
                if (name, attribute) in self._reading_seats:
                    labels = {"station": name, "attribute": attribute}
                    yield from map(Sample, _READING, (labels, labels, labels), values)
                else:
                    del station.readings[attribute]
        known = sum(len(tracker.slots) for tracker in trackers.values())
        yield catalogue.UNLISTED.sample(max(known - len(self._stations), 0))

    def _seat_troubled(self, trackers: Mapping[int, TrackerState]) -> dict[str, int]:
        """Give the state of each station with an open incident. For a shard that is new here, seat the others too."""
        found = [
            (_SILENT if name == SILENCE else incident.severity + 1, shard, incident.entity)
            for shard, tracker in trackers.items()
            for name, incidents in tracker.open.items()
            for incident in incidents.values()
        ]
        troubles: dict[str, int] = {}
        for state, shard, entity in sorted(found, reverse=True)[:MOST_STATIONS]:
            name = station_label(entity)
            if self._seat(name, shard, urgent=state >= _WARNING):
                troubles.setdefault(name, state)
        for shard in trackers.keys() - self._shards:
            for entity, _ in trackers[shard].slots[-MOST_STATIONS:]:
                self._seat(station_label(entity), shard)
        self._shards = set(trackers)
        return troubles

    def _seat(self, name: str, shard: int, *, urgent: bool = False) -> _Station | None:
        if not self._seats.admit(name, urgent=urgent):
            return None
        return self._stations.get(name) or self._stations.setdefault(name, _Station(shard))

    def _read(self, shard: int, batches: deque[Judged], troubles: Mapping[str, int]) -> None:
        names = pl.concat(entities(batch.records.table) for batch in batches)
        stations = {}
        for entity in names.unique(maintain_order=True).tail(2 * MOST_STATIONS):
            if station := self._seat(name := station_label(entity), shard):
                stations[entity] = name, station
        seated = list(stations.values())
        places = names.cast(pl.Enum(list(stations)), strict=False).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()

        def latest(values: Floats) -> Iterator[tuple[str, _Station, int]]:
            """Each station's last row that has a value."""
            last, rows = np.full(len(seated) + 1, -1), np.flatnonzero(~np.isnan(values))
            np.maximum.at(last, places[rows], rows)
            return ((*each, row) for each, row in zip(seated, last.tolist(), strict=False) if row >= 0)

        numbers = {metric: _column(batches, name) for name, metric in _PLACE.items()}
        numbers[catalogue.STATION_SCORE] = np.concatenate([batch.scores for batch in batches])
        for metric, values in numbers.items():
            for _, station, row in latest(values):
                station.numbers[metric] = values.item(row)
        for _, station in seated:
            station.warming = catalogue.STATION_SCORE not in station.numbers
        for attribute, reading in _readings(batches):
            for name, station, row in latest(reading[0]):
                if self._reading_seats.admit((name, attribute), urgent=troubles.get(name, _WELL) >= _WARNING):
                    station.readings[attribute] = reading[:, row].tolist()


def _column(batches: deque[Judged], name: str) -> Floats:
    tables = (batch.records.table for batch in batches)
    return np.concatenate(
        [
            table[name].cast(pl.Float64, strict=False).to_numpy() if name in table else np.full(len(table), np.nan)
            for table in tables
        ]
    )


def _readings(batches: deque[Judged]) -> Iterator[tuple[str, Floats]]:
    """Each attribute's values, usual lows and usual highs, as three rows."""
    newest = batches[-1].findings
    for name in newest.names[:_MOST_ATTRIBUTES] if newest else ():
        ranges = [_usual_range(batch, name) for batch in batches]
        yield label(name), np.vstack([_column(batches, name), np.concatenate(ranges, axis=1)])


def _usual_range(batch: Judged, name: str) -> Floats:
    if batch.findings and name in batch.findings.names:
        row = batch.findings.names.index(name)
        return np.stack([batch.findings.low[row], batch.findings.high[row]])
    return np.full((2, len(batch.records)), np.nan)
