"""The kinds of fault that a reading or a table's value can have."""

from enum import IntEnum, StrEnum

from msgspec import Struct


class FaultKind(IntEnum):
    """The numbers are stored, so a new kind takes a new one."""

    JUMP = 0
    OFFSET = 1  # A jump that has lasted.
    DRIFT = 2
    STUCK = 3
    IMPOSSIBLE = 4
    WRONG_UNITS = 5
    SPIKE = 6  # A jump that came straight back.
    NOISE = 7  # Jumps in both directions.
    OUT_OF_RANGE = 8
    RELATION = 9  # Ordinary, but not beside another attribute's value.
    COMBINATION = 10  # Ordinary, but rare beside all the others.
    SHIFT = 11  # The mean of recent readings is far from the level.
    DAILY_PATTERN = 12
    WEEKLY_PATTERN = 13
    YEARLY_PATTERN = 14
    SHAPE = 15
    RAN_BACKWARD = 16
    NEVER_MOVED = 17
    NEW_STATE = 18
    MISSING = 19
    ERROR_CODE = 20
    NEIGHBOURS = 21  # Unlike what the same attribute of other entities suggests.
    INCONSISTENT = 22  # Physically impossible beside another attribute's value.
    LIMIT = 23  # Beyond an operator's limit.
    LONG_STATE = 24

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


class Cause(IntEnum):
    UNKNOWN = 0
    WEATHER = 1  # Neighbours, or the station's other attributes, bear the readings out.
    SENSOR = 2  # They contradict them.


class Direction(StrEnum):
    UP = "up"
    DOWN = "down"


class Stoppage(Struct, frozen=True, array_like=True):
    """News of an attribute whose values have stopped."""

    record: int
    attribute: str | None  # None for an entity that has never had a value.
    overdue: float  # The gap over that which is allowed, or 0 when values come again.
    last_time: float
    code: float  # The error code that it sends, or NaN.
    empty: bool  # Whether the record has no value at all.
