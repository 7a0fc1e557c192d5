"""`stream-detector detect`."""

import atexit
import gc
from collections import Counter
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import click
import msgspec

from stream_detector.cli._mutes import parse_rule
from stream_detector.cli._options import with_settings
from stream_detector.cli._terminal import say, tally
from stream_detector.core.errors import UserError
from stream_detector.settings.alerts import AlertSettings, MuteSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("detect")
@click.argument("files", nargs=-1, required=True, type=click.Path(allow_dash=True, path_type=Path), metavar="FILE...")
@click.option("-o", "--output", type=_FILE, help="A .csv, .jsonl or .parquet file.  [default: CSV on standard output]")
@click.option("--incidents", type=_FILE, help="A file for the incidents' events, as one JSON object a line.")
@click.option("--report", "page", type=_FILE, help="An .html file for a page of charts that works offline.")
@with_settings(reading=ReadSettings, detector=DetectorSettings, alerts=AlertSettings, muting=MuteSettings)
def command(
    files: tuple[Path, ...],
    output: Path | None,
    incidents: Path | None,
    page: Path | None,
    reading: ReadSettings,
    detector: DetectorSettings,
    alerts: AlertSettings,
    muting: MuteSettings,
) -> None:
    """Score and label every record of some files, with no Kafka.

    Formats are recognised from content, gzipped or not; `-` is standard input. Files with times are merged in time
    order. A bad line is reported, and the rest is scored.
    """
    # Collecting among the libraries' objects, as they load and at exit, would take a quarter of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)

    from stream_detector.cli._reading import read_with_progress, report
    from stream_detector.core.output import atomic_file, open_output
    from stream_detector.core.overlap import ahead
    from stream_detector.core.records import Pause, Reject
    from stream_detector.core.stage import Alert, Labels

    _check_targets(output, incidents, page)
    mutes = [parse_rule(rule) for rule in muting.mute]
    with ExitStack() as stack:
        write = stack.enter_context(open_output(output, inputs=files))
        events = stack.enter_context(atomic_file(incidents, inputs=files)) if incidents else None
        reporter = None
        if page:
            from stream_detector.cli._report import reporting

            reporter = stack.enter_context(reporting(page, files))
        batches = stack.enter_context(ahead(reporter.read(reading) if reporter else read_with_progress(files, reading)))

        # Only now, so that reading goes on while the kernels load.
        from consumers.specs import stage_specs
        from stream_detector.bus.driver import Driver

        pipeline = PipelineSettings(groups=1, label_normal=True)
        specs = stage_specs(detector, reading, pipeline, alerts, alerting=bool(events or reporter))
        driver = Driver(specs.values(), pipeline.groups)
        labels, columns = Counter[str](), set[str]()
        for outputs in stack.enter_context(
            ahead(list(driver.send(frame)) for frame in chain(mutes, batches, [Pause()]))
        ):
            for _, payload in outputs:
                if isinstance(payload, Labels):
                    write(payload.table)
                    labels.update(dict(payload.table["label"].value_counts().iter_rows()))
                    columns.update(name.casefold() for name in payload.table.columns)
                elif isinstance(payload, Reject):
                    report(payload)
                elif isinstance(payload, Alert) and events:
                    events.write(msgspec.json.encode(payload.message()) + b"\n")
                if reporter:
                    reporter.add(payload)
        if reporter:
            reporter.write(driver, detector)
    for name in (*alerts.rises_only, *alerts.drops_only):
        if name.casefold() not in columns:
            say(f"no attribute is named {name}, so its one direction had no effect")
    say(tally("records", labels))


def _check_targets(output: Path | None, incidents: Path | None, page: Path | None) -> None:
    targets = [path.resolve() for path in (output, incidents, page) if path]
    if shared := [path for path in targets if targets.count(path) > 1]:
        raise UserError(f"{shared[0]} cannot hold both: give the results, the incidents and the report a file each")
    if page and page.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{page}: the report's name must end in .html")
