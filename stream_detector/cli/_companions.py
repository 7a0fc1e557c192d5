"""The processes that `up` runs beside the stages: the console and the notifier."""

import errno
import ipaddress
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from msgspec import Struct

from stream_detector.cli._options import as_environment
from stream_detector.core.errors import UserError
from stream_detector.settings.cluster import LOOPBACK
from stream_detector.settings.console import CONSOLE_PORT, ConsoleSettings, HistorySettings, LinkSettings
from stream_detector.settings.notify import NotifySettings

COMPANION_SETTINGS: dict[str, type[Struct]] = {
    "console": ConsoleSettings,
    "history": HistorySettings,
    "link": LinkSettings,
    "notify": NotifySettings,
}
COMMAND = sys.executable, "-P", "-m", "stream_detector"


class Companions(NamedTuple):
    commands: dict[str, list[str]]  # By title.
    descriptors: dict[str, list[int]]  # That each inherits.
    environment: dict[str, str]
    console_url: str


@contextmanager
def companions(
    console: ConsoleSettings, history: HistorySettings, link: LinkSettings, notify: NotifySettings, *, no_console: bool
) -> Iterator[Companions]:
    """Refuse bad settings before anything has started, and hold the console's port through its restarts."""
    commands, descriptors, url = {}, dict[str, list[int]](), ""
    with ExitStack() as stack:
        if notify.wanted:
            from stream_detector.notifier.destinations import read_destinations

            read_destinations(notify)
            commands["notifier"], descriptors["notifier"] = [*COMMAND, "notify", "--supervised"], []
        if not no_console:
            listener = stack.enter_context(console_socket(console))
            commands["console"] = [*COMMAND, "console", f"--socket={listener.fileno()}"]
            descriptors["console"], url = [listener.fileno()], link.console_url or url_of(listener)
        yield Companions(commands, descriptors, as_environment(console, history, LinkSettings(url), notify), url)


def console_socket(settings: ConsoleSettings) -> socket.socket:
    """Listen on the console's port. With none given, take the first free one of the defaults."""
    host, given = settings.console_host, settings.console_port
    ports = [*range(CONSOLE_PORT, CONSOLE_PORT + 10), 0] if given is None else [given]
    while True:
        port = ports.pop(0)
        try:
            family, *_, address = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)[0]
            if not settings.console_token and not ipaddress.ip_address(address[0]).is_loopback:
                raise UserError("off loopback the console needs a token: set STREAM_DETECTOR_CONSOLE_TOKEN")
            return socket.create_server((address[0], port), family=family)
        except (OSError, OverflowError, UnicodeError) as error:
            if not ports or getattr(error, "errno", None) != errno.EADDRINUSE:
                raise UserError(
                    f"cannot serve the console on {host}:{port} ({error}); see --console-host and --console-port"
                ) from error


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = LOOPBACK if host == "0.0.0.0" else "::1" if host == "::" else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
