"""Places for records that are read in another order than their lines."""

from collections.abc import Iterable, Iterator

import polars as pl
from msgspec.structs import replace

from stream_detector.core.records import Records
from stream_detector.formats.base import LINE, ROW


def numbered(batches: Iterable[Records], after_line: int) -> Iterator[Records]:
    """Number records as they come, since their lines are out of order."""
    done = 0
    for records in batches:
        rows = pl.int_range(done + 1, done + len(records) + 1, dtype=pl.Int32).alias(ROW)
        yield replace(records, table=records.table.with_columns(pl.lit(after_line, pl.Int64).alias(LINE), rows))
        done += len(records)
