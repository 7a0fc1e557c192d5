"""Weighs all the checks' evidence on a reading: whether it is an alarm, and how severe.

An urgency of 1 is an alarm. Views of a stretch of readings stay high for a while after a fault, so they count only
while their evidence grows, and not in the aftermath of a jump.
"""

import math

import numpy as np

from stream_detector.alerts.faults import FaultKind
from stream_detector.alerts.incident import Severity
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.state import Default
from stream_detector.feeds.sensors import lasting_score
from stream_detector.feeds.sensors.model.basics import USUAL, WARM_UP, adoption_readings
from stream_detector.feeds.sensors.view_history import PEAK_READINGS, quick_log

DOUBTED = 0.6  # The urgency at which a record is `boundary`.

# Tuned on the sets of `python -m benchmarks.series`.
_THRESHOLD = 9.5  # The evidence for an alarm.
_LASTING_WEIGHT, _LASTING_RATE, _MOST_LASTING = 0.3, 0.12, 7.0  # The running mean of the evidence adds to it,
_FULL_EVIDENCE = 2.0  # in full at a reading that has this much of its own.
_YOUTH_WEIGHT, _MATURE = 2.4, 750  # Before so many readings it takes more, as the records are easy to break,
_WIDTH_WEIGHT = 0.1  # and with many attributes too, as each has less of the false alarms to spend.
_SCORE_EVIDENCE, _MOST_SCORE = 0.5, 4.0  # The score is evidence as well.
_GROSS = 45.0  # A z-score that is an alarm with no other evidence,
_FAULTY = 10.0  # one that blames a reading even in an aftermath,
_SURE = 8.0  # and one that needs no second reading.
_SUDDEN, _ALONE = 0.5, 0.6  # After less than this share of its urgency, any other reading counts only this much.
_AFTERMATH, _CALM_READINGS, _CALM = 128, 16, 0.4  # It ends after so many readings, or so many below this urgency.
_GROWING = 0.8  # Of the fault's highest urgency.
_LONG_DOUBT, _FAULTY_DOUBT = 80, 4  # Doubted readings that are an alarm, and what a faulty one counts for.
_LONGER_DOUBT, _DOUBT_MEMORY = 1.5, 20_000  # The run must also be longer than the series' earlier ones.
_BORNE_OUT = 0.2  # The urgency with which a reading outside its usual range is doubted.
_QUICK_RATE, _SLOW_RATE = 0.4, 0.05  # Of the prompt views' scores.

# A fault is critical when its readings' burdens add up to this. One is its urgency past a start, or its z-score's.
_CRITICAL_BURDEN, _FREE_URGENCY, _Z_A_BURDEN = 8.0, 0.8, 6.0

STATE: dict[str, Default] = {
    **lasting_score.STATE,
    "weighed": np.int32(0),  # Readings, up to `_MATURE`.
    "block": np.int32(0),  # Readings since the last block ended,
    "held": np.int32(0),  # and since peaks were taken.
    "faulty_block": np.False_,
    "aftermath": np.int32(0),  # Readings left of it.
    "calm": np.int32(0),
    **dict.fromkeys(("quick_score", "slow_score"), np.float32(0)),
    **dict.fromkeys(("lasting_evidence", "last_evidence", "highest_urgency", "burden"), np.float32(0)),
    **dict.fromkeys(("doubt", "doubt_peak", "longest_doubt"), np.float32(0)),
}


def strictness(false_alarm_rate: float) -> float:
    """Give the factor on the evidence that an alarm needs."""
    return math.pow(0.002 / false_alarm_rate, 0.15)


@inner_kernel
def begin(series: Row, reading: Row) -> None:
    """Clear a reading's evidence, and say whether the views are to take their peaks."""
    reading.score = reading.prompt_score = reading.evidence = reading.urgency = reading.lead = reading.z_score = 0.0
    reading.neighbours, reading.cause, reading.no_alarm, reading.outdoors = 0, 0, False, False
    reading.first_to_report = reading.parted_slowly = False
    reading.aftermath, reading.ceiling, reading.severity = False, Severity.CRITICAL.value, Severity.INFO.value
    for family in range(len(reading.families)):
        reading.families[family] = -1.0
    for view in range(len(reading.views)):
        reading.views[view] = math.nan
    series.block, series.held = (series.block + 1) % PEAK_READINGS, series.held + 1
    reading.ends_block = reading.takes_peaks = series.block == 0
    if reading.ends_block and series.faulty_block:
        reading.takes_peaks, series.faulty_block = series.held >= adoption_readings(series), False
        reading.aftermath = reading.takes_peaks  # It has been told, and is now to be learned.
    if reading.takes_peaks:
        series.held = 0


@inner_kernel
def conclude(series: Row, reading: Row, attributes: int, strict: float) -> None:
    """Fill in a reading's `urgency` and `severity`, and give it the leading view's reason if it has none of its own."""
    series.weighed = min(series.weighed + 1, _MATURE)
    if series.readings < WARM_UP:
        reading.z_score = reading.low = reading.high = math.nan
        reading.urgency = 0.0
        return
    _add_prompt_score(series, reading)
    urgency = _urgency_of_views(series, reading, attributes, strict)
    urgency = max(urgency, reading.urgency / strict, reading.z_score / (_GROSS * strict))
    faulty = reading.z_score >= _FAULTY
    doubted = _doubted_too_long(series, reading, urgency)
    lasted = lasting_score.passes_record(series, reading, attributes, strict)
    reading.urgency = max(urgency, 1.0) if doubted or lasted else urgency
    series.faulty_block |= faulty or reading.urgency >= 1
    if reading.no_alarm:
        reading.urgency = 0.0
    elif reading.urgency >= 1 or (faulty and series.burden):
        grown = series.weighed / _MATURE  # The views of a young series have seen too little to page for.
        series.burden += max(
            grown * (reading.urgency - _FREE_URGENCY), reading.z_score / _Z_A_BURDEN if faulty else 0.0
        )
        earned = Severity.CRITICAL.value if series.burden >= _CRITICAL_BURDEN else Severity.WARNING.value
        reading.severity = min(earned, reading.ceiling)
    if faulty and (reading.severity or reading.kind <= FaultKind.OFFSET.value):
        series.aftermath = _AFTERMATH
    if reading.z_score <= USUAL and reading.urgency > DOUBTED and reading.lead:
        _describe_stretch(reading)


@inner_kernel
def _doubted_too_long(series: Row, reading: Row, urgency: float) -> bool:
    """Say whether a run of doubted readings has now become long, and longer than this series' earlier runs."""
    settled = math.isnan(series.former_level)  # Patterns take days to follow a new level, which has been told.
    doubted = urgency > DOUBTED or (reading.z_score > USUAL and urgency >= _BORNE_OUT and settled)
    series.doubt = max(series.doubt + (_FAULTY_DOUBT if reading.z_score >= _FAULTY else 1 if doubted else -2), 0)
    series.longest_doubt *= 1 - 1 / _DOUBT_MEMORY
    if not series.doubt:
        series.longest_doubt, series.doubt_peak = max(series.longest_doubt, series.doubt_peak), 0
    long = max(_LONG_DOUBT, _LONGER_DOUBT * series.longest_doubt)
    told, series.doubt_peak = series.doubt_peak >= long, max(series.doubt_peak, series.doubt)
    series.doubt = min(series.doubt, int(long) + 1)
    return bool(series.doubt >= long and not told and not series.burden)


@inner_kernel
def _add_prompt_score(series: Row, reading: Row) -> None:
    """Add the prompt views' score: smoothed a little, and again as far as it is above what it has lately been."""
    prompt = reading.prompt_score
    series.quick_score += _QUICK_RATE * (prompt - series.quick_score)
    series.slow_score += _SLOW_RATE * (prompt - series.slow_score)
    reading.score += series.quick_score + max(prompt - series.slow_score, 0.0)


@inner_kernel
def _urgency_of_views(series: Row, reading: Row, attributes: int, strict: float) -> float:
    evidence = reading.evidence + _SCORE_EVIDENCE * min(reading.score, _MOST_SCORE)
    series.lasting_evidence += _LASTING_RATE * (min(evidence, _MOST_LASTING) - series.lasting_evidence)
    sudden, series.last_evidence = reading.z_score < _SURE and series.last_evidence < _SUDDEN * evidence, evidence
    urgency = 0.0
    if evidence > _THRESHOLD / 10:
        lasting = _LASTING_WEIGHT * series.lasting_evidence * min(evidence / _FULL_EVIDENCE, 1.0)
        threshold = _THRESHOLD + _YOUTH_WEIGHT * quick_log(_MATURE / series.weighed)
        threshold *= strict * (1 + _WIDTH_WEIGHT * quick_log(float(attributes)))
        urgency = (evidence * (_ALONE if sudden else 1.0) + lasting) / threshold
    calm = urgency < _CALM and reading.z_score < _FAULTY and not reading.aftermath
    series.calm = min(series.calm + 1, _CALM_READINGS) if calm else 0
    series.aftermath = _AFTERMATH if reading.aftermath else max(series.aftermath - 1, 0)
    if series.calm == _CALM_READINGS:
        series.aftermath, series.highest_urgency, series.burden = 0, 0, 0
    if reading.z_score < _FAULTY and (series.aftermath or urgency < _GROWING * series.highest_urgency):
        return 0.0
    series.highest_urgency = max(series.highest_urgency, urgency if urgency >= 1 else 0.0)
    return urgency


@inner_kernel
def _describe_stretch(reading: Row) -> None:
    reading.kind, reading.size = reading.lead_kind, reading.lead_size
    if FaultKind.DAILY_PATTERN.value <= reading.kind <= FaultKind.YEARLY_PATTERN.value:
        reach, expected = abs(reading.size) / reading.lead, reading.value - reading.size
        reading.low, reading.high = expected - reach, expected + reach
    elif reading.kind != FaultKind.JUMP.value:
        reading.low, reading.high = reading.far_low, reading.far_high
