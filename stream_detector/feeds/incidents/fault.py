"""One attribute's part in an incident: its worst reading, its kind, and whether it has come back."""

import math

from msgspec import Struct

from stream_detector.alerts.faults import Cause, Direction, FaultKind
from stream_detector.alerts.incident import AttributeFault

_NOISY_TURNS = 3
_NEARLY_BACK = 0.4

# These are over when they are no longer found. Any other is over when the value is back in its range.
_WITHOUT_RANGE = {
    *(FaultKind.NOISE, FaultKind.SHAPE, FaultKind.NEW_STATE, FaultKind.NEVER_MOVED, FaultKind.RAN_BACKWARD),
    *(FaultKind.STUCK, FaultKind.NEIGHBOURS, FaultKind.INCONSISTENT),
}
# A kind gives way to one that tells more. Those that are not listed tell 0.
_INFORMATION = {
    **dict.fromkeys((FaultKind.SHAPE, FaultKind.OUT_OF_RANGE, FaultKind.SHIFT, FaultKind.NOISE), -2),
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
    first_range: tuple[float, float] | None = None  # The one that it is to come back to.
    outliers: int = 0
    turns: int = 0  # Changes of direction, and relapses.
    last_direction: Direction | None = None
    last_value: float = 0.0
    readings: int = 0  # Since the last outlier,
    inside: int = 0  # and those of them in a row that were inside the range.
    returned: bool = False
    told: float = 0.0  # Its badness at the incident's last event.

    def repeat(self, later: "Fault") -> None:
        self.first_range = self.first_range or (self.low, self.high)
        self.outliers += 1
        self.turns += self.outliers > 1 and (self.returned or later.direction != self.last_direction)
        self.last_direction, self.last_value = later.direction, later.value
        self.readings, self.inside, self.returned = 0, 0, False
        gain = _INFORMATION.get(later.kind, 0) - _INFORMATION.get(self.kind, 0)
        if gain > 0:
            self.kind = later.kind
        if gain > 0 or (gain == 0 and self._badness(later) > self._badness(self)):
            self.value, self.low, self.high, self.exceedance = later.value, later.low, later.high, later.exceedance
            self.direction, self.reason = later.direction, later.reason

    def observe(self, value: float) -> bool:
        """Take the attribute's value in a record that is no outlier, and say whether it had one. A text is NaN."""
        if math.isnan(value) and self.kind != FaultKind.NEW_STATE:
            return False
        if self.returned:
            return True
        if self.kind in _WITHOUT_RANGE:
            inside = self.kind != FaultKind.STUCK or value != self.last_value
        else:
            inside = self._distance(value) <= self._leeway()
        self.readings += 1
        self.inside = self.inside + 1 if inside else 0
        self.returned = self.inside >= min(self.outliers, 3)
        return True

    def worsening(self) -> float:
        """Give its badness as a multiple of that which was last told."""
        badness = self._badness(self)
        return badness / self.told if self.told > 0 else math.inf if badness > 0 else 1.0

    def mark_told(self) -> None:
        self.told = self._badness(self)

    def summary(self) -> AttributeFault:
        return AttributeFault(
            self.attribute, self._known_kind(), self.direction, self.value, self.unit, self.low, self.high
        )

    def _badness(self, fault: "Fault") -> float:
        return fault.exceedance if self.kind in _WITHOUT_RANGE else self._distance(fault.value)

    def _distance(self, value: float) -> float:
        """Give the distance outside the first range. That of an angle may run through 0."""
        low, high = self.first_range or (self.low, self.high)
        return max(min(value - high, low - value) if low > high else max(low - value, value - high), 0.0)

    def _leeway(self) -> float:
        """Give the distance outside the first range within which a value is back.

        The true value moves on during a fault, so a gross one that ends at a stroke need only undo most of it.
        """
        low, high = self.first_range or (self.low, self.high)
        last = self._distance(self.last_value)
        return _NEARLY_BACK * last if self.readings == self.inside and last > abs(high - low) else 0.0

    def _known_kind(self) -> FaultKind:
        """Tell a jump's kind from the readings that followed it."""
        if self.kind != FaultKind.JUMP or self.outliers + self.readings == 1:
            return self.kind
        if self.turns >= _NOISY_TURNS:
            return FaultKind.NOISE
        return FaultKind.SPIKE if self.outliers == self.readings == self.inside == 1 else FaultKind.OFFSET
