"""Says whether trouble is like what an operator has resolved, and no worse."""

import math
from collections.abc import Iterable

from stream_detector.alerts.actions import Resolve, Symptom
from stream_detector.alerts.faults import FaultKind
from stream_detector.feeds.incidents.fault import OF_TEXT, Fault

_LARGER, _LONGER, _FEW = 1.5, 2, 3  # A like fault may be so many times as large, and as long, and a few readings more.
# These are faults whatever their size, and are like only their own kind.
_OWN_KIND = FaultKind.STUCK, FaultKind.NEVER_MOVED, FaultKind.RAN_BACKWARD, FaultKind.INCONSISTENT, *OF_TEXT
_OWN_WORDS = {kind.words for kind in _OWN_KIND}
# These describe a stretch of readings, and come with the range of all the series' values.
_OF_A_STRETCH = FaultKind.SHIFT, FaultKind.SHAPE, FaultKind.NOISE


def are_like(faults: Iterable[Fault], resolve: Resolve) -> bool:
    return all(any(_is_like(fault, symptom) for symptom in resolve.symptoms) for fault in faults)


def is_no_longer(outliers: int, resolve: Resolve) -> bool:
    return outliers <= _LONGER * resolve.outliers + _FEW


def is_like_silence(attribute: str | None, microseconds: float, resolve: Resolve) -> bool:
    """Compare a gap in an attribute's values, or with None in an entity's records."""
    names = [symptom.attribute for symptom in resolve.symptoms]
    same = resolve.incident_type == "silence" and (attribute in names if attribute else not names)
    return same and microseconds <= _LARGER * resolve.seconds * 1e6


def _is_like(fault: Fault, symptom: Symptom) -> bool:
    if fault.attribute != symptom.attribute or fault.kind == FaultKind.LIMIT:
        return False
    if fault.kind in _OWN_KIND or symptom.value is None:
        return symptom.kind == fault.kind.words
    low, high = (math.nan if end is None else end for end in (symptom.usual_low, symptom.usual_high))
    known, change = _change(symptom.value, low, high), _change(fault.value, fault.low, fault.high)
    wider = max(0.0, (fault.high - fault.low) - (high - low)) / 2  # The middle of a wider range is less sure.
    if symptom.kind == FaultKind.NOISE.words:  # It swings from one side to the other.
        return abs(change) - wider <= 2 * _LARGER * abs(known)
    if fault.kind in _OF_A_STRETCH:
        return not min(abs(_change(fault.value, low, high)), abs(change) - wider) > _LARGER * abs(known)
    return symptom.kind not in _OWN_WORDS and change * known >= 0 and abs(change) - wider <= _LARGER * abs(known)


def _change(value: float, low: float, high: float) -> float:
    """Give the distance from the middle of a range. That of an angle may run through 0."""
    change = value - low / 2 - high / 2
    return change % 360 - 180 if low > high else change
