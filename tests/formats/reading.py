"""Reading bytes as a user's file would be read."""

import io
import zipfile
from typing import NamedTuple

import openpyxl
import polars as pl

from stream_detector.core.records import Records, Reject
from stream_detector.core.stage import Messages
from stream_detector.formats import read_files, read_messages
from stream_detector.formats.notes import Note
from stream_detector.settings.reading import ReadSettings


class Read(NamedTuple):
    batches: list[Records]
    rejects: list[Reject]
    notes: list[str]

    @property
    def table(self):
        return pl.concat([records.table for records in self.batches], how="diagonal_relaxed")

    def attributes(self, kind):
        return {
            a.name: a for records in self.batches for a in records.attributes if records.table[a.name].dtype == kind
        }

    @property
    def scored(self):
        """The attributes that are numbers."""
        return list(self.attributes(pl.Float64))

    @property
    def states(self):
        return list(self.attributes(pl.String))

    @property
    def units(self):
        return {name: each.unit for name, each in self.attributes(pl.Float64).items()}

    @property
    def series(self):
        """The values of each entity's attributes."""
        found = {}
        for row in self.table.iter_rows(named=True):
            for name in self.scored:
                if row[name] is not None:
                    found.setdefault((row.get("entity"), name), []).append(row[name])
        return found

    @property
    def causes(self):
        return {int(reject.place.split()[-1]): reject.cause for reject in self.rejects}


def read_paths(*paths, **settings):
    said = []
    batches = list(read_files(paths, ReadSettings(**settings), said.append))
    return Read(batches, [x for x in said if isinstance(x, Reject)], [str(x) for x in said if isinstance(x, Note)])


def read_content(folder, content, **settings):
    path = folder / "input"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_paths(path, **settings)


def poll(values, **settings):
    return list(read_messages(Messages(values, [str(n) for n in range(len(values))]), ReadSettings(**settings)))


def zipped(files):
    with zipfile.ZipFile(stored := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stored.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stored := io.BytesIO())
    return stored.getvalue()
