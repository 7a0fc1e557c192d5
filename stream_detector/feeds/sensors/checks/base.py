"""What a check is."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.state import Default
from stream_detector.feeds.reasons import SIZE
from stream_detector.feeds.sensors.model.basics import USUAL

Score = Callable[[Row, Row, Row], None]

ANGLE_LENIENCY = 2  # Jumps and drifts of an angle count this much less: a vane swings freely in light air.
CERTAIN = 1000.0  # The z-score of a fault that is no matter of degree.
SIZE_TEXT = pl.col("size_text").str.strip_prefix("-")
SIDE = pl.when(SIZE > 0).then(pl.lit("above")).otherwise(pl.lit("below"))


class Check(NamedTuple):
    """One test of a reading.

    `score(series, state, reading)` is a kernel. It runs after the model has compared the reading with what it
    expected, and before the model learns it. `state` has the check's own fields. A check of this very reading calls
    `blame`, and a check of a stretch of readings calls `suspect`. Either may pass views to `views.observe`.
    """

    score: Score
    state: Mapping[str, Default]  # Its fields for each series, with the values that they start from.
    wording: Mapping[FaultKind, pl.Expr]  # For each kind that it finds, the end of the reason.


@inner_kernel
def describe(reading: Row, kind: FaultKind, size: float, expected: float, reach: float) -> None:
    """Name a reading's fault, and the range about the expected value in which it would have been usual."""
    reading.kind, reading.size, reading.low, reading.high = kind.value, size, expected - reach, expected + reach


@inner_kernel
def blame(reading: Row, z_score: float) -> bool:
    """Raise a reading's z-score. Say whether this one is unusual and the worst so far, and so is to `describe` it."""
    worst = z_score >= reading.z_score and z_score > USUAL
    reading.z_score = max(reading.z_score, z_score)
    return bool(worst)


@inner_kernel
def suspect(reading: Row, peaks: float, kind: FaultKind, size: float) -> None:
    """Offer a reason for the reading, from a view that is at so many of its usual peaks."""
    if peaks > reading.lead:
        reading.lead, reading.lead_kind, reading.lead_size = peaks, kind.value, size


def in_turn(checks: Sequence[Check]) -> Score:
    """Join checks into one kernel that calls each in turn. numba cannot loop over a list of them."""
    first = checks[0].score
    if len(checks) == 1:
        return first
    rest = in_turn(checks[1:])

    @inner_kernel
    def score(series: Row, state: Row, reading: Row) -> None:
        first(series, state, reading)
        rest(series, state, reading)

    return score
