"""Finds a stretch whose readings are each only somewhat odd, such as a holiday's: its mean score passes its record."""

import numpy as np

from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.state import Default
from stream_detector.feeds.sensors.model.basics import USUAL
from stream_detector.feeds.sensors.view_history import quick_log

# Tuned on the sets of `python -m benchmarks.series`.
_MEMORY, _USUAL_MEMORY, _RECORD_MEMORY = 28.0, 5000.0, 10_000.0  # In readings.
_FEWEST_READINGS = 750.0
_FEWEST_MOVES = 0.2  # As a share of the readings. In a sparser series, a few events by chance make a stretch.
_SCHEDULED, _SCHEDULED_OVER_RECORD = 32, 1.6  # For so many readings after an expected jump, it needs this instead.
_MOST_SCORE = 2.0  # So that one gross reading is no stretch.
_LEAST_EXCESS, _OVER_RECORD = 0.3, 1.2  # An alarm needs this much over the usual score, and this times the record.
_TOLD_SHARE = (
    0.75  # An alarm's stretch sets a record of only this share, so that a second like it is told, but no third.
)
_WIDTH_WEIGHT = 0.3  # With many attributes it takes more, as each has less of the false alarms to spend.

STATE: dict[str, Default] = {
    **dict.fromkeys(("scores", "usual_score", "recent_score", "score_peak"), np.float32(0)),
    **dict.fromkeys(("score_record", "told_peak"), np.float32(0)),
    "stretch_told": np.False_,
    "since_scheduled": np.uint8(0),
}


@inner_kernel
def passes_record(series: Row, reading: Row, attributes: int, strict: float) -> bool:
    """Learn a reading's score, and say whether it makes its stretch an alarm. A stretch is told at most once."""
    score, series.scores = min(reading.score, _MOST_SCORE), min(series.scores + 1, _USUAL_MEMORY)
    series.usual_score += (score - series.usual_score) / series.scores
    series.recent_score += (score - series.recent_score) * (1 / _MEMORY)
    series.score_record *= 1 - 1 / _RECORD_MEMORY
    series.told_peak *= 1 - 1 / _RECORD_MEMORY
    series.since_scheduled = 0 if series.on_schedule else min(series.since_scheduled + 1, _SCHEDULED)
    excess = series.recent_score - series.usual_score
    if excess <= 0:
        _end_stretch(series)
        return False
    series.score_peak = max(series.score_peak, excess)
    series.stretch_told |= series.burden > 0
    over = _OVER_RECORD if series.since_scheduled == _SCHEDULED else _SCHEDULED_OVER_RECORD
    needed = strict * max(over * series.score_record, _LEAST_EXCESS)
    if series.stretch_told or excess <= needed or series.scores <= _FEWEST_READINGS:
        return False
    if series.moves < _FEWEST_MOVES * series.readings:
        return False
    has_reason = score > series.recent_score and (reading.lead > 1 or reading.z_score > USUAL)
    return bool(has_reason and excess > needed * (1 + _WIDTH_WEIGHT * quick_log(float(attributes))))


@inner_kernel
def _end_stretch(series: Row) -> None:
    peak = series.score_peak
    if series.stretch_told:
        peak, series.told_peak = max(_TOLD_SHARE * peak, min(peak, series.told_peak)), max(peak, series.told_peak)
    series.score_record, series.score_peak, series.stretch_told = max(series.score_record, peak), 0, False
