"""The pattern test: the distance from what the series did at the same time of earlier days, weeks or years.

It finds what should have happened and did not, which no test of the readings alone can.
"""

import math

import numpy as np
import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.alerts.incident import Severity
from stream_detector.core.arrays import Row
from stream_detector.core.entities import DAY, HOUR
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.sensors.checks.base import Check, blame, describe, suspect
from stream_detector.feeds.sensors.model import calendar, clocks
from stream_detector.feeds.sensors.model.basics import USUAL
from stream_detector.feeds.sensors.model.calendar import LONG, SHORT, WEEK
from stream_detector.feeds.sensors.view_history import size_of, usual_range
from stream_detector.feeds.sensors.views import HELD, LASTING, NEAREST, RELATIVE, SLOT, SUDDEN, VALUE

_VIEWS = SLOT, SUDDEN, NEAREST, LASTING, RELATIVE

# Tuned on the sets of `python -m benchmarks.series`.
_SUDDEN_RATE, _LASTING_RATE = 1 / 20, 1 / 6
_RELATIVE_RATE, _MOST_RELATIVE = 1 / 24, 8.0  # The latter in usual distances.
_QUIET_MEMORY = 2000  # In readings.
_KNOWN_VALUE, _ALARM_RELATIVE = 1.5, 8.0  # In usual peaks.
_LEAK, _LEAK_PEAKS = 4.0, 3.0  # In usual distances, and in usual peaks.
_USUAL_PEAKS, _ALARM_PEAKS = 1.5, 5.0
_ALARM_HELD = 8.0  # In usual peaks, of a distance that has held
_HELD_A_DAY, _FEWEST_HELD = 18, 4  # for this part of the short period, and for so many slots.
_SKILL = 0.7  # A pattern counts if its squared error is less than this share of that of the period's mean.
_PROVEN, _FEWEST_PERIODS = 0.4, 7  # The share of all slots, and the periods, for which it must have been trusted.
_BETTER = 3.0  # Another explanation is taken if its error is this many times less.
_LATE = 0.75 * HOUR  # A pattern that has been broken for less time pages nobody.


@inner_kernel
def _score(series: Row, state: Row, reading: Row) -> None:
    if math.isnan(reading.time):
        return
    calendar.take(series, state, reading)
    for period in LONG, SHORT:
        state.trusted[period] = False
        if reading.returned:  # The tables hold a level that is over, and must prove themselves anew.
            state.watched[period] = 0
        if state.known[period]:
            _score_period(series, state, period, reading)
    if state.trusted[SHORT] and calendar.ends_slot(series, state, SHORT, reading.time):
        # The first weekend would stay among its peaks for months.
        reading.views[HELD] = _held_distance(state) if state.known[LONG] else math.nan
    if state.trial_began and calendar.ends_slot(series, state, SHORT, reading.time):
        clocks.try_other(state, reading.time)
    clocks.allow_for_change(state, reading)


@inner_kernel
def _score_period(series: Row, state: Row, period: int, reading: Row) -> None:
    signal, mean = reading.signal, calendar.slot_mean(state, period)
    expected = state.expected[period] = _expected(state, period, mean)
    if _goes_on_from_yesterday(state, reading, expected):
        state.relative[period], state.lasting[period], state.trends[period] = 1, 0, 0  # Or they would tell it again.
        return
    state.trusted[period] = _learn_skill(series, state, period, reading, expected)
    if calendar.ends_slot(series, state, period, reading.time):
        state.residuals[period] = mean - expected
    sudden, off = signal - expected - state.trends[period], calendar.distance_to_nearest(state, period, signal)
    state.trends[period] += _SUDDEN_RATE * sudden
    state.lasting[period] += _LASTING_RATE * (off - state.lasting[period])
    reading.views[SLOT + period], reading.views[SUDDEN + period] = state.residuals[period], sudden
    reading.views[NEAREST + period], reading.views[LASTING + period] = off, state.lasting[period]
    if expected < state.period_means[period]:
        _follow_quiet_times(state, period, reading, off)


@inner_kernel
def _held_distance(state: Row) -> float:
    """Give the least distance from the pattern in the last few slots. A start that is a little late adds nothing."""
    least = distance = abs(state.residuals[_farther_period(state)])
    for ago in range(max(state.slots[SHORT] // _HELD_A_DAY, _FEWEST_HELD) - 1):
        least = min(least, state.distances[ago])
        distance, state.distances[ago] = state.distances[ago], distance
    return float(least)


@inner_kernel
def _farther_period(state: Row) -> int:
    return LONG if state.trusted[LONG] and abs(state.residuals[LONG]) > abs(state.residuals[SHORT]) else SHORT


@inner_kernel
def _follow_quiet_times(state: Row, period: int, reading: Row, off: float) -> None:
    """Measure the distance at quiet times by its own usual size. The noise of busy times would hide a leak at night."""
    state.quiet_readings[period] = min(state.quiet_readings[period] + 1, _QUIET_MEMORY)
    usual = max(state.quiet_offs[period], reading.resolution / 2) or off
    relative = min(off / usual, _MOST_RELATIVE) if usual else 0.0
    state.quiet_offs[period] += (relative * usual - state.quiet_offs[period]) / state.quiet_readings[period]
    state.relative[period] += _RELATIVE_RATE * (relative - state.relative[period])
    reading.views[RELATIVE + period] = state.relative[period]
    state.leaking &= max(state.relative[SHORT], state.relative[LONG]) > _LEAK / 2


@inner_kernel
def _explain(series: Row, state: Row, history: Row, reading: Row) -> None:
    most = 0.0
    for period in LONG, SHORT:
        evidence = 0.0
        for view in _VIEWS:
            evidence += reading.view_evidence[view + period]
        reading.evidence -= evidence
        if state.trusted[period] and not math.isnan(reading.time):
            most = max(most, evidence)
            _explain_period(series, state, history, period, reading)
    reading.evidence += most  # Both periods see much the same, so only the greater evidence counts.


@inner_kernel
def _explain_period(series: Row, state: Row, history: Row, period: int, reading: Row) -> None:
    peaks, error = size_of(reading, SLOT + period), reading.view_distances[SLOT + period] * series.unit
    off, kind = (reading.signal - state.expected[period]) * series.unit, _kind(state.periods[period])
    hourly = state.periods[SHORT] <= HOUR * state.slots[SHORT]
    broken = hourly and peaks > _USUAL_PEAKS and calendar.ends_slot(series, state, SHORT, reading.time)
    if broken and not state.trial_began:
        clocks.try_other(state, reading.time)
        clocks.allow_for_change(state, reading)
    held = size_of(reading, HELD) / _ALARM_HELD if period == _farther_period(state) else 0.0
    lasted = held > 1 and _is_proven(series, state, history)
    peaks = max(peaks, held * _ALARM_PEAKS) if lasted else peaks
    # Within a slot, its last residual stands only while the readings bear it out.
    if off / error > 0.5 and peaks > _USUAL_PEAKS:
        reading.urgency = max(reading.urgency, peaks / _ALARM_PEAKS)
        if peaks > _ALARM_PEAKS:
            state.broken_since = state.broken_since if 0 <= reading.time - state.told_until <= HOUR else reading.time
            state.told_from = state.told_from if 0 <= reading.time - state.told_until < DAY + HOUR else reading.time
            state.told_until, state.usual_off = reading.time, usual_range(history, NEAREST + period)[1]
        unexplained = reading.z_score <= USUAL  # A jump or a drift says more.
        if blame(reading, USUAL * peaks / _USUAL_PEAKS) and unexplained:
            describe(reading, kind, off, reading.value - off, _USUAL_PEAKS * abs(error) / peaks)
        # It may be the first weekend, or a start that is a little early or late.
        excusable = not state.known[LONG] or (hourly and not lasted and reading.time - state.broken_since < _LATE)
        if excusable and (unexplained or (reading.view_sizes[VALUE] < _KNOWN_VALUE and not reading.set_aside)):
            reading.ceiling = Severity.WARNING.value
    if reading.view_sizes[RELATIVE + period] and abs(off) > _USUAL_PEAKS * state.quiet_offs[period] * series.unit:
        reading.urgency = max(reading.urgency, size_of(reading, RELATIVE + period) / _ALARM_RELATIVE)
        if series.counter and off > 0:
            _tell_leak(state, period, reading)
    for view in _VIEWS:
        suspect(reading, view + period, kind, off)


@inner_kernel
def _tell_leak(state: Row, period: int, reading: Row) -> None:
    """Raise one alarm when a meter's use at quiet times has stayed high. The peaks would follow so slow a rise.

    On series that are no counters, this lowered the alarms' F1.
    """
    if state.relative[period] > _LEAK and size_of(reading, RELATIVE + period) > _LEAK_PEAKS and not state.leaking:
        reading.urgency, state.leaking = max(reading.urgency, 1.0), True


@inner_kernel
def _is_proven(series: Row, state: Row, history: Row) -> bool:
    """Say whether the short period has been trusted long and often. A cycle of another length fits it at times."""
    slots = state.watched[SHORT] * series.interval / state.periods[SHORT] * state.slots[SHORT]
    return bool(history.view_counts[HELD] > max(_PROVEN * slots, _FEWEST_PERIODS * state.slots[SHORT]))


@inner_kernel
def _expected(state: Row, period: int, mean: float) -> float:
    """Give the median of earlier periods. A weekend is explained by earlier weekends."""
    expected = calendar.median(state, period, mean)
    if period == SHORT and state.known[LONG]:
        weekly = calendar.median(state, LONG, mean)
        if _BETTER * abs(mean - weekly) < abs(mean - expected):
            return weekly
    return expected


@inner_kernel
def _goes_on_from_yesterday(state: Row, reading: Row, expected: float) -> bool:
    """Say whether a new pattern that was told has come again. The tables will soon have it."""
    if not state.told_from - HOUR <= reading.time - DAY <= state.told_until + HOUR or state.periods[SHORT] != DAY:
        return False
    off = abs(reading.signal - expected)
    again = _BETTER * abs(reading.signal - calendar.slots_ago(state, state.slots[SHORT])) < off
    if again and off > state.usual_off:
        state.told_until = reading.time
        return True
    return False


@inner_kernel
def _learn_skill(series: Row, state: Row, period: int, reading: Row, expected: float) -> bool:
    """Say whether the pattern has been watched for a whole period, and predicts better than a running mean."""
    if not state.watched[period]:
        state.period_means[period] = reading.signal
    state.watched[period] += 1
    readings = state.periods[period] / series.interval
    trusted = state.watched[period] > readings and state.pattern_errors[period] < _SKILL * state.mean_errors[period]
    if calendar.ends_slot(series, state, period, reading.time):  # The tables hold means, which a short job is far from.
        rate = min(state.slot_readings[period] / min(state.watched[period], 4 * readings), 1.0)
        mean = calendar.slot_mean(state, period)
        state.pattern_errors[period] += rate * ((mean - expected) ** 2 - state.pattern_errors[period])
        state.mean_errors[period] += rate * ((mean - state.period_means[period]) ** 2 - state.mean_errors[period])
    state.period_means[period] += (reading.signal - state.period_means[period]) / min(state.watched[period], readings)
    return bool(trusted)


@inner_kernel
def _kind(period: float) -> FaultKind:
    if period == DAY:
        return FaultKind.DAILY_PATTERN
    return FaultKind.WEEKLY_PATTERN if period == WEEK else FaultKind.YEARLY_PATTERN


_TIME = pl.col("time").dt
_BY_PERIOD = np.zeros(2, np.float32)

CHECK = Check(
    _score,
    state={
        **calendar.STATE,
        **clocks.STATE,
        **dict.fromkeys(("trends", "lasting", "period_means", "pattern_errors", "mean_errors"), _BY_PERIOD),
        **dict.fromkeys(("expected", "residuals"), _BY_PERIOD),  # The latter of the last whole slot.
        **dict.fromkeys(("quiet_readings", "quiet_offs", "relative"), _BY_PERIOD),
        "distances": np.zeros(calendar.SLOTS[SHORT] // _HELD_A_DAY, np.float32),  # At the slots before.
        "trusted": np.zeros(2, np.uint8),
        "leaking": np.False_,
        "watched": (0, 0),  # Readings.
        "broken_since": 0.0,
        "told_from": 0.0,
        "told_until": 0.0,
        "usual_off": 0.0,  # The usual distance from the nearest earlier period, at that time.
    },
    wording={
        FaultKind.DAILY_PATTERN: _TIME.strftime(" at %H:%M UTC"),
        FaultKind.WEEKLY_PATTERN: _TIME.strftime(" on %As at %H:%M UTC"),
        FaultKind.YEARLY_PATTERN: _TIME.strftime(" in %B"),
    },
    explain=_explain,
)
