"""Who is told of alerts."""

from typing import Annotated

from msgspec import Struct

from stream_detector.settings import setting


class NotifySettings(Struct, frozen=True):
    """The URLs hold secrets, so they come from a variable or a file."""

    notify: Annotated[tuple[str, ...], setting("Apprise URLs, one a line.", secret=True)] = ()
    notify_file: Annotated[
        str | None, setting("File of Apprise URLs, one a line; or set STREAM_DETECTOR_NOTIFY.", metavar="FILE")
    ] = None
    stale_hours: Annotated[
        float, setting("Tell nobody of what happened this long before it was detected, as in a backfill.", gt=0)
    ] = 24

    @property
    def wanted(self) -> bool:
        return bool(self.notify or self.notify_file)

    def __repr__(self) -> str:
        return "NotifySettings(...)"  # Without the secrets.
