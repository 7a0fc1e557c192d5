"""The sliding window of recent records."""

import functools
from collections.abc import Iterable
from typing import Self, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stream_detector.core.arrays import Bools, Floats, Ints
from stream_detector.fnrof.values import indices_of, transpose

_Item = TypeVar("_Item", bound=np.generic)

SAMPLE = 2048  # Records that a baseline is fitted to.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def in_name_order(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(names, key=lambda name: (name.casefold(), name)))


def numbered_names(count: int) -> tuple[str, ...]:
    """Give names for the columns of a bare array."""
    return tuple(map(str, range(count)))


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
    seen: int

    @classmethod
    def empty(cls, size: int) -> Self:
        return cls((), np.empty((0, size)), 0)

    @property
    def size(self) -> int:
        return int(self.values.shape[1])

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
            values[:, : self.filled] = aligned(self.values[:, : self.filled], self.names, names)
            self.values, self.names = values, names

    def append(self, names: tuple[str, ...], records: Floats, rows: Ints) -> slice:
        """Add some rows of records, which end at or before the end of the ring. Gives their slots."""
        slots = slice(self.slot, self.slot + len(rows))
        transpose(records, rows, indices_of(self.names, names), self.values, slots.start)
        self.seen += len(rows)
        return slots

    def latest(self, ring: NDArray[_Item], count: int) -> NDArray[_Item]:
        """Give the latest items, oldest first, of a ring that has the window's slots."""
        end = self.slot or self.filled
        return ring[end - count : end] if count <= end else np.concatenate((ring[end - count :], ring[:end]))

    def sample(self, eligible: Bools, size: int) -> Ints:
        """Pick slots evenly among some of the records. Both are oldest first."""
        picked = spread_sample(eligible.nonzero()[0], size)
        return picked if self.seen <= self.size else (picked + self.slot) % self.size


def spread_sample(indices: Ints, size: int = SAMPLE) -> Ints:
    """Pick some evenly, but at no fixed stride, which could fall in step with a cycle in the data."""
    return indices if len(indices) <= size else indices[(_jittered(size) * len(indices)).astype(np.int64)]


@functools.lru_cache(maxsize=16)
def spread_runs(slots: int, count: int, length: int) -> Ints:
    """Pick slots evenly in runs, which are much quicker to read than as many single ones."""
    return (spread_sample(np.arange(0, slots - length + 1, length), count)[:, None] + np.arange(length)).ravel()


@functools.cache
def _jittered(size: int) -> Floats:
    step = np.arange(size)
    return (step + step * _GOLDEN_RATIO % 1) / size
