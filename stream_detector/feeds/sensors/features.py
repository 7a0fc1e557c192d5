"""Sensor features: for each attribute, a reading's z-score within its own entity's series."""

import numpy as np
import polars as pl
from msgspec import Struct

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Floats, Structured
from stream_detector.core.entities import EntityIndex, microseconds
from stream_detector.core.records import Attribute, Records
from stream_detector.feeds.base import EntityCounts, Extraction, Extractor
from stream_detector.feeds.sensors.model.basics import USUAL
from stream_detector.feeds.sensors.reading import FINDING, READING
from stream_detector.feeds.sensors.scoring import LIMITS, SERIES, Batch, score_batch
from stream_detector.feeds.sensors.verdicts import Findings, exceedance_of
from stream_detector.fnrof.preprocessor import MOST_ATTRIBUTES

# This exceedance makes an outlier without the detector, whose cuts one broken sensor would otherwise widen for all.
_DECISIVE = 2.0
_DECISIVE_JUMP = 12.0  # A lone jump needs more: some feeds have long tails, which the detector must see to allow for.
_SERIES_AN_ENTITY = 16
_MOST_CELLS = 2**20  # Attributes times records, scored at a time.
_LARGEST = 1e100  # No sensor means a greater value, and its square would overflow.


class SensorState(Struct, frozen=True):
    names: tuple[str, ...]
    capacity: int
    slots: list[tuple[str, int]]
    evicted: int
    series: Structured  # By slot and attribute.


class SensorExtractor(Extractor):
    """Makes one feature of each attribute, under the attribute's name."""

    state_type = SensorState

    def __init__(self, max_entities: int, false_alarm_rate: float) -> None:
        self._max_entities, self._false_alarm_rate = max_entities, false_alarm_rate
        self._entities = EntityIndex(max_entities)
        self._names: tuple[str, ...] = ()
        self._series = SERIES.new((0, 0))

    def extract(self, records: Records) -> Extraction:
        """Score a batch. Only its own attributes come out, so that memory follows its size."""
        given, unscored = {attribute.name: attribute for attribute in records.attributes}, set[str]()
        rows = max(_MOST_CELLS // (len(self._names) + len(given) + 1), 1)
        parts = [self._find(part, given, unscored) for part in records.table.iter_slices(rows)]
        names = tuple(name for name in self._names if name in given)
        found = parts[0]
        if len(parts) > 1:
            found, done = FINDING.new((len(names), len(records))), 0
            for part in parts:  # Later parts may have more attributes, which come last.
                found[: len(part), done : done + part.shape[1]] = part
                done += part.shape[1]
        z_scores = found["z_score"].copy()
        decisive = np.where(found["kind"] == FaultKind.JUMP.value, _DECISIVE_JUMP, _DECISIVE)
        decided = np.logical_or.reduce(exceedance_of(z_scores, self._false_alarm_rate) >= decisive)
        return Extraction(records, names, _stretched(z_scores), Findings(names, found, decided), decided, unscored)

    def entity_counts(self) -> EntityCounts:
        return EntityCounts(len(self._entities.slots), self._entities.evicted)

    def snapshot(self) -> SensorState:
        entities = self._entities
        slots = list(entities.slots.items())
        return SensorState(self._names, entities.capacity, slots, entities.evicted, self._series[: len(slots)])

    def restore(self, state: SensorState) -> None:
        self._entities = EntityIndex(state.capacity, state.slots, state.evicted)
        self._names, self._series = state.names, SERIES.adopt(state.series)

    def _find(self, table: pl.DataFrame, given: dict[str, Attribute], unscored: set[str]) -> Structured:
        known = set(self._names)
        arrivals = _arrivals(table.select(name for name in given if name not in known))
        room = MOST_ATTRIBUTES - len(self._names)
        unscored.update(name for _, name in arrivals[room:])
        names = (*self._names, *(name for _, name in arrivals[:room]))
        values = np.full((len(names), len(table)), np.nan)
        for row, name in zip(values, names, strict=True):
            if name in given:
                row[:] = table[name].to_numpy()
        limits = np.array([_limits(given.get(name, Attribute(name))) for name in names], LIMITS.dtype)
        parts, done = [], 0
        for start, name in arrivals[:room]:
            if len(self._names) == self._series.shape[1]:
                parts.append(self._score(table[done:start], values[:, done:start], limits))
                self._widen()
                done = start
            self._names += (name,)
        parts.append(self._score(table[done:], values[:, done:], limits))
        found = np.concatenate(parts, axis=1, dtype=FINDING.dtype) if len(parts) > 1 else parts[0]
        _confine(found, limits)
        return found if given.keys() >= set(names) else found.compress([name in given for name in names], axis=0)

    def _score(self, table: pl.DataFrame, values: Floats, limits: Structured) -> Structured:
        slots, first = self._entities.admit(table)
        self._series, found = self._entities.with_room(self._series), FINDING.new(values.shape)
        batch = Batch(slots, first, microseconds(table), np.ascontiguousarray(values), limits)
        score_batch(self._series, batch, READING.new(len(self._names)), found)
        return found

    def _widen(self) -> None:
        """Make room for another attribute. Past a width, more of them mean fewer entities, to bound memory."""
        width = len(self._names)
        wider = width + 1 if width < _SERIES_AN_ENTITY else 2 * width
        most = min(self._max_entities, max(self._max_entities * _SERIES_AN_ENTITY // wider, 256))
        kept = self._series[self._entities.shrink(most)]
        self._series = np.zeros((len(kept), wider), SERIES.dtype)
        self._series[:, :width] = kept


def _arrivals(new: pl.DataFrame) -> list[tuple[int, str]]:
    """Order new attributes by the row of their first value, which is the same however the records are batched."""
    return sorted((column.is_not_null().arg_max() or 0, column.name) for column in new if column.count())


def _stretched(z_scores: Floats) -> Floats:
    """Give one row a record, with the tails stretched: a station's fall faster than the detector's fit supposes.

    The stretch fades as attributes multiply, since each has less of the false alarms to spend.
    """
    features = z_scores.T.copy()
    beyond = records, _ = np.nonzero(features > USUAL)
    features[beyond] *= (features[beyond] / USUAL) ** (4 / np.maximum(np.isfinite(z_scores).sum(axis=0)[records], 8))
    return features


def _limits(attribute: Attribute) -> tuple[float, float, bool]:
    return *(attribute.limits or (-_LARGEST, _LARGEST)), attribute.circular


def _confine(found: Structured, limits: Structured) -> None:
    """Keep usual ranges to possible values. That of an angle runs clockwise from low to high."""
    for low, high, (least, greatest, circular) in zip(found["low"], found["high"], limits.tolist(), strict=True):
        if circular:
            whole = high - low >= 360
            low[:], high[:] = np.where(whole, 0, low % 360), np.where(whole, 360, high % 360)
        else:
            low.clip(least, greatest, out=low)
            high.clip(least, greatest, out=high)
