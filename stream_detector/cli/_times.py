"""Times as people type them: a span such as 2h, or an ISO 8601 time, which is in UTC unless it has a zone."""

import re
from datetime import UTC, datetime, timedelta

from stream_detector.core.errors import UserError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_time(text: str, origin: datetime, option: str, *, back: bool = False) -> datetime:
    """Read a time. A span counts on from the origin, or `back` from it."""
    try:
        if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.strip().lower()):
            return origin + timedelta(**{_UNITS[match[2]]: float(match[1])}) * (-1 if back else 1)
        time = datetime.fromisoformat(text.strip())
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise UserError(f"bad value {text!r} for {option}. Expected 90m, 2h, 7d or 2030-01-31T18:00Z.") from None


def parse_until(text: str, origin: datetime) -> datetime:
    """Read a mute's end. No time at all lifts it: one that merely ended now would still cover older records."""
    from stream_detector.alerts.mutes import LIFTED

    return LIFTED if (end := parse_time(text, origin, "--until")) == origin else end
