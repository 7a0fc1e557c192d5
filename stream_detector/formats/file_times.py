"""Finding a file's time among its columns, and how it is spelt."""

import re

import polars as pl

from stream_detector.core.errors import UserError
from stream_detector.feeds.table import TABLE
from stream_detector.formats.base import LINE, Origin
from stream_detector.formats.inspection import (
    SPREADSHEET_DAYS,
    has_clock,
    holds_days,
    holds_times,
    rough_times,
    time_of_day,
)
from stream_detector.formats.notes import NoteKind
from stream_detector.formats.roles import Roles, choose_time, date_parts, has_time_word, is_time
from stream_detector.formats.time_column import DAYS, HOURS, MINUTES, SHORT_CLOCKS, UNIX, TimeColumn, time_text
from stream_detector.formats.times import DATE_DIGITS, UNORDERED_DATE
from stream_detector.formats.zones import label_in_name

_SAMPLE_ROWS = 200
_DAY = 86_400_000_000
_ELAPSED = 1000  # Times that start below this count from the start of a run.
_BELIEVED_YEARS = (1800, 2100)
_NEAR_1970 = 10**14  # Three years in microseconds. Small numbers of any meaning land here.


def inspect_time(
    table: pl.DataFrame, free: list[str], origin: Origin, times: TimeColumn
) -> tuple[tuple[str, ...], list[str]]:
    """Choose the time's columns, and set how they are spelt. Also list all the free columns that hold times."""
    settings, names = origin.settings, table.columns[1:]
    if settings.feed == TABLE:
        return _usable(choose_time(names, settings), table, origin, times, has_other=False), []
    found = [name for name in free if holds_times(table[name], has_time_word(name))]
    found.sort(key=lambda name: _merit(table[name]), reverse=True)
    try:
        time = choose_time(names, settings)
    except UserError:  # Two that are equally likely need no question if they tell the same time.
        named = [name for name in found if is_time(name, settings)]
        if settings.time or len(named) < 2 or not all(_agree(table, (named[0],), name) for name in named):
            raise
        time = (named[0],)
    if len(time) == 1 and not settings.time and not has_clock(table[time[0]]):
        time = next(((name,) for name in found if has_clock(table[name]) and _agree(table, time, name)), time)
    time = _usable(time, table, origin, times, has_other=bool(found))
    if not time:
        found = found or [name for name in free if holds_days(table[name], has_time_word(name))]
        time = _usable(tuple(found[:1]), table, origin, times, has_other=False)
    if len(time) == 1 and not times.pattern and not has_clock(table[time[0]]):
        time = _usable((*time, *time_of_day(table, [n for n in free if n not in found])), table, origin, times, False)
    if len(time) == 2:  # A second date may have a clock of its own.
        found += time_of_day(table, [name for name in free if name not in (*time, *found) and has_time_word(name)])
    # A counter may have the size and the pace of a Unix time.
    return time, [name for name in found if has_time_word(name) or not time or _is_time(table, time, name)]


def _merit(column: pl.Series) -> tuple[bool, bool]:
    """Rank a column of times by whether it changes, unlike a station's first day, and by whether its zone is known."""
    first = str(column.drop_nulls()[0])
    has_zone = label_in_name(column.name) or re.search(
        r"^[\d.e+]{9,}$|:\d\d(\.\d+)? ?([A-Z]{3,4}|Z|[-+][\d:]+)$", first
    )
    return column.n_unique() > 1, bool(has_zone)


def _is_time(table: pl.DataFrame, time: tuple[str, ...], name: str) -> bool:
    return not table[name].head(1).cast(pl.Float64, strict=False).count() or _agree(table, time, name)


def _agree(table: pl.DataFrame, time: tuple[str, ...], name: str) -> bool:
    """Whether a column's times lie within a day of the given ones."""
    one, other = (rough_times(table.head(_SAMPLE_ROWS), names).to_physical() for names in (time, (name,)))
    return bool(((one - other).abs() <= _DAY).sum() > len(one) / 2)


def _usable(
    time: tuple[str, ...], table: pl.DataFrame, origin: Origin, times: TimeColumn, has_other: bool
) -> tuple[str, ...]:
    """Give the time's columns if they hold times, and none if they plainly do not. Ask if the times would be absurd."""
    settings = origin.settings
    text = time_text(table.head(_SAMPLE_ROWS), time).drop_nulls().str.strip_chars() if time else pl.Series()
    if text.is_empty() or settings.time_format:
        return time
    if len(time) == 2 and text.str.contains(r" \d\d?$").any():
        times.pattern = MINUTES if text.str.contains(r" \d{4}$").any() else HOURS
    numbers = text.str.replace(",", ".").cast(pl.Float64, strict=False).drop_nulls()
    ask = f"{' + '.join(time)} is '{text[0]}' (line {table[0, LINE]}), which is no time that is known; "
    ask += f"give --time-format (unix, or a pattern such as %y%m%d), or --ignore {time[0]}"
    if len(numbers) < len(text) / 2:
        if rough_times(table.head(_SAMPLE_ROWS), time, times.pattern).count():
            return time
        if settings.time or not (has_other or re.fullmatch(r"\D*|[\d:.]+( ?[APap][Mm])?", text[0])):
            raise UserError(ask)
        return ()
    if numbers.is_between(*SPREADSHEET_DAYS).all():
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


def settle_date_order(table: pl.DataFrame, roles: Roles, origin: Origin, times: TimeColumn) -> None:
    """Settle the order of day and month from any date past the 12th, even much later in the file."""
    if (
        times.day_first is not None
        or times.pattern not in (None, *SHORT_CLOCKS)
        or not roles.time
        or date_parts(roles.time) > 1
    ):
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
