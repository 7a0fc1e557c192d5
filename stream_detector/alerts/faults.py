"""The kinds of fault that a reading or a table's value can have."""

from enum import IntEnum, StrEnum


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

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


class Direction(StrEnum):
    UP = "up"
    DOWN = "down"
