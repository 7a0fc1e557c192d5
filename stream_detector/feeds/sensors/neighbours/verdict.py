"""The neighbours' test: a reading that is far from what they suggest, or a little off for days."""

import math

import numpy as np
import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.alerts.incident import Severity
from stream_detector.core.arrays import Ints32, Row, Structured
from stream_detector.core.entities import HOUR
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.state import Default
from stream_detector.feeds.sensors.checks.base import SIDE, SIZE_TEXT, describe
from stream_detector.feeds.sensors.model.basics import clip
from stream_detector.feeds.sensors.neighbours import residual, search
from stream_detector.feeds.sensors.view_history import score_of
from stream_detector.feeds.sensors.views import Family

_SMOOTHING, _FEWEST_SMOOTHED, _MOST_SMOOTHED = 48 * HOUR, 24, 2880  # The span of the lasting residual, and in readings.
# In such spans:
_FIRST_FAR, _FIRST_LASTING = 1.5, 5  # What must have been learned before each test,
_MEMORY, _ADOPTION = 22, 15  # the memory of the differences, and the time after which a fault is the new normal.
_SKILL = 0.75  # Neighbours count if they leave less than this share of the series' own variance.
_PROVEN = 12  # Before so many spans they must leave far less, since wandering series can seem alike by chance.
_FEWEST_NEIGHBOURS = 3  # That move with it. With fewer, there is no majority to say who is wrong.
_MATERIAL = 2.0  # A far reading is off by at least this many of the series' usual distances from its level,
_FAR_RUN = 12  # and so many in a row are an alarm.
_HABITUAL_PARTINGS = 6  # After so many within the memory, the neighbours judge only a reading
_RARE = 2.5  # that is this many standard deviations from its own level.
_JUMP = 7.0  # In usual errors.
_RECENT_RATE, _CALIBRATION_RATE = 0.2, 0.01
_MEDIAN_Z = 0.6745
# In standard deviations:
_MOST_LEARNED = 3.5
_FAR, _OUTLYING, _ALARM = 4.5, 6.0, 16.0  # A reading's residual,
_FAR_AFTER_JUMP = 2.5
_SUSPECT, _OFF, _FAR_OFF, _BACK = 3.5, 5.1, 15.0, 2.0  # and the lasting one.
_OUTLIER_Z, _DOUBTED_Z, _SCORE_WEIGHT = 16.0, 6.0, 0.15
_LEAST_LASTING = 0.01  # The lasting residual's least deviation, in spreads. Twin sensors would otherwise have none.
_APART = 2.0  # Kilometres between neighbours that are not in one building.

STATE: dict[str, Default] = {
    **search.STATE,
    **residual.STATE,
    **dict.fromkeys(("lasting", "recent", "lasting_deviation", "variance", "own_variance"), 0.0),
    "away": 0.0,  # Recent readings that were not learned, less those that were.
    "since": 0.0,  # When the lasting residual last was small.
    "told": np.False_,
    "predicted": 0.0,  # Readings whose residual was learned.
    "partings": np.float32(0),
    "parted": np.False_,
    "far_run": 0,
    "jumped": np.False_,  # Whether that run began with a jump.
    "calibration": 1.0,
}

_SINCE = pl.from_epoch(pl.col("since").cast(pl.Int64, strict=False), "us").dt.strftime(", since %-d %B").fill_null("")
WORDING = {
    FaultKind.NEIGHBOURS: pl.format(
        ", but {} {} what its {} neighbours suggest{}", SIZE_TEXT, SIDE, "neighbours", _SINCE
    )
}


@inner_kernel
def check(pool: Structured, directory: Ints32, own: int, series: Row, reading: Row) -> None:
    """Compare a reading with its neighbours, and learn it. Where they can judge it, fill in their fields."""
    state = pool[own]
    value = reading.value - reading.cycle
    state.move = (1 - _RECENT_RATE) * state.move + value - state.value if state.searches else 0.0
    state.time, state.value, state.interval = reading.time, value, series.interval
    state.suspect = reading.set_aside
    search.search(pool, directory, own)
    sound = residual.gather(pool, state, series.unit) if state.searches > search.SEARCH_READINGS else 0
    span = min(max(_SMOOTHING / series.interval, _FEWEST_SMOOTHED), _MOST_SMOOTHED)
    close = residual.count_close(state)
    if sound < 2:
        if close >= _FEWEST_NEIGHBOURS and residual.is_shared(pool, state, state.move / series.unit, series.unit):
            reading.neighbours, reading.neighbours_z, reading.neighbours_lasting_z = close, 0.0, 0.0
            reading.neighbours_off, reading.outdoors, state.suspect = 0.0, state.distances[0] > _APART, False
        if state.searches > search.SEARCH_READINGS and not state.suspect and close < 2:
            residual.learn(pool, state, series.unit, _MEMORY * span, reading.deviation)  # Some may prove close yet.
        return
    off, deviation = residual.predict(state)
    deviation = max(_calibrated(state, off, deviation), series.resolution / series.unit / 2)
    z_score = abs(off) / deviation
    judged = close >= _FEWEST_NEIGHBOURS and state.predicted > _FIRST_FAR * span
    judged &= state.variance < _SKILL * min(state.predicted / (_PROVEN * span), 1.0) ** 2 * state.own_variance
    shared = z_score > _FAR_AFTER_JUMP and residual.is_shared(pool, state, off, series.unit)
    # A jump away from them is surer than a slow parting, even in a series that often jumps.
    jumped = reading.jump * math.copysign(1.0, off) > _JUMP or (state.jumped and state.far_run < _FAR_RUN)
    far = not shared and z_score > (_FAR_AFTER_JUMP if jumped else _FAR)
    far &= not reading.recovering and abs(off) * series.unit > _MATERIAL * series.spread
    rare = (reading.deviation / series.unit) ** 2 > _RARE**2 * state.own_variance
    judged &= not _often_parts(state, far, _MEMORY * span) or rare
    far &= judged
    state.jumped = far and jumped
    passing = far or series.storm or (shared and z_score > _MOST_LEARNED)
    lasting_z = _smooth(state, series, 0.0 if passing else clip(off, _MOST_LEARNED * deviation), off, span)
    state.far_run = state.far_run + 1 if far else 0
    if judged:
        reading.neighbours, reading.neighbours_z, reading.neighbours_lasting_z = (
            close,
            z_score * (not shared),
            lasting_z,
        )
        reading.neighbours_off, reading.neighbours_reach = off * series.unit, _FAR * deviation * series.unit
        reading.families[Family.NEIGHBOURS.value] = reading.neighbours_z
        reading.outdoors = state.distances[0] > _APART
        state.suspect = far or lasting_z > _SUSPECT
    if far:
        _blame_far(state, reading, residual.is_ahead(pool, state))
    elif judged and _stays_off(state, off, lasting_z):
        _blame_lasting(state, reading, state.recent * series.unit)
    state.away = state.away + 1 if state.suspect else max(state.away - 1, 0)
    if state.away > _ADOPTION * span:
        _adopt(state)
    elif not (state.suspect or series.storm) and (z_score < _MOST_LEARNED or state.predicted < span):
        _learn(state, off, reading.deviation / series.unit, _MEMORY * span)
        residual.learn(pool, state, series.unit, _MEMORY * span, reading.deviation)


@inner_kernel
def _often_parts(state: Row, far: bool, memory: float) -> bool:
    """Count a reading that parts from the neighbours, and say whether that is a habit, as of machines' starts."""
    state.partings = state.partings * (1 - 1 / memory) + (far and not state.parted)
    state.parted = far
    return bool(state.partings > _HABITUAL_PARTINGS)


@inner_kernel
def _calibrated(state: Row, off: float, deviation: float) -> float:
    """Scale the predicted deviation by the median residual, which even frequent faults hardly move."""
    calibrated = deviation * state.calibration
    if not state.away or state.far_run:
        state.calibration *= 1 + (_CALIBRATION_RATE if abs(off) > _MEDIAN_Z * calibrated else -_CALIBRATION_RATE)
    return float(calibrated)


@inner_kernel
def _learn(state: Row, off: float, from_level: float, memory: float) -> None:
    state.predicted += 1
    state.variance += (off**2 - state.variance) / min(state.predicted, memory)
    state.own_variance += (from_level**2 - state.own_variance) / min(state.predicted, memory)
    state.lasting_deviation += (abs(state.lasting) - state.lasting_deviation) / min(state.predicted, 2 * memory)


@inner_kernel
def _smooth(state: Row, series: Row, clipped: float, off: float, span: float) -> float:
    """Add a residual to the lasting one, and give that one's z-score."""
    state.lasting += (clipped - state.lasting) / span
    state.recent += _RECENT_RATE * (off - state.recent)
    deviation = max(state.lasting_deviation * math.sqrt(math.pi / 2), _LEAST_LASTING * series.spread / series.unit)
    deviation *= 1 + 2 * span / (state.predicted + 1)
    z_score = abs(state.lasting) / deviation if state.predicted > _FIRST_LASTING * span and deviation else 0.0
    if z_score < _BACK:
        state.since, state.told = state.time, False
    return float(z_score)


@inner_kernel
def _stays_off(state: Row, off: float, lasting_z: float) -> bool:
    """Say whether the lasting residual is a fault, and this reading still has it."""
    return bool(lasting_z > _OFF and state.recent / state.lasting > 0.6 and off / state.lasting > 0.5)


@inner_kernel
def _blame_far(state: Row, reading: Row, ahead: bool) -> None:
    """Blame a far reading. A thunderstorm makes one too, so an alarm takes a gross one, a jump, or several."""
    alarm = reading.neighbours_z > _ALARM or reading.set_aside or state.far_run >= _FAR_RUN
    jumped = reading.set_aside or state.jumped
    outlier = alarm or jumped or reading.neighbours_z > _OUTLYING
    reading.urgency, reading.no_alarm, reading.set_aside = max(reading.urgency, 1.0), not alarm, jumped
    reading.parted_slowly = not (jumped or state.far_run >= _FAR_RUN)
    if ahead and state.far_run == 1:  # It may be the first to report a front.
        reading.ceiling, reading.first_to_report = min(reading.ceiling, Severity.WARNING.value), True
    _blame(reading, _OUTLIER_Z if outlier else _DOUBTED_Z, reading.neighbours_off, math.nan)


@inner_kernel
def _blame_lasting(state: Row, reading: Row, off: float) -> None:
    reading.urgency, reading.no_alarm, state.told = max(reading.urgency, 1.0), state.told, True
    if reading.neighbours_lasting_z < _FAR_OFF:
        reading.ceiling = min(reading.ceiling, Severity.WARNING.value)
    _blame(reading, _OUTLIER_Z, off, state.since)


@inner_kernel
def _blame(reading: Row, z_score: float, off: float, since: float) -> None:
    reading.z_score, reading.since = max(reading.z_score, z_score), since
    reading.score += _SCORE_WEIGHT * score_of(z_score)
    if reading.kind not in (FaultKind.STUCK.value, FaultKind.WRONG_UNITS.value):
        describe(reading, FaultKind.NEIGHBOURS, off, reading.value - reading.neighbours_off, reading.neighbours_reach)


@inner_kernel
def _adopt(state: Row) -> None:
    """Learn the differences anew."""
    state.away = state.lasting = state.recent = state.learned = state.predicted = 0.0
    for place in range(search.NEIGHBOURS):
        state.pairs[place] = 0
