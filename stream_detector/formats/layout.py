"""Finding a delimited table's separator and header from its first lines."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import NamedTuple

from stream_detector.formats.delimited import column_names, split_line
from stream_detector.formats.units import is_quantity, is_unit
from stream_detector.formats.values import MISSING

SPACES = " "
_SEPARATORS = "\t;|,"  # A tie goes to the earlier, since a comma may be a decimal one.
_SAMPLE_LINES = 120
_HEADER_ROWS = 4  # Below the names, such as units.
_FIGURE = re.compile(r"(?:[-+\u2212] ?)?[.,]?\d[-+\d.,:/ TZeE%]*|[-+]?(?i:nan|inf|infinity)")  # Or a date.


class CsvLayout(NamedTuple):
    separator: str
    names: list[str]
    header: str | None
    first_line: int  # The header's, or else the first row's.
    skipped: tuple[str, ...] = ()  # Further rows of the header.
    units: Mapping[str, str] = {}


class _Row(NamedTuple):
    number: int
    text: str
    cells: list[str]


def find_layout(head: str) -> CsvLayout | None:
    """Find the separator and header. Give None unless the lines hold figures, or agree on several columns."""
    lines = [(number, line.rstrip("\r")) for number, line in enumerate(head.split("\n"), 1) if line.strip()]
    splits = {separator: _rows(lines[:_SAMPLE_LINES], separator) for separator in _SEPARATORS + SPACES}
    fits = {separator: _fit(rows, separator) for separator, rows in splits.items()}
    separator = max(_SEPARATORS, key=fits.__getitem__)
    if fits[separator] == (0, 0):
        separator = SPACES if fits[SPACES][0] else ";"
    rows = splits[separator]
    body = _usual_rows(rows)
    if not fits[separator][1] and not any(_is_figure(row.cells[0]) for row in body):
        return None
    header = _header(body) or _header_of_another_width(rows, body)
    if header is None:
        return CsvLayout(separator, [f"column_{n}" for n in range(1, len(body[0].cells) + 1)], None, body[0].number)
    cells = [re.sub(r"^#\s+", "", header.cells[0]), *header.cells[1:]]
    if len(cells) == 1 and separator == ",":
        separator = ";"  # One column of numbers with decimal commas.
    elif not any(cell for row in body for cell in row.cells[len(cells) :]):
        cells += [""] * (len(body[0].cells) - len(cells))
    while len(cells) > len(body[0].cells) and not cells[-1]:
        cells.pop()
    names, below = column_names(cells), [row for row in body if row.number > header.number][:_HEADER_ROWS]
    extra = list(takewhile(lambda row: not _figures(row.cells), below))
    units = next((row for row in extra if any(is_unit(cell.strip("[]()")) for cell in row.cells)), None)
    if units is None or len(extra) == len(below):
        return CsvLayout(separator, names, header.text, header.number)
    by_name = {name: cell.strip("[]()") for name, cell in zip(names, units.cells, strict=False) if cell.strip("-")}
    return CsvLayout(separator, names, header.text, header.number, tuple(row.text for row in extra), by_name)


def _rows(lines: list[tuple[int, str]], separator: str) -> list[_Row]:
    """Split the lines into cells, leaving out those whose cells are all empty."""
    rows = (_Row(number, line, _split(line, separator)) for number, line in lines)
    return [row for row in rows if any(row.cells)]


def _split(line: str, separator: str) -> list[str]:
    return line.removeprefix("# ").split() if separator == SPACES else split_line(line, separator)


def _usual_rows(rows: list[_Row]) -> list[_Row]:
    """Keep the rows of the commonest width. Those with figures count most, to outweigh titles."""
    widths: Counter[int] = Counter()
    for row in rows:
        widths[len(row.cells)] += 1 + 4 * any(map(_is_figure, row.cells))
    width = max(widths, key=lambda width: widths[width] * min(width, 2) ** 2, default=0)
    return [row for row in rows if len(row.cells) == width]


def _fit(rows: list[_Row], separator: str) -> tuple[int, int]:
    """Rate a separator by the figures that it sets apart, then by the rows that agree on it."""
    body = _usual_rows(rows)
    figures = sum(_figures(row.cells) for row in body)
    if not body or len(body[0].cells) == 1 or len(body) < len(rows) / 4:
        return 0, 0
    if separator == SPACES:  # Any sentence has them, so a third of the cells must be figures.
        is_prose = figures < len(body) * len(body[0].cells) / 3
    else:
        is_prose = not figures and len(body) < len(rows)
    return (0, 0) if is_prose else (figures, len(body))


def _header(rows: list[_Row]) -> _Row | None:
    """Find the row above the data that has most words in the columns of figures."""
    columns = zip(*(row.cells for row in rows[len(rows) // 2 :]), strict=True)
    numeric = [index for index, cells in enumerate(columns) if _figures(cells) > _words(cells)]
    if not numeric:
        return rows[0]
    words = {row.number: _words([row.cells[index] for index in numeric]) for row in rows}
    is_data = {row.number: not words[row.number] and sum(map(bool, row.cells)) > len(row.cells) / 2 for row in rows}
    data = next((one.number for one, two in pairwise(rows) if is_data[one.number] and is_data[two.number]), None)
    above = [row for row in rows if data is None or row.number < data]
    named = [row for row in above if words[row.number] > len(numeric) / 2] or [r for r in rows[:1] if words[r.number]]
    if named and len(rows[0].cells) == 1:
        return named[-1]  # A title is as wide as this header.
    if named:
        return max(named, key=lambda row: (_headings(row.cells), words[row.number]))
    counted = [cell for cell in rows[0].cells if cell]  # pandas numbers the columns that have no names.
    return rows[0] if counted == list(map(str, range(len(counted)))) else None


def _header_of_another_width(rows: list[_Row], body: list[_Row]) -> _Row | None:
    """Take the words right above the data as its header, unless they are a title or a comment."""
    above = [row for row in rows if row.number < body[0].number and not row.text.startswith("#")]
    if not above or _figures(above[-1].cells):
        return None
    is_one_number = all(re.fullmatch(r"\s*[-+]?\d+,\d+\s*", row.text) for row in body)
    return above[-1] if len(above[-1].cells) > 1 or is_one_number else None


def _headings(cells: Iterable[str]) -> int:
    """Count the cells that could name a column. One such as `Site:` is a note above the table."""
    return sum(1 for cell in cells if cell and not cell.endswith(":"))


@lru_cache(4096)
def _is_figure(cell: str) -> bool:
    return _FIGURE.fullmatch(cell) is not None or is_quantity(cell)


def _figures(cells: Iterable[str]) -> int:
    return sum(1 for cell in cells if _is_figure(cell))


def _words(cells: Iterable[str]) -> int:
    return sum(1 for cell in cells if cell.lower() not in MISSING and not _is_figure(cell))
