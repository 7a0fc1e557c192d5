"""The stuck test: the length of a run of equal values, in usual runs."""

import math

import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.reasons import SIZE
from stream_detector.feeds.sensors.checks.base import Check, blame, describe
from stream_detector.feeds.sensors.model import stays
from stream_detector.feeds.sensors.model.basics import LONGEST_LEARNED
from stream_detector.feeds.sensors.view_history import score_of

_WEIGHT, _SCORE_WEIGHT = 0.8, 0.18
_ALARM = 14.0  # A z-score.
_LEAST_RUN = 0.5  # Added to every usual run, since a sensor that has never repeated a value still may.
_COARSE_RUN = 8  # Where runs are long they also vary more: a usual run of this length counts double.
_LONG_RUN = 12.0  # Usual runs beyond which one is not learned.
_LIVELY = 200  # Moves before which any rest is learned, since a sparse series rests for very long.
_RUN_MEMORY, _REST_MEMORY = 500, 200  # In readings.
_GENTLE = 2  # A run that ends in a step of fewer usual errors was a true rest, and no fault,
_GENTLE_RUN = 8  # so the usual run grows halfway to where that one would be this many of it.
_REACH = 3  # A stuck value has no range of its own, so it is shown against this many spreads.


@inner_kernel
def _score(series: Row, _: Row, reading: Row) -> None:
    z_score = _count_run(series, reading)
    if blame(reading, z_score):
        reach = math.nan if series.counter else _REACH * series.spread
        describe(reading, FaultKind.STUCK, series.run + 1, reading.value - reading.deviation, reach)
    reading.score += _SCORE_WEIGHT * score_of(z_score)
    reading.urgency = max(reading.urgency, z_score / _ALARM)


@inner_kernel
def _count_run(series: Row, reading: Row) -> float:
    """Extend or end the run, learn it, and give its z-score."""
    inside = series.least < series.value < series.greatest
    if inside and 0 < abs(reading.value - series.value) < _GENTLE * series.error:
        series.usual_run += max(series.run / _GENTLE_RUN - series.usual_run, 0.0) / 2

    repeated, side = reading.value == series.value, int(series.value > series.least)
    if not (repeated or inside):
        stays.learn(series, series.rests, side, series.run + 1)
    share = abs(reading.time - series.time) / series.interval  # An early reading counts for less, and NaN in full.
    series.run = series.run + (share if share < 1 else 1.0) if repeated else 0.0

    limit = 0.0
    if repeated and not inside:
        usual = series.usual_rest + _LEAST_RUN
        rate = max(1 / series.readings, 1 / _REST_MEMORY)
        if series.run < _LONG_RUN * usual or series.moves < _LIVELY:
            series.usual_rest += rate * (min(series.run, LONGEST_LEARNED * usual) - series.usual_rest)
        limit = stays.limit_of(series.rests, side)
    else:
        usual = series.usual_run * (1 + series.usual_run / _COARSE_RUN) + _LEAST_RUN
        if series.run < _LONG_RUN * usual:
            rate = max(1 / series.readings, 1 / _RUN_MEMORY)
            series.usual_run += rate * (min(series.run, LONGEST_LEARNED * usual) - series.usual_run)
    return float(_ALARM * (series.run / limit) ** 2 if limit else _WEIGHT * series.run / usual)


CHECK = Check(
    _score,
    state={
        "run": 0.0,
        "usual_run": 0.0,
        "usual_rest": 0.0,  # Of runs at the least or greatest value, such as calm or no rain, which last far longer.
        "rests": stays.new(2),  # Their lengths at each, which judge them once enough are known.
    },
    wording={FaultKind.STUCK: pl.format(": unchanged for {} readings", SIZE.round().cast(pl.Int64, strict=False))},
)
