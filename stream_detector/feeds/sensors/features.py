"""Sensor features: for each attribute, how strange a reading is for its own entity."""

import math

import numpy as np
import polars as pl
from msgspec import Struct

from stream_detector.core.arrays import Floats
from stream_detector.core.entities import Roster, microseconds
from stream_detector.core.records import Attribute, Records
from stream_detector.feeds.base import Featured, Findings
from stream_detector.feeds.sensors.checks import FINDINGS, HIGH, JUMP, KIND, LOW, STRANGENESS, USUAL, judge
from stream_detector.feeds.sensors.series import LOOK, SENSOR, TRACK, Table
from stream_detector.fnrof.preprocessor import MOST_ATTRIBUTES

# This strain makes an outlier without the detector, whose cuts one broken sensor would otherwise widen for all.
_DECISIVE = 2.0
_DECISIVE_JUMP = 12.0  # A lone jump needs more: some feeds have long tails, which the detector must see to allow for.
_TRACKS_AN_ENTITY = 16
_MOST_CELLS = 2**20  # Attributes times records, judged at a time.
_LARGEST = 1e100  # No sensor means a greater value, and its square would overflow.


class SensorState(Struct, frozen=True, tag="sensors"):
    names: tuple[str, ...]
    capacity: int
    slots: list[tuple[str, int]]
    evicted: int
    tracks: Floats  # By slot, attribute and field.


class SensorFeatures:
    """One column an attribute, under the attribute's name."""

    def __init__(self, max_entities: int, false_alarm_rate: float) -> None:
        self._max_entities, self._false_alarm_rate = max_entities, false_alarm_rate
        self.roster = Roster(max_entities)
        self._names: tuple[str, ...] = ()
        self._tracks = np.zeros((0, 0, TRACK.itemsize // 8))
        self.crowded_out: set[str] = set()  # Attributes whose values found no room, until the caller clears it.

    def compute(self, records: Records) -> Featured:
        """Only the batch's own attributes come out, so that memory follows its size and not all that is known."""
        given = {attribute.name: attribute for attribute in records.attributes}
        rows = max(_MOST_CELLS // (len(self._names) + len(given) + 1), 1)
        parts = [self._find(part, given) for part in records.table.iter_slices(rows)]
        names = tuple(name for name in self._names if name in given)
        out, done = np.full((len(FINDINGS), len(names), len(records)), np.nan), 0
        for part in parts:  # Later parts may have more attributes, which come last.
            out[:, : part.shape[1], done : done + part.shape[2]] = part
            done += part.shape[2]
        strangeness = out[STRANGENESS]
        decisive = np.where(out[KIND] == JUMP, _DECISIVE_JUMP, _DECISIVE)
        decided = np.logical_or.reduce(strain_of(strangeness, self._false_alarm_rate) >= decisive)
        return Featured(names, _stretched(strangeness), decided, Findings(names, *out))

    def _find(self, table: pl.DataFrame, given: dict[str, Attribute]) -> Floats:
        known = set(self._names)
        arrivals = self._arrivals(table.select(name for name in given if name not in known))
        names = (*self._names, *(name for _, name in arrivals))
        values = np.full((len(names), len(table)), np.nan)
        for row, name in zip(values, names, strict=True):
            if name in given:
                row[:] = table[name].to_numpy()
        sensors = np.array([_sensor(given.get(name, Attribute(name))) for name in names], SENSOR)
        out, done = np.full((len(FINDINGS), *values.shape), np.nan), 0
        for start, name in arrivals:
            if len(self._names) == self._tracks.shape[1]:
                self._judge(table[done:start], done, sensors, values, out)
                self._widen()
                done = start
            self._names += (name,)
        self._judge(table[done:], done, sensors, values, out)
        _confine(out[LOW], out[HIGH], sensors)
        return out if given.keys() >= set(names) else out.compress([name in given for name in names], axis=1)

    def snapshot(self) -> SensorState:
        roster = self.roster
        slots = list(roster.slots.items())
        return SensorState(self._names, roster.capacity, slots, roster.evicted, self._tracks[: len(slots)])

    def restore(self, state: SensorState) -> None:
        self.roster = Roster(state.capacity, state.slots, state.evicted)
        self._names, self._tracks = state.names, state.tracks

    def _arrivals(self, new: pl.DataFrame) -> list[tuple[int, str]]:
        """Attributes join in the order of their first values, which is the same however the records are batched."""
        starts = sorted((column.is_not_null().arg_max() or 0, column.name) for column in new if column.count())
        room = MOST_ATTRIBUTES - len(self._names)
        self.crowded_out.update(name for _, name in starts[room:])
        return starts[:room]

    def _judge(self, part: pl.DataFrame, start: int, sensors: Table, values: Floats, out: Floats) -> None:
        slots, first = self.roster.admit(part)
        self._tracks = self.roster.with_room(self._tracks)
        tracks, looks = self._tracks.view(TRACK).reshape(self._tracks.shape[:2]), np.zeros(len(self._names), LOOK)
        judge(tracks, sensors, looks, start, slots, first, microseconds(part), values, out)

    def _widen(self) -> None:
        """Past a width, more attributes mean fewer entities, so that memory stays bounded."""
        width = len(self._names)
        wider = width + 1 if width < _TRACKS_AN_ENTITY else 2 * width
        kept = self.roster.shrink(min(self._max_entities, max(self._max_entities * _TRACKS_AN_ENTITY // wider, 256)))
        self._tracks = np.pad(self._tracks[kept], ((0, 0), (0, wider - width), (0, 0)))


def strain_of(strangeness: Floats, false_alarm_rate: float) -> Floats:
    """0 at the edge of the usual range, and 1 at the fixed cut, which gives that rate on real weather stations."""
    return (strangeness / USUAL - 1) * math.pow(false_alarm_rate / 0.002, 0.4)


def _stretched(strangeness: Floats) -> Floats:
    """One row a record. A station's tails fall faster than the detector's fit to their bulk supposes.

    The stretch that makes up for it fades as attributes multiply, since each has less of the false alarms to spend.
    """
    features = strangeness.T.copy()
    beyond = records, _ = np.nonzero(features > USUAL)
    features[beyond] *= (features[beyond] / USUAL) ** (4 / np.maximum(np.isfinite(strangeness).sum(axis=0)[records], 8))
    return features


def _sensor(attribute: Attribute) -> tuple[float, float, bool]:
    return *(attribute.limits or (-_LARGEST, _LARGEST)), attribute.circular


def _confine(lows: Floats, highs: Floats, sensors: Table) -> None:
    """Keep usual ranges to possible values. That of an angle runs clockwise from low to high."""
    for low, high, (least, greatest, circular) in zip(lows, highs, sensors.tolist(), strict=True):
        if circular:
            whole = high - low >= 360
            low[:], high[:] = np.where(whole, 0, low % 360), np.where(whole, 360, high % 360)
        else:
            low.clip(least, greatest, out=low)
            high.clip(least, greatest, out=high)
