"""The time that a feed of flows has reached, by its own account."""

import numpy as np
import polars as pl
from msgspec import Struct, field

from stream_detector.core.arrays import Floats

BLOCK = 128  # Flows.
MINUTE = 60e6  # Times here are in microseconds.
SAME_ERA = 2 * 1440 * MINUTE  # Times farther apart are of a backfill or a wrong clock, and say nothing of each other.


class FlowClock(Struct):
    """The median of the ends of each block of flows, which a few wrong times do not move. It may go back."""

    rows: int = 0
    time: float | None = None  # In microseconds.
    waiting: Floats = field(default_factory=lambda: np.zeros(0))  # The ends in the block that is not yet full.

    def readings(self, ends: pl.Series) -> list[tuple[int, float | None]]:
        """Give the time of each block that a batch fills, with the row of the batch that follows the block."""
        times = np.concatenate([self.waiting, ends.cast(pl.Float64).to_numpy()])
        whole, before = len(times) // BLOCK * BLOCK, len(self.waiting)
        medians = np.sort(times[:whole].reshape(-1, BLOCK), axis=1)[:, BLOCK // 2].tolist()
        self.waiting = times[whole:].copy()
        return [(BLOCK * number - before, time if time == time else None) for number, time in enumerate(medians, 1)]
