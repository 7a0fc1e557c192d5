"""What NOAA's line formats have in common."""

import re
from collections.abc import Sequence
from pathlib import PurePath

import polars as pl
from msgspec.structs import replace

from stream_detector.core.records import ENTITY, TIME, TIME_TYPE, Records
from stream_detector.formats.base import LINE, TEXT, LineBlock, Origin
from stream_detector.formats.delimited import WRONG_WIDTH
from stream_detector.formats.noaa.weather import observations

OPENING_LINES = 20  # A title or a few bad lines may come before those that tell the format.


def calendar_time(year: pl.Expr, month: pl.Expr, day: pl.Expr, hour: pl.Expr, minute: pl.Expr) -> pl.Expr:
    """The time, or null if there is none such. 24:00 is the next midnight."""
    digits = (year * 10_000 + month * 100 + day).cast(pl.Int32, strict=False).cast(pl.String)
    minutes = (hour * 60 + minute).cast(pl.Int64, strict=False)
    is_date = (year >= 1000) & month.is_between(1, 12) & day.is_between(1, 31)
    is_clock = minute.is_between(0, 59) & minutes.is_between(0, 24 * 60)
    days = digits.str.to_date("%Y%m%d", strict=False).cast(pl.Int64)
    return pl.when(is_date & is_clock).then((days * 24 * 60 + minutes) * 60_000_000).cast(TIME_TYPE).alias(TIME)


def unless(value: pl.Expr, *sentinels: float) -> pl.Expr:
    """The value, or null where it is a sentinel."""
    return pl.when(*(value != sentinel for sentinel in sentinels)).then(value)


def finish(block: LineBlock, table: pl.DataFrame, origin: Origin) -> Records:
    """Make records of a table with line numbers, rejecting the lines that lack a station or a time."""
    table = block.reject(table, table[TIME].is_null(), "no valid date and time")
    table = block.reject(table, table[ENTITY].fill_null("") == "", "no station")
    records = observations(table, origin.settings.ignore)
    return replace(records, table=records.table.with_columns(table[LINE]))


def split_cells(
    block: LineBlock, lines: pl.DataFrame, names: Sequence[str], required: int, separator: str = " "
) -> pl.DataFrame:
    """Line numbers and a String column for each name. A line may end after the required fields."""
    text = pl.col(TEXT).str.replace_all("\t", " ", literal=True)
    if separator == ";":  # A spreadsheet's doing, as are decimal commas.
        text = text.str.replace_all(",", ".", literal=True)
    split = text.str.split(separator)
    cells = lines.select(LINE, split.list.filter(pl.element() != "") if separator == " " else split)
    found = pl.col(TEXT).list.len()
    cause = pl.format(WRONG_WIDTH, pl.lit(len(names)), found)
    cells = block.reject(cells, ~found.is_between(required, len(names)), cause)
    return cells.select(LINE, pl.col(TEXT).list.to_struct(fields=list(names)).struct.unnest())


def file_stem(name: str) -> str:
    """Strip a file's name of its suffixes, to stand for a station that the file does not name."""
    return re.sub(r"(?i)(?<=.)(\.txt|\.dat)?(\.gz)?$", "", PurePath(name).name, count=1)
