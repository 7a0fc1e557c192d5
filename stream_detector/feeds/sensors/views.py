"""The views of a series, and what each counts for. A view is one number for each reading, such as a running mean.

A check fills in its views in `reading.views`, and `view_history` judges them all at once, each against its own past.
"""

from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_detector.core.arrays import Floats32


class Family(IntEnum):
    """The groups of views. The detector's grids see the greatest z-score of each."""

    READING = 0
    LEVEL = 1
    NOISE = 2
    PATTERN = 3
    SHAPE = 4
    RELATION = 5
    NEIGHBOURS = 6


class Weights(NamedTuple):
    family: Family
    score: float  # Its weight in the reading's score,
    record: float  # and in the evidence for an alarm, when it passes its record,
    peaks: float  # and when it passes its usual peaks.
    grain: float  # How far it moves when the value moves by the sensor's resolution.
    two_sided: bool = False
    prompt: bool = False  # Whether it answers to a fault's first reading.
    lasting: bool = True  # Whether a fault keeps it high, so that the whole fault is to be one peak.


_TABLE: list[Weights] = []


def _add(*views: Weights) -> int:
    """Give views the next places, and return the first."""
    _TABLE.extend(views)
    return len(_TABLE) - len(views)


_, _LEVEL, _NOISE, _PATTERN, _SHAPE, _RELATION, _ = Family

# Snapshots store views by their place, so a new one goes last. Tuned on the sets of `python -m benchmarks.series`.
JUMP = _add(Weights(_NOISE, 0.0, 2.0, 1.0, 0.0, lasting=False))
DRIFT = _add(Weights(_LEVEL, 0.0, 2.0, 1.0, 0.0))
BASIC_VIEWS = len(_TABLE)  # Every series has those above, whatever the memory budget.
VALUE = _add(Weights(_LEVEL, 0.0, 5.5, 0.0, 1.0, two_sided=True))
QUICK_MEAN = _add(Weights(_LEVEL, 0.035, 0.3, 0.0, 0.3, two_sided=True))
SLOW_MEAN = _add(Weights(_LEVEL, 0.075, 0.3, 1.0, 0.06, two_sided=True))
CHANGE = _add(Weights(_LEVEL, 0.0, 5.0, 3.5, 0.15, two_sided=True))
STEP = _add(Weights(_NOISE, 0.0, 1.6, 1.2, 1.0, two_sided=True))
NOISES = _add(  # From the shortest memory to the longest.
    Weights(_NOISE, 0.055, 0.3, 0.1, 0.6, two_sided=True, prompt=True),
    Weights(_NOISE, 0.0, 0.3, 0.1, 0.3, two_sided=True),
    Weights(_NOISE, 0.0, 0.3, 0.1, 0.1, two_sided=True),
)
RELATION = _add(Weights(_RELATION, 0.02, 1.5, 1.0, 0.6, two_sided=True))
LASTING_RELATION = _add(Weights(_RELATION, 0.02, 1.5, 1.0, 0.3, two_sided=True))
# Each pattern's view for the short period, and then for the long one.
SLOT = _add(*[Weights(_PATTERN, 0.0, 1.2, 0.3, 0.2, two_sided=True)] * 2)
SUDDEN = _add(
    Weights(_PATTERN, 0.025, 1.2, 0.3, 0.2, two_sided=True, prompt=True),
    Weights(_PATTERN, 0.0, 1.2, 0.3, 0.2, two_sided=True),
)
NEAREST = _add(Weights(_PATTERN, 0.08, 1.8, 0.0, 0.2, prompt=True), Weights(_PATTERN, 0.03, 1.8, 0.0, 0.2))
LASTING = _add(Weights(_PATTERN, 0.0, 1.8, 0.0, 0.1), Weights(_PATTERN, 0.045, 1.8, 0.0, 0.1))
SHAPES = _add(  # The raw, centred and normalised distance, from the shortest stretch to the longest.
    Weights(_SHAPE, 0.0, 1.8, 0.25, 0.3),
    Weights(_SHAPE, 0.04, 1.8, 0.25, 0.3, prompt=True),
    Weights(_SHAPE, 0.085, 1.8, 0.25, 0.0),
    Weights(_SHAPE, 0.0, 1.8, 0.25, 0.2),
    Weights(_SHAPE, 0.03, 1.8, 0.25, 0.2),
    Weights(_SHAPE, 0.07, 1.8, 0.25, 0.0),
    Weights(_SHAPE, 0.075, 0.2, 0.0, 0.1),
    Weights(_SHAPE, 0.01, 0.2, 0.0, 0.1),
    Weights(_SHAPE, 0.09, 0.2, 0.0, 0.0),
)
RELATIVE = _add(*[Weights(_PATTERN, 0.0, 0.0, 0.0, 0.0)] * 2)  # For each period, with an alarm of its own.
HELD = _add(Weights(_PATTERN, 0.0, 0.0, 0.0, 0.2))  # Likewise, for both periods.
ALL_VIEWS = 32  # A multiple of 16, so that the loops over them are whole vector instructions.
assert len(_TABLE) <= ALL_VIEWS

_FAMILIES = [each.family.value for each in _TABLE]
_ENDS = [
    end for end in range(1, len(_TABLE) + 1) if end == BASIC_VIEWS or _FAMILIES[end : end + 1] != [_FAMILIES[end - 1]]
]
FAMILY_RUNS = tuple((_FAMILIES[first], first, end) for first, end in pairwise([0, *_ENDS]))  # Of adjacent views.


def column(name: str) -> Floats32:
    """Give one field of every view's `Weights`."""
    return np.pad(np.array([getattr(each, name) for each in _TABLE], np.float32), (0, ALL_VIEWS - len(_TABLE)))
