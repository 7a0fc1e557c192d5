"""An inside host calls an outside one again and again, at a steady pace and with much the same to say.

Much harmless software does that too, so the severity weighs all that makes a call unlike a keep-alive.
"""

import math

import numpy as np
import polars as pl

from stream_detector.alerts.techniques import COMMAND_CHANNEL
from stream_detector.core.arrays import Floats, Row, Structured
from stream_detector.core.kernels import inner_kernel, kernel
from stream_detector.core.records import Attribute
from stream_detector.feeds.flows.behaviours.base import (
    HIGH,
    LOW,
    MEDIUM,
    SPAN,
    TARGET,
    TOTALS,
    Behaviour,
    report,
    tally,
    whole,
)
from stream_detector.feeds.flows.behaviours.flows import SHARED
from stream_detector.feeds.flows.episodes import LONG_GAP, MINUTE, EpisodeTable, TableSpec, join
from stream_detector.feeds.flows.rules import GroupBy, Rule

_KEPT, _FEWEST = 16, 9  # Calls whose times are kept, and that it takes to judge a pace.
_ONE_CALL = 1.0  # Seconds within which flows are one call.
_SHORTEST_PERIOD = 3.0
# A pace is steady if this share of the spans of two periods is so near their median. That admits a jitter of a half,
# and a retry that waits short and long in turn. Calls at random times pass about once in a hundred.
_STEADY_SHARE, _NEAR = 0.75, 0.3
_LIKE_SIZE = 0.2  # In logarithms.
_FORGIVENESS = 0.9  # The share of the regular calls that an irregular one leaves.
_WEIGHT = 0.25  # Of the latest call, in running means.
# The regular calls and the seconds that it takes, for a rare service and for a usual one.
_RARE_CALLS, _RARE_SECONDS, _USUAL_CALLS, _USUAL_SECONDS = 16, 3 * MINUTE, 30, 30 * MINUTE
_JITTER = 0.04  # Of the period. Timers are exact, and implants add jitter to hide.
_SLOW_TIMER = 4 * MINUTE  # Checks for updates and for connectivity come every five minutes or less often.
_HELD_OPEN = 15.0  # Seconds. Browsers and apps leave a connection idle for longer, and an implant hangs up.


@kernel
def _observe(flows: Structured, table: EpisodeTable, measures: Floats, findings: Structured) -> None:
    scratch = np.empty(_KEPT)
    for row, flow in enumerate(flows):
        if not flow.leaves or flow.upkeep or flow.icmp or findings[row].severity:
            continue
        beacon = join(table, flow.channel, flow.time, flow.channel & 1 == 0)  # All are from inside: both halves serve.
        tally(beacon, flow)
        # Exporters report a long connection in pieces, at a steady pace.
        goes_on = flow.source_port == beacon.source_port > 0 and not flow.unanswered
        beacon.source_port = flow.source_port
        if not (goes_on and (flow.tcp or flow.duration > _HELD_OPEN)) and _add_call(beacon, flow.time):
            _judge_call(beacon, flow, scratch)
        measures[row] = beacon.regular
        calls, seconds = (_RARE_CALLS, _RARE_SECONDS) if flow.rare_service else (_USUAL_CALLS, _USUAL_SECONDS)
        beacon.named = (
            beacon.regular >= (calls / 2 if beacon.named else calls) and beacon.last - beacon.first >= seconds
        )
        signs = _signs(beacon, flow)
        if beacon.named and signs >= 0:
            report(findings[row], beacon, HIGH if signs >= 3 else MEDIUM if signs else LOW, beacon.calls)
            findings[row].detail, findings[row].spread = beacon.period, beacon.spread


@inner_kernel
def _add_call(beacon: Row, time: float) -> bool:
    """Put a time in order among the latest, and say whether it is a new call. Logs are not in order of time."""
    times, empty = beacon.times, _KEPT - int(min(beacon.calls, _KEPT))
    place = _KEPT
    while place > empty and times[place - 1] > time:
        place -= 1
    after_one = place > empty and time - times[place - 1] < _ONE_CALL
    if not place or after_one or (place < _KEPT and times[place] - time < _ONE_CALL):
        return False
    for index in range(place - 1):
        times[index] = times[index + 1]
    times[place - 1] = time
    beacon.calls += 1
    return True


@inner_kernel
def _judge_call(beacon: Row, flow: Row, scratch: Floats) -> None:
    weight, size = max(_WEIGHT, 1 / beacon.calls), math.log1p(flow.sent)
    alike = flow.unanswered or abs(size - beacon.size) < _LIKE_SIZE
    beacon.size += weight * (size - beacon.size) if not flow.unanswered else 0
    beacon.dead += weight * (flow.unanswered - beacon.dead)
    beacon.held_open += weight * ((flow.duration > _HELD_OPEN and not flow.unanswered) - beacon.held_open)
    if beacon.calls >= _FEWEST and alike and _keeps_pace(beacon, scratch):
        beacon.regular = max(beacon.regular + 1, _FEWEST)
    else:
        beacon.regular *= _FORGIVENESS


@inner_kernel
def _keeps_pace(beacon: Row, scratch: Floats) -> bool:
    """Say whether the latest calls are steady. If so, note their period and how far gaps stray from it."""
    times, count = beacon.times, int(min(beacon.calls, _KEPT)) - 2
    for index in range(count):
        scratch[index] = (times[_KEPT - 1 - index] - times[_KEPT - 3 - index]) / 2
    _sort(scratch, count)
    period, near = scratch[count // 2], 0
    for index in range(count):
        near += abs(scratch[index] - period) <= _NEAR * period
    if period < _SHORTEST_PERIOD or near < _STEADY_SHARE * count:
        return False
    for index in range(count):
        scratch[index] = abs(times[_KEPT - 1 - index] - times[_KEPT - 2 - index] - period)
    _sort(scratch, count)
    beacon.period, beacon.deviation, beacon.spread = period, scratch[count // 2], scratch[count * 4 // 5]
    return True


@inner_kernel
def _sort(values: Floats, count: int) -> None:
    """Sort the first few values. numba's own sort allocates."""
    for end in range(1, count):
        value, place = values[end], end
        while place and values[place - 1] > value:
            values[place], place = values[place - 1], place - 1
        values[place] = value


@inner_kernel
def _signs(beacon: Row, flow: Row) -> int:
    """Count what speaks for an implant, less what speaks for ordinary software."""
    jitters = beacon.deviation > _JITTER * beacon.period
    signs = 1 + flow.rare_service + (beacon.dead > 0.5) + jitters
    signs -= not jitters and beacon.period >= _SLOW_TIMER
    signs -= (beacon.held_open > 0.5) * (1 if flow.rare_service else 2)
    return int(signs - (flow.users >= SHARED) * (2 if flow.rare_service else 3))


_STATE = ("calls", "regular", "named", "period", "deviation", "spread", "size", "dead", "held_open", "source_port")
_SILENT = pl.when(pl.col("received") == 0).then(pl.lit(", with no answer")).otherwise(pl.lit(""))
BEACON = Behaviour(
    Rule("beacon", GroupBy.PAIR, LONG_GAP, COMMAND_CHANNEL),
    Attribute("regular_calls"),
    TableSpec(2**15, LONG_GAP, **TOTALS, **dict.fromkeys(_STATE, 0.0), times=(0.0,) * _KEPT),
    _observe,
    pl.format("called {} every {} s ± {} for {}{}", TARGET, whole("detail"), whole("spread"), SPAN, _SILENT),
)
