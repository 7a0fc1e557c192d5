"""Parquet files, a batch of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import polars as pl

from stream_detector.core.records import Records
from stream_detector.formats.base import Origin
from stream_detector.formats.content import Content, held_whole
from stream_detector.formats.frames import batch_rows, read_frames

MAGIC = b"PAR1"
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
    total = frame.select(pl.len()).collect().item()

    def batches() -> Iterator[pl.DataFrame]:
        done = 0
        for batch in _batches(frame, total):
            yield batch
            if progress:
                progress(unread * (done + len(batch)) // total - unread * done // total)
            done += len(batch)

    return read_frames(origin, batches())


def _batches(frame: pl.LazyFrame, total: int) -> Iterator[pl.DataFrame]:
    """Read by slices, since polars' own streaming reads far ahead."""
    rows = batch_rows(len(frame.collect_schema()))
    for start in range(0, total, rows * _BATCHES_A_READ):
        yield from frame.slice(start, rows * _BATCHES_A_READ).collect().iter_slices(rows)


def _starts_plain(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC
