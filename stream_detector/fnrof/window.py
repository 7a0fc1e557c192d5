"""The sliding window of recent records."""

import functools
from collections.abc import Iterable
from typing import Self

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Bools, Floats, Ints

SAMPLE = 2048  # Records that a baseline is fitted to.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def in_name_order(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(names, key=lambda name: (name.casefold(), name)))


def numbered_names(count: int) -> tuple[str, ...]:
    """Give names for the columns of a bare array."""
    return tuple(map(str, range(count)))


@functools.lru_cache(maxsize=16)
def indices_of(wanted: tuple[str, ...], names: tuple[str, ...]) -> Ints:
    """Give the index of each wanted name among the names, or -1."""
    index = {name: number for number, name in enumerate(names)}
    return np.array([index.get(name, -1) for name in wanted], np.int64)


def aligned(values: Floats, names: tuple[str, ...], wanted: tuple[str, ...]) -> Floats:
    """Rearrange one row a name into one row a wanted name, NaN where there is none."""
    if names == wanted:
        return values
    rows, result = indices_of(wanted, names), np.full((len(wanted), values.shape[1]), np.nan)
    result[rows >= 0] = values[rows[rows >= 0]]
    return result


class Window(Struct):
    """A ring of records. Arrays hold one row an attribute, so that loops over records vectorise."""

    names: tuple[str, ...]
    values: Floats
    counted: Bools  # Whether the grids count the record.
    seen: int

    @classmethod
    def empty(cls, size: int) -> Self:
        return cls((), np.empty((0, size)), np.zeros(size, np.bool_), 0)

    @property
    def size(self) -> int:
        return len(self.counted)

    @property
    def filled(self) -> int:
        return min(self.seen, self.size)

    @property
    def slot(self) -> int:
        """Where the next record goes."""
        return self.seen % self.size

    def set_names(self, names: tuple[str, ...]) -> None:
        if names != self.names:
            values = np.zeros((len(names), self.size))  # Slots take no memory until they are filled.
            values[:, : self.filled] = aligned(self.filled_values(), self.names, names)
            self.values, self.names = values, names

    def append(self, values: Floats, counted: Bools) -> None:
        """Add records that end at or before the end of the ring."""
        slots = slice(self.slot, self.slot + len(counted))
        self.values[:, slots], self.counted[slots] = values, counted
        self.seen += len(counted)

    def filled_values(self) -> Floats:
        return np.ascontiguousarray(self.values[:, : self.filled])

    def latest(self, count: int) -> Ints:
        """Give the slots of the latest records, oldest first."""
        slots = np.arange(self.slot - count, self.slot)
        slots[: max(count - self.slot, 0)] += self.size
        return slots

    def spread(self, count: int) -> Ints:
        """Give some of the filled slots, picked evenly."""
        return self._slots_ago(self.filled - _spread_indices(self.filled, count))

    def _slots_ago(self, ages: Ints) -> Ints:
        return np.where(ages > self.slot, self.slot + self.size, self.slot) - ages


def spread_sample(slots: Ints, size: int = SAMPLE) -> Ints:
    return slots[_spread_indices(len(slots), size)]


def _spread_indices(length: int, most: int) -> Ints:
    """Pick indices evenly, but at no fixed stride, which could fall in step with a cycle in the data."""
    return np.arange(length) if length <= most else (_jittered(most) * length).astype(np.int64)


@functools.cache
def _jittered(size: int) -> Floats:
    step = np.arange(size)
    return (step + step * _GOLDEN_RATIO % 1) / size
