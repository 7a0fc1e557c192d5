"""Joins a run of `detect` to its report."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from consumers.reducer import Reducer
from stream_detector.bus.driver import Driver
from stream_detector.cli._reading import read_with_progress, report
from stream_detector.core.output import atomic_file
from stream_detector.core.records import Records, Reject
from stream_detector.core.stage import Alert, Labels
from stream_detector.fnrof.detector import Detector, DetectorState
from stream_detector.formats.notes import Note
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.reading import ReadSettings
from stream_detector.web.writer import Report


class ReportWriter:
    def __init__(self, page: IO[bytes], scratch: IO[bytes], files: Sequence[Path]) -> None:
        self._page, self._files, self._report = page, files, Report(scratch, files)

    def read(self, reading: ReadSettings) -> Iterator[Records]:
        def tell(news: Reject | Note) -> None:
            self._report.rejected += isinstance(news, Reject)
            report(news)

        return read_with_progress(self._files, reading, tell)

    def add(self, payload: object) -> None:
        """Take an output of the stages."""
        if isinstance(payload, Labels):
            self._report.journal.add(payload.judgement)
        elif isinstance(payload, Alert):
            self._report.add_alert(payload)

    def write(self, driver: Driver, settings: DetectorSettings) -> None:
        """Write the page. The driver has one group of subsets, so its ingest and its mapper are a whole detector."""
        ingest, mapper, reducer = (stage for _, stage in driver.tasks)
        assert isinstance(reducer, Reducer)
        for alert in reducer.alerter.open_alerts():  # It may have grown since its last event.
            self._report.add_alert(alert)
        detector = Detector(settings)
        detector.restore(DetectorState(ingest.snapshot().preprocessor, mapper.snapshot().counter))
        self._page.write(self._report.page(detector))


@contextmanager
def reporting(path: Path, files: Sequence[Path]) -> Iterator[ReportWriter]:
    # The scratch file lies beside the page, since the system's temporary folder may be held in memory.
    with atomic_file(path, files) as page, tempfile.TemporaryFile(dir=path.resolve().parent) as scratch:
        yield ReportWriter(page, scratch, files)
