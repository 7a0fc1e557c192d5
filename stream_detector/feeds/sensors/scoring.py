"""The loop over a batch: finds each record's series, has its readings judged, and writes down what was found."""

import math
from typing import NamedTuple

import numpy as np

from stream_detector.core.arrays import Floats, Ints, Row, Structured
from stream_detector.core.kernels import inner_kernel, kernel
from stream_detector.core.state import Fields
from stream_detector.feeds.sensors import absence, cause, judging, membership, physics, urgency
from stream_detector.feeds.sensors.absence import Absence
from stream_detector.feeds.sensors.cells import ByRecord
from stream_detector.feeds.sensors.checks import motionless
from stream_detector.feeds.sensors.judging import NEIGHBOURS, PATTERNS, SHAPES, TEXTS, WINDOWS
from stream_detector.feeds.sensors.membership import Tables
from stream_detector.feeds.sensors.model import forecast, level
from stream_detector.feeds.sensors.model.basics import USUAL, WARM_UP
from stream_detector.feeds.sensors.pools import prefetch_blocks

MOST_SERIES = 2048  # Of one entity.
MOST_NOTICES = 2 * MOST_SERIES + 1  # Of one record.
FIRST_CODE = -1.0  # In place of `overdue`: an attribute's first error code.
_CACHED_SERIES = 200  # So many stay in the cache.

NOTICE = Fields(record=0, attribute=0, overdue=0.0, last_time=0.0, code=0.0)  # As in `Stoppage`.
PROGRESS = Fields(record=0, faults=0, notices=0, blocks=0)


class Batch(NamedTuple):
    """Records as the kernel takes them."""

    slots: Ints  # Of their entities.
    times: Floats
    positions: Floats  # Latitudes and longitudes.
    values: Floats  # By cell.
    order: ByRecord
    columns: Structured
    strictness: float


class Results(NamedTuple):
    """What the kernel fills in."""

    summaries: Structured  # By record,
    features: Floats  # as are these: the greatest z-score of each family of views, or -1.
    ranges: Floats  # As in `Findings`.
    faults: Structured
    notices: Structured
    progress: Structured  # One row.
    unscored: Ints  # By column: the values that found no room.


@kernel
def score_batch(tables: Tables, batch: Batch, readings: Structured, results: Results) -> None:
    """Judge and learn records from `progress.record` on. `readings` is room to work in, one for each of an entity's.

    It stops early, at a record that might need more room for notices, or for `progress.blocks` more rows in a pool.
    """
    _score_records(tables, batch, readings, results)  # An inner kernel does not count references to its arrays.


@inner_kernel
def _score_records(tables: Tables, batch: Batch, readings: Structured, results: Results) -> None:
    progress, entities, pool = results.progress[0], tables.entities, tables.pools.series
    for record in range(progress.record, len(batch.slots)):
        slot, time, progress.record = batch.slots[record], batch.times[record], record
        entity = entities[slot]
        interval = pool[entity.first].interval
        stray = entity.alive and membership.strays(entity, interval, time)
        progress.blocks = batch.order.starts[record + 1] - batch.order.starts[record]
        if stray:
            progress.blocks += _count_series(pool, entity.first)
        if progress.blocks > _spare_rows(tables) or progress.notices + MOST_NOTICES > len(results.notices):
            return
        if record + 2 < len(batch.slots) and tables.usage[0].used[0] > _CACHED_SERIES:
            prefetch_blocks(
                tables.pools, entities[batch.slots[record + 1]].first, entities[batch.slots[record + 2]].first
            )
        membership.make_latest(entities, slot)
        if not entity.alive:
            membership.admit(tables, slot)
        elif stray:
            membership.choose_timeline(tables, slot, interval, time)
        entity.time, entity.records = entity.time if math.isnan(time) else time, entity.records + 1
        count = _find_series(tables, batch, readings, results)
        compared = _compare_values(tables, batch, readings[:count], results)
        _judge_readings(tables, batch, readings[:count], results, compared)
    progress.record = len(batch.slots)


@inner_kernel
def _spare_rows(tables: Tables) -> int:
    rows, pools = tables.usage[0].rows, tables.pools
    spare = min(len(pools.series) - rows[0], len(pools.windows) - rows[WINDOWS], len(pools.texts) - rows[TEXTS])
    spare = min(spare, len(pools.neighbours) - rows[NEIGHBOURS])
    return int(min(spare, len(pools.patterns) - rows[PATTERNS], len(pools.shapes) - rows[SHAPES]))


@inner_kernel
def _count_series(pool: Structured, index: int) -> int:
    count = 0
    while index:
        count, index = count + 1, pool[index].next
    return count


@inner_kernel
def _find_series(tables: Tables, batch: Batch, readings: Structured, results: Results) -> int:
    """Give each of the entity's series a reading, with its place in the record or -1. Add series that are new."""
    record, attributes, pool = results.progress[0].record, tables.attributes, tables.pools.series
    slot, first, end = batch.slots[record], batch.order.starts[record], batch.order.starts[record + 1]
    for place in range(first, end):
        attributes[batch.columns[batch.order.columns[place]].attribute].place = place
    count, last, index = 0, 0, tables.entities[slot].first
    while index:
        attribute = attributes[pool[index].attribute]
        readings[count].series, readings[count].place, attribute.place = index, attribute.place, -1
        count, last, index = count + 1, index, pool[index].next
    for place in range(first, end):
        number = batch.columns[batch.order.columns[place]].attribute
        if attributes[number].place < 0:
            continue
        attributes[number].place = -1
        index = membership.add_series(tables, slot, 0) if count < MOST_SERIES else 0
        if not index:
            results.unscored[batch.order.columns[place]] += 1
            continue
        if last:
            pool[last].next = index
        else:
            tables.entities[slot].first = index
        pool[index].attribute, readings[count].series, readings[count].place = number, index, place
        attributes[number].series += 1
        count, last = count + 1, index
    return count


@inner_kernel
def _compare_values(tables: Tables, batch: Batch, readings: Structured, results: Results) -> int:
    """Take a record's values. Judge those that need no model, and compare the others with it. Count the latter."""
    pools, record = tables.pools, results.progress[0].record
    phase, compared, valued = level.phase_of(batch.times[record]), 0, 0
    for position in range(len(readings)):
        reading = readings[position]
        reading.present, reading.viewed, reading.time = False, False, batch.times[record]
        reading.valued, reading.contradicted, reading.previous = False, -1, math.nan
        reading.latitude, reading.longitude = batch.positions[0, record], batch.positions[1, record]
        if not _take_value(tables, batch, reading, results):
            continue
        series, column, valued = pools.series[reading.series], batch.columns[reading.column], valued + 1
        if column.text:
            judging.judge_text(pools.texts, tables.usage[0], series, reading)
            _report(reading, results)
        elif not column.least <= reading.value <= column.greatest or physics.is_impossible(
            column.quantity, reading.value
        ):
            judging.judge_impossible(series, reading, column)
            _report(reading, results)
        elif series.readings:
            judging.compare(series, reading, phase)
            reading.valued, compared = True, compared + 1
        else:
            judging.begin(series, reading)
            urgency.begin(series, reading)
            reading.valued = True
    if _emptiness_is_news(tables.entities[batch.slots[record]], valued):
        _notify(results, pools.series[0], 0.0 if valued else 1.0)
    return compared


@inner_kernel
def _judge_readings(tables: Tables, batch: Batch, readings: Structured, results: Results, compared: int) -> None:
    pools, usage, outdoors = tables.pools, tables.usage[0], False
    for position in range(len(readings)):
        reading = readings[position]
        series = pools.series[reading.series]
        if reading.present:
            judging.check(pools, usage, readings, position)
            series.outdoors = physics.is_outdoors(reading.quantity)
        if reading.viewed and series.interval and not series.counter and not math.isnan(reading.time):
            judging.check_neighbours(tables, series, reading, batch.columns[reading.column])
        outdoors |= series.outdoors
    physics.find_inconsistencies(readings, batch.columns)
    stormy = outdoors and cause.is_stormy(readings)
    for position in range(len(readings)):
        reading = readings[position]
        if not reading.present:
            if reading.contradicted >= 0:
                physics.blame(reading)
                _report(reading, results)
            continue
        series = pools.series[reading.series]
        judging.check_views(pools, readings, position)
        urgency.conclude(series, reading, compared, batch.strictness)
        if reading.contradicted >= 0:
            physics.blame(reading)
        cause.follow_storm(series, stormy)
        cause.decide(series, readings, position, outdoors)
        judging.learn(series, readings, position)
        _confine(series, reading, batch.columns[reading.column])
        _report(reading, results)
        if series.readings == motionless.COUNTED_AT:
            motionless.count_series(tables.attributes[series.attribute], series)
        if forecast.began_wildly(series):
            judging.restart(pools, usage, series, reading.series)


@inner_kernel
def _take_value(tables: Tables, batch: Batch, reading: Row, results: Results) -> bool:
    """Fill in what the record says of a series, and say whether that is a value."""
    series = tables.pools.series[reading.series]
    attribute = tables.attributes[series.attribute]
    if reading.place >= 0:
        reading.cell, reading.column = batch.order.cells[reading.place], batch.order.columns[reading.place]
        column, reading.value = batch.columns[reading.column], batch.values[reading.cell]
        if column.text or not absence.is_error_code(series, reading.value):
            reading.circular, reading.celsius, reading.quantity = column.circular, column.celsius, column.quantity
            reading.moving_share, series.text = motionless.moving_share(attribute), column.text
            if absence.hear(series, reading.time) == Absence.RESUMED:
                _notify(results, series, 0.0)
            return True
        series.code = reading.value
        if not attribute.coded:
            attribute.coded = True
            _notify(results, series, FIRST_CODE)
    if not series.text and absence.miss(series, reading.time) == Absence.OVERDUE:
        _notify(results, series, np.float64(series.noticed))
    return False


@inner_kernel
def _emptiness_is_news(entity: Row, values: int) -> bool:
    """Tell of an entity that has never had a value, each time that its empty records double, and of its first value."""
    if entity.empty < 0:
        return False
    empty = entity.empty if values else entity.empty + 1
    entity.empty, times = -1 if values else empty, empty // WARM_UP
    return bool(times > 0 and (values > 0 or (empty % WARM_UP == 0 and times & (times - 1) == 0)))


@inner_kernel
def _notify(results: Results, series: Row, overdue: float) -> None:
    progress = results.progress[0]
    notice, progress.notices = results.notices[progress.notices], progress.notices + 1
    notice.record, notice.attribute, notice.overdue = progress.record, series.attribute, overdue
    notice.last_time, notice.code = series.time if series.readings else math.nan, series.code


@inner_kernel
def _confine(series: Row, reading: Row, column: Row) -> None:
    """Keep a usual range to possible values. That of an angle runs clockwise from low to high."""
    if column.circular:
        whole = reading.high - reading.low >= 360
        reading.low, reading.high = (0.0, 360.0) if whole else (reading.low % 360, reading.high % 360)
    elif not math.isnan(reading.low):
        least = max(column.least, 0.0) if series.least >= 0 and reading.high > 0 else column.least
        greatest = min(column.greatest, physics.greatest_of(column.quantity, series.greatest))
        reading.low, reading.high = min(max(reading.low, least), greatest), min(max(reading.high, least), greatest)


@inner_kernel
def _report(reading: Row, results: Results) -> None:
    progress = results.progress[0]
    results.ranges[0, reading.cell], results.ranges[1, reading.cell] = reading.low, reading.high
    if reading.present and reading.neighbours:
        results.ranges[2, reading.cell] = reading.value - reading.neighbours_off
    if math.isnan(reading.z_score):
        return
    summary = results.summaries[progress.record]
    summary.z_score = max(summary.z_score, reading.z_score) if summary.readings else reading.z_score
    summary.score = max(summary.score, reading.score) if summary.readings else reading.score
    summary.urgency, summary.readings = max(summary.urgency, reading.urgency), summary.readings + 1
    for family in range(len(reading.families)):
        results.features[progress.record, family] = max(
            results.features[progress.record, family], reading.families[family]
        )
    if reading.z_score > USUAL or reading.urgency > urgency.DOUBTED:
        fault, progress.faults = results.faults[progress.faults], progress.faults + 1
        fault.record, fault.column, fault.partner = progress.record, reading.column, reading.partner
        fault.kind, fault.severity, fault.urgency = reading.kind, reading.severity, reading.urgency
        fault.cause, fault.neighbours, fault.since = reading.cause, reading.neighbours, reading.since
        fault.previous, fault.level = reading.previous, reading.value - reading.deviation
        fault.z_score, fault.low, fault.high, fault.size = reading.z_score, reading.low, reading.high, reading.size
