"""The test of a text attribute: a state that is new for this entity, or lasts too long. Its value is a hash."""

import math

import numpy as np
import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.alerts.incident import Severity
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.sensors.checks.base import Check, blame, describe
from stream_detector.feeds.sensors.model import stays

_MOST_STATES = 16  # An attribute with more is free text.
_READINGS_A_STATE = 50  # New states are expected until there have been this many readings for each, and one more.
_KNOWN_VISITS = 3  # A state is learned at its third visit,
_KNOWN_READINGS = 24  # or when it has lasted, in a text such as a version that does not go back and forth.
_Z_SCORE = 16.0


@inner_kernel
def _score(series: Row, state: Row, reading: Row) -> None:
    index = 0
    while index < state.states and state.hashes[index] != reading.value:
        index += 1
    if index == _MOST_STATES or state.free_text:
        state.free_text = True
        return
    settled = series.readings >= _READINGS_A_STATE * (state.states + 1)
    settled &= state.states == 1 or state.revisited  # Batch numbers and the like never come back.
    if index == state.states:
        state.hashes[index], state.visits[index] = reading.value, 0 if settled else _KNOWN_VISITS
        state.states += 1
    arrived = reading.value != series.value
    state.revisited |= arrived and index < state.states - 1
    if arrived and state.stay:
        stays.learn(series, state.stays, state.current, float(state.stay))
    state.current, state.stay = index, 1 if arrived else state.stay + 1
    state.visits[index] = min(state.visits[index] + arrived, _KNOWN_VISITS)
    if state.visits[index] < _KNOWN_VISITS and (state.revisited or state.stay <= _KNOWN_READINGS):
        _warn(reading, FaultKind.NEW_STATE, float(state.visits[index]))
    elif 0 < stays.limit_of(state.stays, index) < state.stay:
        _warn(reading, FaultKind.LONG_STATE, float(state.stay))


@inner_kernel
def _warn(reading: Row, kind: FaultKind, size: float) -> None:
    blame(reading, _Z_SCORE)
    describe(reading, kind, size, math.nan, math.nan)
    reading.urgency, reading.ceiling = 1.0, Severity.WARNING.value


_WORDS = pl.when(pl.col("size") > 1).then(pl.lit(": seen only once before")).otherwise(pl.lit(": never seen before"))

CHECK = Check(
    _score,
    state={
        "hashes": np.zeros(_MOST_STATES, np.uint32),
        "visits": np.zeros(_MOST_STATES, np.uint8),
        "stays": stays.new(_MOST_STATES),
        "stay": 0,  # Readings so far in the current state.
        **dict.fromkeys(("states", "current"), np.uint8(0)),
        **dict.fromkeys(("free_text", "revisited"), np.False_),
    },
    wording={
        FaultKind.NEW_STATE: _WORDS,
        FaultKind.LONG_STATE: pl.format(
            " for {} readings, far longer than usual", pl.col("size").cast(pl.Int64, strict=False)
        ),
    },
)
