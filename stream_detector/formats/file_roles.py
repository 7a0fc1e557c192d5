"""Choosing the roles of a file's columns from its first rows: by name, and where names fail by content."""

from collections.abc import Sequence

import polars as pl

from stream_detector.core.errors import UserError
from stream_detector.core.records import POSITION
from stream_detector.feeds.table import TABLE
from stream_detector.formats.assembly import POSITION_LIMITS
from stream_detector.formats.base import LINE, Origin
from stream_detector.formats.file_times import inspect_time
from stream_detector.formats.inspection import rough_times, separating_columns
from stream_detector.formats.roles import Roles, choose_roles, is_among, is_carried, synonyms
from stream_detector.formats.time_column import TimeColumn, time_text
from stream_detector.formats.values import split_numbers
from stream_detector.formats.zones import AMERICAN
from stream_detector.settings.reading import ReadSettings

_SAMPLE_ROWS = 200
_SHAPE_ROWS = 100_000


def inspect_roles(table: pl.DataFrame, origin: Origin, times: TimeColumn) -> tuple[Roles, set[str]]:
    """Choose the roles, and set how times are spelt. Also give the further columns that hold times."""
    settings, names = origin.settings, table.columns[1:]
    free = [name for name in names if not is_among(name, [*settings.ignore, *settings.score_columns, *settings.entity])]
    time, time_like = inspect_time(table, free, origin, times)
    roles = _with_fitting_position(choose_roles(names, time, settings), table, origin)
    if roles.metric and not settings.metric and _is_measured(table[roles.metric]):
        roles = roles._replace(metric=None, value=roles.value if settings.value else None)
    if roles.time and settings.feed != TABLE:
        others = [name for name in free if name not in (*roles.columns, *time_like)]
        roles = _with_series_apart(roles, table.head(_SHAPE_ROWS), others, origin, times)
    if roles.time:
        zones = table[roles.zone].cast(pl.String) if roles.zone else time_text(table, roles.time)
        if not settings.time_zone and (roles.zone == "tz_cd" or zones.str.contains(r"\b[CAE]DT\b").any()):
            times.aliases = AMERICAN
        if label := times.unclear_zone(table.head(_SAMPLE_ROWS), roles):
            raise UserError(f"the time zone '{label}' is unclear; give --time-zone, such as America/Chicago")
    return roles, set(time_like) - set(roles.time)


def with_one_name_a_role(table: pl.DataFrame, settings: ReadSettings, known: Roles | None) -> pl.DataFrame:
    """Join the columns of JSON objects that call their entity, or their time, by different names."""
    chosen = (known.entity, known.time) if known else ((), ())
    for names, role in zip(synonyms(table.columns, settings), chosen, strict=True):
        if not names or len(role) > 1 or (known and not role):
            continue
        name = role[0] if role else names[0]
        columns = list(dict.fromkeys([name] * (name in table) + names))
        if columns != [name] and table.select(pl.sum_horizontal(pl.col(columns).is_not_null()).max()).item() == 1:
            table = table.with_columns(pl.coalesce(columns).alias(name)).drop(set(columns) - {name})
    return table


def _with_fitting_position(roles: Roles, table: pl.DataFrame, origin: Origin) -> Roles:
    """Keep the parts of a position whose values fit, unless there would be nothing left to score."""
    fitting = []
    for name, ours in roles.position:
        cells = table[name].head(_SHAPE_ROWS).unique()
        numbers, words = split_numbers(
            cells.cast(pl.String).str.replace(",", ".").str.strip_chars_end("° m").to_frame()
        )
        values = numbers.to_series()
        unfit = int((~values.is_between(*POSITION_LIMITS[ours])).sum()) + (int(words[name].sum()) if words else 0)
        if unfit <= max(values.count(), 2) / 2:
            fitting.append((name, ours))
    used = {LINE, *roles.entity, *roles.time, *(name for name, _ in fitting)}
    others = (table[name] for name in table.columns if name not in used and not is_carried(name, origin.settings))
    if not any(column.cast(pl.String).str.contains(r"^[-+\s]*\d").any() for column in others):
        fitting = [(name, ours) for name, ours in fitting if ours != POSITION[-1]]
    return roles._replace(position=tuple(fitting))


def _is_measured(column: pl.Series) -> bool:
    """Whether a column with the name of a metric, such as `signal`, holds readings instead."""
    sample = column.head(_SAMPLE_ROWS).cast(pl.String)
    return bool(sample.str.contains(r"^\s*(-\d|\d*[.,]\d*[1-9]\d*\s*$)").any()) or sample.count() == 0


def _with_series_apart(
    roles: Roles, table: pl.DataFrame, names: Sequence[str], origin: Origin, times: TimeColumn
) -> Roles:
    """Give a role to the columns, whatever their names, without which several series would be read as one."""
    keys = [name for name in (*roles.entity, roles.metric) if name]
    found = separating_columns(table, keys, lambda: rough_times(table, roles.time, times.pattern), names)
    if not found or (origin.settings.entity and (roles.metric or len(found) > 1)):
        return roles
    numeric = [
        name
        for name in names
        if name not in found
        and not is_carried(name, origin.settings)
        and table[name].head(_SAMPLE_ROWS).cast(pl.String).str.contains(r"^[-+\s]*[\d.,]+(\s\S+)?$").any()
    ]
    value = roles.value or (numeric[0] if len(numeric) == 1 else None)
    if roles.entity and not roles.metric and len(found) == 1 and value:
        return roles._replace(metric=found[0], value=value)
    if origin.settings.entity:
        return roles
    return roles._replace(entity=(*roles.entity, *sorted(found, key=table.columns.index)))
