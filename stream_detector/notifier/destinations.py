"""Where notifications go. A URL holds secrets, so a destination is only ever named by its number and its service."""

import hashlib
import logging
import re
import shlex
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import apprise

from stream_detector.alerts.incident import Severity
from stream_detector.alerts.summary import SEVERITY_WORDS, AlertSummary
from stream_detector.core.errors import UserError
from stream_detector.notifier.wording import Notification
from stream_detector.settings.notify import NotifySettings

_URL_START = re.compile(r"(?:^|(?<=\s))[\w+-]+://")
_TYPES = {Severity.INFO: "info", Severity.WARNING: "warning", Severity.CRITICAL: "failure", None: "success"}
_ASSET = apprise.AppriseAsset(app_id="stream-detector", app_desc="stream-detector", image_url_mask="", async_mode=False)

# Apprise's own lines can hold parts of a URL.
logging.getLogger("apprise").propagate = False
logging.getLogger("urllib3").propagate = False
logging.getLogger("urllib3").addHandler(logging.NullHandler())


class DeliveryError(Exception):
    """Says why a notification was not taken, with nothing of the URL."""


class Route(NamedTuple):
    """Which alerts a destination wants."""

    least: Severity = Severity.CRITICAL
    entities: tuple[str, ...] = ()  # Patterns. With none, every entity.

    def takes(self, alert: AlertSummary) -> bool:
        names = [name.casefold() for name in (alert.entity, *alert.related)]
        named = any(name == pattern or fnmatchcase(name, pattern) for pattern in self.entities for name in names)
        return alert.level >= self.least and (named or not self.entities)


class Destination:
    """One line of the list: any `severity=` and `entity=`, and then a URL."""

    def __init__(self, number: int, line: str) -> None:
        start = _URL_START.search(line)
        service = start and apprise.Apprise.instantiate(line[start.start() :], _ASSET)
        if not start or not service:
            raise UserError(f"destination {number} is not a URL that Apprise can use, such as ntfys://HOST/TOPIC")
        self.name = f"{number} ({service.service_name})"
        self.route = _read_route(number, line[: start.start()])
        self.key = hashlib.sha256(line.encode(errors="replace")).hexdigest()[:16]
        # On-call services can close what they opened, but some would by default take an end for a new page.
        arguments: dict[str, Any] = service.template_args
        self.pages = "map" in arguments.get("action", {}).get("values", ())
        if self.pages and not re.search(r"[?&]action=", line):
            service.action = "map"  # type: ignore[attr-defined]
        self._client = apprise.Apprise(service, asset=_ASSET)

    def send(self, notification: Notification) -> None:
        title, body = notification.title, notification.body
        if self.pages and notification.constant_title:  # They match an end to its start by the title.
            title, body = notification.constant_title, f"{title}\n{body}"
        with self._client.notify(body, title, _TYPES[notification.level], body_format="text") as result:
            if not result:
                status = re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
                raise DeliveryError(f"it answered {status[1]}" if status else "it cannot be reached, or it refused")


def read_destinations(settings: NotifySettings) -> list[Destination]:
    lines = list(settings.notify)
    if settings.notify_file:
        try:
            lines += Path(settings.notify_file).expanduser().read_text("utf-8-sig", "replace").splitlines()
        except OSError as error:  # Its name is left out, in case a URL was given in its place.
            raise UserError(f"cannot read the --notify-file: {error.strerror}") from None
    distinct = dict.fromkeys(line for line in map(str.strip, lines) if line and not line.startswith("#"))
    if not distinct:
        raise UserError("there is nobody to tell: put Apprise URLs in STREAM_DETECTOR_NOTIFY or in a --notify-file")
    return [Destination(number, line) for number, line in enumerate(distinct, 1)]


def _read_route(number: int, text: str) -> Route:
    route = Route()
    try:
        words = shlex.split(text)
    except ValueError:
        raise UserError(f"destination {number} has a quotation mark with no partner") from None
    for name, _, value in (word.casefold().partition("=") for word in words):
        if name == "severity" and value in SEVERITY_WORDS:
            route = route._replace(least=SEVERITY_WORDS[value])
        elif name == "entity" and value:
            route = route._replace(entities=(*route.entities, value))
        else:
            raise UserError(
                f"destination {number}: before the URL there may be only entity=PATTERN and "
                f"severity={'|'.join(SEVERITY_WORDS)}"
            )
    return route
