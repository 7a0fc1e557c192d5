"""Reading flows for `train` and `classify`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from stream_detector.cli._reading import read_with_progress, report
from stream_detector.core.records import Records, Reject
from stream_detector.feeds.flows.traffic import TrafficWindows
from stream_detector.settings.reading import ReadSettings


def read_flows(files: Sequence[Path], reading: ReadSettings, label: str | None) -> Iterator[Records]:
    """Records with their traffic windows. The label column stays as it is spelt, even if it holds numbers."""

    def tell(news: Reject | str) -> None:
        # Two notes would mislead: what the detector would score, and that a file has no labels to leave unscored.
        if isinstance(news, Reject) or not ("not scoring " in news or f"named {label}, as --ignore" in news):
            report(news)

    reading = replace(reading, ignore=(*reading.ignore, label)) if label else reading
    return map(TrafficWindows().enrich, read_with_progress(files, reading, tell))
