"""Chooses the records of a batch that the tracker looks at one by one. Most concern no incident."""

import functools
import heapq
from collections.abc import Iterable, Iterator

import numpy as np

from stream_detector.core.arrays import Bools, Ints

_NONE = np.empty(0, np.int64)


class Visits:
    """Yields records in order: the eventful ones, and those that are asked for on the way.

    An entity's records are those that are `followed`. The others are yielded only if they are eventful.
    """

    def __init__(self, slots: Ints, followed: Bools, eventful: Iterable[int]) -> None:
        self._slots, self._followed, self._due = slots, followed, sorted(eventful)
        self._ahead: dict[int, Ints] = {}

    def __iter__(self) -> Iterator[int]:
        last = -1
        while self._due:
            if (record := heapq.heappop(self._due)) > last:
                yield (last := record)

    def add(self, records: Ints) -> None:
        for record in records.tolist():
            heapq.heappush(self._due, record)

    def ahead(self, slot: int) -> Ints:
        """Give an entity's records that it has not been moved past."""
        if slot not in self._ahead:
            slots, records = self._by_slot
            self._ahead[slot] = records[slots.searchsorted(slot) : slots.searchsorted(slot, "right")]
        return self._ahead[slot]

    def move_past(self, slot: int, record: int) -> Ints:
        """Move an entity past a record, and give those of its records that were skipped on the way."""
        ahead = self.ahead(slot)
        if len(ahead) and ahead.item(0) == record:
            self._ahead[slot] = ahead[1:]
            return _NONE
        self._ahead[slot] = ahead[ahead.searchsorted(record, "right") :]
        return ahead[: ahead.searchsorted(record)]

    def present(self, slots: Iterable[int]) -> list[int]:
        """Give those of some entities that have records."""
        wanted = np.fromiter(slots, np.int64)
        return wanted[np.isin(wanted, self._slots)].tolist() if len(wanted) else []

    @functools.cached_property
    def _by_slot(self) -> tuple[Ints, Ints]:
        records = np.flatnonzero(self._followed)
        records = records[np.argsort(self._slots[records], kind="stable")]
        return self._slots[records], records
