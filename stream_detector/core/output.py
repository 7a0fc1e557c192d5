"""Writing results: files that appear whole or not at all, and tables in which text stays text."""

import io
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO

import polars as pl
import polars.selectors as cs
from polars.io.plugins import register_io_source

from stream_detector.core.errors import UserError
from stream_detector.core.packed import as_json, slots_of

Write = Callable[[pl.DataFrame], None]

_ISO_8601 = "%Y-%m-%dT%H:%M:%S%.fZ"
_CONTROL = r"[\p{Cc}\u202a-\u202e\u2066-\u2069]"  # With those that reverse the direction of text.
_FORMULA = r"^\s*[-+=@]"
_HARMLESS = r"^\s*(?:-+|[-+][\d.,]+(?:[eE][-+]?\d+)?)\s*$"
_INNER_FORMULA = r'(;[\s"]*)([=@]|[-+][^;]*[(|])'  # Where the semicolon is the separator, this starts a cell.
_LISTED = 8
_PART_BYTES = 16 * 2**20
_COPY_BYTES = 2**20


@contextmanager
def open_output(path: Path | None, inputs: Iterable[Path | str] = ()) -> Iterator[Write]:
    """Write tables, whose columns may differ, as one: to a file of its suffix's kind, or as CSV to standard output."""
    if path is None or str(path) == "-":
        yield _live_csv(sys.stdout.buffer)
        return
    writers = {".csv": _csv, ".jsonl": _json_lines, ".parquet": _parquet}
    if path.suffix.lower() not in writers:
        raise UserError(f"{path}: the output's name must end in .csv, .jsonl or .parquet")
    with atomic_file(path, inputs) as file, writers[path.suffix.lower()](file, path.parent) as write:
        yield write


@contextmanager
def atomic_file(path: Path, inputs: Iterable[Path | str] = ()) -> Iterator[IO[bytes]]:
    """Open a file that replaces the path only once the block has ended without an error."""
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not a regular file")
    for each in inputs:
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(0) if str(each) == "-" else Path(each).stat()):
                raise UserError(f"{path} is also an input; choose another output")
            if Path(each).is_dir() and path.resolve().is_relative_to(Path(each).resolve()):
                raise UserError(f"{path} is in a folder that is an input; choose another output")
    target = path.resolve()
    partial = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.partial")
    try:
        file = partial.open("x+b", buffering=_COPY_BYTES)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error
    try:
        with file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except UserError as error:
        raise UserError(f"{error}; {path} was not written") from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _csv(file: IO[bytes], folder: Path) -> Iterator[Write]:
    names: dict[str, None] = {}
    starts: dict[int, int] = {}  # Where the rows of each width begin.

    def write(table: pl.DataFrame) -> None:
        names.update(dict.fromkeys(table.columns))
        if not starts:
            file.write(_header(names))
        starts.setdefault(len(names), file.tell())
        _write_rows(file, table, list(names))

    yield write
    if len(starts) > 1:
        with tempfile.TemporaryFile(dir=folder) as narrow:
            file.seek(0)
            shutil.copyfileobj(file, narrow)
            ends = [*list(starts.values())[1:], file.tell()]
            file.seek(0)
            file.write(_header(names))
            for (width, start), end in zip(starts.items(), ends, strict=True):
                narrow.seek(start)
                while data := narrow.read(min(_COPY_BYTES, end - narrow.tell())):
                    file.write(data.replace(b"\n", b"," * (len(names) - width) + b"\n"))  # No cell holds a line break.


def _live_csv(file: IO[bytes]) -> Write:
    names: list[str] = []
    seen: set[str] = set()

    def write(table: pl.DataFrame) -> None:
        if not names:
            names.extend(table.columns)
            file.write(_header(names))
        elif late := [name for name in table.columns if name not in seen]:
            shown = ascii(late[:_LISTED])[1:-1] + f" and {len(late) - _LISTED:,} more" * (len(late) > _LISTED)
            logging.warning("%s came after the header was printed; use -o FILE to get every column", shown)
        seen.update(table.columns)
        rows = io.BytesIO()  # Written by Python, a closed pipe is the BrokenPipeError that commands expect.
        _write_rows(rows, table, names)
        file.write(rows.getbuffer())
        file.flush()

    return write


def _header(names: Iterable[str]) -> bytes:
    cells = _inert(pl.Series(list(names), dtype=pl.String))
    return cells.to_frame().transpose().write_csv(include_header=False).encode() if len(cells) else b""


def _write_rows(file: IO[bytes], table: pl.DataFrame, names: list[str]) -> None:
    columns, blank = dict(zip(table.columns, table, strict=True)), pl.repeat(None, len(table), eager=True)
    cells = [_cell(columns[name]) if name in columns else blank.alias(name) for name in names]
    pl.DataFrame(cells).write_csv(file, include_header=False, datetime_format=_ISO_8601)


def _cell(column: pl.Series) -> pl.Series:
    if isinstance(kind := column.dtype, pl.Datetime):
        return column.cast(pl.Datetime("us"))  # UTC all the same, and faster to write.
    return _inert(column.cast(pl.String)) if isinstance(kind, pl.String | pl.Categorical | pl.Enum) else column


def _inert(text: pl.Series) -> pl.Series:
    """Keep text from being a formula to a spreadsheet or a command to a terminal."""
    if not text.str.contains(f"{_FORMULA}|{_INNER_FORMULA}|{_CONTROL}").any():
        return text
    cell = pl.first().str.replace_all(r"[\t\r\n]+", " ").str.replace_all(_CONTROL, "\N{REPLACEMENT CHARACTER}")
    cell = cell.str.replace_all(_INNER_FORMULA, "${1}'${2}")
    is_formula = cell.str.contains(_FORMULA) & ~cell.str.contains(_HARMLESS)
    return text.to_frame().select(pl.when(is_formula).then("'" + cell).otherwise(cell).alias(text.name)).to_series()


@contextmanager
def _json_lines(file: IO[bytes], _: Path) -> Iterator[Write]:
    """Write JSON Lines. A packed table's rows get only their own attributes."""

    def write(table: pl.DataFrame) -> None:
        table = table.with_columns(cs.datetime().dt.to_string(_ISO_8601))
        if slots_of(table):
            as_json(table).to_frame().write_csv(file, include_header=False, quote_style="never")
        else:
            table.write_ndjson(file)

    yield write


@contextmanager
def _parquet(file: IO[bytes], folder: Path) -> Iterator[Write]:
    """Write Parquet. Its one schema is known only at the end, so the parts wait on disk."""
    waiting: list[pl.DataFrame] = []
    parts: list[Path] = []
    size, shape = 0.0, pl.DataFrame()

    def spill() -> None:
        nonlocal size
        parts.append(Path(scratch, str(len(parts))))
        pl.concat(waiting, how="diagonal_relaxed").write_ipc_stream(parts[-1], compression="lz4")
        waiting.clear()
        size = 0

    def write(table: pl.DataFrame) -> None:
        nonlocal shape, size
        shape = pl.concat([shape, table.clear()], how="diagonal_relaxed")
        waiting.append(table)
        size += table.estimated_size()
        if size > _PART_BYTES:
            spill()

    def read(*_: object) -> Iterator[pl.DataFrame]:
        for table in chain((pl.read_ipc_stream(part.read_bytes()) for part in parts), waiting):
            yield pl.concat([shape, table], how="diagonal_relaxed")

    with tempfile.TemporaryDirectory(prefix=".parts", dir=folder) as scratch:
        yield write
        register_io_source(read, schema=shape.schema).sink_parquet(file)
