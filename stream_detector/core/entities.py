"""Gives each entity a slot in the arrays that hold its state, within a cap."""

from collections import OrderedDict
from collections.abc import Iterable

import numpy as np
import polars as pl

from stream_detector.core.arrays import Bools, Floats, Ints, Structured
from stream_detector.core.records import ENTITY, TIME

NAMELESS = ""  # The entity of a record that names none.
HOUR = 3600e6  # In microseconds.
DAY = 24 * HOUR


class EntityIndex:
    """Maps entities to slots. When it is full, a newcomer takes the slot of the longest idle."""

    def __init__(self, capacity: int, slots: Iterable[tuple[str, int]] = (), evicted: int = 0) -> None:
        self.capacity = capacity
        self.slots = OrderedDict(slots)  # The longest idle first.
        self.evicted = evicted

    def admit(self, table: pl.DataFrame) -> tuple[Ints, Bools]:
        """Give each record's slot, and whether it is its entity's first there."""
        slots, touch = self.slots, self.slots.move_to_end
        found: list[int] = []
        newcomers = []
        names, lengths = entities(table).rle().struct.unnest()["value", "len"]  # A run of one entity is one look-up.
        for name in names.to_list():
            if (slot := slots.get(name)) is not None:
                touch(name)
            else:
                newcomers.append(len(found))
                full = len(slots) == self.capacity
                slots[name] = slot = slots.popitem(last=False)[1] if full else len(slots)
                self.evicted += full
            found.append(slot)
        runs, first = lengths.to_numpy().astype(np.int64), np.zeros(len(table), np.bool_)
        first[(runs.cumsum() - runs)[newcomers]] = True
        return np.array(found, np.int64).repeat(runs), first

    def shrink(self, capacity: int) -> Ints:
        """Evict down to a capacity and number the slots anew. Gives the old slot of each new one."""
        kept = list(self.slots.items())[-capacity:]
        self.evicted += len(self.slots) - len(kept)
        self.capacity, self.slots = capacity, OrderedDict((name, slot) for slot, (name, _) in enumerate(kept))
        return np.array([slot for _, slot in kept], np.int64)

    def with_room(self, state: Structured) -> Structured:
        """Grow an array with one row a slot, if it is too short. Spare rows take no memory until they are used."""
        if len(state) >= len(self.slots):
            return state
        grown = np.zeros((min(2 * len(self.slots), self.capacity), *state.shape[1:]), state.dtype)
        grown[: len(state)] = state
        return grown


def entities(table: pl.DataFrame) -> pl.Series:
    return table[ENTITY].fill_null(NAMELESS) if ENTITY in table else pl.repeat(NAMELESS, len(table), eager=True)


def microseconds(table: pl.DataFrame) -> Floats:
    """Give each record's time, or NaN."""
    if TIME not in table:
        return np.full(len(table), np.nan)
    return table[TIME].to_physical().to_numpy().astype(np.float64)
