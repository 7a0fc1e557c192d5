"""Tables whose columns have types: data frames, and the row groups of Parquet."""

from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from stream_detector.core.errors import UserError
from stream_detector.core.records import TIME, Records
from stream_detector.formats.base import LINE, LineBlock, LineReject, Origin
from stream_detector.formats.delimited import column_names
from stream_detector.formats.limits import MAX_NESTING
from stream_detector.formats.overrides import overruled
from stream_detector.formats.roles import is_carried
from stream_detector.formats.table import Known, Table

_BATCH_CELLS = 2**18


def batch_rows(width: int) -> int:
    return max(1024, _BATCH_CELLS // max(1, width))


def read_frames(origin: Origin, frames: Iterable[pl.DataFrame]) -> Iterator[Records]:
    """Read the successive parts of one table. A row's line number is its place, from 1."""
    table, done = Table(origin, Known()), 0
    for frame in frames:
        columns = [leaf for column in frame for leaf in _leaves(column)]
        names = column_names(column.name for column in columns)
        cells = [_cells(column.alias(name), origin) for name, column in zip(names, columns, strict=True)]
        block, rows = LineBlock(b""), pl.int_range(done + 1, done + len(frame) + 1, eager=True).alias(LINE)
        for records in filter(len, table.records(block, pl.DataFrame([rows, *cells]))):
            yield overruled(records, origin.settings)
        for row, cause in sorted(block.rejects.items()):
            origin.report(LineReject(f"{origin.name} row {row}", cause, repr(frame.row(row - done - 1)).encode(), row))
        done += len(frame)


def from_pandas(frame: Any) -> pl.DataFrame:
    """Convert a pandas frame, with no need of Arrow. Its index counts where it has a name or holds times."""
    frame = frame.to_frame(frame.name or "value") if frame.ndim == 1 else frame
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    named = [(level.name or "timestamp", level) for level in levels if level.name or level.dtype.kind == "M"]
    named = [(name, level) for name, level in named if name not in frame.columns]
    named += [(".".join(map(str, name)) if isinstance(name, tuple) else name, cells) for name, cells in frame.items()]
    names = column_names(str(name) for name, _ in named)
    return pl.DataFrame([_from_pandas(cells).alias(name) for name, (_, cells) in zip(names, named, strict=True)])


def to_pandas(table: pl.DataFrame) -> Any:
    """Convert a table whose times are in UTC, with no need of Arrow."""
    import pandas as pd

    frame = pd.DataFrame({column.name: column.to_numpy() for column in table})
    return frame.assign(**{TIME: frame[TIME].dt.tz_localize("UTC")}) if TIME in table else frame


def _from_pandas(cells: Any) -> pl.Series:
    if cells.dtype.kind in "Mm":
        zone = getattr(cells.dtype, "tz", None)
        times = pl.Series(cells.to_numpy(f"{cells.dtype.kind}8[us]"))
        return times.dt.replace_time_zone("UTC") if zone else times
    if cells.dtype.kind in "iuf":
        return pl.Series(cells.to_numpy(float, na_value=float("nan")) if cells.hasnans else cells.to_numpy()).fill_nan(
            None
        )
    texts = zip(cells.to_numpy(object), cells.isna(), strict=True)
    spelt = (None if is_gap else str(cell).lower() if isinstance(cell, bool) else str(cell) for cell, is_gap in texts)
    return pl.Series(list(spelt), dtype=pl.String)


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
    if isinstance(column.dtype, pl.Datetime):  # One with no zone is local time, for `--time-zone`.
        return column.cast(pl.Datetime("us")).dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + "Z" * bool(column.dtype.time_zone))
    return column.bin.encode("hex") if column.dtype == pl.Binary else column.cast(pl.String)
