"""Keeps the best of every few points of many series at once, in memory that their lengths do not change."""

from bisect import bisect

import numpy as np
from numpy.typing import NDArray

from stream_detector.core.arrays import Floats, Ints


def share_out(needs: Ints, weights: Ints, budget: int) -> Ints:
    """Give each series room in proportion to its weight, but no more than it needs, and at least one point."""
    shares = range(1, int(needs.max(initial=1)) + 1)
    affordable = bisect(shares, budget, key=lambda share: int(np.minimum(needs, share * weights).sum()))
    return np.minimum(needs, max(affordable, 1) * weights)


class Downsampler:
    """Cuts each series into as many even runs as it has room for. Each run keeps its point of most priority."""

    def __init__(self, lengths: Ints, room: Ints, point: np.dtype[np.void]) -> None:
        self._lengths, self._room = lengths, room
        self._first_run, self._seen = np.cumsum(room) - room, np.zeros_like(lengths)
        self._priority = np.full(room.sum(), -np.inf)
        self.kept = np.zeros(room.sum(), point)

    def add(self, series: Ints, priority: Floats, points: NDArray[np.void]) -> None:
        """Take further points, in which those of one series stand together and in order."""
        starts = np.flatnonzero(np.diff(series, prepend=-1))
        sizes = np.diff(starts, append=len(series))
        index = np.arange(len(series)) + np.repeat(self._seen[series[starts]] - starts, sizes)
        self._seen[series[starts]] += sizes
        run = self._first_run[series] + index * self._room[series] // self._lengths[series]
        earlier = self._priority[run]
        np.maximum.at(self._priority, run, priority)
        best = np.flatnonzero((priority == self._priority[run]) & (priority > earlier))
        best = best[np.diff(run[best], prepend=-1) != 0]  # The first of equals, however the points were batched.
        self.kept[run[best]] = points[best]
