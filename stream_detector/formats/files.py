"""Reading several files as one feed, and HTTP bodies."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl
from msgspec.structs import replace

from stream_detector.core.errors import UserError
from stream_detector.core.records import INPUT_SUFFIX, Records, Reject
from stream_detector.formats.base import FILE, LINE, ROW, LineReject, Origin, Reporter
from stream_detector.formats.folders import gather
from stream_detector.formats.frames import batch_rows, read_frames
from stream_detector.formats.limits import BLOCK_BYTES, MERGE_BYTES, MERGED_AT_ONCE
from stream_detector.formats.merge import merge
from stream_detector.formats.notes import Note, NoteKind
from stream_detector.formats.one_file import FileRead, in_order, read_file, requiring_records
from stream_detector.formats.packing import unpacked
from stream_detector.formats.reader import naming, without_line_numbers
from stream_detector.formats.roles import is_among
from stream_detector.settings.reading import ReadSettings

_Progress = Callable[[int], None] | None


def read_files(
    paths: Sequence[Path | str],
    settings: ReadSettings,
    report: Reporter,
    progress: _Progress = None,
    *,
    packed: bool = False,
) -> Iterator[Records]:
    """Read files and folders, `-` being standard input. Several are merged in time order.

    `report` gets each rejected line and each note, and `progress` the size of each read. A file that cannot be read to
    its end does not stop the others: its `UserError` comes after the last record. A mixed fleet's records
    may be `packed`, if the caller allows it.
    """
    files, settings = gather(list(map(Path, paths)), settings, report)
    files = [file._replace(pairs=len(files) == 1) for file in files]

    def read(_: int, file: FileRead, tell: Reporter, block_bytes: int) -> Iterator[Records]:
        return map(
            without_line_numbers, requiring_records(file.name, read_file(file, settings, tell, block_bytes, progress))
        )

    for records in requiring_scored(_merged(files, read, report), settings):
        yield from [records] if packed else unpacked(records)


def read_numbered(
    files: Sequence[FileRead],
    settings: ReadSettings,
    report: Reporter,
    reject: Callable[[int, int, Reject], None],
    progress: _Progress = None,
    end: Callable[[int], None] = lambda _: None,
    *,
    can_sort: bool = True,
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

        batches = read_file(file, settings, route, block_bytes, progress, is_numbered=True, can_sort=can_sort)
        for records in batches if file.after_line else requiring_records(file.name, batches):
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


def read_frame(frame: pl.DataFrame, settings: ReadSettings, report: Reporter) -> Iterator[Records]:
    """Read a data frame as a file of the same columns would be read."""
    origin = Origin("the frame", b"", settings, report, stem="frame", can_sort=True)

    def batches() -> Iterator[Records]:
        with naming(origin.name):
            yield from in_order(origin, read_frames(origin, frame.iter_slices(batch_rows(frame.width))))

    return map(without_line_numbers, requiring_scored(requiring_records(origin.name, batches()), settings))


def read_bytes(name: str, body: bytes, settings: ReadSettings, report: Reporter) -> Iterator[Records]:
    """Read an HTTP body, which may hold no records."""
    return map(without_line_numbers, read_file(FileRead(Path(name), body=body), settings, report))


def _merged(
    files: Sequence[FileRead], read: Callable[[int, FileRead, Reporter, int], Iterator[Records]], report: Reporter
) -> Iterator[Records]:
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


def requiring_scored(batches: Iterable[Records], settings: ReadSettings) -> Iterator[Records]:
    """Pass the batches on, and then raise an error if a column that `--score` names was never scored."""
    unmet = list(settings.score_columns)
    for records in batches:
        names = [each.name for each in records.attributes] if unmet else []
        unmet = [name for name in unmet if not is_among(name, names) and not is_among(name + INPUT_SUFFIX, names)]
        yield records
    if unmet:
        raise UserError(f"{unmet[0]} cannot be scored, as --score says: no column of numbers has that name")
