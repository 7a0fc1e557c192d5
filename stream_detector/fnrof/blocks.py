"""What the preprocessor hands to every group of subsets: scaled values, in 16 bits.

A value is sent as bfloat16, the upper half of its float32. That is exact to 0.4%, far finer than any
cell, and a quarter of the raw value's size on the way to each mapper.
"""

from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stream_detector.core.arrays import Bools, Floats32, Ints
from stream_detector.core.kernels import inner_kernel, kernel

BFloat16s = NDArray[np.uint16]  # One row an attribute of the baseline, and one column a record.
_MISSING = 0x7FC0  # NaN as bfloat16.
_MOST_RECORDS, _MOST_VALUES = 4096, 2**20
_SPARSE_SHARE = 1 / 8  # A value takes five times the bytes with its index.


class Packed(Struct, frozen=True):
    """Values as bfloat16, less the missing ones where most are, so that one wide record does not swell every block."""

    shape: tuple[int, int]
    bits16: BFloat16s
    indices: Ints | None  # In the flattened whole.

    @classmethod
    def of(cls, scaled: Floats32) -> Self:
        return cls.of_bits(*to_bfloat16(scaled))

    @classmethod
    def of_bits(cls, bits16: BFloat16s, present: int) -> Self:
        if present >= bits16.size * _SPARSE_SHARE:
            return cls(bits16.shape, bits16, None)
        indices = np.flatnonzero(bits16 & _MISSING != _MISSING)
        return cls(bits16.shape, bits16.take(indices)[None], indices)

    def placed(self, slots: Ints, filled: int) -> "Packed":
        """Put the records in some slots of a window, whose others are left without values."""
        whole = np.full((self.shape[0], filled), _MISSING, np.uint16)
        whole[:, slots] = self.unpacked()
        return Packed(whole.shape, whole, None)

    def unpacked(self) -> BFloat16s:
        if self.indices is None:
            return self.bits16
        whole = np.full(self.shape, _MISSING, np.uint16)
        whole.put(self.indices, self.bits16)
        return whole


class Refit(Struct, frozen=True):
    """The window's filled slots under a new baseline. The grids are built anew from this alone."""

    values: Packed
    counted: Bools
    core: Ints  # The slots that the baseline was fitted to, less the farthest.
    coarse: Bools
    probability: float


class Block(Struct, frozen=True):
    """Consecutive records under one baseline. During the warm-up there is none, and `values` has no rows."""

    start: int
    values: Packed
    counted: Bools
    refit: Refit | None  # Takes effect before the first record.

    def __len__(self) -> int:
        return len(self.counted)


def block_length(attributes: int) -> int:
    """Give the most records to work on at a time, so that they stay in the cache."""
    return min(_MOST_RECORDS, _MOST_VALUES // attributes)


@kernel
def to_bfloat16(scaled: Floats32) -> tuple[BFloat16s, int]:
    """Give the values in 16 bits, and how many are not missing."""
    bits16, total = np.empty(scaled.shape, np.uint16), 0
    for attribute in range(scaled.shape[0]):
        present = np.int32(0)
        for record in range(scaled.shape[1]):
            value = np.float32(scaled[attribute, record])
            bits16[attribute, record] = np.uint32(value.view(np.uint32) + np.uint32(2**15)) >> np.uint32(16)
            present = np.int32(present + (value == value))
        total += int(present)
    return bits16, total


@inner_kernel
def from_bfloat16(bits16: np.uint16) -> np.float32:
    return np.uint32(np.uint32(bits16) << np.uint32(16)).view(np.float32)
