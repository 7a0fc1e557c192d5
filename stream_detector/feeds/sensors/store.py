"""Keeps the arrays of `pools` and the names that belong to their rows, and grows them as a feed needs."""

from collections.abc import Callable, Iterable

import numpy as np
import polars as pl
from msgspec import Struct

from stream_detector.core.arrays import Bools, Ints, Ints32, Structured
from stream_detector.core.entities import numbered
from stream_detector.core.state import Fields
from stream_detector.feeds.sensors.membership import Tables
from stream_detector.feeds.sensors.neighbours.search import DIRECTORY_SIZE
from stream_detector.feeds.sensors.pools import ATTRIBUTE, BLOCKS, ENTITY, USAGE, Pool, Pools


class SensorState(Struct, frozen=True):
    usage: Structured
    entity_names: list[str | None]  # By row.
    entities: Structured
    attribute_names: list[str | None]
    attributes: Structured
    pools: dict[str, Structured]
    directory: Ints32 | None = None


class NamedRows:
    """An array with a row for each name. Row 0 has none."""

    def __init__(self, fields: Fields, names: list[str | None], rows: Structured) -> None:
        self.names, self.rows, self._fields = names, fields.adopt(rows), fields
        self._indices = {name: index for index, name in enumerate(names) if name is not None}
        self._free = [index for index, name in enumerate(names) if index and name is None]
        self._sweep_at = 0

    def indices(self, names: Iterable[str]) -> list[int]:
        found = [self._indices.get(name) or self._add(name) for name in names]
        if len(self.names) > len(self.rows):
            self.rows = np.concatenate([self.rows, self._fields.new(len(self.names))], dtype=self.rows.dtype)
        return found

    def sweep(self, in_use: Callable[[Structured], Bools]) -> None:
        """Forget the names whose rows are no longer used, whenever there are twice as many as at the last time."""
        if len(self._indices) >= self._sweep_at:
            for index in np.flatnonzero(~in_use(self.rows[: len(self.names)])).tolist():
                if (name := self.names[index]) is not None:
                    self.names[index] = None
                    self._free.append(self._indices.pop(name))
            self._sweep_at = 2 * len(self._indices) + 1024

    def _add(self, name: str) -> int:
        if not self._free:
            self._free.append(len(self.names))
            self.names.append(None)
        index = self._indices[name] = self._free.pop()
        self.names[index] = name
        return index


class SensorStore:
    def __init__(self, max_entities: int, budget: int, state: SensorState | None = None) -> None:
        state = state or SensorState(USAGE.new(1), [None], ENTITY.new(1), [None], ATTRIBUTE.new(1), {})
        self.usage = USAGE.adopt(state.usage)
        self.usage["most_entities"], self.usage["half_budget"] = max_entities, budget // 2
        self.entities = NamedRows(ENTITY, state.entity_names, state.entities)
        self.attributes = NamedRows(ATTRIBUTE, state.attribute_names, state.attributes)
        self._directory = np.zeros(DIRECTORY_SIZE, np.int32) if state.directory is None else state.directory
        self._pools = []
        for name, fields in zip(Pools._fields, BLOCKS, strict=True):
            self._pools.append(pool := fields.adopt(state.pools.get(name, fields.new(1))))
            pool[0] = fields.initial[0]

    def tables(self) -> Tables:
        return Tables(self.usage, self.entities.rows, self.attributes.rows, Pools(*self._pools), self._directory)

    def slots(self, entities: pl.Series) -> Ints:
        """Give the row of each record's entity."""
        names, numbers = numbered(entities)
        return np.array(self.entities.indices(names), np.int64)[numbers]

    def make_room(self, blocks: int) -> None:
        """See that each pool has so many rows to spare. Those take no memory until they are used."""
        for pool in Pool:
            rows, needed = self._pools[pool], self.usage["rows"][0, pool]
            if len(rows) < needed + blocks:
                self._pools[pool] = np.zeros(2 * (needed + blocks), rows.dtype)
                self._pools[pool][:needed].view(np.uint8)[:] = rows[:needed].view(np.uint8)

    def sweep(self) -> None:
        self.entities.sweep(lambda rows: rows["alive"])
        self.attributes.sweep(lambda rows: rows["series"] > 0)

    def snapshot(self) -> SensorState:
        entities, attributes = self.entities, self.attributes
        return SensorState(
            self.usage,
            entities.names,
            entities.rows[: len(entities.names)],
            attributes.names,
            attributes.rows[: len(attributes.names)],
            {
                name: self._pools[pool][: self.usage["rows"][0, pool]]
                for name, pool in zip(Pools._fields, Pool, strict=True)
            },
            self._directory if self.usage["serial"].item() else None,
        )
