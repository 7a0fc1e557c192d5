"""Takes the readings of one record through the model and the checks.

Readings are compared with their entity's others, so each step is taken for all of them before the next.
"""

import math

from stream_detector.alerts.faults import FaultKind
from stream_detector.alerts.incident import Severity
from stream_detector.core.arrays import Row, Structured
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.sensors import checks, physics, urgency
from stream_detector.feeds.sensors.checks import units
from stream_detector.feeds.sensors.checks.base import explain_in_turn, score_in_turn
from stream_detector.feeds.sensors.membership import Tables
from stream_detector.feeds.sensors.model import basics, calendar, forecast, level, partner, peers, signal
from stream_detector.feeds.sensors.model.basics import GREATEST_Z
from stream_detector.feeds.sensors.model.level import Phase
from stream_detector.feeds.sensors.neighbours import search, verdict
from stream_detector.feeds.sensors.pools import Pool, Pools, grant, release, release_blocks, release_neighbours
from stream_detector.feeds.sensors.view_history import forget, observe, score_of
from stream_detector.feeds.sensors.views import BASIC_VIEWS, Family

WINDOWS, PATTERNS, SHAPES, TEXTS = (pool.value for pool in (Pool.WINDOWS, Pool.PATTERNS, Pool.SHAPES, Pool.TEXTS))
NEIGHBOURS, _FEWEST_ENTITIES = Pool.NEIGHBOURS.value, 3
# The readings at which a series is given each block, and how often it asks again if the budget had no room.
_WINDOWS_AT, _PATTERNS_AT, _SHAPES_AT, _AGAIN = 8, 8, 48, 64

_check_basic, _explain_basic = score_in_turn(checks.BASIC), explain_in_turn(checks.BASIC)
_check_windows, _explain_windows = score_in_turn(checks.WINDOWS), explain_in_turn(checks.WINDOWS)
_check_patterns, _explain_patterns = score_in_turn(checks.PATTERNS), explain_in_turn(checks.PATTERNS)
_check_shapes, _explain_shapes = score_in_turn(checks.SHAPES), explain_in_turn(checks.SHAPES)
_check_texts = score_in_turn(checks.TEXTS)


@inner_kernel
def begin(series: Row, reading: Row) -> None:
    series.readings, series.time = 1, reading.time
    series.value = series.level = reading.value
    forecast.begin(series, reading)


@inner_kernel
def restart(pools: Pools, usage: Row, series: Row, index: int) -> None:
    """Forget all that a series has learned."""
    release_blocks(pools, usage, series)
    following, attribute = series.next, series.attribute
    pools.series[index] = pools.series[0]
    series.next, series.attribute = following, attribute


@inner_kernel
def compare(series: Row, reading: Row, phase: Phase) -> None:
    reading.value = units.converted(series, reading.value)
    reading.previous = series.anchor if signal.only_rises(series) else math.nan
    reading.present, reading.steps = True, forecast.steps_since_anchor(series, reading.time)
    error = forecast.usual_error(series, reading.value)
    level.compare(series, reading, error, phase)
    forecast.compare(series, reading, error)


@inner_kernel
def check(pools: Pools, usage: Row, readings: Structured, position: int) -> None:
    """Run the basic checks, and prepare the reading and the series for the others."""
    reading = readings[position]
    series = pools.series[reading.series]
    if signal.changes_kind(series):
        release_blocks(pools, usage, series)
    urgency.begin(series, reading)
    peers.compare(series, readings, position)
    _check_basic(series, series, reading)
    if observe(series, reading):
        _explain_basic(series, series, series, reading)
    for view in range(BASIC_VIEWS):
        reading.views[view] = math.nan
    count = int(series.readings)
    reading.partner, reading.viewed = -1, count >= _WINDOWS_AT and not reading.circular
    if reading.viewed:
        signal.take(series, reading)
        if count in (_WINDOWS_AT, _SHAPES_AT) or count % _AGAIN == 1:
            _grant_blocks(pools, usage, series)


@inner_kernel
def _grant_blocks(pools: Pools, usage: Row, series: Row) -> None:
    if series.blocks[PATTERNS] and calendar.outgrown(series, pools.patterns[series.blocks[PATTERNS]]):
        release(pools.patterns, usage, PATTERNS, series.blocks[PATTERNS])
        series.blocks[PATTERNS] = 0
        forget(pools.windows[series.blocks[WINDOWS]], Family.PATTERN.value)
    if not series.blocks[WINDOWS]:
        grant(pools.windows, usage, WINDOWS, series)
    if series.blocks[WINDOWS] and not series.blocks[PATTERNS] and series.interval:
        grant(pools.patterns, usage, PATTERNS, series)
    if series.blocks[WINDOWS] and not series.blocks[SHAPES] and series.readings >= _SHAPES_AT:
        grant(pools.shapes, usage, SHAPES, series)


@inner_kernel
def check_neighbours(tables: Tables, series: Row, reading: Row, column: Row) -> None:
    """Compare a reading with other entities', if enough of them have its attribute."""
    pools, usage = tables.pools, tables.usage[0]
    if search.has_moved(pools.neighbours[series.blocks[NEIGHBOURS]], reading):
        release_neighbours(pools, usage, series)
    if not series.blocks[NEIGHBOURS] and tables.attributes[series.attribute].series >= _FEWEST_ENTITIES:
        grant(pools.neighbours, usage, NEIGHBOURS, series)
        if series.blocks[NEIGHBOURS]:
            usage.serial += 1
            search.begin(pools.neighbours[series.blocks[NEIGHBOURS]], usage.serial, column.key, reading)
    if series.blocks[NEIGHBOURS]:
        verdict.check(pools.neighbours, tables.directory, series.blocks[NEIGHBOURS], series, reading)


@inner_kernel
def check_views(pools: Pools, readings: Structured, position: int) -> None:
    """Run the checks of each larger block that the series has."""
    reading = readings[position]
    series = pools.series[reading.series]
    if not reading.viewed or not series.blocks[WINDOWS]:
        return
    windows = pools.windows[series.blocks[WINDOWS]]
    partner.compare_learn(windows, readings, position, not (series.faulty_block or reading.set_aside))
    patterns, shapes = pools.patterns[series.blocks[PATTERNS]], pools.shapes[series.blocks[SHAPES]]
    _check_windows(series, windows, reading)
    if series.blocks[PATTERNS]:
        _check_patterns(series, patterns, reading)
    if series.blocks[SHAPES]:
        _check_shapes(series, shapes, reading)
    if observe(windows, reading):
        _explain_windows(series, windows, windows, reading)
        if series.blocks[PATTERNS]:
            _explain_patterns(series, patterns, windows, reading)
        if series.blocks[SHAPES]:
            _explain_shapes(series, shapes, windows, reading)


@inner_kernel
def learn(series: Row, readings: Structured, position: int) -> None:
    reading = readings[position]
    reading.z_score = min(reading.z_score, GREATEST_Z)
    reading.families[Family.READING.value] = reading.z_score
    signal.learn(series, reading)
    forecast.learn(series, reading)
    rate = 0.0 if reading.set_aside else level.learn(series, reading)
    if rate > 0:
        peers.learn(series, readings, position, rate)
    basics.count_reading(series, reading)


@inner_kernel
def judge_text(texts: Structured, usage: Row, series: Row, reading: Row) -> None:
    if not series.blocks[TEXTS]:
        grant(texts, usage, TEXTS, series)
    urgency.begin(series, reading)
    reading.low = reading.high = math.nan
    if series.blocks[TEXTS]:
        _check_texts(series, texts[series.blocks[TEXTS]], reading)
    _conclude_outright(reading)
    basics.count_reading(series, reading)
    if series.readings <= basics.WARM_UP:
        reading.z_score = math.nan


@inner_kernel
def judge_impossible(series: Row, reading: Row, column: Row) -> None:
    urgency.begin(series, reading)
    reading.z_score, reading.kind, reading.urgency = GREATEST_Z, FaultKind.IMPOSSIBLE.value, 1.0
    reading.low, reading.high = column.least, column.greatest
    if physics.is_impossible(column.quantity, reading.value):
        reading.low, reading.high = 0.0, 100.0
    reading.size = reading.value - min(max(reading.value, reading.low), reading.high)
    _conclude_outright(reading)


@inner_kernel
def _conclude_outright(reading: Row) -> None:
    reading.score, reading.partner = score_of(reading.z_score), -1
    reading.severity = reading.ceiling if reading.urgency >= 1 else Severity.INFO.value
