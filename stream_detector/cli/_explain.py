"""`detect --explain`: what would be made of each file's columns."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from stream_detector.cli._reading import report, worded
from stream_detector.cli._terminal import printable
from stream_detector.core.records import ENTITY, POSITION, TIME, Records, Reject
from stream_detector.formats.base import LINE
from stream_detector.formats.folders import gather
from stream_detector.formats.notes import Note, NoteKind
from stream_detector.formats.one_file import read_file, requiring_records
from stream_detector.settings.reading import ReadSettings

_VALUES, _VALUE_WIDTH, _REJECTS = 3, 30, 5
_ROLES = {ENTITY: "entity", TIME: "time"} | dict.fromkeys(POSITION, "position")


def explain_files(paths: Sequence[Path], settings: ReadSettings) -> None:
    """Print each file's notes, and the role, unit and first values of each column of its first records."""
    files, settings = gather(paths, settings, report)
    for file in files:
        said: list[Reject | Note] = []
        try:
            batches = requiring_records(file.name, read_file(file, settings, said.append))
            records = next(each for each in batches if each.attributes)
        finally:
            notes = [news for news in said if isinstance(news, Note)]
            rejects = [news for news in said if isinstance(news, Reject)]
            for line in [*map(worded, notes), *map(worded, rejects[:_REJECTS])]:
                print(printable(line))
        if all(note.kind is not NoteKind.ROLES for note in notes):
            print(printable(f"{file.name}: a feed of {records.feed}"))
        rows = [
            [printable(cell) for cell in row] for row in [("column", "role", "unit", "first values"), *_rows(records)]
        ]
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        for row in rows:
            print("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _rows(records: Records) -> Iterator[tuple[str, str, str, str]]:
    attributes = {each.name: each for each in records.attributes}
    for column in records.table.drop(LINE, strict=False):
        values = column.drop_nulls().head(1000).unique(maintain_order=True).head(_VALUES)
        texts = values.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ") if column.name == TIME else values.cast(pl.String)
        shown = ", ".join(texts.str.head(_VALUE_WIDTH))
        if scored := attributes.get(column.name):
            yield column.name, "scored, as an angle" if scored.circular else "scored", scored.unit, shown
        else:
            yield column.name, _ROLES.get(column.name, "carried"), "", shown
