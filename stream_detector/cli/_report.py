"""Joins a run of `detect` to its report."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from consumers.judging import Judgement
from stream_detector.bus.driver import Driver
from stream_detector.cli._reading import read_with_progress, report
from stream_detector.core.output import atomic_file
from stream_detector.core.records import Records, Reject
from stream_detector.core.stage import Alert
from stream_detector.feeds.flows import FLOWS
from stream_detector.fnrof.detector import Detector, DetectorState
from stream_detector.formats.notes import Note
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.reading import ReadSettings
from stream_detector.web.writer import Report


class Reporter:
    def __init__(self, page: IO[bytes], scratch: IO[bytes], files: Sequence[Path]) -> None:
        self._page, self._files, self._report = page, files, Report(scratch, files)

    def read(self, reading: ReadSettings) -> Iterator[Records]:
        def tell(news: Reject | Note) -> None:
            self._report.rejected += isinstance(news, Reject)
            report(news)

        return read_with_progress(self._files, reading, tell)

    def witness(self, records: Records, judgement: Judgement) -> None:
        self._report.journal.add(records, *judgement)

    def hear(self, alert: Alert) -> None:
        if self._report.journal.feed != FLOWS:
            self._report.incidents.add(alert.message())

    def write(self, driver: Driver, settings: DetectorSettings) -> None:
        """The driver has one group of subsets, so its ingest and its mapper together are a whole detector."""
        ingest, mapper, reducer = (stage.snapshot() for _, stage in driver.tasks)
        for incidents in reducer.incidents.open.values():
            for incident in incidents.values():  # It may have grown since its last event.
                self._report.incidents.add(incident.message("update", 0, incident.last_time, None))
        detector = Detector(settings)
        detector.restore(DetectorState(ingest.screen, mapper.counter))
        self._page.write(self._report.page(detector))


@contextmanager
def reporting(path: Path, files: Sequence[Path]) -> Iterator[Reporter]:
    # The scratch file lies beside the page, since the system's temporary folder may be held in memory.
    with atomic_file(path, files) as page, tempfile.TemporaryFile(dir=path.resolve().parent) as scratch:
        yield Reporter(page, scratch, files)
