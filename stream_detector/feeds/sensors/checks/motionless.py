"""The test for a sensor that has never moved, while other entities' sensors of the same attribute do."""

import math

import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.alerts.incident import Severity
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.reasons import SIZE
from stream_detector.feeds.sensors.checks.base import Check, blame, describe

COUNTED_AT = 32  # The reading at which a series is counted among its attribute's moving or still ones.
_READINGS = 48
_MOVING_SHARE = 0.66
_Z_SCORE = 16.0


@inner_kernel
def count_series(attribute: Row, series: Row) -> None:
    attribute.counted += 1
    attribute.moving += series.moves > COUNTED_AT / 2


@inner_kernel
def moving_share(attribute: Row) -> float:
    """Give the share of an attribute's series that move at most readings. It takes two to say anything."""
    return float(attribute.moving / attribute.counted) if attribute.moving >= 2 else 0.0


@inner_kernel
def _score(series: Row, _: Row, reading: Row) -> None:
    still = series.least == series.greatest == reading.value and series.readings >= _READINGS
    if still and reading.moving_share >= _MOVING_SHARE and blame(reading, _Z_SCORE):
        describe(reading, FaultKind.NEVER_MOVED, series.readings + 1, math.nan, math.nan)
        reading.urgency, reading.ceiling = max(reading.urgency, 1.0), Severity.WARNING.value  # It may be switched off.


_WORDS = pl.format(": unchanged in all its {} readings, while others move", SIZE.cast(pl.Int64, strict=False))
CHECK = Check(_score, state={}, wording={FaultKind.NEVER_MOVED: _WORDS})
