"""What ingest, the mappers and the reducer send each other. Each batch of records is one frame on every lane."""

from typing import NamedTuple

from msgspec import Struct

from stream_detector.core.arrays import Bools
from stream_detector.core.records import Records
from stream_detector.feeds.base import Featured
from stream_detector.fnrof.baseline import Baseline
from stream_detector.fnrof.blocks import Block
from stream_detector.fnrof.counts import Scores
from stream_detector.fnrof.preprocessor import Screening


class Position(NamedTuple):
    """Where a batch starts in its shard. Positions only grow."""

    epoch: int
    row: int


class SubsetFrame(Struct, frozen=True, tag="subsets"):
    """From ingest to each mapper."""

    position: Position
    blocks: list[Block]


class ScoreFrame(Struct, frozen=True, tag="scores"):
    """From a mapper to the reducer: scores for each block, or None where it was warming."""

    position: Position
    blocks: list[Scores | None]


class BlockContext(Struct, frozen=True):
    length: int
    screening: Screening | None
    baseline: Baseline | None  # Where it is new, and now and then as a reminder.


class ContextFrame(Struct, frozen=True, tag="context"):
    """From ingest to the reducer."""

    position: Position
    records: Records
    featured: Featured | None  # None for a plain table, whose features are its attributes.
    screened: Bools  # Which of the records the blocks hold.
    blocks: list[BlockContext]
