"""Notices when an entity falls silent, and when its clock is wrong.

Silence is measured from when an entity was last heard, on the feed's clock: the ticks, or else the median of recent
record times. An entity's own times only tell its usual interval, so a wrong clock harms nobody.
"""

import math

import numpy as np

from stream_detector.core.arrays import Bools, Floats, Ints
from stream_detector.core.entities import HOUR
from stream_detector.core.kernels import kernel
from stream_detector.feeds.sensors.series import Record, Table

SILENT, HEARD, TIME_WRONG, TIME_RIGHT = range(4)
# The record, the slot, one of the above, the entity's last time, the time now, and the silence over that allowed.
Notice = tuple[int, int, int, float, float, float]

_FEWEST_INTERVALS = 4
_MISSED_READINGS = 6
_SHORTEST_SILENCE = HOUR / 120
_ORDERLY_READINGS = 10  # That clear a clock.
_RECENT = 15  # Record times in the median.

_FIELDS = (
    "time",  # Its own, on its last record.
    "intervals",
    "interval",
    "longest",  # Of its recent gaps: some stations close at night, and some deliver in bundles.
    "row",
    "fresh",  # Whether it has been heard since the clock was last read.
    "heard",
    "noticed",  # The length of its silence at the last notice.
    "probation",
)
ATTENDANCE = np.dtype([(name, "f8") for name in _FIELDS])
CLOCK = np.dtype([("tick", "f8"), ("rows", "i8"), ("due", "i8"), ("entities", "i8"), ("recent", "f8", _RECENT)])


def new_clock() -> Floats:
    clock = np.zeros(1, CLOCK)
    clock["tick"] = math.nan
    return clock.view(np.float64)


@kernel
def attend(entities: Table, clocks: Table, slots: Ints, first: Bools, times: Floats, tick: float) -> list[Notice]:
    """Take records, and then a tick unless it is NaN."""
    clock, notices = clocks[0], [(0, 0, 0, 0.0, 0.0, 0.0)][:0]
    for record in range(len(slots)):
        slot, time = slots[record], times[record]
        entity = entities[slot]
        if first[record]:
            entity.intervals = entity.interval = entity.longest = entity.noticed = entity.probation = 0
            entity.time = entity.heard = math.nan
            clock.entities = max(clock.entities, slot + 1)
        if entity.noticed:
            notices.append((record, slot, HEARD, entity.time, time, 0.0))
        entity.noticed, entity.fresh, entity.row = 0, 1, clock.rows
        if math.isnan(time):
            continue
        _follow(entity, time, record, slot, notices)
        clock.recent[clock.rows % _RECENT] = time
        clock.rows += 1
        if math.isnan(clock.tick) and clock.rows >= max(clock.due, _RECENT):
            clock.due = clock.rows + max(_RECENT, clock.entities // 4)
            _call_roll(entities, clock, _median(clock.recent), record, notices)
    if not math.isnan(tick):
        if math.isnan(clock.tick):  # What was timed by records cannot be compared with ticks.
            for slot in range(clock.entities):
                entities[slot].heard = tick
        clock.tick = tick
        _call_roll(entities, clock, tick, len(slots), notices)
    return notices


@kernel
def _follow(entity: Record, time: float, record: int, slot: int, notices: list[Notice]) -> None:
    gap = time - entity.time
    if gap < -max(2 * _MISSED_READINGS * entity.interval, HOUR):
        _doubt_clock(entity, (record, slot, TIME_WRONG, entity.time, time, 0.0), notices)
    elif entity.probation:
        entity.probation -= 1
        if not entity.probation:
            notices.append((record, slot, TIME_RIGHT, entity.time, time, 0.0))
    if gap > 0:
        entity.intervals += 1
        step = min(gap, 3 * entity.interval) - entity.interval if entity.intervals > 1 else gap
        entity.interval += step * max(1 / entity.intervals, 0.05)
        entity.longest *= 0.998
    entity.time = time


@kernel
def _call_roll(entities: Table, clock: Record, now: float, record: int, notices: list[Notice]) -> None:
    ticking = not math.isnan(clock.tick)
    for slot in range(clock.entities):
        entity = entities[slot]
        absence = now - entity.heard
        allowed = max(_MISSED_READINGS * entity.interval, 1.5 * entity.longest, _SHORTEST_SILENCE)
        # After a gap in the whole feed, each entity has its turn before it is missed.
        missed = ticking or clock.rows - entity.row > 2 * clock.entities + _RECENT
        if entity.fresh:
            if absence > entity.longest:
                entity.longest = min(absence, 2 * allowed)
            if ticking and entity.time > now + HOUR:
                _doubt_clock(entity, (record, slot, TIME_WRONG, entity.time, now, 0.0), notices)
            entity.fresh, entity.heard = 0, now
        elif missed and absence > max(allowed, 1.25 * entity.noticed) and entity.intervals >= _FEWEST_INTERVALS:
            entity.noticed = absence  # Notices recur, so that a silence can grow severe, or outlast a mute.
            notices.append((record, slot, SILENT, entity.time, now, absence / allowed))


@kernel
def _doubt_clock(entity: Record, notice: Notice, notices: list[Notice]) -> None:
    if not entity.probation:
        notices.append(notice)
    entity.probation = _ORDERLY_READINGS


@kernel
def _median(values: Floats) -> float:
    """By counting, since a sort takes seconds to compile."""
    median = math.inf
    for value in values:
        rank = 0
        for other in values:
            rank += other <= value
        if 2 * rank > len(values):
            median = min(median, value)
    return median
