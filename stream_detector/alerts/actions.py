"""What operators tell a pipeline. It travels as input, so that a replay meets it between the same records."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from stream_detector.core.records import Mute
from stream_detector.settings.rules import Rule


class Resolution(StrEnum):
    FIXED = "fixed"
    NORMAL = "normal"
    FALSE_ALARM = "false-alarm"


class Symptom(Struct, frozen=True):
    """What an incident showed of one attribute."""

    attribute: str
    kind: str | None = None
    direction: str | None = None
    value: float | None = None
    unit: str | None = None
    usual_low: float | None = None
    usual_high: float | None = None
    latest: float | None = None


class Resolve(Struct, frozen=True, tag="resolve"):
    """Closes an alert. It describes the alert too, which the pipeline has forgotten if it is over."""

    id: str
    resolution: Resolution
    time: datetime
    entity: str = ""
    incident_type: str = ""
    symptoms: tuple[Symptom, ...] = ()
    outliers: int = 0
    seconds: float = 0  # That it lasted.
    undo: bool = False


class Retire(Struct, frozen=True, tag="retire"):
    """Closes an entity's incidents, and says that its silence is no news."""

    entity: str
    time: datetime
    undo: bool = False


Instruction = Mute | Rule | Resolve | Retire


class Effects(Struct, frozen=True, omit_defaults=True):
    """All that is sent to do one thing, or to undo it."""

    instructions: tuple[Instruction, ...] = ()
    corrections: tuple[str, ...] = ()  # JSON, for the trainer.


class Action(Struct, frozen=True, omit_defaults=True):
    """An entry in the list of what is in force. The topic NAME.actions has each as JSON, under its id."""

    id: str
    time: datetime
    words: str
    undoing: Effects
    until: datetime | None = None  # When it leaves the list.
    alert: str | None = None  # That it resolves,
    resolution: Resolution | None = None  # and as what.
    file: str | None = None  # The settings file that a rule came from.

    def holds(self, now: datetime) -> bool:
        return self.until is None or self.until.timestamp() > now.timestamp()
