"""Parquet files, a batch of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import polars as pl

from stream_detector.core.errors import UserError
from stream_detector.core.records import Records
from stream_detector.formats.base import LINE, LineBlock, LineReject, Origin
from stream_detector.formats.content import Content, held_whole
from stream_detector.formats.delimited import column_names
from stream_detector.formats.limits import MAX_NESTING
from stream_detector.formats.overrides import overruled
from stream_detector.formats.roles import is_carried
from stream_detector.formats.table import Known, Table

MAGIC = b"PAR1"
_BATCH_CELLS = 2**18
_BATCHES_A_READ = 8


def read(
    origin: Origin,
    stored: Path | bytes,
    content: Content,
    chunks: Iterable[bytes],
    progress: Callable[[int], None] | None,
) -> Iterator[Records]:
    """Read Parquet. Its index is at its end, so content that is not a plain file must be held whole."""
    if isinstance(stored, Path) and not content.is_pipe and _starts_plain(stored):
        frame, unread = pl.scan_parquet(stored.resolve(), glob=False), stored.stat().st_size - content.bytes_read
    else:
        frame, unread = pl.scan_parquet(held_whole(chunks)), 0
    table, done, total = Table(origin, Known()), 0, frame.select(pl.len()).collect().item()
    for batch in _batches(frame, total):
        columns = [leaf for column in batch for leaf in _leaves(column)]
        names = column_names(column.name for column in columns)
        cells = [_cells(column.alias(name), origin) for name, column in zip(names, columns, strict=True)]
        block, rows = LineBlock(b""), pl.int_range(done + 1, done + len(batch) + 1, eager=True).alias(LINE)
        for records in filter(len, table.records(block, pl.DataFrame([rows, *cells]))):
            yield overruled(records, origin.settings)
        for row, cause in sorted(block.rejects.items()):
            origin.report(LineReject(f"{origin.name} row {row}", cause, repr(batch.row(row - done - 1)).encode(), row))
        if progress:
            progress(unread * (done + len(batch)) // total - unread * done // total)
        done += len(batch)


def _batches(frame: pl.LazyFrame, total: int) -> Iterator[pl.DataFrame]:
    """Read by slices, since polars' own streaming reads far ahead."""
    rows = max(1024, _BATCH_CELLS // max(1, len(frame.collect_schema())))
    for start in range(0, total, rows * _BATCHES_A_READ):
        yield from frame.slice(start, rows * _BATCHES_A_READ).collect().iter_slices(rows)


def _starts_plain(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def _leaves(column: pl.Series, depth: int = 1) -> Iterator[pl.Series]:
    """Flatten nested values, under the names that they would have in JSON."""
    if depth > MAX_NESTING:
        raise UserError(f"nested more than {MAX_NESTING} deep")
    if column.dtype == pl.Struct:
        members = column.struct.unnest().get_columns()
    elif column.dtype in (pl.List, pl.Array):
        lists = column.arr.to_list() if column.dtype == pl.Array else column
        indexes = column_names(map(str, range(lists.list.len().fill_null(0).to_numpy().max())))
        members = [lists.list.get(int(index), null_on_oob=True).alias(index) for index in indexes]
    else:
        yield column
        return
    for member in members:
        yield from _leaves(member.alias(f"{column.name}.{member.name}"), depth + 1)


def _cells(column: pl.Series, origin: Origin) -> pl.Series:
    if column.dtype == pl.Duration:
        column = column.dt.total_seconds(fractional=True)
    if column.dtype.is_numeric() and not is_carried(column.name, origin.settings):
        values = column.cast(pl.Float64)
        return values.set(~values.is_finite().fill_null(True), None)
    if column.dtype == pl.Datetime:
        return column.cast(pl.Datetime("us")).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
    return column.bin.encode("hex") if column.dtype == pl.Binary else column.cast(pl.String)
