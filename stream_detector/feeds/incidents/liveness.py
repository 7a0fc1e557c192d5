"""Notices when an entity falls silent, and when its clock is wrong.

Silence is measured from when an entity was last heard, on the feed's clock: the ticks, or else the median of recent
record times. An entity's own times only tell its usual interval, so a wrong clock harms nobody.
"""

import math
from enum import IntEnum
from typing import NamedTuple

from stream_detector.core.arrays import Bools, Floats, Ints, Row, Structured
from stream_detector.core.entities import HOUR
from stream_detector.core.kernels import kernel
from stream_detector.core.state import Fields

_FEWEST_INTERVALS = 4
_MISSED_READINGS = 6
_SHORTEST_SILENCE = HOUR / 120
_ORDERLY_READINGS = 10  # That clear a clock.
_RECENT = 15  # Record times in the median.

LIVENESS = Fields(
    time=math.nan,  # Its own, on its last record.
    intervals=0.0,
    interval=0.0,
    longest=0.0,  # Of its recent gaps: some stations close at night, and some deliver in bundles.
    row=0.0,
    fresh=0.0,  # Whether it has been heard since the clock was last read.
    heard=math.nan,
    noticed=0.0,  # The length of its silence at the last notice.
    orderly_needed=0.0,  # Times in order that would show its clock to be right again.
)
CLOCK = Fields(tick=math.nan, rows=0, due=0, entities=0, recent=(0.0,) * _RECENT)
_NEW_ENTITY = LIVENESS.initial


class Change(IntEnum):
    SILENT = 0
    HEARD = 1
    TIME_WRONG = 2
    TIME_RIGHT = 3


class Notice(NamedTuple):
    record: int
    slot: int
    change: Change
    last_time: float  # The entity's.
    now: float
    overdue: float  # The silence over that which is allowed.


@kernel
def hear(entities: Structured, clocks: Structured, slots: Ints, first: Bools, times: Floats) -> list[Notice]:
    """Take records. While there are no ticks, their times move the clock."""
    clock, notices = clocks[0], _no_notices()
    for record in range(len(slots)):
        slot, time = slots[record], times[record]
        if first[record]:
            entities[slot] = _NEW_ENTITY[0]
            clock.entities = max(clock.entities, slot + 1)
        entity = entities[slot]
        if entity.noticed:
            notices.append(Notice(record, slot, Change.HEARD, entity.time, time, 0.0))
        entity.noticed, entity.fresh, entity.row = 0, 1, clock.rows
        if math.isnan(time):
            continue
        _learn_time(entity, time, record, slot, notices)
        clock.recent[clock.rows % _RECENT] = time
        clock.rows += 1
        if math.isnan(clock.tick) and clock.rows >= max(clock.due, _RECENT):
            clock.due = clock.rows + max(_RECENT, clock.entities // 4)
            _find_silent(entities, clock, _median(clock.recent), record, notices)
    return notices


@kernel
def take_tick(entities: Structured, clocks: Structured, now: float) -> list[Notice]:
    clock, notices = clocks[0], _no_notices()
    if math.isnan(clock.tick):  # What was timed by records cannot be compared with ticks.
        for slot in range(clock.entities):
            entities[slot].heard = now
    clock.tick = now
    _find_silent(entities, clock, now, 0, notices)
    return notices


@kernel
def _no_notices() -> list[Notice]:
    """Make an empty list whose type numba knows."""
    return [Notice(0, 0, Change.SILENT, 0.0, 0.0, 0.0)][:0]


@kernel
def _learn_time(entity: Row, time: float, record: int, slot: int, notices: list[Notice]) -> None:
    gap = time - entity.time
    if gap < -max(2 * _MISSED_READINGS * entity.interval, HOUR):
        _doubt_clock(entity, Notice(record, slot, Change.TIME_WRONG, entity.time, time, 0.0), notices)
    elif entity.orderly_needed:
        entity.orderly_needed -= 1
        if not entity.orderly_needed:
            notices.append(Notice(record, slot, Change.TIME_RIGHT, entity.time, time, 0.0))
    if gap > 0:
        entity.intervals += 1
        step = min(gap, 3 * entity.interval) - entity.interval if entity.intervals > 1 else gap
        entity.interval += step * max(1 / entity.intervals, 0.05)
        entity.longest *= 0.998
    entity.time = time


@kernel
def _find_silent(entities: Structured, clock: Row, now: float, record: int, notices: list[Notice]) -> None:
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
                _doubt_clock(entity, Notice(record, slot, Change.TIME_WRONG, entity.time, now, 0.0), notices)
            entity.fresh, entity.heard = 0, now
        elif missed and absence > max(allowed, 1.25 * entity.noticed) and entity.intervals >= _FEWEST_INTERVALS:
            entity.noticed = absence  # Notices recur, so that a silence can grow severe, or outlast a mute.
            notices.append(Notice(record, slot, Change.SILENT, entity.time, now, absence / allowed))


@kernel
def _doubt_clock(entity: Row, notice: Notice, notices: list[Notice]) -> None:
    if not entity.orderly_needed:
        notices.append(notice)
    entity.orderly_needed = _ORDERLY_READINGS


@kernel
def _median(values: Floats) -> float:
    """Find the median by counting, since a sort takes seconds to compile."""
    median = math.inf
    for value in values:
        rank = 0
        for other in values:
            rank += other <= value
        if 2 * rank > len(values):
            median = min(median, value)
    return median
