"""`stream-detector classify`."""

from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from stream_detector.cli._mutes import parse_rule
from stream_detector.cli._options import with_settings
from stream_detector.cli._terminal import say, tally
from stream_detector.core.errors import UserError
from stream_detector.settings.alerts import MuteSettings, NetworkSettings
from stream_detector.settings.reading import ReadSettings

if TYPE_CHECKING:
    import polars as pl

    from stream_detector.core.stage import Alert

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("classify")
@click.argument("files", nargs=-1, required=True, type=click.Path(allow_dash=True, path_type=Path), metavar="FILE...")
@click.option("--model", type=_FILE, required=True, help="A file that `train` wrote.")
@click.option("-o", "--output", type=_FILE, help="A .csv, .jsonl or .parquet file.  [default: CSV on standard output]")
@click.option("--incidents", type=_FILE, help="A file for the model's alerts, as one JSON object a line.")
@with_settings(reading=ReadSettings, network=NetworkSettings, muting=MuteSettings)
def command(
    files: tuple[Path, ...],
    model: Path,
    output: Path | None,
    incidents: Path | None,
    reading: ReadSettings,
    network: NetworkSettings,
    muting: MuteSettings,
) -> None:
    """Name the class of every flow in some files.

    The verdict is benign, attack, or suspicious for a flow that fits no known attack and no benign pattern. Where the
    files have labels, each class's precision and recall go to standard error.
    """
    import polars as pl

    from stream_detector.alerts.mutes import Mutes
    from stream_detector.cli._flows import read_flows
    from stream_detector.core.output import atomic_file, open_output
    from stream_detector.core.stage import Task
    from stream_detector.feeds.flows.classifying import ModelFit, with_behaviours
    from stream_detector.feeds.flows.model_alerts import MISMATCH_REASON, ModelAlerter
    from stream_detector.gasvm.model import Classifier
    from stream_detector.gasvm.report import class_lines, confusions, evaluate
    from stream_detector.gasvm.reservoir import classes_in

    classifier, row, pairs = Classifier.open(model), 0, confusions([], [])
    verdicts = Counter[str]()
    classes, label_column = classifier.model.classes, classifier.model.label_column
    if output and incidents and output.resolve() == incidents.resolve():
        raise UserError(f"{output} cannot hold both the results and the alerts")
    mutes, fit, misfits, named = Mutes(), ModelFit(), 0, 0
    for rule in muting.mute:
        mutes.add(parse_rule(rule, lambda: classes))
    alerter = ModelAlerter(Task(), mutes)
    with ExitStack() as stack:
        write = stack.enter_context(open_output(output, inputs=(*files, model)))
        events = stack.enter_context(atomic_file(incidents, inputs=(*files, model))) if incidents else None
        for records in read_flows(files, reading, network, label_column):
            table, results = records.table, fit.classify(classifier, records.table)
            if events:
                events.writelines(_lines(alerter.process(records, results, classifier.version)))
            results = with_behaviours(classifier, table, results)
            rows = pl.int_range(row, row + len(table), eager=True).alias("row")
            write(
                pl.DataFrame(
                    [rows, *results["predicted", "verdict", "confidence"], *_identity(table), results["judged_by"]]
                )
            )
            named += int(((results["judged_by"] == "behaviour") & (results["verdict"] == "attack")).sum())
            misfits += int(results["misfit"].sum())
            row += len(table)
            verdicts.update(dict(results["verdict"].value_counts().iter_rows()))
            label = label_column if label_column in table.columns else records.class_column
            if label:
                actual = _as_spelt(classes_in(table[label]), classes)
                pairs = pl.concat([pairs, confusions(actual, results["predicted"])])
        if events:
            events.writelines(_lines(alerter.pause()))
    say(tally("flows", verdicts))
    if named and incidents:
        say(f"{named:,} flows are attacks by their behaviour alone. `detect --incidents` has their alerts.")
    if misfits:
        say(f"The model does not fit {misfits:,} of these flows: {MISMATCH_REASON}")
    if len(pairs):
        for line in class_lines({"": evaluate(pairs)}):
            say(line)


def _lines(alerts: Iterable["Alert"]) -> list[bytes]:
    return [msgspec.json.encode(alert.message()) + b"\n" for alert in alerts]


def _identity(table: "pl.DataFrame") -> list["pl.Series"]:
    """Give the columns that tell which flow it is. With no addresses, a port tells nothing."""
    from stream_detector.core.records import ENTITY, TIME

    names = [ENTITY, TIME, "flow_id", "source_port", "destination", "destination_port"] if ENTITY in table else [TIME]
    return [table[name] for name in names if name in table]


def _as_spelt(labels: "pl.Series", classes: tuple[str, ...]) -> "pl.Series":
    """Spell a file's classes as the model does, so that Benign matches benign."""
    known = {name.casefold(): name for name in classes}
    others = set(labels.drop_nulls()) - set(classes)
    return labels.replace({name: known.get(name.casefold(), name) for name in others})
