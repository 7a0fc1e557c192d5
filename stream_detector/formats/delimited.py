"""Splitting lines into fields."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
import polars as pl

from stream_detector.core.arrays import Ints
from stream_detector.core.errors import UserError
from stream_detector.formats.base import LINE, TEXT, LineBlock
from stream_detector.formats.content import occurrences
from stream_detector.formats.limits import MAX_COLUMNS, MAX_NAMES
from stream_detector.formats.values import finite

WRONG_WIDTH = "expected {} fields, found {}"
_MOST_REPEATS = 64  # Past this, a pattern that counts the fields outgrows the fast regex engine.


def split_line(line: str, separator: str) -> list[str]:
    """Split one line into stripped fields, forgiving stray quotes. A line that cannot be split has none."""
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return []


def split_header(line: str, separator: str = ",") -> list[str]:
    return column_names(split_line(line, separator))


def column_names(cells: Iterable[str]) -> list[str]:
    """Make distinct, usable names. A repeated one is numbered: a, a.1, a.2."""
    names: dict[str, int] = {}
    for cell in cells:
        name = stem = column_name(cell)
        while name in names:
            names[stem] += 1
            name = f"{stem}.{names[stem]}"
        names[name] = 0
        if len(names) > MAX_COLUMNS:
            raise UserError(f"more than {MAX_COLUMNS:,} columns")
    return list(names)


@lru_cache(MAX_NAMES)
def column_name(text: str) -> str:
    name = text.replace("\0", "").replace("\N{NO-BREAK SPACE}", " ").strip() or "unnamed"
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))  # To polars.
    return f"_{name}" if is_pattern else name


def sections(lines: pl.DataFrame, headers: pl.DataFrame) -> Iterator[tuple[str | None, pl.DataFrame]]:
    """Group the lines under their headers, since files that were joined need not have the same columns."""
    rows = lines[LINE].search_sorted(headers[LINE]).to_list()
    for header, (start, end) in zip([None, *headers[TEXT]], pairwise([-1, *rows, len(lines)]), strict=True):
        yield header, lines[start + 1 : end]


def split_fields(
    block: LineBlock,
    lines: pl.DataFrame,
    names: Sequence[str],
    separator: str = ",",
    quoted: bool = True,
    keep: Sequence[str] | None = None,
) -> pl.DataFrame:
    """Split lines into a String column for each kept name, rejecting those with another number of fields."""
    quoted = quoted and b'"' in block.data
    lines = _mend_quotes(block, lines, separator, len(names)) if quoted else lines
    text = _joined(lines)
    if not quoted and len(lines):
        found = pl.Series("found", _count_fields(text, lines[TEXT].str.len_bytes().to_numpy(), separator))
        if (wrong := found != len(names)).any():
            cause = pl.format(WRONG_WIDTH, pl.lit(len(names)), "found")
            lines = block.reject(lines.with_columns(found), wrong, cause)
            text = _joined(lines)
    kept = names if keep is None else keep
    if lines.is_empty():
        return pl.DataFrame(schema={LINE: pl.Int64} | dict.fromkeys(kept, pl.String))
    schema, quote = dict.fromkeys(names, pl.String), '"' if quoted else None
    fields = pl.scan_csv(text, has_header=False, skip_lines=1, separator=separator, quote_char=quote, schema=schema)
    return fields.select(kept).collect().insert_column(0, lines[LINE])


def split_tidy(
    block: LineBlock, names: Sequence[str], separator: str, numbers: Collection[str], unset: Sequence[str] = ()
) -> pl.DataFrame | None:
    """Parse the numbers while splitting, which is three times as quick. None unless every line has just its fields."""
    data = block.data
    if not numbers or separator == " " or not data.isascii() or b'"' in data or b"#" in data:
        return None
    schema = {name: pl.Float64 if name in numbers else pl.String for name in names}
    try:
        table = pl.read_csv(
            b"\n" + data,
            has_header=False,
            skip_lines=1,
            separator=separator,
            schema=schema,
            null_values=list(unset) or None,
        )
    except pl.exceptions.PolarsError:
        return None
    # polars refuses a line with too many fields, so these counts show that none has too few, or is blank.
    breaks, gaps = occurrences(data, "\n"), occurrences(data, separator)
    if (breaks, gaps) != (len(table), len(table) * (len(names) - 1)):
        return None
    table = table.with_columns(finite(pl.col(pl.Float64)))
    return table.insert_column(0, pl.int_range(block.first_line, block.first_line + len(table), eager=True).alias(LINE))


def _joined(lines: pl.DataFrame) -> bytes:
    """Join the lines, with a break first so that polars does not take the text for a compressed file."""
    text: bytes = pl.concat([pl.Series([""]), lines[TEXT]]).str.join("\n").cast(pl.Binary).item()
    return text


def _count_fields(text: bytes, lengths: Ints, separator: str) -> Ints:
    starts = np.cumsum(lengths + 1, dtype=np.int64) - lengths - 1
    is_separator = np.frombuffer(text, np.uint8) == ord(separator)
    narrowest = np.uint16 if lengths.max() < 2**16 else np.uint32  # The sum casts every byte first.
    return np.add.reduceat(is_separator.view(np.uint8), starts, dtype=narrowest).astype(np.int64) + 1


def _mend_quotes(block: LineBlock, lines: pl.DataFrame, separator: str, width: int) -> pl.DataFrame:
    """Rewrite or reject the lines that are not `width` fields by RFC 4180, since one would derail polars."""
    gap = re.escape(separator)
    cell = f'(?:"(?:[^"]|"")*"|[^"{gap}]*)'
    if width <= _MOST_REPEATS:
        regular = pl.col(TEXT).str.contains(f"^{cell}(?:{gap}{cell}){{{width - 1}}}$")
    else:
        gaps = pl.col(TEXT).str.replace_all('"[^"]*"', "").str.count_matches(separator, literal=True)
        regular = pl.col(TEXT).str.contains(f"^{cell}(?:{gap}{cell})*$") & (gaps == width - 1)
    odd = lines.select(pl.arg_where(~regular)).to_series()
    if odd.is_empty():
        return lines
    mended: list[str | None] = []
    for number, line in lines[odd].select(LINE, TEXT).iter_rows():
        cells = ['"' + cell.replace('"', '""') + '"' for cell in split_line(line, separator)]
        mended.append(separator.join(cells) if len(cells) == width else None)
        if len(cells) != width:
            block.rejects[number] = WRONG_WIDTH.format(width, len(cells))
    return lines.with_columns(lines[TEXT].scatter(odd, pl.Series(mended, dtype=pl.String))).drop_nulls(TEXT)
