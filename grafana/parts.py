"""The few kinds of panel that the dashboards are made of."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from stream_detector.core.metrics.samples import Metric
from stream_detector.settings.console import CONSOLE_PORT

TAG = "stream-detector"
_SOURCE = kinds.DataSourceRef("prometheus", "${datasource}")
_MOST_TIMELINE_ROWS = 100  # On one page. The SDK's 20 would split a feature mask.

Words = Mapping[Any, tuple[str, str]]  # A word and a colour for each value.


class Column(NamedTuple):
    title: str
    query: str
    unit: str = "none"


def series(metric: Metric, *matchers: str, suffix: str = "") -> str:
    return f"{metric.name}{suffix}{{" + ", ".join(['pipeline="$pipeline"', *matchers]) + "}"


def rate(metric: Metric, by: str, *matchers: str, suffix: str = "") -> str:
    return f"sum by ({by}) (rate({series(metric, *matchers, suffix=suffix)}[$__rate_interval]))"


def increase(metric: Metric, by: str, *matchers: str, over: str = "$__range") -> str:
    return f"round(sum by ({by}) (increase({series(metric, *matchers)}[{over}])))"


def quantile(share: float, metric: Metric, by: str, *matchers: str) -> str:
    return f"histogram_quantile({share}, {rate(metric, f'le, {by}', *matchers, suffix='_bucket')})"


def number(
    title: str, about: str, query: str, unit: str = "short", alarm: tuple[float, str] | None = None, legend: str = ""
) -> Any:
    """One figure, which takes the alarm's colour from its value upwards."""
    steps = [models.Threshold(None, "green"), models.Threshold(*alarm)] if alarm else [models.Threshold(None, "text")]
    return (
        _begin(stat.Panel(), title, about, 4, 4)
        .unit(unit)
        .with_target(_query(query, 0).instant().legend_format(legend or title))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(kinds.BigValueGraphMode.NONE)
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def lines(title: str, about: str, queries: Mapping[str, str], unit: str = "short", width: int = 8) -> Any:
    """Make a chart with a line for each query. `queries` are keyed by their legends."""
    return (
        _over_time(timeseries.Panel(), title, about, queries, width)
        .unit(unit)
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC))
        .legend(_legend().show_legend(True))
        .tooltip(common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI).sort(kinds.SortOrder.DESCENDING))
    )


def timeline(title: str, about: str, queries: Mapping[str, str], words: Words, width: int = 8) -> Any:
    return (
        _over_time(statetimeline.Panel(), title, about, queries, width)
        .mappings(mappings(words))
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color("gray"))
        .show_value(kinds.VisibilityMode.NEVER)
        .legend(_legend().show_legend(False))
        .per_page(_MOST_TIMELINE_ROWS)
    )


def listing(title: str, about: str, labels: Sequence[str], columns: Sequence[Column], order: Sequence[str]) -> Any:
    """A table with a row for each set of the labels, sorted downwards by the columns in `order`."""
    panel = joined(table.Panel(), title, about, labels, columns).show_header(True).filterable(True).no_value("-")
    for name in reversed(order):  # Each sort is stable, and takes one field.
        panel.with_transformation(_transformation("sortBy", sort=[{"field": name, "desc": True}]))
    return panel


def joined(panel: Any, title: str, about: str, labels: Sequence[str], columns: Sequence[Column]) -> Any:
    """Give a panel one table, with the labels and a column for each query."""
    _begin(panel, title, about, 12, 11)
    names = {label: label.capitalize() for label in labels}
    for index, column in enumerate(columns):
        panel.with_target(_query(column.query, index).instant().format(PromQueryFormat.TABLE))
        names[f"Value #{_letter(index)}"] = column.title
        override(panel, column.title, unit=column.unit)
    names["Value"] = columns[0].title  # Its name when no other query has rows.
    indexes = {name: index for index, name in enumerate(names)}
    return panel.with_transformation(_transformation("merge")).with_transformation(
        _transformation("organize", excludeByName={"Time": True}, indexByName=indexes, renameByName=names)
    )


def override(panel: Any, field: str, custom: Mapping[str, object] | None = None, **standard: object) -> Any:
    properties = standard | {f"custom.{name}": value for name, value in (custom or {}).items()}
    return panel.override_by_name(field, [models.DynamicConfigValue(*each) for each in properties.items()])


def badges(panel: Any, field: str, words: Words) -> Any:
    return override(panel, field, {"cellOptions": {"type": "color-background"}}, mappings=mappings(words))


def mappings(words: Words) -> list[models.ValueMap]:
    results = {
        str(value): models.ValueMappingResult(word, colour, index=index)
        for index, (value, (word, colour)) in enumerate(words.items())
    }
    return [models.ValueMap(results)]


def variable(name: str, selector: str) -> Any:
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(_SOURCE)
        .query(f"label_values({selector}, {name})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )


def board(
    name: str, about: str, variables: Sequence[Any], rows: Mapping[str, Sequence[Any]], console_port: int = CONSOLE_PORT
) -> str:
    """The dashboard as JSON."""
    links = dashboard.DashboardLink("Dashboards").type(models.DashboardLinkType.DASHBOARDS).tags([TAG]).keep_time(True)
    console = dashboard.DashboardLink("Console").type(models.DashboardLinkType.LINK).url("${console:raw}")
    address = dashboard.TextBoxVariable("console").label("Console").default_value(f"http://localhost:{console_port}")
    built = (
        dashboard.Dashboard(name)
        .uid(f"{TAG}-{name.lower()}")
        .description(about)
        .tags([TAG])
        .readonly()
        .refresh("30s")
        .time("now-3h", "now")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(links)
        .link(console)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )
    for each in [*variables, address]:
        built.with_variable(each)
    numbers = iter(range(1, 1000))
    for title, panels in rows.items():
        built.with_row(dashboard.Row(title).id(next(numbers)))
        for panel in panels:
            built.with_panel(panel.id(next(numbers)))
    model = built.build()
    for link in model.links:
        link.placement = None  # The SDK's default hides it in a menu.
    return JSONEncoder(sort_keys=True, indent=1).encode(model) + "\n"


def _begin(panel: Any, title: str, about: str, width: int, height: int) -> Any:
    return panel.title(title).description(about).datasource(_SOURCE).span(width).height(height).unit("none")


def _over_time(panel: Any, title: str, about: str, queries: Mapping[str, str], width: int) -> Any:
    for index, (legend, query) in enumerate(queries.items()):
        panel.with_target(_query(query, index).range().legend_format(legend))
    return _begin(panel, title, about, width, 8)


def _query(query: str, index: int) -> Any:
    return prometheus.Dataquery().datasource(_SOURCE).ref_id(_letter(index)).expr(query)


def _letter(index: int) -> str:
    return chr(ord("A") + index)


def _legend() -> Any:
    return common.VizLegendOptions().display_mode(kinds.LegendDisplayMode.LIST).placement(kinds.LegendPlacement.BOTTOM)


def _transformation(name: str, **options: object) -> models.DataTransformerConfig:
    return models.DataTransformerConfig(name, options=options)
