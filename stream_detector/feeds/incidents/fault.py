"""One attribute's part in an incident: its worst reading, its kind, and whether it has come back."""

import functools
import math
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from stream_detector.alerts.faults import Cause, Direction, FaultKind
from stream_detector.alerts.incident import AttributeFault
from stream_detector.core.arrays import Bools, Floats
from stream_detector.feeds.reasons import rounded

_NOISY_TURNS = 3
_NEARLY_BACK = 0.4
_FOLLOWED = 0.5  # A usual range that has moved by this share of a fault has learned it.
_NO_WORSE = 1.25  # Times the distance of a fault that has been told.
_BEYOND_UNITS = 2.0  # What looked like wrong units is something else when it has grown by this factor.
_USUALLY = ", usually "

OF_TEXT = FaultKind.NEW_STATE, FaultKind.LONG_STATE
# These are over when they are no longer found. Any other is over when the value is back in its range.
_WITHOUT_RANGE = {
    *(FaultKind.NOISE, FaultKind.SHAPE, *OF_TEXT, FaultKind.NEVER_MOVED, FaultKind.RAN_BACKWARD),
    *(FaultKind.STUCK, FaultKind.NEIGHBOURS, FaultKind.INCONSISTENT),
}
# Their ranges move with the time or with another attribute, which is no sign that a fault was learned.
_MOVING_RANGE = {FaultKind.RELATION, FaultKind.DAILY_PATTERN, FaultKind.WEEKLY_PATTERN, FaultKind.YEARLY_PATTERN}
# A kind gives way to one that tells more. Those that are not listed tell 0.
_INFORMATION = {
    FaultKind.SHAPE: -3,
    **dict.fromkeys((FaultKind.OUT_OF_RANGE, FaultKind.SHIFT, FaultKind.NOISE), -2),
    **dict.fromkeys((FaultKind.DAILY_PATTERN, FaultKind.WEEKLY_PATTERN, FaultKind.YEARLY_PATTERN), -1),
    **dict.fromkeys((FaultKind.STUCK, FaultKind.WRONG_UNITS, FaultKind.NEIGHBOURS), 1),
    FaultKind.LIMIT: 2,
}


class Fault(Struct):
    """The value, range and reason are those of the worst outlier."""

    attribute: str
    value: float
    low: float
    high: float
    kind: FaultKind
    unit: str
    direction: Direction | None
    reason: str
    exceedance: float = 0.0
    cause: Cause = Cause.UNKNOWN
    previous: float | None = None  # A counter's reading before its first outlier. Its rises are to come back.
    level: float | None = None  # Of its series, at its first outlier.
    first_range: tuple[float, float] | None = None  # The one that it is to come back to.
    # The highest usual low that it fell under, and the lowest usual high that it rose over.
    highest_low: float = -math.inf
    lowest_high: float = math.inf
    worst_kind: FaultKind | None = None  # Of its worst outlier, if that is not its first.
    outliers: int = 0
    turns: int = 0  # Changes of direction, and relapses.
    last_direction: Direction | None = None
    last_value: float = 0.0
    readings: int = 0  # Since the last outlier,
    inside: int = 0  # and those of them in a row that were inside the range.
    returned: bool = False
    told: float = 0.0  # Its badness at the incident's last event.
    learned: float = 0.0  # Its size when a usual range was first seen to have followed it.
    latest: float = math.nan  # The attribute's latest value, outlying or not.

    def repeat(self, later: "Fault") -> None:
        self.first_range = self.first_range or (self.low, self.high)
        low, high = later.first_range or (later.low, later.high)
        if later.value < low <= high:
            self.highest_low = max(self.highest_low, low)
        elif later.value > high >= low:
            self.lowest_high = min(self.lowest_high, high)
        if later.previous is None or (later.kind == FaultKind.DRIFT and not self.outliers):
            self.previous = None  # It is no counter now, or the range is of its total.
        self.outliers += 1
        self.turns += self.outliers > 1 and (self.returned or later.direction != self.last_direction)
        self.last_direction, self.last_value, self.latest = later.direction, later.value, later.value
        self.readings, self.inside, self.returned = 0, 0, False
        gain = _INFORMATION.get(later.kind, 0) - _INFORMATION.get(self.kind, 0)
        if self.kind == FaultKind.WRONG_UNITS and gain == -1:
            gain = 1 if self._badness(later) > _BEYOND_UNITS * self._badness(self) else gain
        if gain > 0:
            self.kind = later.kind
        if gain > 0 or (gain == 0 and self._badness(later) > self._badness(self)):
            self.value, self.low, self.high, self.exceedance = later.value, later.low, later.high, later.exceedance
            self.direction, self.reason, self.worst_kind = later.direction, later.reason, later.kind

    def observe(self, value: float) -> bool:
        """Take the attribute's value in a record that is no outlier, and say whether it had one."""
        if not self.are_values(value):
            return False
        inside, self.latest = self._is_back(value, self.latest), value
        if self.returned:
            return True
        self.inside = self.inside + 1 if inside else 0
        self.readings += 1
        self.returned = self.inside >= min(self.outliers, 3)
        return True

    def observe_many(self, values: Floats) -> Bools:
        """Take many such values, of which none is back, so that only the last matters. Say which were values."""
        valued: Bools = self.are_values(values)
        if valued.any():
            self.readings += 0 if self.returned else int(valued.sum()) - 1
            self.latest, last = [self.latest, *values[valued][-2:].tolist()][-2:]
            self.observe(last)
        return valued

    def are_values(self, numbers: Any) -> Any:
        """Say whether a number, or each of an array, is a value of the attribute. A text is NaN."""
        return (numbers == numbers) | (self.kind in OF_TEXT)

    def are_back(self, numbers: Floats) -> Bools:
        """Say which of the attribute's next numbers are values that show no more of the fault."""
        back: Bools = self.are_values(numbers)
        values = numbers[back]
        back[back.copy()] = self._is_back(values, np.append(self.latest, values)[:-1])
        return back

    def _is_back(self, value: Any, before: Any) -> Any:
        if self.kind == FaultKind.STUCK:
            return abs(value - self.last_value) > 0
        if self.kind in _WITHOUT_RANGE:
            return True
        if self.kind == FaultKind.SHIFT and self.level is not None and self.previous is None:
            # Each of its values may be in the range, as of a pump that never stops, so they must near the level.
            return (value - (self.value + self.level) / 2) * (self.value - self.level) <= 0
        (low, high), leeway = self.first_range or (self.low, self.high), self._leeway()
        if self.previous is not None and self.kind != FaultKind.LIMIT:
            value, leeway = self.previous + (value - before), 0.0
        # In a cycle, one hour's range is passed too quickly by a sound value, and is reached by a faulty one.
        fell, rose = self.highest_low > -math.inf, self.lowest_high < math.inf
        if fell != rose and self.previous is None and self.unit != "°":
            low, high = self.highest_low, self.lowest_high
        above, below = low - value <= leeway, value - high <= leeway
        return above | below if low > high else above & below

    def restated(self, later: "Fault") -> "Fault":
        """Set a later outlier against the range from before this fault, if its own range has learned the fault."""
        reading, ranged, _ = later.reason.rpartition(_USUALLY)
        if not (ranged and self.first_range and self._was_learned_by(later) and self._side(later.value) > 0):
            return later
        if later.kind in _WITHOUT_RANGE or self._distance(later.value) <= self._distance(
            later.low / 2 + later.high / 2
        ):
            return later
        self.learned = self.learned or self._distance(self.value)
        low, high = self.first_range
        reason = f"{reading}{_USUALLY}{_range_text(low, high)} before this began"
        return replace(later, low=low, high=high, reason=reason, first_range=(later.low, later.high))

    def accounts_for(self, later: "Fault") -> bool:
        return self._goes_on_in(later) or self.is_undone_by(later)

    def _goes_on_in(self, later: "Fault") -> bool:
        """Say whether a later outlier is this fault again, and no worse, from a test that expects the old level."""
        if self.returned or self.previous is not None or {self.kind, later.kind} & {*_WITHOUT_RANGE, FaultKind.LIMIT}:
            return False
        distance, expected = self._distance(later.value), self._distance(later.low / 2 + later.high / 2)
        return self._side(later.value) > 0 and expected / _FOLLOWED < distance <= _NO_WORSE * self._distance(self.value)

    def is_undone_by(self, later: "Fault") -> bool:
        """Say whether a later outlier is only the way back, from a level that has learned this fault."""
        nearer = self._distance(later.value) < self._distance(later.low / 2 + later.high / 2)
        of_level = later.kind not in (FaultKind.LIMIT, FaultKind.IMPOSSIBLE, FaultKind.STUCK, FaultKind.INCONSISTENT)
        return of_level and nearer and self._was_learned_by(later) and self._side(later.value) >= 0

    def relapse(self, way_back: "Fault") -> "Fault | None":
        """Give this fault anew if a value that had come back to its range has now left it again, about as far."""
        value, (low, high) = way_back.latest, self.first_range or (self.low, self.high)
        again = self._side(value) > 0 and self._distance(value) >= _FOLLOWED * self._distance(self.value)
        if not (self.is_usual(way_back.value) and again and self.kind not in {*_WITHOUT_RANGE, FaultKind.LIMIT}):
            return None
        reason = f"{self.attribute} {value:.7g} {self.unit}".rstrip() + ", back at the level of a fault that was fixed"
        return Fault(self.attribute, value, low, high, FaultKind.OFFSET, self.unit, self.direction, reason)

    def is_usual(self, value: float) -> bool:
        """Say whether a value is in the range from before the fault."""
        return self._distance(value) == 0

    def worsening(self) -> float:
        """Give its badness as a multiple of that which was last told."""
        badness = self._badness(self)
        return badness / self.told if self.told > 0 else math.inf if badness > 0 else 1.0

    def mark_told(self) -> None:
        self.told = self._badness(self)

    def summary(self) -> AttributeFault:
        return AttributeFault(
            self.attribute, self._known_kind(), self.direction, self.value, self.unit, self.low, self.high, self.latest
        )

    def _was_learned_by(self, later: "Fault") -> bool:
        if self.kind in _MOVING_RANGE or later.kind in _MOVING_RANGE or self.previous is not None:
            return False
        low, high = self.first_range or (self.low, self.high)
        if self.returned or self.kind in _WITHOUT_RANGE or not (0 < high - low < math.inf and later.low < later.high):
            return False
        middle = later.low / 2 + later.high / 2
        return self._side(middle) > 0 and self._distance(middle) >= _FOLLOWED * (
            self.learned or self._distance(self.value)
        )

    def _side(self, value: float) -> int:
        """Give 1 for a value on the fault's side of the first range, 0 for one inside, and -1 for the other side."""
        _, high = self.first_range or (self.low, self.high)
        return 0 if self.is_usual(value) else 1 if (value > high) == (self.value > high) else -1

    def _badness(self, fault: "Fault") -> float:
        if self.kind in _WITHOUT_RANGE or self.previous is not None:
            return fault.exceedance
        # Its own range has moved with any cycle. But a jump's lies about the reading before, which may be faulty too.
        kind = fault.kind if fault.worst_kind is None else fault.worst_kind
        own = 0.0 if kind == FaultKind.JUMP else _outside(fault.value, fault.low, fault.high)
        return max(self._distance(fault.value), own)

    def _distance(self, value: float) -> float:
        return _outside(value, *(self.first_range or (self.low, self.high)))

    def _leeway(self) -> float:
        """Give the distance outside the first range within which a value is back.

        The true value moves on during a fault, so a gross one that ends at a stroke need only undo most of it.
        """
        low, high = self.first_range or (self.low, self.high)
        last = self._distance(self.last_value) if self.readings == self.inside else 0.0
        return _NEARLY_BACK * last if last > abs(high - low) else 0.0

    def _known_kind(self) -> FaultKind:
        """Tell a jump's kind from the readings that followed it."""
        if self.kind != FaultKind.JUMP or self.outliers + self.readings == 1:
            return self.kind
        if self.turns >= _NOISY_TURNS:
            return FaultKind.NOISE
        return FaultKind.SPIKE if self.outliers == self.readings == self.inside == 1 else FaultKind.OFFSET


def _outside(value: float, low: float, high: float) -> float:
    """Give a value's distance outside a range. That of an angle may run through 0."""
    return max(min(value - high, low - value) if low > high else max(low - value, value - high), 0.0)


@functools.lru_cache(maxsize=4096)  # Each outlier of a long fault is set against the same range.
def _range_text(low: float, high: float) -> str:
    return " to ".join(f"{end:.12g}" for end in rounded(np.array([low, high]), np.array(high - low)))
