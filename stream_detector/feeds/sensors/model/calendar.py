"""Remembers what a series did at each time of the last days and weeks, or for a slow series, weeks and years.

A period is cut into slots, and a table holds the mean signal of each slot in each of the last few periods.
"""

import math

import numpy as np

from stream_detector.core.arrays import Row
from stream_detector.core.entities import DAY, HOUR
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.state import Default

SHORT, LONG = 0, 1
WEEK, YEAR = 7 * DAY, 365.2425 * DAY
_REPEATS, SLOTS = (7, 4), (144, 336)
_MOST_REPEATS = max(_REPEATS)
_SLOTS_A_DAY = 144, 96, 72, 48, 24, 12, 8, 6, 4, 3, 2  # The choices, which keep slots in step with the clock.
_SHORTEST_OF_SLOW = 0.9 * DAY
_NEW_PACE = 4.0  # When the interval changes by this factor, the slots are chosen anew.
_EMPTY, _TINY = np.float32(0), np.float32(1e-30)  # A slot of 0 is stored as tiny, so that a table starts as zeros.

STATE: dict[str, Default] = {
    "chosen_interval": 0.0,
    "shift": 0.0,  # Added to times, to follow a change of the clocks.
    # For the short and the long period:
    "periods": (0.0, 0.0),
    "slots": (0, 0),
    "phases": (0.0, 0.0),  # These keep readings off the slots' edges.
    "slot": (0, 0),  # The current one, counted from 1970,
    "slot_sum": (0.0, 0.0),
    "slot_readings": (0, 0),
    "known": (0, 0),  # and how many earlier periods have it,
    "earlier": np.zeros((2, _MOST_REPEATS), np.float32),  # with their means in rising order, and then infinities.
    "short_table": np.zeros((SLOTS[SHORT], _REPEATS[SHORT]), np.float32),
    "long_table": np.zeros((SLOTS[LONG], _REPEATS[LONG]), np.float32),
}


@inner_kernel
def outgrown(series: Row, state: Row) -> bool:
    return bool(state.chosen_interval and not 1 / _NEW_PACE < series.interval / state.chosen_interval < _NEW_PACE)


@inner_kernel
def take(series: Row, state: Row, reading: Row) -> None:
    """Count a reading in its slots."""
    if not state.chosen_interval:
        _choose_slots(state, series.interval, reading.time)
    for period in SHORT, LONG:
        if state.slots[period] >= 2:
            slot = _slot_at(state, period, reading.time)
            if slot != state.slot[period] or not state.slot_readings[period]:
                _begin_slot(state, period, slot)
            state.slot_sum[period] += reading.signal
            state.slot_readings[period] += 1


@inner_kernel
def ends_slot(series: Row, state: Row, period: int, time: float) -> bool:
    return bool(_slot_at(state, period, time + series.interval) != state.slot[period])


@inner_kernel
def slot_mean(state: Row, period: int) -> float:
    return float(state.slot_sum[period] / state.slot_readings[period])


@inner_kernel
def median(state: Row, period: int, signal: float) -> float:
    """Give the middle one of the earlier periods, or of two middle ones the nearer to a signal."""
    lower, upper = (
        state.earlier[period, (state.known[period] - 1) // 2],
        state.earlier[period, state.known[period] // 2],
    )
    return float(lower if signal - lower < upper - signal else upper)


@inner_kernel
def distance_to_nearest(state: Row, period: int, signal: float) -> float:
    least = math.inf
    for index in range(_MOST_REPEATS):
        least = min(least, abs(state.earlier[period, index] - signal))
    return least


@inner_kernel
def slots_ago(state: Row, slots: int) -> float:
    """Give the mean of an earlier slot of the short period, or NaN."""
    mean = state.short_table[_place_of(state, SHORT, state.slot[SHORT] - slots)]
    return math.nan if mean == _EMPTY else float(mean)


@inner_kernel
def _choose_slots(state: Row, interval: float, time: float) -> None:
    state.chosen_interval = interval
    if interval < _SHORTEST_OF_SLOW:
        state.periods[SHORT], state.periods[LONG] = DAY, WEEK
        for slots in _SLOTS_A_DAY:
            state.slots[SHORT] = slots
            if DAY / slots > 0.9 * interval:
                break
        state.slots[LONG] = min(7 * state.slots[SHORT], SLOTS[LONG])
    else:
        state.periods[SHORT], state.periods[LONG] = WEEK, YEAR
        state.slots[SHORT] = 7 if interval < 2 * DAY else 0
        state.slots[LONG] = min(round(YEAR / interval), SLOTS[LONG])
    for period in SHORT, LONG:
        step = min(state.periods[period] / state.slots[period], HOUR * _round_hours(interval))
        state.phases[period] = time % step - step / 2


@inner_kernel
def _round_hours(interval: float) -> float:
    """Give an interval in hours, as the whole minutes or seconds that it probably is."""
    grain = HOUR / 60 if interval > HOUR / 120 else HOUR / 3600
    return max(round(interval / grain), 1) * grain / HOUR


@inner_kernel
def _slot_at(state: Row, period: int, time: float) -> int:
    return int(np.floor((time + state.shift - state.phases[period]) * state.slots[period] / state.periods[period]))


@inner_kernel
def _place_of(state: Row, period: int, slot: int) -> tuple[int, int]:
    """Give a slot's row and column in its period's table."""
    repeat, row = divmod(slot, state.slots[period])
    return row, repeat % _REPEATS[SHORT] if period == SHORT else repeat % _REPEATS[LONG]


@inner_kernel
def _begin_slot(state: Row, period: int, slot: int) -> None:
    """Store the slot that has ended, and sort what earlier periods had in the next."""
    if state.slot_readings[period]:
        place, mean = _place_of(state, period, state.slot[period]), np.float32(slot_mean(state, period)) or _TINY
        if period == SHORT:
            state.short_table[place] = mean
        else:
            state.long_table[place] = mean
    state.slot[period], state.slot_sum[period], state.slot_readings[period] = slot, 0.0, 0
    row, known = slot % state.slots[period], 0
    for index in range(_MOST_REPEATS):
        state.earlier[period, index] = math.inf
    for repeat in range(_MOST_REPEATS):
        if repeat < _REPEATS[period]:
            mean = state.short_table[row, repeat] if period == SHORT else state.long_table[row, repeat]
            known, mean = known + (mean != _EMPTY), mean if mean != _EMPTY else np.float32(math.inf)
            for index in range(repeat + 1):  # An insertion with no branches.
                other = state.earlier[period, index]
                state.earlier[period, index], mean = min(other, mean), max(other, mean)
    state.known[period] = known
