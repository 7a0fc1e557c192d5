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

    def __init__(self, capacity: int, slots: Iterable[tuple[str, int]] = ()) -> None:
        self.capacity = capacity
        self.slots = OrderedDict(slots)  # The longest idle first.

    def admit(self, table: pl.DataFrame) -> tuple[Ints, Bools]:
        """Give each record's slot, and whether it is its entity's first there."""
        slots, (distinct, numbers) = self.slots, numbered(entities(table))
        records = np.arange(len(table))
        if len(slots) + sum(name not in slots for name in distinct) <= self.capacity:
            # With no eviction, only an entity's first record and its last bear on the slots and their order.
            codes = pl.Series(numbers)
            records = np.flatnonzero(codes.is_first_distinct() | codes.is_last_distinct())
        found, first = [], np.zeros(len(table), np.bool_)
        for record, number in zip(records.tolist(), numbers[records].tolist(), strict=True):
            if (slot := slots.get(name := distinct[number])) is not None:
                slots.move_to_end(name)
            else:
                first[record], full = True, len(slots) == self.capacity
                slots[name] = slot = slots.popitem(last=False)[1] if full else len(slots)
            found.append(slot)
        if len(records) < len(table):
            return np.array([slots[name] for name in distinct], np.int64)[numbers], first
        return np.array(found, np.int64), first

    def with_room(self, state: Structured) -> Structured:
        """Grow an array with one row a slot, if it is too short. Spare rows take no memory until they are used."""
        if len(state) >= len(self.slots):
            return state
        grown = np.zeros((min(2 * len(self.slots), self.capacity), *state.shape[1:]), state.dtype)
        grown[: len(state)] = state
        return grown


def entities(table: pl.DataFrame) -> pl.Series:
    return table[ENTITY].fill_null(NAMELESS) if ENTITY in table else pl.repeat(NAMELESS, len(table), eager=True)


def numbered(names: pl.Series) -> tuple[list[str], Ints]:
    """Give the distinct names in the order in which they come, and the place among them of each."""
    distinct = names.unique(maintain_order=True)
    numbers = names.cast(pl.Enum(distinct)).to_physical() if len(distinct) > 1 else np.zeros(len(names))
    return distinct.to_list(), np.asarray(numbers, np.int64)


def microseconds(table: pl.DataFrame) -> Floats:
    """Give each record's time, or NaN."""
    if TIME not in table:
        return np.full(len(table), np.nan)
    return table[TIME].to_physical().to_numpy().astype(np.float64)
