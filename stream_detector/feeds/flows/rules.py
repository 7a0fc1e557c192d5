"""How the flows of one name are grouped into alerts."""

from enum import Enum, auto
from typing import NamedTuple

from stream_detector.alerts.techniques import Technique


class GroupBy(Enum):
    """What the flows of one alert have in common, beside their name."""

    NAME = auto()  # Nothing else.
    SOURCE = auto()
    DESTINATION = auto()
    PAIR = auto()  # But once a source has several such alerts, its further ones are one.
    SOURCE_OR_CROWD = auto()  # By source; but by destination once that has many sources, which may be forged.


class Counted(Enum):
    PORTS = auto()
    DESTINATIONS = auto()


class Rule(NamedTuple):
    name: str
    group_by: GroupBy = GroupBy.SOURCE_OR_CROWD
    gap: float = 300.0  # Seconds. A longer pause ends an alert.
    technique: Technique | None = None
    inbound_technique: Technique | None = None  # Where it differs.
    counts: Counted | None = None  # What a flow's amount is a distinct count of, if anything.
