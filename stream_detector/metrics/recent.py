"""What has lately become of a shard's records, and how regularly they have come."""

import math
from collections.abc import Collection, Iterator
from enum import StrEnum

from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.samples import Sample

REJECTS_IN_A_ROW = 10  # Fewer are stray messages, not a feed that is lost.
RECENT_RECORDS = 200  # A record's weight falls to 1/e over this many later ones.
OVERDUE_GAPS = 4  # Times the longest recent gap.
_SHORTEST_OVERDUE, _UNKNOWN_OVERDUE = 30, 300  # Seconds; the second holds until the gaps are known.
_FEWEST_GAPS, _SHORTEST_SPAN = 4, 10
_LONGEST_FIRST_GAP, _GAP_MEMORY = 3600, 86_400


class Cause(StrEnum):
    """Why a record got no verdict."""

    REJECTED = "rejected"
    EVICTED = "evicted"  # It pushed another entity out, and so has no history itself.
    WARMING = "warming"
    EMPTY = "empty"


class RecentShares:
    """Each cause's share of each shard's latest records."""

    def __init__(self, *causes: Cause) -> None:
        self._causes = causes
        self._sums: dict[int, list[float]] = {}

    def add(self, shard: int, records: int, *counts: int) -> None:
        """Take some records, and how many of them each cause accounts for."""
        if records:
            kept = math.exp(-records / RECENT_RECORDS)
            sums = zip(self._sums.get(shard, [0.0] * (len(counts) + 1)), (records, *counts), strict=True)
            self._sums[shard] = [old * kept + new / records * (1 - kept) for old, new in sums]

    def samples(self, shards: Collection[int]) -> Iterator[Sample]:
        self._sums = {shard: sums for shard, sums in self._sums.items() if shard in shards}
        for shard, (total, *sums) in self._sums.items():
            for cause, part in zip(self._causes, sums, strict=True):
                yield catalogue.UNJUDGED.sample(part / total, shard, cause)


class Arrivals:
    """Learns the gaps between a feed's records, to tell when it has stopped. Times are in seconds."""

    def __init__(self, now: float) -> None:
        self._first = self._last = now
        self._gaps, self._longest = -1, 0.0

    def note(self, now: float) -> None:
        if self._gaps < 0:
            self._first = self._last = now
        longest = self._allowed if self.known else _LONGEST_FIRST_GAP  # One outage must not hide the next.
        gap, self._last = min(now - self._last, longest), now
        self._gaps, self._longest = self._gaps + 1, max(self._longest * math.exp(-gap / _GAP_MEMORY), gap)

    def overdue(self, now: float) -> float:
        """Give the time since the last record if that is far longer than usual, or since the start if none has come."""
        return now - self._last if self._gaps < 0 or now - self._last > self._allowed else 0

    @property
    def known(self) -> bool:
        return self._gaps >= _FEWEST_GAPS and self._last - self._first >= _SHORTEST_SPAN

    @property
    def _allowed(self) -> float:
        return max(OVERDUE_GAPS * self._longest, _SHORTEST_OVERDUE if self.known else _UNKNOWN_OVERDUE)
