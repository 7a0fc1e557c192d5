"""What ingest, the mappers and the reducer send each other. Each batch of records is one frame on every lane.

Mappers get scaled values in 16 bits, and the whole window at each refit, so they need neither the baseline nor the raw
values.
"""

from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import force_setattr

from stream_detector.core.arrays import Bools
from stream_detector.core.codec import typed
from stream_detector.core.records import Records
from stream_detector.feeds.registry import feed_named
from stream_detector.fnrof.baseline import Baseline
from stream_detector.fnrof.blocks import Block
from stream_detector.fnrof.counts import Scores
from stream_detector.fnrof.preprocessor import ViewScores


class BatchPosition(NamedTuple):
    """Where a batch starts in its shard. Positions only grow."""

    epoch: int
    row: int


class SubsetFrame(Struct, frozen=True, tag="subsets"):
    """From ingest to each mapper."""

    position: BatchPosition
    blocks: list[Block]


class ScoreFrame(Struct, frozen=True, tag="scores"):
    """From a mapper to the reducer: scores for each block, or None where it was warming."""

    position: BatchPosition
    blocks: list[Scores | None]


class BlockContext(Struct, frozen=True):
    length: int
    view_scores: ViewScores | None
    baseline: Baseline | None  # Where it is new, and now and then as a reminder.


class ContextFrame(Struct, frozen=True, tag="context"):
    """From ingest to the reducer."""

    position: BatchPosition
    records: Records
    evidence: Any  # Of the feed's `evidence_type`.
    included: Bools  # Which of the records the blocks hold.
    blocks: list[BlockContext]
    settled: bool = True  # Whether the shard takes no other kind of feed from here on.

    def __post_init__(self) -> None:
        force_setattr(self, "evidence", typed(self.evidence, feed_named(self.records.feed).evidence_type))
