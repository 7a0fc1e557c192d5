"""The mutes in force."""

import itertools
from datetime import UTC, datetime

from msgspec import Struct, field

from stream_detector.core.records import Mute

LIFTED = datetime.min.replace(tzinfo=UTC)  # An end that comes before every record, however old.
_MOST_MUTES = 10_000


class Mutes(Struct):
    """When each mute ends, in microseconds, by entity and attribute, in any letter case. None stands for any."""

    ends: dict[tuple[str | None, str | None], float] = field(default_factory=dict)

    def add(self, mute: Mute) -> None:
        """Replace any mute of the same entity and attribute, so that an end in the past lifts it."""
        if mute.network is None and mute.attack_class is None:
            self.ends[folded(mute.entity), folded(mute.attribute)] = mute.until.timestamp() * 1e6
            if len(self.ends) > _MOST_MUTES:
                del self.ends[min(self.ends, key=self.ends.__getitem__)]

    def cover(self, entity: str, attribute: str | None, now: float) -> bool:
        """Where the time is unknown (NaN), no mute can be timed, and so none holds."""
        keys = itertools.product((folded(entity), None), (folded(attribute), None))
        return bool(self.ends) and any(now < self.ends[key] for key in keys if key in self.ends)


def folded(name: str | None) -> str | None:
    """The form in which a mute's names are compared."""
    return name and name.casefold()
