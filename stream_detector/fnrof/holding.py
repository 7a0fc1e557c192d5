"""Which records are held back from every fit, so that a burst cannot become its own baseline, and for how long."""

import numpy as np

from stream_detector.core.arrays import Floats32, Ints, Ints32
from stream_detector.core.kernels import kernel

FREE = -1  # Any other mark is the attribute that had the record held back.
_ADOPTED_SHARE = 0.05
_LONGEST_FLOOD = 64  # In windows. Beyond it, traffic has changed for good.


@kernel
def hold(exceedance: Floats32, culprit: Ints32, last_exceedance: Floats32, last_mark: int) -> Ints:
    """Mark a record that is ruled out after a jump, and those after it for as long as they are doubted.

    One that crept through doubt to the cut stays free: it is a trend or a season, which the baseline should follow.
    `last_exceedance` holds the exceedance of the record before the first, and is left holding that of the last.
    """
    marks, mark = np.empty(len(exceedance), np.int64), last_mark
    for record in range(len(exceedance)):
        now, before = exceedance[record], last_exceedance[0]
        held = now >= 0 if mark != FREE else now >= 1 and (before < 0 or now - before >= 1)
        mark = marks[record] = culprit[record] if held else FREE
        last_exceedance[0] = now
    return marks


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
