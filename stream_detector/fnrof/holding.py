"""Which records are held back from every fit, so that a burst cannot become its own baseline, and for how long."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from stream_detector.core.arrays import Floats32, Ints, Ints32
from stream_detector.core.kernels import inner_kernel, kernel

FREE = -1  # Any other mark is the attribute that had the record held back.
_ADOPTED_SHARE = 0.05
_LONGEST_FLOOD = 64  # In windows. Beyond it, traffic has changed for good.


@kernel
def hold(exceedance: Floats32, culprit: Ints32, last_exceedance: Floats32, last_mark: int) -> Ints:
    """Mark records. `last_exceedance` holds that of the record before the first, and is left with that of the last."""
    marks, mark = np.empty(len(exceedance), np.int64), last_mark
    for record in range(len(exceedance)):
        mark = marks[record] = next_mark(exceedance[record], culprit[record], last_exceedance[0], mark)
        last_exceedance[0] = exceedance[record]
    return marks


@inner_kernel
def next_mark(exceedance: float, culprit: int, before: float, last_mark: int) -> int:
    """Mark a record that is ruled out after a jump, and those after it for as long as they are doubted.

    One that crept through doubt to the cut stays free: it is a trend or a season, which the baseline should follow.
    """
    jumped = exceedance >= 1 and (before < 0 or exceedance - before >= 1)
    return culprit if jumped or (last_mark != FREE and exceedance >= 0) else FREE


@register_jitable  # type: ignore[untyped-decorator]
def is_counted(marks: Any, distance: Any, far: float) -> Any:
    """Say whether the grids count records, or one: no held or far one, so that many such still find empty cells."""
    return (marks == FREE) & (distance <= np.float32(far))


def held_share(marks: Ints) -> float:
    return int(np.count_nonzero(marks != FREE)) / len(marks)


def is_flooded(marks: Ints, baseline_age: int) -> bool:
    return held_share(marks) > 0.5 and baseline_age < _LONGEST_FLOOD * len(marks)


def adopted(marks: Ints, oldest: int) -> Ints:
    """Give the attributes that kept having records held back in every quarter of a window: a new normal."""
    if held_share(marks) < _ADOPTED_SHARE:
        return marks[:0]
    parts = np.array_split(np.roll(marks, -oldest), 4)
    quarters = [np.bincount(part[part != FREE], minlength=marks.max() + 1) for part in parts]
    return np.flatnonzero(np.min(quarters, axis=0) >= _ADOPTED_SHARE * len(marks) / 4)
