"""Notices an attribute whose values stop, or turn to an error code, while its entity's records go on."""

import math
from enum import IntEnum

import numpy as np

from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.state import Default
from stream_detector.feeds.sensors.model.basics import WARM_UP

_MISSED_READINGS = 6
_LONGER = 3.0  # Than the longest recent gap, since some attributes come only now and then.
_FADING = 0.998  # Of that gap, at each reading.
_REMINDER = 1.25  # A notice comes again when the gap has grown so, in order that it can grow severe, or outlast a mute.
_FAR = 3.0  # A code is this many times the series' range outside it.
_LEAST_CODE, _LEAST_NEGATIVE_CODE = 999, 99  # 99.9 is too often a true percentage.

STATE: dict[str, Default] = {
    "missed": np.float32(0),  # Records since its last value,
    "longest_missed": np.float32(0),
    "longest_gap": np.float32(0),  # and the same in time.
    "noticed": np.float32(0),  # How overdue it was at the last notice.
    "code": math.nan,  # The latest error code since its last value.
}


class Absence(IntEnum):
    NOTHING_NEW = 0
    OVERDUE = 1
    RESUMED = 2


@inner_kernel
def is_error_code(series: Row, value: float) -> bool:
    """Say whether a value is a run of nines, like -999 or 9999.9, far outside the series' range or first below 0."""
    if -_LEAST_NEGATIVE_CODE < value < _LEAST_CODE or not _all_nines(abs(value)):
        return False
    if not series.readings:
        return value <= -_LEAST_CODE
    if value < 0 <= series.least:
        return True
    # A young or constant series has no range to speak of, so the code must also be far in proportion.
    margin = max(_FAR * (series.greatest - series.least), abs(value) / 2)
    return bool(value < series.least - margin or value > series.greatest + margin)


@inner_kernel
def miss(series: Row, time: float) -> Absence:
    """Count a record that has no value for the series."""
    series.missed += 1
    if series.missed < _MISSED_READINGS or series.readings < WARM_UP:
        return Absence.NOTHING_NEW
    overdue = series.missed / max(_MISSED_READINGS, _LONGER * series.longest_missed)
    in_time = abs(time - series.time) / max(_MISSED_READINGS * series.interval, _LONGER * series.longest_gap)
    overdue = in_time if in_time < overdue else overdue
    if overdue < max(1.0, _REMINDER * series.noticed):
        return Absence.NOTHING_NEW
    series.noticed = overdue
    return Absence.OVERDUE


@inner_kernel
def hear(series: Row, time: float) -> Absence:
    """Take a value, and learn the gap before it. An outage teaches no more than a gap that was twice overdue."""
    noticed, gap = series.noticed, abs(time - series.time)
    share = min(2 / noticed, 1.0) if noticed else 1.0
    series.longest_missed = max(series.longest_missed * _FADING, series.missed * share)
    series.longest_gap = max(series.longest_gap * _FADING, gap * share if series.missed and gap > 0 else 0.0)
    series.missed, series.noticed, series.code = 0, 0, math.nan
    return Absence.RESUMED if noticed else Absence.NOTHING_NEW


@inner_kernel
def _all_nines(size: float) -> bool:
    last_digit = 10 ** np.ceil(math.log10(size)) - size  # 1 for 999, and 0.1 for 999.9.
    decimals = -math.log10(last_digit)
    return bool(-0.5 < decimals < 3.5 and abs(decimals - round(decimals)) < 0.004)
