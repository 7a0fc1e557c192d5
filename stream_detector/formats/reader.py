"""Recognising an origin's format, and reading its lines with it."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
from msgspec.structs import replace

from stream_detector.core.errors import UserError
from stream_detector.core.records import Records
from stream_detector.formats import flows, loggers, noaa
from stream_detector.formats.base import LINE, Format, LineBlock, LineReject, NoDataError, Origin
from stream_detector.formats.csv_table import CsvTable
from stream_detector.formats.encodings import Recoder
from stream_detector.formats.json_table import JsonArrayTable, JsonLinesTable
from stream_detector.formats.limits import MAX_LINE_BYTES
from stream_detector.formats.notes import NoteKind
from stream_detector.formats.overrides import overruled

FORMATS: tuple[type[Format], ...] = (
    *noaa.FORMATS,
    *flows.FORMATS,
    *loggers.FORMATS,
    JsonArrayTable,
    JsonLinesTable,
    CsvTable,
)
TOO_LONG = f"longer than {MAX_LINE_BYTES // 2**20} MiB"
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


class _NamedError(UserError):
    """A failure whose message already names its input."""


class Reader:
    """Reads whole lines from anywhere in one input."""

    def __init__(self, origin: Origin) -> None:
        self.origin, self._recoder = origin, Recoder(origin.settings.encoding)
        whole, end, rest = origin.start.rpartition(b"\n")  # The last line may be cut within a character.
        origin.start = self._recoded(whole + end) + rest if end else origin.start
        with naming(origin.name):
            self.format = recognise(origin)(origin)

    def read(self, data: bytes, first_line: int = 1) -> list[Records]:
        """Parse whole lines into records, and report those that cannot be read."""
        return list(map(without_line_numbers, self.read_numbered(data, first_line)))

    def read_numbered(self, data: bytes, first_line: int) -> Iterator[Records]:
        """Read as `read` does, but keep the line numbers that the format gives. A batch follows its lines' rejects."""
        data = self._recoded(data.removeprefix(codecs.BOM_UTF8))
        block = LineBlock(data, first_line)
        lines = block.raw_lines if not self.format.whole and _may_have_long_line(data) else []
        if lines:
            rejects = {number: TOO_LONG for number, line in enumerate(lines, first_line) if len(line) > MAX_LINE_BYTES}
            block = LineBlock.of([b"" if len(line) > MAX_LINE_BYTES else line for line in lines], first_line, rejects)
        with naming(self.origin.name):
            for records in filter(len, self.format.read(block)):
                if block.rejects and LINE in records.table and not self.format.reorders:
                    self._report(block, lines or block.raw_lines, records.table[-1, LINE])
                yield overruled(records, self.origin.settings)
        if block.rejects:
            self._report(block, lines or block.raw_lines, max(block.rejects))

    def _report(self, block: LineBlock, lines: list[bytes], last: int) -> None:
        for number in sorted(number for number in block.rejects if number <= last):
            raw = b"".join(lines[number - block.first_line : number - block.first_line + 1])[:MAX_LINE_BYTES]
            place = f"{self.origin.name} {self.format.unit} {number}"
            self.origin.report(LineReject(place, block.rejects.pop(number), raw.removesuffix(b"\r"), number))

    def _recoded(self, data: bytes) -> bytes:
        known, data = self._recoder.encoding, self._recoder.recoded(data)
        if self._recoder.encoding != known:
            text = f"some text is not UTF-8, and is read as {self._recoder.encoding}; --encoding names another"
            self.origin.note(NoteKind.ENCODING, text)
        return data


def _may_have_long_line(data: bytes) -> bool:
    """Rule out over-long lines cheaply: one would span a whole stretch of half the limit."""
    stretch = MAX_LINE_BYTES // 2
    return any(data.find(b"\n", end - stretch, end) < 0 for end in range(stretch, len(data) + 1, stretch))


def recognise(origin: Origin) -> type[Format]:
    if origin.settings.format:
        return named_format(origin.settings.format)
    for candidate in FORMATS:
        if candidate.recognises(origin):
            return candidate
    raise NoDataError("unknown format: neither a table with numbers nor a NOAA or flow format")


def named_format(name: str) -> type[Format]:
    for candidate in FORMATS:
        if candidate.name == name.lower():
            return candidate
    raise UserError(f"no format is named {name}; there are {', '.join(each.name for each in FORMATS)}")


def without_line_numbers(records: Records) -> Records:
    if LINE not in records.table:
        return records
    table = records.table.clone()
    table.drop_in_place(LINE)
    return replace(records, table=table)


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put the input's name in front of a failure's message."""
    try:
        yield
    except _NamedError:
        raise
    except UserError as error:
        raise _NamedError(f"{name}: {error}") from error
    except POLARS_ERRORS as error:
        first_line = str(error).partition("\n")[0]
        raise _NamedError(f"{name}: cannot be read: {first_line}") from error
