"""Choosing the roles of a file's columns from its first rows: by name, and where names fail by content."""

import re
from collections.abc import Sequence

import polars as pl

from stream_detector.core.errors import UserError
from stream_detector.core.records import POSITION
from stream_detector.feeds.table import TABLE
from stream_detector.formats.assembly import POSITION_LIMITS
from stream_detector.formats.base import LINE, Origin
from stream_detector.formats.inspection import holds_times, rough_times, separating_columns, time_of_day
from stream_detector.formats.notes import NoteKind
from stream_detector.formats.roles import Roles, choose_roles, choose_time, has_time_word, is_among, is_carried
from stream_detector.formats.time_column import DAYS, UNIX, TimeColumn, time_text
from stream_detector.formats.times import DATE_DIGITS, UNORDERED_DATE
from stream_detector.formats.values import split_numbers
from stream_detector.formats.zones import AMERICAN

_SAMPLE_ROWS = 200
_SHAPE_ROWS = 100_000
_SPREADSHEET_DAYS = (32_874, 54_789)  # 1990 to 2050.
_ELAPSED = 1000  # Times that start below this count from the start of a run.
_BELIEVED_YEARS = (1800, 2100)
_NEAR_1970 = 10**14  # Three years in microseconds. Small numbers of any meaning land here.


def inspect_roles(table: pl.DataFrame, origin: Origin, times: TimeColumn) -> tuple[Roles, set[str]]:
    """Choose the roles, and set how times are spelt. Also give the further columns that hold times."""
    settings, names = origin.settings, table.columns[1:]
    free = [name for name in names if not is_among(name, [*settings.ignore, *settings.score_columns, *settings.entity])]
    time_like = [] if settings.feed == TABLE else [n for n in free if holds_times(table[n], has_time_word(n))]
    time = _usable(choose_time(names, settings), table, origin, times, has_other=bool(time_like))
    if not time and time_like:  # A station's first day may stand beside the time of each reading.
        best = max(time_like, key=lambda name: table[name].head(_SHAPE_ROWS).n_unique() > 1)
        time = _usable((best,), table, origin, times, has_other=False)
    if len(time) == 1 and settings.feed != TABLE and not times.pattern and (clock := time_of_day(table, time[0], free)):
        time = (*time, clock)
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


def _usable(
    time: tuple[str, ...], table: pl.DataFrame, origin: Origin, times: TimeColumn, has_other: bool
) -> tuple[str, ...]:
    """Give the time's columns if they hold times, and none if they plainly do not. Ask if the times would be absurd."""
    settings = origin.settings
    text = time_text(table.head(_SAMPLE_ROWS), time).drop_nulls().str.strip_chars() if time else pl.Series()
    if text.is_empty() or settings.time_format:
        return time
    numbers = text.str.replace(",", ".").cast(pl.Float64, strict=False).drop_nulls()
    ask = f"{' + '.join(time)} is '{text[0]}' (line {table[0, LINE]}), which is no time that is known; "
    ask += f"give --time-format (unix, or a pattern such as %y%m%d), or --ignore {time[0]}"
    if len(numbers) < len(text) / 2:
        if rough_times(table.head(_SAMPLE_ROWS), time).count():
            return time
        if settings.time or not (has_other or re.fullmatch(r"\D*|[\d:.]+( ?[APap][Mm])?", text[0])):
            raise UserError(ask)
        return ()
    if numbers.is_between(*_SPREADSHEET_DAYS).all():
        times.pattern = DAYS
        return time
    if text.str.contains(DATE_DIGITS).sum() < len(text) / 2:
        times.pattern = UNIX
    read = rough_times(table.head(_SAMPLE_ROWS), time, times.pattern).drop_nulls()
    believed = read.dt.year().is_between(*_BELIEVED_YEARS) & (read.to_physical().abs() > _NEAR_1970)
    is_elapsed = bool((numbers.abs() < _ELAPSED).any())
    if believed.sum() >= len(text) / 2 or (settings.time and is_elapsed):
        return time
    times.pattern = None
    if not (is_elapsed or has_other) or settings.time:
        raise UserError(ask)
    if not has_other:
        hint = f"{time[0]} holds no dates, so it is not the time; --time {time[0]} reads it as seconds"
        origin.note(NoteKind.NOT_A_TIME, hint, time[0])
    return ()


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


def settle_date_order(table: pl.DataFrame, roles: Roles, origin: Origin, times: TimeColumn) -> None:
    """Settle the order of day and month from any date past the 12th, even much later in the file."""
    if times.day_first is not None or times.pattern or len(roles.time) not in (1, 2):
        return
    dates = table[roles.time[0]].cast(pl.String).drop_nulls()
    if not any(re.match(UNORDERED_DATE, date.strip()) for date in dates.head(10)):
        return
    times.day_first = _is_day_first(dates.str.join(" ").item())
    for data in origin.preview():
        if times.day_first is not None:
            return
        times.day_first = _is_day_first(data.decode(errors="replace"))
    if times.day_first is None:
        raise UserError(
            f"day and month could be either way round in {roles.time[0]} '{dates[0]}' (line {table[0, LINE]}); "
            "give --date-order dmy or --date-order mdy"
        )


def _is_day_first(text: str) -> bool | None:
    """Say whether most of the text's unambiguous dates have the day first."""
    dates = pl.Series([text]).str.extract_all(UNORDERED_DATE).explode().drop_nulls().unique()
    numbers = dates.str.extract_groups(UNORDERED_DATE).struct.unnest().cast(pl.Int64, strict=False)
    first, second = ((column > 12).sum() for column in numbers)
    return None if first == second else first > second
