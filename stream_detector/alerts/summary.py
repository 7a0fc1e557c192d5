"""What people are told of an alert of any type: in a notification, in a list, and on the page."""

from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import Struct

from stream_detector.alerts.incident import Severity

SEVERITY_WORDS = {
    **{severity.name.lower(): severity for severity in Severity},
    **dict(zip(("low", "medium", "high"), Severity, strict=True)),  # Intrusion alerts go by Elastic's words.
}


class WorstValue(NamedTuple):
    """An attribute that is at fault, with its worst reading where it has one."""

    attribute: str
    value: float | None = None
    unit: str = ""
    usual_low: float | None = None
    usual_high: float | None = None


class AlertSummary(Struct, frozen=True, kw_only=True):
    """An alert as it stands. Times are in milliseconds, on the feed's clock."""

    id: str
    entity: str  # Empty where it is about the whole feed.
    level: Severity
    severity: str  # The level, in this type of alert's own word.
    title: str
    reason: str
    time: int | None  # Of this message's event.
    first_time: int | None
    last_time: int | None
    count: int  # Of the records behind it,
    counted: str  # and what one is called.
    rows: tuple[int, int] | None = None
    values: tuple[WorstValue, ...] = ()
    cause: str | None = None
    related: tuple[str, ...] = ()  # Other names to find it by, such as an attack's victims.
    target: str | None = None
    outcome: str | None = None  # How it ended,
    hindsight: str = ""  # and its reason as it is then told.
    lapses_after: int | None = None  # The seconds with no news after which it is taken to have ended.
    remark: str = ""  # What a notification adds to its state, such as that it is worse.

    @property
    def text(self) -> str:
        """Describe it in a few lines."""
        facts = {
            "Cause": self.cause,
            "Target": self.target,
            "Began": spoken_time(self.first_time),
            "Ended": self.outcome and ", ".join(filter(None, [spoken_time(self.time), self.outcome])),
            "Id": self.id,
        }
        return "\n".join(
            [one_line(self.hindsight or self.reason, 600), *(f"{k}: {one_line(v, 200)}" for k, v in facts.items() if v)]
        )


def milliseconds(time: datetime | None) -> int | None:
    return None if time is None else round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000)


def spoken_time(time: int | None) -> str:
    return "" if time is None else f"{datetime.fromtimestamp(time // 1000, UTC):%Y-%m-%d %H:%M} UTC"


def one_line(text: str, longest: int) -> str:
    """Shorten a record's text, and blank its control characters, so that it can forge no line or header."""
    text = text if len(text) <= longest else text[: longest - 1] + "…"
    return "".join(char if char.isprintable() else " " for char in text)
