"""The jump test: how far a reading is from its forecast, in usual errors. It decides which readings are set aside."""

import math

import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.reasons import SIZE, UNIT
from stream_detector.feeds.sensors.checks.base import ANGLE_LENIENCY, SIDE, SIZE_TEXT, Check, describe
from stream_detector.feeds.sensors.model import schedule
from stream_detector.feeds.sensors.model.basics import (
    FAR_JUMP,
    GREATEST_Z,
    USUAL,
    WARM_UP,
    adoption_readings,
    damped,
    ratio,
)
from stream_detector.feeds.sensors.model.forecast import USUAL_TAIL
from stream_detector.feeds.sensors.view_history import habit_of, over_third_peak, quick_log, score_of, size_of
from stream_detector.feeds.sensors.views import JUMP

_SCORE_WEIGHT = 0.04
# A jump is the surest sign of a fault, so its z-score and its size in usual peaks are evidence besides the view's.
_SIZE_EVIDENCE, _MOST_SIZE = 0.85, 6.0
_PEAK_EVIDENCE, _MOST_PEAKS = 1.4, 2.0
_THIRD_EVIDENCE = 1.4
_NOTABLE = 10.0  # A z-score.
_RECENT_SHARE = 0.15  # Of the usual error, the part that follows the series' own recent errors,
_PEER_SHARE = 0.45  # and the part that follows its peers' jumps at the same moment.
_FEW_MOVES = 4  # An error that is known from few moves may be too small: at first it is doubled.
_MOST_OF_STEP = 3  # A value that stays put is no jump, whatever was forecast: a jump is at most so many times its step.
_WILD = 200.0  # During the warm-up only such a jump is set aside, as for a code that stands for a missing value.
_CAPPED = GREATEST_Z / 10  # A greater jump may have been capped, and so tells nothing of the usual range.


@inner_kernel
def _score(series: Row, _: Row, reading: Row) -> None:
    inexperience = 1 + _FEW_MOVES / (series.moves + _FEW_MOVES)
    leniency = damped(series.recent_error, _RECENT_SHARE) * damped(reading.peer_jump, _PEER_SHARE) * inexperience
    # A side whose tail is longer than usual is judged more leniently, by its excess to the power of three quarters.
    root = math.sqrt(max(series.tails[int(reading.jump > 0)] / USUAL_TAIL, 1.0))
    z_score = min(
        abs(reading.jump) / (leniency * root * math.sqrt(root)), ratio(_MOST_OF_STEP * abs(reading.step), reading.scale)
    )
    if reading.circular:
        z_score /= ANGLE_LENIENCY
    if series.readings >= WARM_UP:
        z_score = _allow_for_habits(series, reading, z_score)
    reading.set_aside, reading.z_score = _is_too_far(series, reading, z_score), z_score
    series.last_residual = reading.residual if reading.set_aside else 0.0
    scale = abs(reading.residual) / z_score if 1 < z_score < _CAPPED else reading.scale
    kind = FaultKind.OFFSET if series.set_aside else FaultKind.JUMP
    describe(reading, kind, reading.step, reading.value - reading.residual, USUAL * scale)


@inner_kernel
def _allow_for_habits(series: Row, reading: Row, z_score: float) -> float:
    """Lower the z-score of a jump that the series often makes, or makes at this time of day."""
    # An offset is one jump, however long it lasts.
    fresh = z_score * min(abs(ratio(reading.residual - series.last_residual, reading.residual)), 1.0)
    reading.views[JUMP], habit = fresh, habit_of(series, JUMP)
    reading.prompt_score += _SCORE_WEIGHT * score_of(z_score)
    reading.evidence += _SIZE_EVIDENCE * min(score_of(z_score / habit), _MOST_SIZE)
    expected = schedule.expects(series, reading, fresh > _NOTABLE and not series.set_aside)
    reading.aftermath |= expected or reading.returned or (reading.recovering and series.burden > 0)
    if expected:
        return 0.0
    return z_score / habit


@inner_kernel
def _weigh_peak(_series: Row, _state: Row, history: Row, reading: Row) -> None:
    if reading.view_sizes[JUMP] > 1:
        reading.evidence += _THIRD_EVIDENCE * min(over_third_peak(history, reading, JUMP), 1.0)
        reading.evidence += _PEAK_EVIDENCE * min(quick_log(max(size_of(reading, JUMP), 1.0)), _MOST_PEAKS)


@inner_kernel
def _is_too_far(series: Row, reading: Row, z_score: float) -> bool:
    """Say whether to set the reading aside. During the warm-up, never two in a row."""
    if series.readings < WARM_UP:
        return bool(not series.set_aside and series.error > 0 and abs(reading.jump) > _WILD)
    if reading.value >= reading.previous:  # A counter does not come back from a great rise.
        return False
    # A slow series would otherwise adopt wrong units before they are confirmed.
    adopted = series.away >= adoption_readings(series) and not (series.conversion and series.gross)
    return z_score > FAR_JUMP and not adopted and not reading.resumed


_NOUN = pl.when(UNIT == "°").then(pl.lit("turn")).when(SIZE > 0).then(pl.lit("jump")).otherwise(pl.lit("drop"))

CHECK = Check(
    _score,
    state={"last_residual": 0.0},
    wording={
        FaultKind.JUMP: pl.format(": a {} of {}", _NOUN, SIZE_TEXT),
        FaultKind.OFFSET: pl.format(": still {} {} its last sound reading", SIZE_TEXT, SIDE),
    },
    explain=_weigh_peak,
)
