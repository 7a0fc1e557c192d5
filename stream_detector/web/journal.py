"""Judged records, set aside on disk: which of them deserve room on the page is known only at the end."""

from collections import Counter
from collections.abc import Iterator
from typing import IO

from stream_detector.core.codec import decode, encode
from stream_detector.core.records import Attribute
from stream_detector.feeds.base import Judgement
from stream_detector.feeds.readings import OUTLIER, Readings, readings_of
from stream_detector.feeds.registry import FIRST_FEED, feed_named

_LENGTH_BYTES = 8


class Journal:
    """A scratch file of judged batches. It is written once, and then read any number of times."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.feed, self.count = feed_named(FIRST_FEED), 0
        self.attributes: dict[str, Attribute] = {}  # Those that can be drawn.
        self.blame = Counter[str]()  # For each feature, the outliers in which it is at fault.

    def add(self, judgement: Judgement) -> None:
        self.feed = feed_named(judgement.records.feed)
        readings = readings_of(self.count, judgement, self.feed.presentation)
        self.attributes |= {attribute.name: attribute for attribute in readings.attributes}
        if (faults := judgement.faults) is not None:
            at_fault = faults["feature"].filter(judgement.verdicts.label[faults["record"].to_numpy()] == OUTLIER)
            self.blame.update(dict(at_fault.value_counts().sort("feature").rows()))
        data = encode(readings)
        self._file.writelines([len(data).to_bytes(_LENGTH_BYTES), data])
        self.count += len(judgement.records)

    def __iter__(self) -> Iterator[Readings]:
        self._file.seek(0)
        while length := self._file.read(_LENGTH_BYTES):
            yield decode(self._file.read(int.from_bytes(length)), Readings)
