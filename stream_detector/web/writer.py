"""Gathers a run's results, and renders them as one page."""

import base64
import gzip
import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from pathlib import Path
from typing import IO

import jinja2
import msgspec

from stream_detector.core.records import Attribute
from stream_detector.core.stage import Alert
from stream_detector.fnrof.approximations import ALPHA, BETA, Label
from stream_detector.fnrof.detector import Detector
from stream_detector.web.grid import slice_of
from stream_detector.web.incidents import IncidentList
from stream_detector.web.journal import Journal
from stream_detector.web.series import Series
from stream_detector.web.summary import summarise_run, timeline

MOST_BYTES = 9_400_000
_POINTS = 500_000  # About as many as fit. If they do not, the page is made again with fewer.
_TOP_HOSTS = 25
_LONGEST_NAME = 120


class Report:
    """Takes every judged batch and every alert, and then renders the page."""

    def __init__(self, scratch: IO[bytes], sources: Sequence[Path]) -> None:
        self.journal, self.incidents = Journal(scratch), IncidentList()
        self.rejected = 0
        self._sources = ["standard input" if str(source) == "-" else source.name for source in sources]

    def add_alert(self, alert: Alert) -> None:
        if self.journal.feed.presentation.lists_incidents:
            self.incidents.add(alert.message())

    def page(self, detector: Detector) -> bytes:
        """Render the page. The detector is the run's own, as it stood after the last record."""
        journal, summary = self.journal, summarise_run(self.journal)
        style = journal.feed.presentation
        grid, series = slice_of(detector, journal, summary), Series(journal, summary, style.most_entities)
        attributes = [Attribute("score"), *(journal.attributes[name] for name in series.names)]
        data: dict[str, object] = {
            "style": style,
            "timeline": timeline(journal, summary),
            "grid": grid,
            "attributes": [(_short(each.name), each.unit, each.circular) for each in attributes],
        }
        context = {
            "sources": self._sources,
            "settings": detector.settings,
            "report": self,
            "style": style,
            "summary": summary,
            "counts": {label.name.lower(): summary.labels[label] for label in Label},
            "hosts": summary.entities.head(_TOP_HOSTS).rows(named=True),
            "grid": grid,
            "attributes_drawn": len(series.names),
            **_assets(),
        }
        template, budget = _environment().get_template("report.html"), _POINTS
        while True:
            charts = series.thinned(budget)
            drawn = summary.entities.head(charts.entities)["entity", "records", "outliers", "boundary"].rows()
            data |= {"charts": charts, "entities": [(_short(name), *counts) for name, *counts in drawn]}
            ranks = {name: rank for rank, (name, *_) in enumerate(drawn)}
            text = template.render(context, charts=charts, ranks=ranks, data=_packed(msgspec.json.encode(data)))
            page = text.encode(errors="replace")  # A file's name need not be valid Unicode.
            if len(page) <= MOST_BYTES or not budget:
                return page
            budget = int(budget * 0.85 * MOST_BYTES / len(page))


def _assets() -> dict[str, str]:
    """Give the page's two scripts, and the hashes by which its policy lets them run."""
    library = files("plotly").joinpath("package_data", "plotly.min.js").read_bytes()
    folder = files("stream_detector.web") / "page"
    script = "\n".join(folder.joinpath(name).read_text("utf-8") for name in ("charts.js", "series.js", "report.js"))
    digests = (base64.b64encode(hashlib.sha256(each).digest()).decode() for each in (library, script.encode()))
    return {
        "library": _packed(library),
        "script": script,
        "allowed_scripts": " ".join(f"'sha256-{digest}'" for digest in digests),
    }


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("stream_detector.web", "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(alpha=ALPHA, beta=BETA)
    environment.filters.update(short=_short, count="{:,}".format, moment=_moment)
    return environment


def _packed(content: bytes) -> str:
    """Compress and encode as Base64, in which no text can end the element that holds it."""
    return base64.b64encode(gzip.compress(content, compresslevel=5, mtime=0)).decode()


def _short(text: str, longest: int = _LONGEST_NAME) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _moment(time: str | int) -> str:
    """Spell a time for people, from ISO 8601 or from milliseconds."""
    if isinstance(time, int):
        try:
            time = (datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=time)).isoformat()
        except OverflowError:
            return "beyond the calendar"
    return time[:19].replace("T", " ").removesuffix(":00")
