"""Which host is attacking, with what, and can the model be trusted?"""

from typing import Any

from grafana_foundation_sdk.models.common import BigValueTextMode

from grafana import parts
from grafana.parts import Column, increase, lines, listing, number, rate, series
from stream_detector.core.metrics import catalogue

_SEVERITIES = {"high": ("high", "red"), "medium": ("medium", "orange"), "low": ("low", "blue")}
_FLOOD = catalogue.FLOOD_FLOWS.labels
_HIGH, _LESSER = 'severity="high"', 'severity!="high"'


def _greatest(metric: Any, *matchers: str) -> str:
    return f"max by ({', '.join(_FLOOD)}) (max_over_time({series(metric, *matchers)}[$__range]))"


def _latest(title: str, about: str, matcher: str) -> Any:
    newest = f"topk(50, {_greatest(catalogue.FLOOD_TIME, matcher)})"
    columns = [
        Column("Last alert", f"{newest} * 1000", "dateTimeFromNow"),
        Column("Flows", f"{_greatest(catalogue.FLOOD_FLOWS, matcher)} and {newest}", "short"),
    ]
    return parts.badges(listing(title, about, _FLOOD, columns, ["Last alert"]), "Severity", _SEVERITIES)


def _top_sources() -> Any:
    alerted = f"{_greatest(catalogue.FLOOD_FLOWS)} and {_greatest(catalogue.FLOOD_TIME)}"
    columns = [Column("Flows", f"topk(20, sum by (source, class, severity) ({alerted}))", "short")]
    about = "Sources by the flows in their largest alerts. (many) is a crowd of sources against one host."
    panel = listing("Top sources", about, ["source", "class", "severity"], columns, ["Flows"])
    return parts.badges(panel, "Severity", _SEVERITIES).span(10)


def _hosts() -> Any:
    risks = f"max by (host, class) ({series(catalogue.HOST_RISK)})"
    top = f"topk(20, sum by (host) ({risks}))"
    columns = [Column("Risk", f"{risks} * 0 + on (host) group_left () {top}", "short")]
    about = "A host's worst alert of each class adds 40 if high, 10 if medium, 1 if low. Points halve in a day."
    return listing("Inside hosts, by what they have done lately", about, ["host", "class"], columns, ["Risk"]).span(24)


def _alerts(severity: str, title: str, about: str) -> Any:
    query = increase(catalogue.ALERTS, "pipeline", f'severity="{severity}"')
    return number(title, about, query, alarm=(1, _SEVERITIES[severity][1]))


def _version() -> Any:
    panel = number(
        "Model", "The version in force.", f"max by (version) ({series(catalogue.MODEL)})", legend="{{version}}"
    )
    return panel.text_mode(BigValueTextMode.NAME).no_value("none yet")


INTRUSIONS = parts.board(
    "Intrusions",
    __doc__,
    [parts.variable("pipeline", f'{catalogue.LAST_RECORD.name}{{feed="flows"}}')],
    {
        "In this time range": [
            _alerts("high", "High", "Attacks by inside hosts, and those that the model named."),
            _alerts("medium", "Medium", "Behaviours and outliers that an analyst should look at."),
            _alerts("low", "Low", "The Internet's background scanning, and flows that are merely unusual."),
            _version(),
            number(
                "Model age",
                "Since it was published.",
                f"time() - max({series(catalogue.MODEL_TIME)})",
                "s",
                (30 * 86_400, "orange"),
            ),
            number("F-measure", "Its mean over the classes, on held-out flows.", f"max({series(catalogue.MODEL_F)})"),
            _hosts(),
            _latest("Latest attacks", "A flood is one row, with the destination of its first flow.", _HIGH).span(14),
            _top_sources(),
        ],
        "Alerts": [
            lines(
                "Alerts by class",
                "New alerts a minute.",
                {"{{class}} ({{severity}})": rate(catalogue.ALERTS, "class, severity") + " * 60"},
            ),
            lines(
                "Alerted flows by severity",
                "Flows a second that the alerts stand for.",
                {"{{severity}}": rate(catalogue.ALERTED_FLOWS, "severity")},
            ),
            lines("Verdicts", "Flows a second, muted ones too.", {"{{verdict}}": rate(catalogue.VERDICTS, "verdict")}),
            _latest("Other alerts", "Those of medium and low severity.", _LESSER).span(24).height(9),
        ],
        "Model": [
            parts.timeline(
                "Feature mask",
                "The features that the genetic search kept (green) and dropped (grey).",
                {"{{feature}}": f"max by (feature) ({series(catalogue.MODEL_MASK)})"},
                {0: ("dropped", "gray"), 1: ("kept", "green")},
                24,
            ).height(16),
            parts.timeline(
                "Versions",
                "When each model was in force.",
                {"{{version}}": f"max by (version) ({series(catalogue.MODEL)})"},
                {1: ("in force", "green")},
            ),
            lines(
                "F-measure by class",
                "On held-out flows, when the model was trained.",
                {"{{class}}": f"max by (class) ({series(catalogue.MODEL_CLASS_F)})"},
            ),
            lines(
                "Labels awaiting training",
                "Labelled flows and corrections since the last training.",
                {"labels": f"sum({series(catalogue.NEW_LABELS)})"},
            ),
        ],
    },
    console_port=parts.CONSOLE_PORT + 1,  # That of a second `up`, and of the Compose stack's flows.
)
