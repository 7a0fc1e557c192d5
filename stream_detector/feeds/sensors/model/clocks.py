"""Follows a change of the clocks, after which a daily pattern comes an hour earlier or later."""

from stream_detector.alerts.incident import Severity
from stream_detector.core.arrays import Row
from stream_detector.core.entities import HOUR
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.state import Default
from stream_detector.feeds.sensors.model import calendar
from stream_detector.feeds.sensors.model.calendar import SHORT

_TRIAL = 2.5 * HOUR
_MOST_ERROR = 0.2  # Of the squared error, the most that is left an hour earlier or later if the clocks have changed.
_FLATTER = 3.0

STATE: dict[str, Default] = {
    **dict.fromkeys(("trial_began", "before_trial", "trial_moves"), 0.0),
    "trial_slots": 0,  # Back to the day that it is compared with.
    "clock_errors": (0.0, 0.0, 0.0),  # An hour earlier, as it is, and an hour later.
}


@inner_kernel
def try_other(state: Row, time: float) -> None:
    """When the pattern breaks, see for some hours whether it fits an hour earlier or later, and if so move to that."""
    errors, mean = state.clock_errors, calendar.slot_mean(state, SHORT)
    if state.trial_began and not 0 <= time - state.trial_began < _TRIAL:
        # A flat day fits any other once that has come to rest, so this one must have moved.
        if _may_have_changed(state) and min(errors[0], errors[2]) < _MOST_ERROR * state.trial_moves:
            state.shift += HOUR if errors[2] < errors[0] else -HOUR
        state.trial_began = 0.0
    else:
        hour = state.slots[SHORT] // 24
        slots = state.trial_slots = state.trial_slots if state.trial_began else _slots_to_a_working_day(state, hour)
        for hours in range(-1, 2):
            error = (mean - calendar.slots_ago(state, slots - hours * hour)) ** 2
            # What would have come an hour early must have come, so a trial starts with the hour before it.
            for ago in range(1, 1 if state.trial_began else hour + 2):
                error += (calendar.slots_ago(state, ago) - calendar.slots_ago(state, ago + slots - hours * hour)) ** 2
            errors[hours + 1] = error + (errors[hours + 1] if state.trial_began else 0.0)
        if not state.trial_began:
            state.trial_began, state.before_trial, state.trial_moves = time, calendar.slots_ago(state, hour + 1), 0.0
        state.trial_moves += (mean - state.before_trial) ** 2


@inner_kernel
def _slots_to_a_working_day(state: Row, hour: int) -> int:
    """Choose the day to compare with: yesterday, unless it was far flatter at this time. Clocks change on Sundays."""
    chosen, most = state.slots[SHORT], 0.0
    for days in range(1, 4):
        slots = days * state.slots[SHORT]
        move = abs(calendar.slots_ago(state, slots + hour) - calendar.slots_ago(state, slots - hour))
        if move > _FLATTER * most:
            chosen, most = slots, move
    return int(chosen)


@inner_kernel
def allow_for_change(state: Row, reading: Row) -> None:
    if _may_have_changed(state):
        reading.ceiling = Severity.WARNING.value


@inner_kernel
def _may_have_changed(state: Row) -> bool:
    errors = state.clock_errors
    return bool(state.trial_began and min(errors[0], errors[2]) < _MOST_ERROR * errors[1])
