"""Remembers when a series jumps, so that a timer, a nightly job or a tank's refill soon is no fault."""

import math

import numpy as np

from stream_detector.alerts.incident import Severity
from stream_detector.core.arrays import Row
from stream_detector.core.entities import DAY, HOUR
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.state import Default

_JUMPS = 8
_MOST_DAYS_APART = 8  # So that a weekly job counts.
_LEEWAY = HOUR / 3
_LIKE = 2.0  # Jumps are alike within this factor.
_SAME, _REGULAR = 1.2, 0.2  # At any time of day, their sizes must be within this factor, and their gaps this share.
_KNOWN = 2  # Earlier runs that make a schedule.
_BACK = 3.0  # Spreads from the level within which a run has ended.

STATE: dict[str, Default] = {
    "jump_times": (0.0,) * _JUMPS,  # Of the latest run of each,
    "jump_sizes": np.zeros(_JUMPS, np.float32),
    "jump_gaps": np.zeros(_JUMPS, np.float32),  # Since the one of the same size before it, or 0.
    "jump_runs": np.zeros(_JUMPS, np.uint8),
    "on_schedule": np.False_,  # Whether an expected jump has taken it from its level,
    "second_run": np.False_,  # or one that had come once before.
}


@inner_kernel
def expects(series: Row, reading: Row, jumped: bool) -> bool:
    """Learn a jump, and say whether it is expected. The second of its kind is not, but pages nobody."""
    if not jumped or math.isnan(reading.time):
        if abs(reading.anomaly) < _BACK:
            series.on_schedule = series.second_run = False
        if series.second_run:
            reading.ceiling = Severity.WARNING.value
        return False
    if series.burden and _switches(series, reading):  # A late start or a restart ends the fault that is being told.
        return True
    found, runs, gap = 0, 0, 0.0
    for jump in range(_JUMPS):
        elapsed = reading.time - series.jump_times[jump]
        same = elapsed > 0 and 1 / _SAME < reading.residual / series.jump_sizes[jump] < _SAME
        gap = min(gap or elapsed, elapsed) if same else gap
        regular = same and _is_regular(series, jump, elapsed)
        if (regular or _repeats(series, reading, jump)) and series.jump_runs[jump] > runs:
            found, runs = jump, series.jump_runs[jump]
        elif not runs and _worth(series, jump) < _worth(series, found):
            found = jump
    if not runs or not series.jump_gaps[found] or gap < (1 + _REGULAR) * series.jump_gaps[found]:
        series.jump_gaps[found] = gap
    series.jump_times[found], series.jump_sizes[found] = reading.time, reading.residual
    series.jump_runs[found] = min(runs + 1, _KNOWN + 1)
    series.on_schedule, series.second_run = runs >= _KNOWN, runs == 1
    if series.second_run:
        reading.ceiling = Severity.WARNING.value
    return bool(series.on_schedule)


@inner_kernel
def _switches(series: Row, reading: Row) -> bool:
    """Say whether a jump has the size of a scheduled one, in either direction."""
    for jump in range(_JUMPS):
        if series.jump_runs[jump] > _KNOWN and 1 / _SAME < abs(reading.residual / series.jump_sizes[jump]) < _SAME:
            return True
    return False


@inner_kernel
def _repeats(series: Row, reading: Row, jump: int) -> bool:
    elapsed, leeway = reading.time - series.jump_times[jump], max(_LEEWAY, 0.6 * series.interval)
    days = np.floor(elapsed / DAY + 0.5)
    late = abs(elapsed - days * DAY)
    clocks_changed = series.jump_runs[jump] > _KNOWN and abs(late - HOUR) <= leeway
    like = 1 / _LIKE < reading.residual / series.jump_sizes[jump] < _LIKE
    return bool(like and 1 <= days <= _MOST_DAYS_APART and (late <= leeway <= HOUR or clocks_changed))


@inner_kernel
def _is_regular(series: Row, jump: int, elapsed: float) -> bool:
    """Say whether a jump comes as long after a remembered one as that did after its own. A known one may skip a run."""
    gaps = elapsed / series.jump_gaps[jump]
    return bool(abs(gaps - 1) < _REGULAR or (series.jump_runs[jump] > _KNOWN and abs(gaps - 2) < 2 * _REGULAR))


@inner_kernel
def _worth(series: Row, jump: int) -> float:
    """Rank a remembered jump for keeping: the latest, with a week more for one that has come again."""
    return float(series.jump_times[jump] + _MOST_DAYS_APART * DAY * (series.jump_runs[jump] > 1))
