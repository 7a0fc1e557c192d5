"""What the screen hands to every group of subsets: scaled values, in 16 bits.

A value's *half* is the upper half of its float32, also known as bfloat16. That is exact to 0.4%, far finer than any
cell, and a quarter of the raw value's size on the way to each mapper.
"""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stream_detector.arrays import Bools, Floats32, Ints, kernel

Halves = NDArray[np.uint16]  # One row an attribute of the baseline, and one column a record.


class Refit(Struct, frozen=True):
    """The window's filled slots under a new baseline. The grids are built anew from this alone."""

    values: Halves
    counted: Bools
    core: Ints  # The slots that the baseline was fitted to, less the farthest.
    coarse: Bools
    probability: float


class Block(Struct, frozen=True):
    """Consecutive records under one baseline. During the warm-up there is none, and `values` has no rows."""

    start: int
    values: Halves
    counted: Bools
    refit: Refit | None  # Takes effect before the first record.

    def __len__(self) -> int:
        return len(self.counted)


@kernel
def halved(scaled: Floats32) -> Halves:
    halves = np.empty(scaled.shape, np.uint16)
    for attribute in range(scaled.shape[0]):
        for record in range(scaled.shape[1]):
            bits = np.float32(scaled[attribute, record]).view(np.uint32)
            halves[attribute, record] = np.uint32(bits + np.uint32(2**15)) >> np.uint32(16)
    return halves


@kernel
def widened(halves: Halves) -> Floats32:
    scaled = np.empty(halves.shape, np.float32)
    for attribute in range(halves.shape[0]):
        for record in range(halves.shape[1]):
            scaled[attribute, record] = np.uint32(np.uint32(halves[attribute, record]) << np.uint32(16)).view(
                np.float32
            )
    return scaled
