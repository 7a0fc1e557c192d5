"""Cell counts of the sliding window, kept by one add and one evict a record."""

from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stream_detector.core.arrays import Bools, Floats32, Ints, Ints32
from stream_detector.core.kernels import kernel

Cells = NDArray[np.uint16]  # Indexed by subset, grid and record.
Counts = NDArray[np.uint16 | np.uint32]

UNIT = 2**16  # Scores are summed as whole multiples of 1 / UNIT, so that how subsets are grouped cannot matter.
# No surprise reaches 40, so the sum over the 683 subsets of the most attributes fits 32 bits.


class Scores(Struct, frozen=True):
    """What one group of subsets makes of a block's records."""

    subsets: int
    total: Ints32  # The subsets' surprises or, under the paper's scoring, memberships.
    exceedance: Floats32  # The greatest of any subset.


class Tables(NamedTuple):
    """Derived from the window, so never stored."""

    counts: Counts  # Indexed by subset, grid and cell.
    cells: Cells  # Of each slot of the window, so that evicting a record need not locate it again.

    @classmethod
    def empty(cls, subsets: int, grids: int, table_size: int, window: int) -> Self:
        narrowest = np.uint16 if window < 2**16 else np.uint32  # The tables' speed is that of the cache they fit in.
        return cls(np.zeros((subsets, grids, table_size), narrowest), np.zeros((subsets, grids, window), np.uint16))


@kernel
def recount(counts: Counts, ring: Cells, counted: Bools) -> None:
    """Count a whole window anew, given the cells of its filled slots."""
    for subset in range(len(counts)):
        for grid in range(counts.shape[1]):
            table, cells = counts[subset, grid], ring[subset, grid]
            for cell in range(len(table)):
                table[cell] = 0
            for record in range(len(counted)):
                table[cells[record]] += counted[record]


@kernel
def slide(counts: Counts, ring: Cells, slot: int, cells: Cells, added: Bools, evicted: Bools) -> Counts:
    """Put records into the slots from `slot` on. Gives the count that each found in its cells on arriving."""
    found, evicting = np.empty(cells.shape, counts.dtype), False
    for record in range(len(evicted)):
        evicting |= evicted[record]
    for subset in range(cells.shape[0]):
        for grid in range(cells.shape[1]):
            table, old, new = counts[subset, grid], ring[subset, grid, slot:], cells[subset, grid]
            for record in range(len(new)):
                cell = new[record]
                found[subset, grid, record] = count = table[cell]
                table[cell] = count + added[record]
                if evicting:
                    table[old[record]] -= evicted[record]
                old[record] = cell
    return found


@kernel
def running_totals(total: int, added: Bools, evicted: Bools) -> Ints:
    """Count the window's records as each new one arrives, and after the last."""
    totals = np.empty(len(added) + 1, np.int64)
    totals[0] = total
    for record in range(len(added)):
        totals[record + 1] = total = total + added[record] - evicted[record]
    return totals


@kernel
def look_up(counts: Counts, cells: Cells) -> Counts:
    """Give the counts of records' cells, learning nothing."""
    found = np.empty(cells.shape, counts.dtype)
    for subset in range(cells.shape[0]):
        for grid in range(cells.shape[1]):
            for record in range(cells.shape[2]):
                found[subset, grid, record] = counts[subset, grid, cells[subset, grid, record]]
    return found
