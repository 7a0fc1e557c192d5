"""The sliding window of recent records."""

import functools
from collections.abc import Iterable
from typing import Self

import numpy as np
from msgspec import Struct

from stream_detector.arrays import Bools, Floats, Ints

_GOLDEN_RATIO = (5**0.5 - 1) / 2


def in_name_order(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(names, key=lambda name: (name.casefold(), name)))


def numbered_names(count: int) -> tuple[str, ...]:
    """Names for the columns of a bare array."""
    return tuple(map(str, range(count)))


def aligned(values: Floats, names: tuple[str, ...], wanted: tuple[str, ...]) -> Floats:
    """Rearrange one row a name into one row a wanted name, NaN where there is none."""
    if names == wanted:
        return values
    place = {name: row for row, name in enumerate(names)}
    result = np.full((len(wanted), values.shape[1]), np.nan)
    for row, name in enumerate(wanted):
        if name in place:
            result[row] = values[place[name]]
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
        self.values, self.names = aligned(self.values, self.names, names), names

    def append(self, values: Floats, counted: Bools) -> None:
        """Add records that end at or before the end of the ring."""
        place = slice(self.slot, self.slot + len(counted))
        self.values[:, place], self.counted[place] = values, counted
        self.seen += len(counted)

    def filled_values(self) -> Floats:
        return np.ascontiguousarray(self.values[:, : self.filled])

    def latest(self, count: int) -> Ints:
        """The slots of the latest records, oldest first."""
        slots = np.arange(self.slot - count, self.slot)
        slots[: max(count - self.slot, 0)] += self.size
        return slots


def spread_sample(slots: Ints, size: int = 2048) -> Ints:
    """Pick slots evenly, but at no fixed stride, which could fall in step with a cycle in the data."""
    if len(slots) <= size:
        return slots
    return slots[(_jittered(size) * len(slots)).astype(np.int64)]


@functools.cache
def _jittered(size: int) -> Floats:
    step = np.arange(size)
    return (step + step * _GOLDEN_RATIO % 1) / size
