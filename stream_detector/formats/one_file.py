"""Reading one file, from its stored bytes to its records."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import polars as pl
from msgspec.structs import replace

from stream_detector.core.errors import UserError
from stream_detector.core.records import Records
from stream_detector.formats import parquet
from stream_detector.formats.base import LINE, NoDataError, Origin, Reporter
from stream_detector.formats.content import Content, held_whole, lines_after, occurrences
from stream_detector.formats.flows.one_way import paired
from stream_detector.formats.limits import BLOCK_BYTES, HEAD_BYTES, MAX_LINE_BYTES
from stream_detector.formats.merge import sorted_by_time
from stream_detector.formats.numbering import numbered
from stream_detector.formats.reader import Reader, naming
from stream_detector.settings.reading import ReadSettings

_OTHER_FILES = {
    (b"\xd0\xcf\x11\xe0",): "an old or encrypted workbook; save it as .xlsx or CSV",
    (b"\xd4\xc3\xb2\xa1", b"\n\r\r\n"): "a packet capture; turn it into flows with Zeek or Suricata",
}
_FIRST_LINES = re.compile(rb"(?:\s*+[^\n]++\n){2}")


class FileRead(NamedTuple):
    """A file, or `-` for standard input, and how much of it to read."""

    path: Path
    size: int | None = None  # Of the stored bytes, so that a file that grows meanwhile is read as it was.
    after_line: int = 0  # The records up to this line are not needed, and may be left out.
    member: str | None = None  # One of several files in an archive, or sheets in a workbook.
    stem: str = ""  # What `--file-as-entity` calls it.
    body: bytes | None = None  # The content, if the path is only its name.
    pairs: bool = False  # Whether to pair its one-way flow records. Among several files, a half may be in another.

    @property
    def name(self) -> str:
        name = "standard input" if str(self.path) == "-" else str(self.path)
        return f"{name}/{self.member}" if self.member else name

    def content(self, progress: Callable[[int], None] | None = None) -> Content:
        return Content(self.path if self.body is None else self.body, progress, self.size, self.member)

    def chunks(self) -> Iterator[bytes]:
        """Yield the content, decompressed."""
        return self.content().chunks(BLOCK_BYTES)


def requiring_records(name: str, batches: Iterable[Records]) -> Iterator[Records]:
    """Pass the batches on, and then raise an error if none had anything to score."""
    has_records = has_attributes = False
    for records in batches:
        has_records, has_attributes = True, has_attributes or bool(records.attributes)
        yield records
    if not has_records:
        raise NoDataError(f"{name}: holds no readable records")
    if not has_attributes:
        raise NoDataError(f"{name}: has no column of numbers to score")


def read_file(
    file: FileRead,
    settings: ReadSettings,
    report: Reporter,
    block_bytes: int = BLOCK_BYTES,
    progress: Callable[[int], None] | None = None,
    *,
    is_numbered: bool = False,
    can_sort: bool = True,
) -> Iterator[Records]:
    """Read records with their line numbers. With `is_numbered`, those that are put in another order get a ROW."""
    content = file.content(progress)
    with naming(file.name):
        start, chunks = _peek(content.chunks(block_bytes), content.is_pipe)
        if not start.removeprefix(codecs.BOM_UTF8).strip():
            return
        origin = Origin(file.name, start, settings, report, stem=file.stem, can_sort=can_sort and not content.is_pipe)
        if start.startswith(parquet.MAGIC):
            batches = parquet.read(origin, file.path if file.body is None else file.body, content, chunks, progress)
        else:
            if not content.is_pipe:
                origin.preview = file._replace(size=None).chunks
            batches = _read_text(origin, chunks, file if is_numbered else None)
        after_line = file.after_line if is_numbered else None
        batches = in_order(origin, batches, after_line)
        if file.pairs and not content.is_pipe:
            batches = paired(batches, after_line, lambda: origin.after_sorting is None)
        for records in batches:
            yield replace(records, live=content.is_pipe)


def in_order(origin: Origin, batches: Iterator[Records], after_line: int | None = None) -> Iterator[Records]:
    """Sort the records by time if their table asks for that. With a line, keep those after it and number them."""
    first = list(islice(batches, 1))
    if not origin.after_sorting:
        yield from chain(first, batches)
        return
    unread = (
        replace(each, table=each.table.filter(pl.col(LINE) > (after_line or 0))) for each in chain(first, batches)
    )
    ordered = (each for records in sorted_by_time(unread) for each in origin.after_sorting(records))
    yield from ordered if after_line is None else numbered(ordered, after_line)


def _read_text(origin: Origin, chunks: Iterator[bytes], file: FileRead | None) -> Iterator[Records]:
    _refuse_binary(start := origin.start)
    if b"\r" in start and b"\n" not in start:  # As Excel for the Mac saves CSV.
        origin.start, chunks = start.replace(b"\r", b"\n"), (chunk.replace(b"\r", b"\n") for chunk in chunks)
    reader, line = Reader(origin), 1
    for data in map(held_whole, [chunks]) if reader.format.whole else reader.format.cut(chunks):
        if file and reader.format.reorders:
            batches: Iterable[Records] = _read_reordered(reader, data, line, file.after_line)
        else:
            batches = reader.read_numbered(data, line)
        line += occurrences(data, "\n")
        yield from batches


def _read_reordered(reader: Reader, data: bytes, line: int, after_line: int) -> list[Records]:
    """Read the lines after a given one, in a format that puts them in another order."""
    data, line = lines_after(data, line, after_line)
    return list(numbered(reader.read(data, line) if data.strip() else (), line - 1))


def _peek(chunks: Iterator[bytes], is_pipe: bool) -> tuple[bytes, Iterator[bytes]]:
    """Return the head, and all the content. The head has a header and a row, and from a slow pipe no more."""
    data = b""
    try:
        for chunk in chunks:
            data += chunk
            if len(data) > 2 * MAX_LINE_BYTES or _is_enough(data, is_pipe):
                break
    except UserError as error:
        if not _FIRST_LINES.match(data):
            raise
        chunks = _failing(error)
    lines = _FIRST_LINES.match(data)
    return data[: max(HEAD_BYTES, lines.end() if lines else len(data))], chain(iter([data]), chunks)


def _is_enough(data: bytes, is_pipe: bool) -> bool:
    if len(data) >= HEAD_BYTES:
        return _FIRST_LINES.match(data) is not None
    last = data[: data.rfind(b"\n") + 1].rstrip().rpartition(b"\n")[2]
    is_row = re.search(rb"(^|[,;|\s])[-+\"]*\d", last) and not last.startswith(b"#") and _FIRST_LINES.match(data)
    return is_pipe and bool(is_row or (last.startswith(b"{") and last.endswith(b"}")))


def _failing(error: UserError) -> Iterator[bytes]:
    """Put off a failure until what came before it has been read."""
    yield b""
    raise error


def _refuse_binary(start: bytes) -> None:
    for magic, kind in _OTHER_FILES.items():
        if start.startswith(magic):
            raise NoDataError(f"this is {kind}")
    sample = start[:1024]
    # A run of zeros counts once, since a power cut leaves one in a log.
    if sample[0] == 0 or len(re.findall(rb"\x00+|[\x01-\x08\x0e-\x1a]", sample)) > max(2, len(sample) / 50):
        raise NoDataError("this is a binary file, in no known format")
