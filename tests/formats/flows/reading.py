import polars as pl

from stream_detector.core.records import Reject
from stream_detector.formats import read_bytes
from stream_detector.settings.reading import ReadSettings


class Reading:
    """All that came of reading some lines as a file."""

    def __init__(self, *lines, ending="\n", **settings):
        body = b"".join((line if isinstance(line, bytes) else line.encode()) + ending.encode() for line in lines)
        reports = []
        batches = list(read_bytes("log", body, ReadSettings(**settings), reports.append))
        self.batches, self.records = batches, batches[-1]
        self.table = pl.concat((records.table for records in batches), how="diagonal")
        self.attributes = [attribute.name for attribute in self.records.attributes]
        self.classes = self.records.class_column and self.table[self.records.class_column].to_list()
        self.rejects = {report.place: report.cause for report in reports if isinstance(report, Reject)}
