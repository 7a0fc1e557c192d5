"""`stream-detector detect`."""

import atexit
import gc
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import click
import msgspec

from stream_detector.cli._options import with_settings
from stream_detector.cli._terminal import say
from stream_detector.core.errors import UserError
from stream_detector.settings.alerts import AlertSettings, MuteSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.reading import ReadSettings
from stream_detector.settings.rules import RuleSettings

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("detect")
@click.argument("files", nargs=-1, required=True, type=click.Path(allow_dash=True, path_type=Path), metavar="FILE...")
@click.option("-o", "--output", type=_FILE, help="A .csv, .jsonl or .parquet file.  [default: CSV on standard output]")
@click.option("--incidents", type=_FILE, help="A file for the incidents' events, as one JSON object a line.")
@click.option("--report", "page", type=_FILE, help="An .html file for a page of charts that works offline.")
@click.option("--explain", is_flag=True, help="Show each column's role, unit and first values, and score nothing.")
@with_settings(
    reading=ReadSettings, detector=DetectorSettings, alerts=AlertSettings, muting=MuteSettings, ruling=RuleSettings
)
def command(
    files: tuple[Path, ...],
    output: Path | None,
    incidents: Path | None,
    page: Path | None,
    explain: bool,
    reading: ReadSettings,
    detector: DetectorSettings,
    alerts: AlertSettings,
    muting: MuteSettings,
    ruling: RuleSettings,
) -> None:
    """Score and label every record of some files, with no Kafka.

    Formats are recognised from content, compressed or not. A folder stands for its files, and `-` is standard input.
    Files with times are merged in time order. A bad line is reported, and the rest is scored.
    """
    # Collecting among the libraries' objects, as they load and at exit, would take a quarter of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)

    from stream_detector.cli._detection import Detection
    from stream_detector.cli._reading import read_with_progress
    from stream_detector.core.memory import keep_freed_memory
    from stream_detector.core.output import atomic_file, open_output
    from stream_detector.core.stage import Labels
    from stream_detector.formats.packing import unpacked_table

    if explain:
        from stream_detector.cli._explain import explain_files

        explain_files(files, reading)
        return
    _check_targets(output, incidents, page)
    keep_freed_memory()
    with ExitStack() as stack:
        write = stack.enter_context(open_output(output, inputs=files))
        events = stack.enter_context(atomic_file(incidents, inputs=files)) if incidents else None
        detection = Detection(reading, detector, alerts, muting, ruling, say)
        if page:
            charts = stack.enter_context(atomic_file(page, files))
            # The scratch file lies beside the page, since the system's temporary folder may be held in memory.
            detection.keep_report(stack.enter_context(tempfile.TemporaryFile(dir=page.resolve().parent)), files)
        needs_columns = not output or output.suffix.lower() != ".jsonl"
        batches = read_with_progress(files, reading, detection.tell, packed=not page)
        results = detection.run(batches, alerting=bool(events))
        for result in stack.enter_context(closing(results)):
            if isinstance(result, Labels):
                for table in unpacked_table(result.table) if needs_columns else [result.table]:
                    write(table)
            elif events:
                events.write(msgspec.json.encode(result.message()) + b"\n")
        if page:
            charts.write(detection.page())
    say(detection.summary())


def _check_targets(output: Path | None, incidents: Path | None, page: Path | None) -> None:
    targets = [path.resolve() for path in (output, incidents, page) if path]
    if shared := [path for path in targets if targets.count(path) > 1]:
        raise UserError(f"{shared[0]} cannot hold both: give the results, the incidents and the report a file each")
    if page and page.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{page}: the report's name must end in .html")
