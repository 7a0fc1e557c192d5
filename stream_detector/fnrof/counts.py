"""Cell counts of the sliding window, kept by one add and one evict a record."""

from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stream_detector.core.arrays import Bools, Floats32, Ints, Ints32
from stream_detector.core.kernels import inner_kernel, kernel

Cells = NDArray[np.uint16]  # Indexed by subset, grid and record.
Counts = NDArray[np.uint32]  # Processors add to 32 bits in memory faster than to 16.

UNIT = 2**16  # Scores are summed as whole multiples of 1 / UNIT, so that how subsets are grouped cannot matter.
# No surprise reaches 40, so the sum over the subsets of the most attributes fits 32 bits.
_LINE = 16  # Counts in a cache line.


class Scores(Struct, frozen=True):
    """What one group of subsets makes of a block's records."""

    subsets: int
    total: Ints32  # The subsets' surprises or, under the paper's scoring, memberships.
    exceedance: Floats32  # The greatest of any subset.


class Tables(NamedTuple):
    """Derived from the window, so never stored."""

    counts: Counts  # Indexed by subset, grid and cell.
    cells: Cells  # Of each counted slot of the window, so that evicting a record need not locate it again.

    @classmethod
    def empty(cls, subsets: int, grids: int, table_size: int, window: int) -> Self:
        """Make tables whose counts are yet to be cleared."""
        return cls(np.empty((subsets, grids, table_size), np.uint32), np.empty((subsets, grids, window), np.uint16))


class Turnover(NamedTuple):
    """The records that take the window's slots from `slot` on. With none, nothing is learned."""

    slot: int
    added: Bools  # Whether each new record is counted,
    evicted: Bools  # and whether the one that it replaces was.


NO_TURNOVER = Turnover(0, np.zeros(0, np.bool_), np.zeros(0, np.bool_))


@kernel
def add(tables: Tables, slots: Ints, cells: Cells) -> None:
    """Count records in slots that held no counted one."""
    counts, ring = tables
    for subset in range(cells.shape[0]):
        for grid in range(cells.shape[1]):
            for record in range(len(slots)):
                ring[subset, grid, np.uint64(slots[record])] = cell = cells[subset, grid, record]
                counts[subset, grid, cell] += 1


@inner_kernel
def slide(tables: Tables, subset: int, cells: Cells, turnover: Turnover, found: Counts) -> None:
    """Learn records in one subset. Fills in, for each grid, the count that each record found on arriving."""
    (counts, ring), (slot, added, evicted), grids = tables, turnover, cells.shape[1]
    first, records = np.uint64(slot), np.uint64(len(added))
    for grid in range(grids if records * _LINE > counts.shape[2] else 0):
        for cell in range(0, counts.shape[2], _LINE):  # A table is fetched into the cache much faster in order.
            found[grid, 0] += counts[subset, grid, cell]
    # Two grids at a time: the records of one busy cell each wait for the last, and the other grid fills that wait.
    for grid in range(0, grids, 2):
        other, paired = grid + 1, grid + 1 < grids
        for record in range(records):
            cell, adding = cells[subset, grid, record], added[record]
            found[grid, record] = count = counts[subset, grid, cell]
            counts[subset, grid, cell] = count + adding
            if paired:
                cell = cells[subset, other, record]
                found[other, record] = count = counts[subset, other, cell]
                counts[subset, other, cell] = count + adding
            if evicted[record]:
                counts[subset, grid, ring[subset, grid, first + record]] -= 1
                if paired:
                    counts[subset, other, ring[subset, other, first + record]] -= 1
    for grid in range(grids):
        for record in range(records):
            ring[subset, grid, first + record] = cells[subset, grid, record]


@inner_kernel
def look_up(counts: Counts, subset: int, cells: Cells, found: Counts) -> None:
    """Fill in the counts of records' cells in one subset, learning nothing."""
    for grid in range(cells.shape[1]):
        for record in range(cells.shape[2]):
            found[grid, record] = counts[subset, grid, cells[subset, grid, record]]
