"""What a check is."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import kernel
from stream_detector.core.state import Default
from stream_detector.feeds.reasons import SIZE

Score = Callable[[Row, Row, Row], None]

ANGLE_LENIENCY = 2  # Jumps and drifts of an angle count this much less: a vane swings freely in light air.
SIZE_TEXT = pl.col("size_text").str.strip_prefix("-")
SIDE = pl.when(SIZE > 0).then(pl.lit("above")).otherwise(pl.lit("below"))


class Check(NamedTuple):
    """One test of a reading.

    `score(series, reading, finding)` is a kernel. It runs after the model has compared the reading with what it
    expected, and before the model learns it. It updates its own fields of the series, and raises `finding.z_score` if
    its own z-score is greater. If the reading is best described as its kind of fault, it calls `describe`.
    """

    score: Score
    state: Mapping[str, Default]  # Its fields in each series, with the values that they start from.
    wording: Mapping[FaultKind, pl.Expr]  # For each kind that it finds, the end of the reason.


@kernel
def describe(finding: Row, kind: FaultKind, size: float, expected: float, reach: float) -> None:
    """Name a reading's fault, and the range about the expected value in which it would have been usual."""
    finding.kind, finding.size, finding.low, finding.high = kind.value, size, expected - reach, expected + reach


def in_turn(scores: Sequence[Score]) -> Score:
    """Join kernels into one that calls each in turn. numba cannot loop over a list of them."""
    first, *others = scores
    if not others:
        return first
    rest = in_turn(others)

    @kernel
    def score(series: Row, reading: Row, finding: Row) -> None:
        first(series, reading, finding)
        rest(series, reading, finding)

    return score
