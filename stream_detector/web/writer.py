"""Gathers a run's results, and renders them as a report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from stream_detector.alerts.summary import AlertSummary, one_line, spoken_time
from stream_detector.core.stage import Alert
from stream_detector.feeds.readings import COORDINATES, SCORE
from stream_detector.fnrof.approximations import ALPHA, BETA, Label
from stream_detector.fnrof.detector import Detector
from stream_detector.settings.detector import DetectorSettings
from stream_detector.web.alert_list import AlertList
from stream_detector.web.charts import Charts
from stream_detector.web.grid import slice_of
from stream_detector.web.journal import Journal
from stream_detector.web.rendering import alert_fields, attribute_fields, by_severity, many, render, short
from stream_detector.web.series import Series
from stream_detector.web.summary import RunSummary, summarise_run, timeline

MOST_BYTES = 9_400_000
_MOST_AS_TEXT = 200
_POINTS = 600_000  # About as many as fit. If they do not, the page is made again with fewer.


class Report:
    """Takes every judged batch and every alert, and then renders the page."""

    def __init__(self, scratch: IO[bytes], sources: Sequence[Path]) -> None:
        self.journal, self._alerts = Journal(scratch), AlertList()
        self.rejected = 0
        names = ("standard input" if str(source) == "-" else source.name for source in sources)
        self._sources = [short(name.encode(errors="replace").decode()) for name in names]  # It may not be Unicode.

    def add_alert(self, alert: Alert) -> None:
        self._alerts.add(alert)

    def page(self, detector: Detector) -> bytes:
        """Render the page. The detector is the run's own, as it stood after the last record."""
        journal, summary, alerts = self.journal, summarise_run(self.journal), self._alerts.gravest()
        style = journal.feed.presentation
        series = Series(journal, summary, style.most_entities)
        more_files = f" and {many(len(self._sources) - 3, 'more file')}" if self._sources[3:] else ""
        data: dict[str, Any] = {
            "name": ", ".join(self._sources[:3]) + more_files,
            **self._headings(summary, alerts, detector.settings),
            "style": style,
            "period": summary.period,
            "labels": [summary.labels[label] for label in Label],
            "rejected": self.rejected,
            "blame": [(short(name), outliers) for name, outliers in summary.blame.most_common()],
            "timeline": timeline(journal, summary),
            "grid": slice_of(detector, journal, summary),
            "cuts": (ALPHA, BETA),
            "alerts": [alert_fields(alert, not alert.outcome) for alert in alerts],
            "alerts_note": "Only the gravest are listed; --incidents FILE writes them all." * self._alerts.crowded,
            "attributes": attribute_fields([SCORE, *(journal.attributes[name] for name in series.names)]),
        }
        columns, budget = ("entity", "records", "outliers", "judged", *COORDINATES), _POINTS
        listed = (f"[{each.severity}] {one_line(each.title, 200)}\n{each.text}" for each in alerts[:_MOST_AS_TEXT])
        text = "\n\n".join([data["headline"], data["subline"], *listed])
        while True:
            charts = series.thinned(budget)
            drawn = summary.entities.head(charts.entities)[columns].rename({"entity": "name"}).rows(named=True)
            page = render(
                data
                | {
                    "charts": charts,
                    "entities": [entity | {"name": short(entity["name"])} for entity in drawn],
                    "entities_note": "",
                    "footer": " ".join([*self._omissions(summary, charts, series), _settings(detector.settings)]),
                },
                text,
            )
            if len(page) <= MOST_BYTES or not budget:
                return page
            budget = int(budget * 0.85 * MOST_BYTES / len(page))

    def _headings(self, summary: RunSummary, alerts: list[AlertSummary], settings: DetectorSettings) -> dict[str, Any]:
        style, count, entities = self.journal.feed.presentation, self.journal.count, len(summary.entities)
        noun, grave = style.alert_noun, Counter(alert.severity for alert in alerts if alert.level)
        headline = f"{'Over ' * self._alerts.crowded}{many(len(alerts), noun)}" if alerts else f"No {noun}s"
        if grave:
            levels = by_severity(grave)
            headline = f"{headline}, of which {levels}" if len(alerts) > 1 else f"{levels} {noun}"
        records = f"{many(summary.labels[Label.OUTLIER], 'outlier')} in {many(count, style.record_noun)}"
        if entities > 1:
            records += f" from {'over ' * summary.crowded}{many(entities, *style.entity_nouns)}"
        period = summary.period and f"{spoken_time(summary.period[0])[:-4]} to {spoken_time(summary.period[1])}"
        notices = []
        if summary.labels[Label.WARMING] == count:
            headline = headline if alerts else "Too early to judge"
            notices.append(f"The input ended while the detector was still warming up. {style.warm_up_advice}")
        elif unjudged := (summary.entities["judged"] == 0).sum():
            notices.append(f"{many(int(unjudged), *style.entity_nouns)} had too little history to be judged at all.")
        facts = records, period, "the paper's scoring" * (settings.scoring == "paper")
        return {"headline": headline, "subline": " · ".join(filter(None, facts)), "notices": notices}

    def _omissions(self, summary: RunSummary, charts: Charts, series: Series) -> Iterator[str]:
        journal = self.journal
        if charts.entities < len(summary.entities):
            nouns = journal.feed.presentation.entity_nouns
            yield f"Only the {charts.entities:,} {nouns[1]} with most outliers are drawn."
        if len(series.names) < len(journal.attributes):
            yield f"Only the attributes most at fault are drawn: {len(series.names):,} of {len(journal.attributes):,}."
        if any(drawn < length for _, drawn, length, *_ in charts.series):
            yield "Long series are thinned to the lowest and highest value of each stretch, so no peak is lost."
        if summary.period and summary.untimed:
            yield f"{many(summary.untimed, 'record has', 'records have')} no time; a series with one is drawn by row."


def _settings(settings: DetectorSettings) -> str:
    return (
        f"Times are in UTC. Window {settings.window:,}, {many(settings.grids, 'grid')} a subset, false-alarm rate "
        f"{settings.false_alarm_rate}, seed {settings.seed}."
    )
