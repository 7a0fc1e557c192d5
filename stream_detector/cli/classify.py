"""`stream-detector classify`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_detector.cli._options import with_settings
from stream_detector.cli._terminal import say, tally
from stream_detector.settings.reading import ReadSettings

if TYPE_CHECKING:
    import polars as pl

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("classify")
@click.argument("files", nargs=-1, required=True, type=click.Path(allow_dash=True, path_type=Path), metavar="FILE...")
@click.option("--model", type=_FILE, required=True, help="A file that `train` wrote.")
@click.option("-o", "--output", type=_FILE, help="A .csv, .jsonl or .parquet file.  [default: CSV on standard output]")
@with_settings(reading=ReadSettings)
def command(files: tuple[Path, ...], model: Path, output: Path | None, reading: ReadSettings) -> None:
    """Name the class of every flow in some files.

    The verdict is benign, attack, or suspicious for a flow that fits no known attack and no benign pattern. Where the
    files have labels, each class's precision and recall go to standard error.
    """
    import polars as pl

    from stream_detector.cli._flows import read_flows
    from stream_detector.core.output import open_output
    from stream_detector.gasvm.model import Classifier
    from stream_detector.gasvm.report import class_lines, confusions, evaluate
    from stream_detector.gasvm.reservoir import classes_in

    classifier, row, pairs = Classifier.open(model), 0, confusions([], [])
    verdicts = Counter[str]()
    classes, label_column = classifier.model.classes, classifier.model.label_column
    with open_output(output, inputs=(*files, model)) as write:
        for records in read_flows(files, reading, label_column):
            table, results = records.table, classifier.classify(records.table)
            rows = pl.int_range(row, row + len(table), eager=True).alias("row")
            write(pl.DataFrame([rows, *results, *_identity(table)]))
            row += len(table)
            verdicts.update(dict(results["verdict"].value_counts().iter_rows()))
            label = label_column if label_column in table.columns else records.class_column
            if label:
                actual = _as_spelt(classes_in(table[label]), classes)
                pairs = pl.concat([pairs, confusions(actual, results["predicted"])])
    say(tally("flows", verdicts))
    if len(pairs):
        for line in class_lines({"": evaluate(pairs)}):
            say(line)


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
