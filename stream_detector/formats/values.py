"""Numbers, and the ways in which people write that there is none."""

from collections.abc import Iterable, Sequence
from functools import cache

import polars as pl

from stream_detector.formats.base import LineBlock

MISSING = (
    *("", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "?", ".", "\\n"),
    *("na", "n/a", "n.a.", "<na>", "nat", "null", "none", "nil", "missing", "mm"),
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),
)
# Among numbers these stand for a missing one. Among other words they are states, such as a machine's.
NO_READING = (
    *("unavailable", "unknown", "undefined", "invalid", "offline", "disconnected", "timeout", "bad", "fault"),
    *("err", "error", "no data", "nodata", "no value", "not available", "m", "***", "****", "----"),
)
DECIMAL = {"point": ".", "comma": ",", None: None}
_GAPS = r"\s'\u2019"
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}([{}" + _GAPS + r"]\d{{3}})+({}\d*)?$"
_THOUSANDS = r"^([-+]?[1-9]\d{{0,2}}){}(\d{{3}})$"  # Or a fraction of three places.
_MAY_BE_NUMBER = rf"^[-+\u2212\u2013\uff0d\uff0e(\d.,eE%{_GAPS}]*\d[-)%.\s]*$|(?i)^\s*[-+]?(nan|inf|infinity)\s*$"
AMBIGUOUS_NUMBER = _THOUSANDS.format(",")
_INVISIBLE = (
    r"\x1b\[[\d;]*m|[[\p{Cc}\p{Cf}]--[\u200c\u200d]]"  # With a terminal's colours, but not the joiners of scripts.
)
_SHOWN_CHARACTERS = 40


def number(text: pl.Expr) -> pl.Expr:
    """The finite number that the text spells, or null."""
    return finite(text.str.strip_chars().cast(pl.Float64, strict=False))


def finite(value: pl.Expr) -> pl.Expr:
    return pl.when(value.is_finite()).then(value)


def is_missing(text: pl.Expr) -> pl.Expr:
    return text.str.strip_chars().str.to_lowercase().is_in(MISSING).fill_null(True)


def is_one_of(text: pl.Series, words: Iterable[str]) -> pl.Series:
    """Compare text with lower-case words."""
    return text.str.strip_chars().str.to_lowercase().is_in(list(words)).fill_null(False)


def are_clean(names: pl.Series) -> bool:
    """Rule out quickly that any name is empty, or would be changed by `clean_names`."""
    is_whole = names.dtype == pl.String and not names.has_nulls()
    return is_whole and not names.str.contains(r"[^ -~]|^$|^ | $|  |\.0+$").any()


def clean_names(names: pl.Series) -> pl.Series:
    """Spell alike the names that look alike. The numbers 101 and 101.0 are one name, too."""
    names = names.cast(pl.String)
    name = pl.first().str.normalize("NFC").str.replace_all(r"\s+", " ").str.replace_all(_INVISIBLE, "")
    distinct = names.unique().drop_nulls()
    cleaned = distinct.to_frame().select(name.str.strip_chars().str.replace(r"^(-?\d+)\.0+$", "$1")).to_series()
    return names if cleaned.equals(distinct) else names.replace(distinct, cleaned)


def is_not(name: str, expected: str) -> pl.Expr:
    """Word the cause for rejecting a column's value."""
    shown = pl.col(name)
    return pl.concat_str(
        pl.lit(f"{name} is '"), shown.cast(pl.String).str.head(_SHOWN_CHARACTERS), pl.lit(f"', not {expected}")
    )


def split_numbers(text: pl.DataFrame, decimal: str | None = None) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """Read String columns as finite numbers, and mark the words in those that have any: cells that are not missing.

    `decimal` tells how to read 1,234 and 1.234. Without it the first is a word.
    """
    plain = text
    if decimal == ",":
        plain = text.select(pl.all().str.replace(_THOUSANDS.format(r"\."), "$1$2").str.replace(",", ".", literal=True))
    columns, words = plain.cast(pl.Float64, strict=False).get_columns(), {}
    for cells, numbers in zip(text, columns, strict=True):
        if numbers.null_count() > cells.null_count():
            rows = (numbers.is_null() & cells.is_not_null()).arg_true()
            untidy = cells.gather(rows)
            if not untidy.str.contains(_MAY_BE_NUMBER).any():
                is_word = untidy.to_frame().select(~is_missing(pl.first())).to_series()
            else:
                tidied, is_word = untidy.to_frame().select(_untidy_number(decimal))
                numbers.scatter(rows, tidied)
            if is_word.any():
                words[cells.name] = pl.repeat(False, len(cells), eager=True).scatter(rows, is_word)
    return pl.DataFrame(columns).select(finite(pl.all())), words


@cache
def _untidy_number(decimal: str | None) -> tuple[pl.Expr, pl.Expr]:
    """The value of a padded, grouped or localised number, and whether the cell is a word instead."""
    cell = pl.first().str.normalize("NFKC").str.strip_chars().str.replace_all(r"^\+\s*|\s*%$", "")
    cell = cell.str.replace(r"^[-\u2212\u2013]\s*", "-").str.replace(r"^(?:\(([\d.,]+)\)|([\d.,]+)-)$", "-$1$2")
    as_point = pl.when(cell.str.contains(_GROUPED.format(",", r"\."))).then(cell.str.replace_all(f"[,{_GAPS}]", ""))
    as_comma = pl.when(cell.str.contains(_GROUPED.format(r"\.", ","))).then(cell.str.replace_all(f"[.{_GAPS}]", ""))
    point = as_point.otherwise(cell).cast(pl.Float64, strict=False)
    comma = as_comma.otherwise(cell).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    value = pl.coalesce(comma, point) if decimal == "," else pl.coalesce(point, comma)
    if decimal is None:
        value = pl.when(~cell.str.contains(AMBIGUOUS_NUMBER)).then(value)
    return value.alias("value"), (value.is_null() & ~is_missing(cell)).alias("word")


def decimal_mark(cells: pl.Series) -> str | None:
    """The decimal mark of most of the numbers that leave no doubt."""
    cells = cells.str.strip_chars()
    telling = cells.filter(~cells.str.contains(_THOUSANDS.format("[.,]")))
    points = telling.str.contains(rf"^[-+]?[\d,{_GAPS}]*\.\d+([eE][-+]?\d+)?$|^[-+]?\d+(,\d{{3}}){{2,}}$").sum()
    commas = telling.str.contains(rf"^[-+]?[\d.{_GAPS}]*,\d+([eE][-+]?\d+)?$").sum()
    return None if points == commas else "." if points > commas else ","


def parse_numbers(block: LineBlock, table: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Turn String columns into Float64, rejecting each line that has a word in one."""
    numbers, words = split_numbers(table[list(names)])
    return reject_words(block, table, words, replaced(table, numbers))


def replaced(table: pl.DataFrame, columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Replace columns as `with_columns` does, without planning a query for each of perhaps thousands."""
    return pl.DataFrame(list({column.name: column for column in (*table, *columns)}.values()))


def reject_words(
    block: LineBlock, text: pl.DataFrame, words: dict[str, pl.Series], parsed: pl.DataFrame
) -> pl.DataFrame:
    """Drop the parsed rows whose text has a word where a number belongs."""
    for name, mask in words.items():
        block.reject(text, mask, is_not(name, "a number"))
    return parsed.filter(~pl.any_horizontal(*words.values())) if words else parsed
