"""The counter test: a fall in a value that only rises."""

import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.sensors.checks.base import SIZE_TEXT, Check, blame, describe
from stream_detector.feeds.sensors.model.basics import USUAL

_Z_SCORE = 16.0  # An outlier, but no page.
_MOST_FALLS, _RISES_A_FALL = 3, 2000  # More are how this counter starts again.


@inner_kernel
def _score(series: Row, _: Row, reading: Row) -> None:
    fell = series.counter and reading.value < series.value and not (reading.recovering or series.set_aside)
    if fell and series.falls < _MOST_FALLS + series.rises // _RISES_A_FALL and not series.on_schedule:
        blame(reading, _Z_SCORE)
        reach = USUAL * series.error
        describe(reading, FaultKind.RAN_BACKWARD, reading.value - series.value, series.value + reach, reach)
        reading.urgency = max(reading.urgency, 1.0)


CHECK = Check(_score, state={}, wording={FaultKind.RAN_BACKWARD: pl.format(": a counter ran back by {}", SIZE_TEXT)})
