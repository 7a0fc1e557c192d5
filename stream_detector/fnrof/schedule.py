"""When a baseline needs refitting. A refit costs as much as 10,000 records, so a steady feed skips most."""

from typing import Self

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Floats, Floats32
from stream_detector.core.kernels import kernel
from stream_detector.fnrof.window import SAMPLE

WARM_UP = 128
_YOUNG = 512  # A shorter feed still has much to show, so it is looked at twice as often.
# A baseline is refitted regardless once the feed is this many times as long, sooner if its sample was not full,
STALE_GROWTH, _EARLY_GROWTH = 4, 2
_STALE_WINDOWS, _STALE_RECORDS = 16, 262_144  # or when it is older than both of these.
_MOVED = 0.35  # Spreads by which the window's mean, or its mean distance from the centre, may move.


class WindowSummary(Struct, frozen=True):
    """Enough of a window to tell whether a later one is like it."""

    seen: int  # Records up to its end.
    held_share: float
    moments: Floats

    @classmethod
    def of(cls, seen: int, held_share: float, scaled: Floats32) -> Self:
        return cls(seen, held_share, _moments(scaled))

    def describes(self, now: "WindowSummary", window: int, false_alarms: float) -> bool:
        oldest = max(_STALE_WINDOWS * window, _STALE_RECORDS)
        growth = _EARLY_GROWTH if self.seen < SAMPLE else STALE_GROWTH
        fresh = now.seen < min(self.seen * growth, self.seen + oldest)
        # A wandering feed has always moved, but its cuts are wide to match: every other chance is enough.
        young = self.seen >= window and now.seen - self.seen < window // 2
        unmoved = young or np.abs(now.moments - self.moments).max() < _MOVED
        return bool(fresh and unmoved and now.held_share <= 2 * (self.held_share + false_alarms))


def next_chance(seen: int, window: int) -> int:
    """Give the record at which to consider a refit: when the window has grown by half, or turned over by a quarter."""
    return seen + min(seen // (4 if seen < _YOUNG else 2), window // 4)


@kernel
def _moments(scaled: Floats32) -> Floats:
    """Give each attribute's mean and mean size, far values counting as four spreads. Sums of integers vectorise."""
    moments = np.zeros((len(scaled), 2))
    for attribute in range(len(scaled)):
        total = size = 0
        for record in range(scaled.shape[1]):
            value = scaled[attribute, record] * np.float32(256)
            steps = min(max(int(value) if value == value else 0, -1024), 1024)
            total, size = total + steps, size + abs(steps)
        moments[attribute, 0], moments[attribute, 1] = total / 256 / scaled.shape[1], size / 256 / scaled.shape[1]
    return moments
