"""Sending files as `produce` does, to a list in place of a broker."""

from itertools import islice

from producers.files import Files, FilesPosition
from stream_detector.core import codec
from stream_detector.core.records import Records, Reject
from stream_detector.settings.reading import ReadSettings


class Pipeline:
    def __init__(self, positions=None):
        self.positions, self.followed, self.items, self.notes = dict(positions or {}), [], [], []

    def known(self, paths):
        return [sent for each in self.positions.values() for sent in each.sent(paths, ReadSettings())] + self.followed

    def produce(self, *paths, steps=None, repeat=False, step_rows=3, **settings):
        """Send that many steps, or all, and return the first attribute of the records."""
        known = (lambda _: []) if repeat else self.known
        files, done = Files(paths, ReadSettings(**settings), self.notes.append, known, None, step_rows), len(self.items)
        for items, position, archive in islice(files.steps(None if repeat else self.positions.get(files.name)), steps):
            for name, each in {files.name: position, **archive}.items():
                self.positions[name] = codec.decode(codec.encode(each), FilesPosition)
            self.items += items
        batches = [item for item in self.items[done:] if isinstance(item, Records)]
        return [value for records in batches for value in records.table[records.attributes[0].name]]

    @property
    def rejected(self):
        return [item.raw for item in self.items if isinstance(item, Reject)]
