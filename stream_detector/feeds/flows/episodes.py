"""Tables of episodes, in fixed memory. An episode is the flows of one key, until they pause for the table's gap.

A flow joins the episode that is near its own time. There is no shared clock, so a flow that is logged hours late is
counted where it belongs, and one with a wrong time only starts an episode of its own.
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Floats, Ints, Row, Structured
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.state import Default, Fields

MINUTE, HOUR, DAY = 60.0, 3600.0, 86_400.0
LONG_GAP = 6 * HOUR  # Slow scans and beacons pause for less.
ABSENT = -1
_WAYS = 8  # The slots that a key may take.
_ESTABLISHED = 4.0  # Flows. An episode that has so many outlasts any number that have one, as forged sources' do.
# Every episode starts with these. `elapsed` runs from the latest time before the flow at hand to that flow's.
_COMMON = {"first": 0.0, "last": 0.0, "elapsed": 0.0, "flows": 0.0}
_FIRST, _LAST, _ELAPSED, _FLOWS = range(len(_COMMON))


class EpisodeTable(NamedTuple):
    """The first half of the slots is for flows from inside, so that no outsider can displace their history."""

    keys: Ints  # 0 in an empty slot.
    rows: Structured
    cells: Floats  # The rows' memory as plain numbers, so that `_enter` is compiled once for all tables.
    gap: float


class StoredTable(Struct, frozen=True):
    """The slots that are in use."""

    slots: Ints
    keys: Ints
    rows: Structured


class TableSpec:
    """A table's size, its gap in seconds, and the fields of an episode. Each takes 8 bytes, and starts at 0."""

    def __init__(self, slots: int, gap: float, **fields: Default) -> None:
        self._slots, self._gap, self._fields = slots, gap, Fields(**_COMMON, **fields)

    def new(self, stored: StoredTable | None = None) -> EpisodeTable:
        keys, cells = np.zeros(self._slots, np.int64), np.zeros((self._slots, self._fields.dtype.itemsize // 8))
        rows = cells.view(self._fields.dtype)[:, 0]
        if stored:
            keys[stored.slots], rows[stored.slots] = stored.keys, self._fields.adopt(stored.rows)
        return EpisodeTable(keys, rows, cells, self._gap)


def store(table: EpisodeTable) -> StoredTable:
    slots = np.flatnonzero(table.keys)
    return StoredTable(slots, table.keys[slots], table.cells[slots].view(table.rows.dtype)[:, 0])


@inner_kernel
def join(table: EpisodeTable, key: int, time: float, inside: bool) -> Row:
    """Count a flow in the episode of its key, which may be new, and give that."""
    return table.rows[_enter(table.keys, table.cells, table.gap, _slots_of(table.keys, key, inside), key | 1, time)]


@inner_kernel
def look_up(table: EpisodeTable, key: int, time: float, inside: bool) -> int:
    """Give the slot of the episode that a flow would join, or `ABSENT`."""
    return _find(table.keys, table.cells, table.gap, _slots_of(table.keys, key, inside), key | 1, time)


@inner_kernel
def faded_sum(total: float, amount: float, episode: Row, memory: float) -> float:
    """Add the amount of the flow that has just joined to a total in which each amount fades over `memory` seconds."""
    fade = math.exp(-abs(episode.elapsed) / memory)
    return total * fade + amount if episode.elapsed >= 0 else total + amount * fade


@inner_kernel
def _slots_of(keys: Ints, key: int, inside: bool) -> int:
    half = len(keys) // 2  # A power of two.
    return ((key >> 1) * _WAYS & (half - 1)) + (0 if inside else half)


@inner_kernel
def _find(keys: Ints, cells: Floats, gap: float, start: int, key: int, time: float) -> int:
    for slot in range(start, start + _WAYS):
        if keys[slot] == key and cells[slot, _FIRST] - gap <= time <= cells[slot, _LAST] + gap:
            return slot
    return ABSENT


@inner_kernel
def _enter(keys: Ints, cells: Floats, gap: float, start: int, key: int, time: float) -> int:
    slot = _find(keys, cells, gap, start, key, time)
    if slot == ABSENT:
        least = math.inf
        for rival in range(start, start + _WAYS):
            if not keys[rival]:
                slot = rival
                break
            worth = min(cells[rival, _FLOWS] / _ESTABLISHED, 1) - abs(time - cells[rival, _LAST]) / gap
            if worth < least or slot == ABSENT:
                slot, least = rival, worth
        for field in range(cells.shape[1]):
            cells[slot, field] = 0
        keys[slot], cells[slot, _FIRST], cells[slot, _LAST] = key, time, time
    cells[slot, _ELAPSED] = time - cells[slot, _LAST]
    cells[slot, _FIRST], cells[slot, _LAST] = min(time, cells[slot, _FIRST]), max(time, cells[slot, _LAST])
    cells[slot, _FLOWS] += 1
    return slot


@inner_kernel
def with_member(members: int, key: int) -> int:
    """Add a key to a set of 64 bits, which can count a few distinct keys."""
    return members | 1 << (key >> 20 & 63)


@inner_kernel
def count_members(members: int, most: int) -> int:
    count = 0
    while members and count < most:
        members, count = members & (members - 1), count + 1
    return count
