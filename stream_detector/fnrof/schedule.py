"""When a baseline needs refitting. A refit costs as much as 10,000 records, so a steady feed skips most."""

from typing import Self

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Floats, Ints
from stream_detector.core.kernels import fitting_kernel
from stream_detector.fnrof.baseline import Scales
from stream_detector.fnrof.tails import independence
from stream_detector.fnrof.window import SAMPLE

WARM_UP = 128
_YOUNG = 512  # A shorter feed that wanders still has much to show, so it is looked at twice as often.
_WANDERING = 0.3  # What a value is then worth in independent ones, at most.
# A baseline is refitted regardless once the feed is this many times as long, sooner if its sample was not full,
STALE_GROWTH, _EARLY_GROWTH = 4, 3
_STALE_WINDOWS, _STALE_RECORDS = 16, 262_144  # or when it is older than both of these.
_EARLY_FLOW_GROWTH = 2  # Young flows are looked at and refitted more often: a small sample misses their rarer kinds.
_MOVED = 0.35  # Spreads by which the window's mean, or its mean distance from the centre, may move.


class WindowSummary(Struct, frozen=True):
    """Enough of a window to tell whether a later one is like it."""

    seen: int  # Records up to its end.
    held_share: float
    moments: Floats
    wandering: bool = True  # Whether the feed is young, and some attribute's values follow those before them.

    @classmethod
    def of(cls, seen: int, held_share: float, values: Floats, scales: Scales) -> Self:
        usual = moments(values, np.arange(values.shape[1]), scales.centre, scales.gain)
        return cls(
            seen, held_share, usual, seen < _YOUNG and bool(independence(scales.apply(values)).min() < _WANDERING)
        )

    def is_stale(self, seen: int, window: int, *, floods: bool) -> bool:
        early = _EARLY_FLOW_GROWTH if floods else _EARLY_GROWTH
        growth = early if self.seen < SAMPLE else STALE_GROWTH
        return seen >= min(self.seen * growth, self.seen + max(_STALE_WINDOWS * window, _STALE_RECORDS))

    def may_have_moved(self, seen: int, window: int) -> bool:
        """Say whether to look for a move at this chance. A full window moves slowly, so every other one is enough."""
        return self.seen < window or (seen - self.seen) // (window // 4) % 2 == 0

    def has_moved(self, now: Floats) -> bool:
        return not np.abs(now - self.moments).max() < _MOVED

    def next_chance(self, seen: int, window: int, *, floods: bool) -> int:
        """Give the record at which to consider a refit: when the window has grown by half, or a quarter is new."""
        return seen + min(seen // (4 if (self.wandering or floods) and seen < _YOUNG else 2), window // 4)


@fitting_kernel
def moments(values: Floats, slots: Ints, centre: Floats, gain: Floats) -> Floats:
    """Give each attribute's mean and mean size in some slots, in spreads. Far values count as four."""
    found, picked = np.empty((len(values), 2)), np.empty(len(slots))
    for attribute in range(len(values)):
        for index in range(len(slots)):  # Apart, so that many reads of memory are under way at once.
            picked[index] = values[attribute, np.uint64(slots[index])]
        total = size = 0.0
        for index in range(len(slots)):
            value = (picked[index] - centre[attribute]) * gain[attribute]
            value = 4.0 if value > 4 else -4.0 if value < -4 else value if value == value else 0.0
            total, size = total + value, size + abs(value)
        found[attribute, 0], found[attribute, 1] = total / len(slots), size / len(slots)
    return found
