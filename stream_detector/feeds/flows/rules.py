"""How the flows of one name are grouped into alerts."""

from enum import Enum, auto
from typing import NamedTuple

from stream_detector.alerts.story import Sighting
from stream_detector.alerts.techniques import Technique


class GroupBy(Enum):
    """What the flows of one alert have in common, beside their name."""

    NAME = ()  # Nothing else.
    SOURCE = ("source",)
    DESTINATION = ("destination",)
    PAIR = ("source", "destination")  # But once a source has several such alerts, its further ones are one.
    SOURCE_OR_CROWD = ("source", "attribute")  # But by destination once that has many sources, which may be forged.


class GroupKey(NamedTuple):
    name: str
    source: str | None = None
    destination: str | None = None
    attribute: str | None = None  # Outliers of different attributes are unlike each other.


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

    def own_key(self, flow: Sighting) -> GroupKey:
        common = self.group_by._value_  # `value` is slow to look up.
        return GroupKey(
            flow.name,
            flow.source if "source" in common else None,
            flow.destination if "destination" in common else None,
            flow.attribute if "attribute" in common else None,
        )

    def crowd_key(self, flow: Sighting) -> GroupKey | None:
        """Give the key of the alert that a flow would share as one of a crowd."""
        if self.group_by is GroupBy.SOURCE_OR_CROWD:
            return GroupKey(flow.name, None, flow.destination, flow.attribute)
        return GroupKey(flow.name, flow.source) if self.group_by is GroupBy.PAIR else None
