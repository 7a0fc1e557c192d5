"""Excel's .xlsx workbooks. A sheet is read as the CSV that it would be saved as."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from itertools import islice
from typing import IO
from xml.etree import ElementTree

from stream_detector.core.errors import UserError
from stream_detector.formats.limits import MAX_DOCUMENT_BYTES, MAX_SHEET_CELLS, MAX_SHEET_TEXT

_INDEX = "xl/workbook.xml"
_ROWS_AT_ONCE = 4096


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return _INDEX in archive.namelist()


def sheets(archive: zipfile.ZipFile) -> list[str]:
    """Name the sheets that are not hidden."""
    index = ElementTree.fromstring(archive.open(_INDEX).read(MAX_DOCUMENT_BYTES))
    return [each.get("name", "") for each in index.iterfind(".//{*}sheet") if each.get("state", "visible") == "visible"]


def check_size(archive: zipfile.ZipFile, expanded: Callable[[IO[bytes]], Iterator[bytes]]) -> None:
    """Refuse a workbook that would not fit in memory. A sheet is held whole, with a copy of a text for each use."""
    lengths: list[int] = []
    names = [name for name in archive.namelist() if name.endswith((".xml", ".rels"))]
    for name in sorted(names, key=lambda name: "sharedstrings" not in name.lower()):
        parts, size = [], 0
        for piece in expanded(archive.open(name)):
            parts.append(piece)
            if (size := size + len(piece)) > MAX_SHEET_TEXT:
                raise _too_large()
        text = b"".join(parts)
        if "sharedstrings" in name.lower():
            lengths = list(map(len, re.split(rb"<(?:\w+:)?si[ >/]", text)[1:]))
            continue
        columns = {*re.findall(rb""" r=["']([A-Z]{1,9})\d""", text)}
        width = max(map(_column_number, columns), default=0)
        height = max(map(int, {*re.findall(rb""" r=["'][A-Z]*(\d+)""", text)}), default=0)
        uses = map(int, re.findall(rb""" t=["']s["'][^>]*><(?:\w+:)?v>(\d+)""", text))
        if width * height > MAX_SHEET_CELLS or sum(lengths[n] for n in uses if n < len(lengths)) > MAX_SHEET_TEXT:
            raise _too_large()


def as_csv(stored: IO[bytes], sheet: str) -> Iterator[bytes]:
    from python_calamine import CalamineWorkbook

    stored.seek(0)
    cells = CalamineWorkbook.from_filelike(stored).get_sheet_by_name(sheet, load_merged_cells=False)
    rows = cells.iter_rows() if cells.height else iter(())
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        text = io.StringIO()
        whole = ([int(cell) if type(cell) is float and cell.is_integer() else cell for cell in row] for row in some)
        csv.writer(text, lineterminator="\n").writerows(whole)
        yield text.getvalue().encode()


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _too_large() -> UserError:
    return UserError(f"a sheet has over {MAX_SHEET_CELLS:,} cells or {MAX_SHEET_TEXT >> 20} MiB; save it as CSV")
