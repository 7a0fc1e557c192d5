"""The test of a text attribute: a state that this entity has not had before. Its value is a hash of the text."""

import math

import numpy as np
import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.alerts.incident import Severity
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.sensors.checks.base import Check, blame, describe

_MOST_STATES = 16  # An attribute with more is free text.
_READINGS_A_STATE = 50  # New states are expected until there have been this many readings for each, and one more.
_KNOWN_VISITS, _KNOWN_READINGS = 3, 24  # A state is learned at its third visit, or when it has lasted.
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
    state.stay = 0 if arrived else min(state.stay + 1, _KNOWN_READINGS)
    state.visits[index] = min(state.visits[index] + arrived, _KNOWN_VISITS)
    if state.visits[index] < _KNOWN_VISITS and state.stay < _KNOWN_READINGS:
        blame(reading, _Z_SCORE)
        describe(reading, FaultKind.NEW_STATE, state.visits[index], math.nan, math.nan)
        reading.urgency, reading.ceiling = 1.0, Severity.WARNING.value


_WORDS = pl.when(pl.col("size") > 1).then(pl.lit(": seen only once before")).otherwise(pl.lit(": never seen before"))

CHECK = Check(
    _score,
    state={
        "hashes": np.zeros(_MOST_STATES, np.uint32),
        "visits": np.zeros(_MOST_STATES, np.uint8),
        **dict.fromkeys(("states", "stay"), np.uint8(0)),
        **dict.fromkeys(("free_text", "revisited"), np.False_),
    },
    wording={FaultKind.NEW_STATE: _WORDS},
)
