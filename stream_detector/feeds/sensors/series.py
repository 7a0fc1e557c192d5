"""The fields of the arrays that the sensor kernels work on."""

from typing import Any

import numpy as np

PEERS = 10  # Attributes are compared in blocks of this many, so that cost grows only as their number does.
HARMONICS = 4  # Of the daily cycle: a sine and a cosine, once and twice a day.
INPUTS = 3  # Of the forecast: the cycle's step, the trend, and the way back to the quick mean.

_NUMBERS = (
    "readings",
    "moves",  # Readings that differed from the one before.
    "tiny_moves",  # In a row.
    "time",
    "interval",
    "value",
    "anchor",  # The last value that was not set aside,
    "anchor_time",
    "anchor_cycle",  # and the daily cycle's part in it.
    "trend",
    "recent",  # A quick mean, less the cycle.
    "error",  # The forecast's mean absolute error on moves.
    "unrest",  # Recent errors over usual ones.
    "level",
    "level_age",
    "spread",  # Mean absolute deviation from the level.
    "above",  # Mean squares of the deviations that the peers do not explain. The two sides differ:
    "below",  # a dew point may fall far below the air's temperature, and cannot rise above it.
    "drift",
    "away",  # Recent readings that the level has not learned, less those that it has.
    "set_aside",
    "excursions",  # Recent offsets that lasted.
    "debt",  # An offset that the forecast accepted, and so expects to be undone,
    "debt_age",  # this many readings ago.
    "run",
    "usual_run",
    "usual_rest",  # Of runs at the least or greatest value, such as calm or no rain, which last far longer.
    "least",
    "greatest",
)
_ARRAYS = {
    "tails": 2,  # Mean squares of the forecast's errors, for drops and for rises.
    "cycle": HARMONICS,
    "weights": INPUTS,
    "peers": PEERS,  # Weights of the other attributes' anomalies in explaining this one's.
}
# All are float64, so that a snapshot is one plain array. Stored snapshots depend on this order.
TRACK = np.dtype([*((name, "f8") for name in _NUMBERS), *((name, "f8", size) for name, size in _ARRAYS.items())])

_FLAGS = (
    "present",
    "resumed",  # After a long gap.
    "homing",  # Back from a fault.
)
_FOUND = (
    "value",
    "steps",  # Usual intervals since the anchor.
    "cycle",  # The daily cycle's part in the value.
    "miss",  # The forecast's error,
    "scale",  # the size that is usual for it,
    "jump",  # and their ratio.
    "youth",  # The readings that it takes to know the spread, over those that there have been.
    "deviation",  # The distance from the level,
    "spread",  # the size that is usual for it,
    "anomaly",  # their ratio,
    "unexplained",  # and the part of that which the peers do not explain.
)
# What the first look at a reading found. The tests need it of all the record's attributes.
LOOK = np.dtype(
    [*((name, "?") for name in _FLAGS), *((name, "f8") for name in _FOUND), ("inputs", "f8", INPUTS)], align=True
)
SENSOR = np.dtype([("least", "f8"), ("greatest", "f8"), ("circular", "?")], align=True)

Record = Any  # Of one of the types above,
Table = np.typing.NDArray[np.void]  # and an array of them.
