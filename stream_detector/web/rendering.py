"""The one page that is both the report and the console. A report holds its data, and the console asks for it."""

import base64
import gzip
import hashlib
import html
from collections.abc import Iterable, Mapping
from importlib.resources import files
from string import Template
from typing import Any

import msgspec
from msgspec.structs import asdict

from stream_detector.alerts.summary import AlertSummary, one_line
from stream_detector.core.records import Attribute
from stream_detector.feeds.readings import SCORE

_SCRIPTS = "dom state sources axes series alerts detail land entities summary operating main"
_LONGEST_NAME, _LONGEST_TEXT = 200, 600
_MOST_LISTED = 50  # Of an alert's attributes, and of its other names.


def render(data: object = None, text: str = "") -> bytes:
    """Give the page with a report's data in it, or else the console's. `text` is shown where no script may run."""
    folder = files("stream_detector.web") / "page"
    script = "\n".join(folder.joinpath(f"{name}.js").read_text("utf-8") for name in _SCRIPTS.split())
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-{digest}'"
    # In Base64, no text can end the element that holds it.
    packed = base64.b64encode(gzip.compress(msgspec.json.encode(data), compresslevel=5, mtime=0)).decode()
    page = Template(folder.joinpath("page.html").read_text("utf-8")).substitute(
        policy=policy + ("" if data else "; connect-src 'self'"),
        style=folder.joinpath("page.css").read_text("utf-8"),
        data=packed if data else "",
        script=script,
        text=html.escape(text),
    )
    return page.encode()


def alert_fields(alert: AlertSummary, is_open: bool) -> dict[str, Any]:
    return (
        asdict(alert)
        | {
            "title": one_line(alert.title, _LONGEST_NAME),
            "reason": one_line(alert.reason, _LONGEST_TEXT),
            "hindsight": "",  # The page has the end among its facts.
            "values": alert.values[:_MOST_LISTED],
            "related": alert.related[:_MOST_LISTED],
            "open": is_open,
        }
    )


def attribute_fields(attributes: Iterable[Attribute]) -> list[tuple[str, str, bool, bool]]:
    return [(short(each.name), each.unit, each.circular, each == SCORE) for each in attributes]


def short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def by_severity(counts: Mapping[str, int]) -> str:
    """Word counts of alerts, as in "2 critical and 1 warning"."""
    return " and ".join(f"{number:,} {severity}" for severity, number in counts.items())


def many(number: int, one: str, more: str = "") -> str:
    return f"{number:,} {one if number == 1 else more or one + 's'}"
