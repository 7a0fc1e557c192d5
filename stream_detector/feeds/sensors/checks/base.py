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
from stream_detector.feeds.sensors.view_history import size_of

Score = Callable[[Row, Row, Row], None]
Explain = Callable[[Row, Row, Row, Row], None]

ANGLE_LENIENCY = 2  # Jumps and drifts of an angle count this much less: a vane swings freely in light air.
CERTAIN = 1000.0  # The z-score of a fault that is no matter of degree.
SIZE_TEXT = pl.col("size_text").str.strip_prefix("-")
SIDE = pl.when(SIZE > 0).then(pl.lit("above")).otherwise(pl.lit("below"))


class Check(NamedTuple):
    """One test of a reading.

    `score(series, state, reading)` is a kernel. It runs after the model has compared the reading with what it
    expected, and before the model learns it. `state` has the check's own fields. It may `blame` the reading, and may
    fill in its views in `reading.views`.

    `explain(series, state, history, reading)` runs once those are judged, and only if some view is beyond its usual
    peak. It may `blame` the reading too, or `suspect` the stretch of readings that ends with it.
    """

    score: Score
    state: Mapping[str, Default]  # Its fields for each series, with the values that they start from.
    wording: Mapping[FaultKind, pl.Expr]  # For each kind that it finds, the end of the reason.
    explain: Explain | None = None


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
def suspect(reading: Row, view: int, kind: FaultKind, size: float) -> None:
    """Offer a reason for the reading. That of the view which is farthest beyond its usual peak is taken."""
    if size_of(reading, view) > reading.lead:
        reading.lead, reading.lead_kind, reading.lead_size = size_of(reading, view), kind.value, size


def score_in_turn(checks: Sequence[Check]) -> Score:
    """Join checks into one kernel that calls each in turn. numba cannot loop over a list of them."""
    return _in_turn([check.score for check in checks])


def explain_in_turn(checks: Sequence[Check]) -> Explain:
    return _in_turn([check.explain for check in checks if check.explain])


def _in_turn(kernels: Sequence[Callable[..., None]]) -> Callable[..., None]:
    first = kernels[0]
    if len(kernels) == 1:
        return first
    rest = _in_turn(kernels[1:])

    @inner_kernel
    def both(*rows: Row) -> None:
        first(*rows)
        rest(*rows)

    return both
