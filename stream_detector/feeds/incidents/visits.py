"""Chooses the records of a batch that the tracker looks at one by one. Most concern no incident."""

import functools
import heapq
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from stream_detector.core.arrays import Bools, Ints

_NONE = np.empty(0, np.int64)


class Visits:
    """Yields records in order: the eventful ones, and those that are asked for on the way.

    An entity's records are those that are `followed`. The others are yielded only if they are eventful.
    """

    def __init__(self, slots: Ints, followed: Bools, eventful: set[int]) -> None:
        self._slots, self._followed, self._eventful = slots, followed, eventful
        self._due = sorted(eventful)
        self._asked: dict[int, int] = {}  # By slot.
        self._ahead: dict[int, Ints] = {}

    def __iter__(self) -> Iterator[int]:
        last = -1
        while self._due:
            record = heapq.heappop(self._due)
            if record > last and (record in self._eventful or self._asked[self._slots.item(record)] == record):
                yield (last := record)

    def ask_for(self, slot: int, choose: Callable[[int, Ints], int]) -> None:
        """Have one of an entity's records ahead yielded, in place of any that was asked for before.

        `choose` gives its place among them. It is not called if the first is eventful.
        """
        ahead = self._ahead_of(slot)
        if len(ahead) and ahead.item(0) not in self._eventful:
            self._asked[slot] = ahead.item(choose(slot, ahead))
            heapq.heappush(self._due, self._asked[slot])

    def _ahead_of(self, slot: int) -> Ints:
        """Give an entity's records that it has not been moved past."""
        if slot not in self._ahead:
            slots, records = self._by_slot
            self._ahead[slot] = records[slots.searchsorted(slot) : slots.searchsorted(slot, "right")]
        return self._ahead[slot]

    def move_past(self, slot: int, record: int) -> Ints:
        """Move an entity past a record, and give those of its records that were skipped on the way."""
        ahead = self._ahead_of(slot)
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
