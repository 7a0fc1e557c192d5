"""Which station is in trouble, and why?"""

from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, geomap
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.common import FrameGeometrySourceMode
from grafana_foundation_sdk.models.geomap import TooltipMode

from grafana import parts
from grafana.parts import Column, lines, number, rate, series
from stream_detector.core.metrics import catalogue
from stream_detector.feeds.incidents.station_metrics import STATES

_COLOURS = ("gray", "green", "blue", "orange", "red", "purple")
_STATES = {value: (word, colour) for (value, word), colour in zip(STATES.items(), _COLOURS, strict=True)}
_SEVERITIES = {0: ("closed", "gray")} | {level: _STATES[level] for level in (1, 2, 3)}
_STATE = f"max by (station) ({series(catalogue.STATION_STATE)})"
_CHOSEN = 'station="$station"'
_CONSOLE_LINK = {"title": "Open in the console", "url": "${console:raw}/#entity=${__data.fields.Station:percentencode}"}
_LINK = {
    "title": "Show this station",
    "url": "/d/stream-detector-sensors?${datasource:queryparam}&${pipeline:queryparam}"
    "&var-station=${__data.fields.Station:percentencode}&${__url_time_range}",
}


def _map() -> Any:
    # After a restart, a silent station's location is known only to Prometheus.
    location = [
        Column(title, f"max by (station) (last_over_time({series(metric)}[7d])) and {_STATE}")
        for title, metric in (("Latitude", catalogue.STATION_LATITUDE), ("Longitude", catalogue.STATION_LONGITUDE))
    ]
    about = "Each station whose records give its location. Green is well, blue info, orange warning, red critical, "
    about += "purple silent and grey warming."
    panel = parts.joined(geomap.Panel(), "Stations", about, ["station"], [Column("State", _STATE), *location])
    steps = [models.Threshold(value if value >= 0 else None, colour) for value, (_, colour) in _STATES.items()]
    where = (
        common.FrameGeometrySource().mode(FrameGeometrySourceMode.COORDS).latitude("Latitude").longitude("Longitude")
    )
    style = {"color": {"field": "State"}, "size": {"field": "State", "min": 4, "max": 11, "fixed": 5}, "opacity": 0.8}
    markers = common.MapLayerOptions().type("markers").name("Stations").location(where).tooltip(True)
    parts.override(panel, "State", mappings=parts.mappings(_STATES), min=0, max=3)
    return (
        parts.override(panel, "Station", links=[_LINK, _CONSOLE_LINK])
        .span(10)
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.THRESHOLDS))
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
        .basemap(common.MapLayerOptions().type("osm-standard").name("Map"))
        .layers([markers.config({"showLegend": False, "style": style})])
        .view(geomap.MapViewConfig().id("zero").zoom(1))  # "fit" would undo the viewer's zoom at each refresh.
        .controls(geomap.ControlsOptions().show_zoom(True).show_attribution(True))
        .tooltip(geomap.TooltipOptions().mode(TooltipMode.DETAILS))
    )


def _incidents() -> Any:
    def field(metric: Any) -> str:
        return f"max by (station, attribute, kind, cause) ({series(metric)})"

    columns = [
        Column("Severity", field(catalogue.INCIDENT_SEVERITY)),
        Column("Began", field(catalogue.INCIDENT_START) + " * 1000", "dateTimeAsIso"),
        Column("Reading", field(catalogue.INCIDENT_VALUE)),
        Column("Usual low", field(catalogue.INCIDENT_LOW)),
        Column("Usual high", field(catalogue.INCIDENT_HIGH)),
    ]
    about = "Open incidents, worst first, and then the latest closed ones. Click a station to see its readings."
    labels = ["station", "attribute", "kind", "cause"]
    panel = parts.listing("Latest incidents", about, labels, columns, ["Severity", "Began"]).span(14)
    return parts.override(parts.badges(panel, "Severity", _SEVERITIES), "Station", links=[_LINK, _CONSOLE_LINK])


def _readings() -> Any:
    metrics = {"reading": catalogue.READING, "usual low": catalogue.READING_LOW, "usual high": catalogue.READING_HIGH}
    attribute = 'attribute=~"$attribute"'
    queries = {name: f"max({series(metric, _CHOSEN, attribute)})" for name, metric in metrics.items()}
    panel = lines("$attribute", "The latest reading at each scrape, and the range that was usual for it.", queries)
    band = {"mode": "fixed", "fixedColor": "green"}
    parts.override(panel, "usual high", {"fillBelowTo": "usual low", "fillOpacity": 20, "lineWidth": 0}, color=band)
    parts.override(panel, "usual low", {"lineWidth": 0}, color=band)
    parts.override(panel, "reading", {"lineWidth": 2}, color={"mode": "fixed", "fixedColor": "blue"})
    return panel.unit("none").repeat("attribute").repeat_direction("h").max_per_row(4).span(24)


def _open(*matchers: str) -> str:
    return f"sum({series(catalogue.OPEN_INCIDENTS, *matchers)})"


_LAST_RECORD = series(catalogue.LAST_RECORD, 'stage="ingest"')

SENSORS = parts.board(
    "Sensors",
    __doc__,
    [
        parts.variable("pipeline", catalogue.STATION_STATE.name),
        parts.variable("station", series(catalogue.STATION_STATE)),
        parts.variable("attribute", series(catalogue.READING, _CHOSEN))
        .multi(True)
        .include_all(True)
        .current(models.VariableOption(True, "All", "$__all")),
    ],
    {
        "Now": [
            number("Critical", "Open incidents that page.", _open('severity="critical"'), alarm=(1, "red")),
            number(
                "Warning",
                "Open incidents worth a look, other than weather.",
                _open('severity="warning"', 'cause!="weather"'),
                alarm=(1, "orange"),
            ),
            number("Silent", "Stations that have stopped reporting.", _open('type="silence"'), alarm=(1, "purple")),
            number("Stations", "Stations whose history is remembered.", f"sum({series(catalogue.ENTITIES)})"),
            number(
                "Unlisted", "Stations left off this page by the limit on series.", f"sum({series(catalogue.UNLISTED)})"
            ),
            number(
                "Last record",
                "How long ago any station's record came in.",
                f"time() - max(max_over_time({_LAST_RECORD}[2d]))",
                "s",
                (7200, "red"),
            ),
            _map(),
            _incidents(),
        ],
        "Station $station": [
            _readings(),
            parts.timeline(
                "State",
                "The station's worst open incident.",
                {"state": f"max({series(catalogue.STATION_STATE, _CHOSEN)})"},
                _STATES,
                12,
            ),
            lines("Score", "Higher is worse.", {"score": f"max({series(catalogue.STATION_SCORE, _CHOSEN)})"}, width=12),
        ],
        "All stations": [
            lines(
                "Open incidents",
                "By severity.",
                {"{{severity}}": f"sum by (severity) ({series(catalogue.OPEN_INCIDENTS)})"},
                width=6,
            ),
            lines(
                "Causes",
                "Open incidents. Weather is what other readings bear out, and a sensor's fault what they contradict.",
                {"{{cause}}": f"sum by (cause) ({series(catalogue.OPEN_INCIDENTS)})"},
                width=6,
            ),
            lines(
                "New incidents",
                "Opened each hour.",
                {"{{type}}": rate(catalogue.INCIDENTS, "type") + " * 3600"},
                width=6,
            ),
            lines(
                "Missing values",
                "Values a second that a station's like records have had.",
                {"{{attribute}}": rate(catalogue.MISSING, "attribute")},
                width=6,
            ),
        ],
    },
)
