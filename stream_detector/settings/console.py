"""Where the console is served, and how much history it keeps."""

from typing import Annotated

from msgspec import Meta, Struct

from stream_detector.settings import setting
from stream_detector.settings.cluster import LOOPBACK, PIPELINE_NAME

CONSOLE_PORT = 9480


class ConsoleSettings(Struct, frozen=True):
    console_host: Annotated[
        str, setting("The address that the console is served on. Off loopback it needs a token.", metavar="HOST")
    ] = LOOPBACK
    console_port: Annotated[
        int | None,
        setting(f"Its port; 0 is any.  [default: {CONSOLE_PORT} or the next that is free]", metavar="N"),
    ] = None
    console_token: Annotated[str, setting("What visitors must give.", secret=True, min_length=16)] = ""
    also_show: Annotated[
        tuple[Annotated[str, Meta(pattern=PIPELINE_NAME)], ...],
        setting("Another pipeline of the cluster for this console to show. Repeatable.", metavar="NAME"),
    ] = ()

    def __repr__(self) -> str:
        return f"ConsoleSettings({self.console_host})"  # Without the secret.


class LinkSettings(Struct, frozen=True):
    console_url: Annotated[
        str,
        setting("The address at which people reach the console, if not its own.", metavar="URL", pattern="^https?://."),
    ] = ""


class HistorySettings(Struct, frozen=True):
    history_file: Annotated[
        str | None, setting("The SQLite file of the history.  [default: one in your data folder]", metavar="FILE")
    ] = None
    history_days: Annotated[
        float, setting("How long it keeps an incident, and the readings around it.", gt=0, le=36_500)
    ] = 365
    history_megabytes: Annotated[int, setting("Its greatest size. The oldest readings give way first.", ge=1)] = 1000
