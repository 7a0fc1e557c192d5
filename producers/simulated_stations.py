"""Made-up weather stations with hourly readings and sensor faults, for demonstrations and tests."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_detector.core.arrays import Floats
from stream_detector.core.records import ENTITY, TIME, Attribute, Records
from stream_detector.feeds.sensors import SENSORS

ATTRIBUTES = (
    Attribute("air_temperature", "°C", (-95.0, 62.0)),
    Attribute("dew_point", "°C", (-100.0, 40.0)),
    Attribute("pressure", "hPa", (846.0, 1100.0)),
    Attribute("wind_speed", "m/s", (0.0, 120.0)),
)
FAULT_HOURS = {"spike": 1, "stuck": 18, "offset": 12, "noise": 10, "wrong units": 8, "drift": 20}
_SITES = (
    ("Alder Point", 47.9, -124.4),
    ("Basalt Flats", 43.6, -118.9),
    ("Cedar Ridge", 39.7, -105.6),
    ("Dune Harbor", 43.9, -86.4),
    ("Egret Bay", 29.3, -89.9),
    ("Fox Hollow", 37.2, -93.3),
    ("Granite Head", 44.1, -68.6),
    ("Heron Key", 25.1, -80.6),
    ("Ironwood Mesa", 33.1, -111.6),
    ("Juniper Gap", 36.1, -81.8),
    ("Kestrel Plain", 46.8, -100.8),
    ("Laurel Cove", 36.6, -121.9),
)
_WAVES = 12  # Weather is a sum of slow waves, so that any day can be made without the days before it.


class InjectedFault(NamedTuple):
    """A fault that was written into the readings."""

    entity: str
    attribute: str
    kind: str
    start: datetime
    hours: int


@dataclass(frozen=True)
class SimulatedStations:
    """A seeded feed. The same fields give the same readings."""

    stations: int = len(_SITES)
    seed: int = 0
    start: datetime = datetime(2026, 1, 1, tzinfo=UTC)
    clean_days: int = 14  # Faults begin after these.
    fault_rate: float = 0.04  # A station's chance of a fault each day.

    def batches(self, days: int | None = None) -> Iterator[Records]:
        """One batch a day, without end unless `days` is given."""
        return map(self.day, itertools.islice(itertools.count(), days))

    def day(self, day: int) -> Records:
        """Every station's 24 readings, in time order, with the day's faults written in."""
        sites = self._sites()
        values = self._weather(day, sites)
        for station, attribute, kind, hour in self._draw_faults(day):
            _damage(values[hour : hour + FAULT_HOURS[kind], station, attribute], kind)
        midnight = self.start + timedelta(days=day)
        times = pl.datetime_range(midnight, midnight + timedelta(hours=23), "1h", time_zone="UTC", eager=True)
        readings = pl.DataFrame(values.reshape(-1, len(ATTRIBUTES)).round(1), [each.name for each in ATTRIBUTES])
        table = times.alias(TIME).to_frame().join(sites, how="cross", maintain_order="left_right").hstack(readings)
        return Records(SENSORS, table.select(ENTITY, pl.exclude(ENTITY)), ATTRIBUTES)

    def faults(self, days: int) -> list[InjectedFault]:
        """The faults in the first `days` batches."""
        names = self._sites()[ENTITY]
        return [
            InjectedFault(names[station], ATTRIBUTES[attribute].name, kind, start, FAULT_HOURS[kind])
            for day in range(days)
            for station, attribute, kind, hour in self._draw_faults(day)
            for start in [self.start + timedelta(days=day, hours=hour)]
        ]

    def _sites(self) -> pl.DataFrame:
        lap, index = np.divmod(np.arange(self.stations), len(_SITES))
        named = pl.DataFrame(_SITES, [ENTITY, "latitude", "longitude"], orient="row")[index]
        moved = np.random.default_rng([self.seed, 0]).uniform(-2, 2, (self.stations, 2)) * (lap[:, None] > 0)
        suffix = pl.Series(lap + 1).cast(pl.String)
        return named.with_columns(
            pl.when(pl.Series(lap > 0)).then(pl.col(ENTITY) + " " + suffix).otherwise(ENTITY),
            (pl.col("latitude") + moved[:, 0]).round(2),
            (pl.col("longitude") + moved[:, 1]).round(2),
        )

    def _weather(self, day: int, sites: pl.DataFrame) -> Floats:
        """Clean values by hour, station and attribute."""
        climate = np.random.default_rng([self.seed, 1])
        shape = (self.stations, len(ATTRIBUTES), _WAVES)
        periods, phases = 20 * 20 ** climate.random(shape), climate.uniform(0, 2 * np.pi, shape)
        hours = 24 * day + np.arange(24)
        waves = np.sin(2 * np.pi * hours[:, None, None, None] / periods + phases) * np.sqrt(periods / 100 / _WAVES)
        warmth, dryness, front, breeze = np.moveaxis(waves.sum(axis=-1), -1, 0)
        sun = np.cos(2 * np.pi * (self.start.hour + hours[:, None] + sites["longitude"].to_numpy() / 15 - 15) / 24)
        air = 42 - 0.7 * sites["latitude"].to_numpy() + 3 * warmth
        values = np.stack([air + 4 * sun, air - 8 - 1.5 * dryness, 1014 + 6 * front, 5 + 1.5 * breeze + sun], axis=-1)
        values += np.random.default_rng([self.seed, 2, day]).normal(0, (0.3, 0.3, 0.15, 0.6), values.shape)
        values[..., 3] = np.abs(values[..., 3])
        return values

    def _draw_faults(self, day: int) -> Iterator[tuple[int, int, str, int]]:
        """The station, attribute, kind and first hour of each fault. None crosses midnight."""
        if day < self.clean_days:
            return
        rng = np.random.default_rng([self.seed, 3, day])
        for station in np.flatnonzero(rng.random(self.stations) < self.fault_rate):
            kind = str(rng.choice(list(FAULT_HOURS)))
            choices = {"spike": len(ATTRIBUTES), "wrong units": 1}.get(kind, 3)
            yield int(station), int(rng.integers(choices)), kind, int(rng.integers(25 - FAULT_HOURS[kind]))


def _damage(values: Floats, kind: str) -> None:
    match kind:
        case "spike" | "offset":
            values += 14
        case "stuck":
            values[:] = values[0]
        case "noise":
            values += 7 * np.sin(2.4 * np.arange(1, len(values) + 1) ** 2)
        case "wrong units":
            values[:] = values * 1.8 + 32
        case "drift":
            values -= np.linspace(0, 30, len(values))
