"""The jump test: how far a reading is from its forecast, in usual errors. It decides which readings are set aside."""

import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import kernel
from stream_detector.feeds.reasons import SIZE, UNIT
from stream_detector.feeds.sensors.checks.base import ANGLE_LENIENCY, SIDE, SIZE_TEXT, Check, describe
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

_TAIL_POWER = 0.75  # A side whose tail is longer than usual is judged more leniently, by this power of its excess.
_RECENT_SHARE = 0.15  # Of the usual error, the part that follows the series' own recent errors,
_PEER_SHARE = 0.45  # and the part that follows its peers' jumps at the same moment.
_FEW_MOVES = 4  # An error that is known from few moves may be too small: at first it is doubled.
_MOST_OF_STEP = 3  # A value that stays put is no jump, whatever was forecast: a jump is at most so many times its step.
_WILD = 200.0  # During the warm-up only such a jump is set aside, as for a code that stands for a missing value.
_CAPPED = GREATEST_Z / 10  # A greater jump may have been capped, and so tells nothing of the usual range.


@kernel
def _score(series: Row, reading: Row, finding: Row) -> None:
    inexperience = 1 + _FEW_MOVES / (series.moves + _FEW_MOVES)
    leniency = damped(series.recent_error, _RECENT_SHARE) * damped(reading.peer_jump, _PEER_SHARE) * inexperience
    long_tail = max(series.tails[int(reading.jump > 0)] / USUAL_TAIL, 1.0) ** _TAIL_POWER
    z_score = min(abs(reading.jump) / leniency / long_tail, ratio(_MOST_OF_STEP * abs(reading.step), reading.scale))
    if reading.circular:
        z_score /= ANGLE_LENIENCY
    reading.set_aside, finding.z_score = _is_too_far(series, reading, z_score), z_score
    scale = abs(reading.residual) / z_score if 1 < z_score < _CAPPED else reading.scale
    kind = FaultKind.OFFSET if series.set_aside else FaultKind.JUMP
    describe(finding, kind, reading.step, reading.value - reading.residual, USUAL * scale)


@kernel
def _is_too_far(series: Row, reading: Row, z_score: float) -> bool:
    """Say whether to set the reading aside. During the warm-up, never two in a row."""
    if series.readings < WARM_UP:
        return bool(not series.set_aside and series.error > 0 and abs(reading.jump) > _WILD)
    return z_score > FAR_JUMP and series.away < adoption_readings(series) and not reading.resumed


_NOUN = pl.when(UNIT == "°").then(pl.lit("turn")).when(SIZE > 0).then(pl.lit("jump")).otherwise(pl.lit("drop"))

CHECK = Check(
    _score,
    state={},
    wording={
        FaultKind.JUMP: pl.format(": a {} of {}", _NOUN, SIZE_TEXT),
        FaultKind.OFFSET: pl.format(": still {} {} its last sound reading", SIZE_TEXT, SIDE),
    },
)
