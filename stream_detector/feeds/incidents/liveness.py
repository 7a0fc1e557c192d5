"""Notices when an entity or the whole feed falls silent, and when an entity's clock is wrong.

Silence is measured from when an entity was last heard. For a live entity that is by the pipeline's ticks. For one
whose records come from a file, or are old, it is by the median of such records' times, as in `detect`. An entity's own
times only tell its usual interval, so a wrong clock harms nobody.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stream_detector.core.arrays import Bools, Floats, Ints, Row, Structured
from stream_detector.core.entities import HOUR
from stream_detector.core.kernels import kernel
from stream_detector.core.state import Fields

WHOLE_FEED = -1  # In place of a slot.

_SECOND = HOUR / 3600
_OLD = 12 * HOUR  # A record from this long before the last tick is not live.
_FEWEST_INTERVALS = 4
_MISSED_READINGS = 6
_SHORTEST_SILENCE, _SHORTEST_FEED_SILENCE = 30 * _SECOND, 15 * _SECOND
_REMINDER = 1.25  # Notices recur as a silence grows so, in order that it can grow severe, or outlast a mute.
_OUTAGE = 8  # A gap between ticks of this many times the one before is the pipeline's own, and nobody's silence.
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
    live=np.False_,
    told=np.False_,  # For the whole feed: whether it was silent at the last tick.
)
CLOCK = Fields(
    tick=math.nan,
    tick_gap=math.inf,
    live_since=math.nan,  # The tick before the first live record.
    entities=0,
    rows=0,  # Those that were not live,
    due=0,
    recent=(0.0,) * _RECENT,  # and their latest times.
)
_NEW_ENTITY = LIVENESS.initial


class Age(IntEnum):
    """What a record may do."""

    CURRENT = 0
    OLD = 1  # Beside a live feed, it pages nobody.
    BACKFILL = 2  # Its own entity is live, so it joins no incident.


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


class Watch(NamedTuple):
    """The state. `clock` and `feed` have one row each."""

    entities: Structured
    feed: Structured  # All live entities as one.
    clock: Structured


class Arrivals(NamedTuple):
    slots: Ints
    first: Bools  # Whether each is its entity's first record in that slot.
    times: Floats
    live: bool  # Whether their source expects more.


@kernel
def hear(watch: Watch, arrivals: Arrivals, ages: Ints) -> list[Notice]:
    """Take records, and fill in the `Age` of each."""
    entities, feed, clock, notices = watch.entities, watch.feed[0], watch.clock[0], _no_notices()
    for record in range(len(ages)):
        slot, time = arrivals.slots[record], arrivals.times[record]
        if arrivals.first[record]:
            entities[slot] = _NEW_ENTITY[0]
            clock.entities = max(clock.entities, slot + 1)
        entity, old = entities[slot], time < clock.tick - _OLD
        if old and entity.live and (entity.fresh or clock.tick - entity.heard < _allowed(entity) / 2):
            ages[record] = Age.BACKFILL.value
            continue
        ages[record] = Age.OLD.value if old and not math.isnan(clock.live_since) else Age.CURRENT.value
        live = arrivals.live and not old and not math.isnan(clock.tick)
        if live != entity.live:
            entity.live, entity.heard = live, math.nan
        _mark_heard(entity, Notice(record, slot, Change.HEARD, entity.time, time, 0.0), notices)
        entity.row = clock.rows
        if live:
            _mark_heard(feed, Notice(record, WHOLE_FEED, Change.HEARD, feed.heard, clock.tick, 0.0), notices)
            clock.live_since = clock.tick if math.isnan(clock.live_since) else clock.live_since
        if not math.isnan(time):
            _learn_time(entity, time, record, slot, notices)
            if not live:
                _advance_by_record(entities, clock, time, record, notices)
    return notices


@kernel
def take_tick(watch: Watch, now: float) -> list[Notice]:
    entities, feed, clock, notices = watch.entities, watch.feed[0], watch.clock[0], _no_notices()
    gap, intervals, live = now - clock.tick, 0.0, 0
    uncounted = gap if gap < 0 or gap > max(_OUTAGE * clock.tick_gap, _SHORTEST_SILENCE) else 0.0
    clock.tick, clock.tick_gap = now, gap if gap > 0 else clock.tick_gap
    feed.heard += uncounted
    if feed.fresh and feed.told:
        uncounted += now - feed.heard  # The feed was told of, and its entities each get their turn.
    for slot in range(clock.entities):
        if entities[slot].live:
            entities[slot].heard += uncounted
            intervals, live = intervals + entities[slot].interval, live + 1
    _watch_feed(feed, now, now - clock.live_since > (_FEWEST_INTERVALS - 1) * intervals / max(live, 1) > 0, notices)
    for slot in range(clock.entities):
        entity = entities[slot]
        if not entity.live:
            continue
        if entity.fresh and math.isnan(entity.time):
            _learn_interval(entity, now - entity.heard)
        elif entity.fresh and entity.time > now + HOUR:
            _doubt_clock(entity, Notice(0, slot, Change.TIME_WRONG, entity.time, now, 0.0), notices)
        if entity.fresh or not feed.noticed:
            _check_silence(entity, Notice(0, slot, Change.SILENT, entity.time, now, 0.0), notices)
    return notices


@kernel
def _no_notices() -> list[Notice]:
    """Make an empty list whose type numba knows."""
    return [Notice(0, 0, Change.SILENT, 0.0, 0.0, 0.0)][:0]


@kernel
def _mark_heard(entity: Row, notice: Notice, notices: list[Notice]) -> None:
    if entity.noticed:
        notices.append(notice)
    entity.noticed, entity.fresh = 0, 1


@kernel
def _allowed(entity: Row) -> float:
    return float(max(_MISSED_READINGS * entity.interval, 1.5 * entity.longest, _SHORTEST_SILENCE))


@kernel
def _allowed_for_feed(feed: Row) -> float:
    """Allow a little less than for an entity, so that a feed that stops is one incident."""
    return float(max((_MISSED_READINGS - 1.5) * feed.interval, 1.4 * feed.longest, _SHORTEST_FEED_SILENCE))


@kernel
def _watch_feed(feed: Row, now: float, known: bool, notices: list[Notice]) -> None:
    """Learn the gaps of the whole feed. They are `known` once its entities have had a few turns each."""
    absence, allowed = now - feed.heard, _allowed_for_feed(feed)
    if feed.fresh:
        _learn_interval(feed, absence)
        if absence > feed.longest:
            feed.longest = min(absence, 2 * allowed) if known else absence
        feed.fresh, feed.heard, feed.told = 0, now, False
    elif known and absence > max(allowed, _REMINDER * feed.noticed) and feed.intervals >= _FEWEST_INTERVALS - 1:
        feed.noticed, feed.told = absence, True
        notices.append(Notice(0, WHOLE_FEED, Change.SILENT, feed.heard, now, absence / allowed))


@kernel
def _learn_time(entity: Row, time: float, record: int, slot: int, notices: list[Notice]) -> None:
    gap = time - entity.time
    if gap < -max(2 * _MISSED_READINGS * entity.interval, HOUR):
        _doubt_clock(entity, Notice(record, slot, Change.TIME_WRONG, entity.time, time, 0.0), notices)
    elif entity.orderly_needed:
        entity.orderly_needed -= 1
        if not entity.orderly_needed:
            notices.append(Notice(record, slot, Change.TIME_RIGHT, entity.time, time, 0.0))
    _learn_interval(entity, gap)
    entity.time = time


@kernel
def _learn_interval(entity: Row, gap: float) -> None:
    if gap > 0:
        entity.intervals += 1
        step = min(gap, 3 * entity.interval) - entity.interval if entity.intervals > 1 else gap
        entity.interval += step * max(1 / entity.intervals, 0.05)
        entity.longest *= 1 - 0.002 * min(gap / entity.longest * _MISSED_READINGS, 1.0) if entity.longest else 1.0


@kernel
def _advance_by_record(entities: Structured, clock: Row, time: float, record: int, notices: list[Notice]) -> None:
    clock.recent[clock.rows % _RECENT] = time
    clock.rows += 1
    if clock.rows < max(clock.due, _RECENT):
        return
    clock.due, now = clock.rows + max(_RECENT, clock.entities // 4), _median(clock.recent)
    for slot in range(clock.entities):
        entity = entities[slot]
        # After a gap in the whole feed, each entity has its turn before it is missed.
        if not entity.live and (entity.fresh or clock.rows - entity.row > 2 * clock.entities + _RECENT):
            _check_silence(entity, Notice(record, slot, Change.SILENT, entity.time, now, 0.0), notices)


@kernel
def _check_silence(entity: Row, notice: Notice, notices: list[Notice]) -> None:
    """Read the clock for an entity, and give the notice if it is overdue."""
    record, slot, change, last_time, now, _ = notice
    absence, allowed = now - entity.heard, _allowed(entity)
    if entity.fresh:
        if absence > entity.longest:
            entity.longest = min(absence, 2 * allowed)
        entity.fresh, entity.heard = 0, now
    elif absence > max(allowed, _REMINDER * entity.noticed) and entity.intervals >= _FEWEST_INTERVALS:
        entity.noticed = absence
        last_time = entity.heard if math.isnan(last_time) else last_time
        notices.append(Notice(record, slot, change, last_time, now, absence / allowed))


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
