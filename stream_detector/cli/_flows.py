"""Reading flows for `train` and `classify`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from stream_detector.cli._reading import read_with_progress, report
from stream_detector.core.records import Records, Reject
from stream_detector.feeds.flows.history import FlowHistory
from stream_detector.feeds.table import TABLE
from stream_detector.formats.notes import Note, NoteKind
from stream_detector.settings.alerts import NetworkSettings
from stream_detector.settings.reading import ReadSettings


def read_flows(
    files: Sequence[Path], reading: ReadSettings, network: NetworkSettings, label: str | None
) -> Iterator[Records]:
    """Read flows and add their history. The label column stays as it is spelt, even if it holds numbers."""

    def tell(news: Reject | Note) -> None:
        match news:
            case Note(kind=NoteKind.ROLES):  # It says what the detector would score, not the classifier.
                pass
            case Note(kind=NoteKind.NO_SUCH_COLUMN) if news.column == label:  # Unlabelled flows are no mistake.
                pass
            case _:
                report(news)

    reading = replace(reading, feed=reading.feed or TABLE)  # No column of a plain table is a sensor's.
    reading = replace(reading, ignore=(*reading.ignore, label)) if label else reading
    history = FlowHistory(network.home_network)
    yield from filter(len, map(history.enrich, read_with_progress(files, reading, tell)))
