"""What the tests share: the limits of the usual, a track's sense of time, and arithmetic that stays finite."""

import numpy as np

from stream_detector.core.entities import HOUR
from stream_detector.core.kernels import kernel
from stream_detector.feeds.sensors.series import Record

WARM_UP = 24  # Readings of a track.
USUAL = 5.0  # The strangeness at the edge of the usual range.
STRANGEST = 1e6
FAR_JUMP = 14.0  # A greater jump is set aside: it is not learned, and forecasts still start from the reading before.
FAR_LEVEL = 7.0  # Spreads beyond which a level is not learned.
MOST_TAUGHT = 5.0  # No reading teaches more than one this many scales away would.
LONGEST_TAUGHT = 3  # Likewise for a run or a gap, in usual ones.

_QUICKEST_PACE, _SLOWEST_PACE = 1 / 128, 4.0  # So that a quick feed still forgets, and a slow one still remembers.
_ADOPTION_HOURS = 72  # A level that has held this long is the new one.
_PATIENCE_A_READING = 10  # Until then, each independent reading at the old level outweighs this many at a new one.


@kernel
def pace_of(track: Record) -> float:
    """Hours a reading. It turns a memory in hours into one in readings."""
    return float(min(max(track.interval / HOUR, _QUICKEST_PACE), _SLOWEST_PACE))


@kernel
def roughness_of(track: Record) -> float:
    """1 for independent readings, and near 0 for a smooth series."""
    return float(track.error / track.spread if track.spread > track.error > 0 else 1.0)


@kernel
def patience_of(track: Record) -> float:
    """Readings after which a new level is adopted. It is sooner where there is little evidence for the old one."""
    evidence = _PATIENCE_A_READING * track.readings * roughness_of(track) ** 2
    return float(min(_ADOPTION_HOURS / pace_of(track), WARM_UP + evidence))


@kernel
def turn(difference: float, circular: bool) -> float:
    """The short way round, for an angle."""
    return difference - 360 * np.floor(difference / 360 + 0.5) if circular else difference


@kernel
def clip(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


@kernel
def ratio(size: float, scale: float) -> float:
    """Finite even where there is no scale yet, as in a series that has never changed."""
    return 0.0 if size == 0 else clip(size / scale, STRANGEST)


@kernel
def allowance(stir: float, share: float) -> float:
    """A factor of which that share follows `stir`, and the rest stays at 1."""
    return 1 - share + share * stir
