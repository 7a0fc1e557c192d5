"""Reading files, standard input and HTTP bodies."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import polars as pl
from msgspec.structs import replace

from stream_detector.core.errors import UserError
from stream_detector.core.records import Records, Reject
from stream_detector.formats import parquet
from stream_detector.formats.base import FILE, LINE, ROW, LineReject, Origin, Reporter
from stream_detector.formats.content import Content, held_whole, lines_after, occurrences
from stream_detector.formats.limits import BLOCK_BYTES, HEAD_BYTES, MAX_LINE_BYTES, MERGE_BYTES, MERGED_AT_ONCE
from stream_detector.formats.merge import merge
from stream_detector.formats.notes import Note, NoteKind
from stream_detector.formats.reader import Reader, naming, without_line_numbers
from stream_detector.settings.reading import ReadSettings

_Progress = Callable[[int], None] | None
_OTHER_FILES = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "UTF-16 text; save it as UTF-8",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "a workbook or a zip archive; save it as CSV, or unpack it",
    (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "compressed, but not by gzip; decompress it first",
    (b"\xd4\xc3\xb2\xa1", b"\n\r\r\n"): "a packet capture; turn it into flows with Zeek or Suricata",
}
_FIRST_LINES = re.compile(rb"(?:\s*+[^\n]++\n){2}")


class FileRead(NamedTuple):
    """A file, or `-` for standard input, and how much of it to read."""

    path: Path
    size: int | None = None  # Of the stored bytes, so that a file that grows meanwhile is read as it was.
    after_line: int = 0  # The records up to this line are not needed, and may be left out.

    @property
    def name(self) -> str:
        return "standard input" if str(self.path) == "-" else str(self.path)

    def chunks(self) -> Iterator[bytes]:
        """Yield the content, decompressed."""
        return Content(self.path, size=self.size).chunks(BLOCK_BYTES)


def read_files(
    paths: Sequence[Path | str], settings: ReadSettings, report: Reporter, progress: _Progress = None
) -> Iterator[Records]:
    """Read files, `-` being standard input. Several are merged in time order.

    `report` gets each rejected line and each note, and `progress` the size of each read. A file that cannot be read to
    its end does not stop the others: its `UserError` comes after the last record.
    """

    def read(_: int, file: FileRead, tell: Reporter, block_bytes: int) -> Iterator[Records]:
        batches = _read(file.name, file.path, settings, tell, block_bytes, progress)
        return map(without_line_numbers, _requiring_records(file.name, batches))

    return _merged([FileRead(Path(path)) for path in paths], read, report)


def read_numbered(
    files: Sequence[FileRead],
    settings: ReadSettings,
    report: Reporter,
    reject: Callable[[int, int, Reject], None],
    progress: _Progress = None,
    end: Callable[[int], None] = lambda _: None,
) -> Iterator[Records]:
    """Read as `read_files` does, adding the columns FILE, LINE and ROW, which say where each record was.

    `reject` gets each reject after its file's index and its line, and `end` the index of each file that was read whole.
    """

    def read(index: int, file: FileRead, tell: Reporter, block_bytes: int) -> Iterator[Records]:
        def route(item: Reject | Note) -> None:
            if isinstance(item, LineReject):
                reject(index, item.line, item)
            else:
                tell(item)

        batches = _read(file.name, file.path, settings, route, block_bytes, progress, file)
        for records in batches if file.after_line else _requiring_records(file.name, batches):
            numbers = {FILE: index} if ROW in records.table else {ROW: 0, FILE: index}
            columns = [
                pl.repeat(n, len(records), dtype=pl.Int32, eager=True).alias(name) for name, n in numbers.items()
            ]
            yield replace(records, table=records.table.hstack(columns))
        end(index)

    return _merged(files, read, report)


def progress_in(table: pl.DataFrame) -> list[tuple[int, int, int]]:
    """Give the FILE, LINE and ROW of each file's last record, in a table from `read_numbered`."""
    numbers = table[FILE, LINE, ROW]
    return (numbers.tail(1) if numbers[FILE].n_unique() == 1 else numbers.unique(FILE, keep="last")).rows()


def read_bytes(name: str, body: bytes, settings: ReadSettings, report: Reporter) -> Iterator[Records]:
    """Read an HTTP body, which may hold no records."""
    return map(without_line_numbers, _read(name, body, settings, report, BLOCK_BYTES, None))


def _merged(
    files: Sequence[FileRead], read: Callable[[int, FileRead, Reporter, int], Iterator[Records]], report: Reporter
) -> Iterator[Records]:
    for path, *_ in files:
        if str(path) != "-" and (path.is_dir() or not path.exists()):
            raise UserError(f"{path}: {'is a folder; name the files in it' if path.is_dir() else 'no such file'}")
    block_bytes = min(BLOCK_BYTES, MERGE_BYTES // min(MERGED_AT_ONCE, len(files) or 1))
    failures: list[UserError] = []
    notes: set[Note] = set()

    def report_once(item: Reject | Note) -> None:
        if isinstance(item, Note):  # Files of one layout would all say the same.
            if (general := replace(item, origin=None)) in notes:
                return
            notes.add(general)
        report(item)

    def stream(index: int, file: FileRead) -> Iterator[Records]:
        try:
            yield from read(index, file, report_once, block_bytes)
        except UserError as error:
            failures.append(error)

    streams = [stream(index, file) for index, file in enumerate(files)]
    yield from streams[0] if len(streams) == 1 else merge(streams)
    if failures:
        for failure in failures[:-1]:
            report(Note(NoteKind.FAILURE, str(failure)))
        raise failures[-1]


def _requiring_records(name: str, batches: Iterable[Records]) -> Iterator[Records]:
    """Pass the batches on, and then raise an error if none had anything to score."""
    has_records = has_attributes = False
    for records in batches:
        has_records, has_attributes = True, has_attributes or bool(records.attributes)
        yield records
    if not has_records:
        raise UserError(f"{name}: holds no readable records")
    if not has_attributes:
        raise UserError(f"{name}: has no column of numbers to score")


def _read(
    name: str,
    stored: Path | bytes,
    settings: ReadSettings,
    report: Reporter,
    block_bytes: int,
    progress: _Progress,
    numbered: FileRead | None = None,
) -> Iterator[Records]:
    content = Content(stored, progress, numbered.size if numbered else None)
    with naming(name):
        start, chunks = _peek(content.chunks(block_bytes), content.is_pipe)
        if not start.removeprefix(codecs.BOM_UTF8).strip():
            return
        origin = Origin(name, start, settings, report)
        if start.startswith(parquet.MAGIC):
            batches = parquet.read(origin, stored, content, chunks, progress)
        else:
            if not content.is_pipe:
                origin.preview = lambda: Content(stored).chunks(BLOCK_BYTES)
            batches = _read_text(origin, chunks, numbered)
        for records in batches:
            yield replace(records, live=content.is_pipe)


def _read_text(origin: Origin, chunks: Iterator[bytes], numbered: FileRead | None) -> Iterator[Records]:
    _refuse_binary(start := origin.start)
    if b"\r" in start and b"\n" not in start:  # As Excel for the Mac saves CSV.
        origin.start, chunks = start.replace(b"\r", b"\n"), (chunk.replace(b"\r", b"\n") for chunk in chunks)
    reader, line = Reader(origin), 1
    for data in map(held_whole, [chunks]) if reader.format.whole else reader.format.cut(chunks):
        if numbered and reader.format.reorders:
            batches = _read_reordered(reader, data, line, numbered.after_line)
        else:
            batches = reader.read_numbered(data, line)
        line += occurrences(data, "\n")
        del data  # Many files may wait here at once.
        yield from batches


def _read_reordered(reader: Reader, data: bytes, line: int, after_line: int) -> list[Records]:
    """Read the lines after a given one, and number the records as they come, since their lines are out of order."""
    data, line = lines_after(data, line, after_line)
    batches, done = [], 0
    for records in reader.read(data, line) if data.strip() else ():
        rows = pl.int_range(done + 1, done + len(records) + 1, dtype=pl.Int32).alias(ROW)
        batches.append(replace(records, table=records.table.with_columns(pl.lit(line - 1, pl.Int64).alias(LINE), rows)))
        done += len(records)
    return batches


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
            raise UserError(f"this is {kind}")
    sample = start[:1024]
    # A run of zeros counts once, since a power cut leaves one in a log.
    if sample[0] == 0 or len(re.findall(rb"\x00+|[\x01-\x08\x0e-\x1a]", sample)) > max(2, len(sample) / 50):
        raise UserError("this is a binary file, in no known format")
