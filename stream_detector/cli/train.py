"""`stream-detector train`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from stream_detector.cli._options import with_settings
from stream_detector.cli._terminal import printable, say
from stream_detector.core.errors import UserError
from stream_detector.settings.alerts import NetworkSettings
from stream_detector.settings.reading import ReadSettings
from stream_detector.settings.training import LabelSettings, TrainingSettings

if TYPE_CHECKING:
    from stream_detector.core.records import Records
    from stream_detector.gasvm.reservoir import Reservoir

MOST_ROWS = 250_000
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("train")
@click.argument("files", nargs=-1, required=True, type=click.Path(allow_dash=True, path_type=Path), metavar="FILE...")
@click.option("-o", "--output", type=_FILE, required=True, help="The model file to write.")
@click.option("--summary", type=_FILE, help="A file for the report, as JSON.")
@with_settings(labels=LabelSettings, training=TrainingSettings, reading=ReadSettings, network=NetworkSettings)
def command(
    files: tuple[Path, ...],
    output: Path,
    summary: Path | None,
    labels: LabelSettings,
    training: TrainingSettings,
    reading: ReadSettings,
    network: NetworkSettings,
) -> None:
    """Learn to name attacks from labelled flows.

    A genetic search chooses the features for an SVM. The report compares it with an SVM on all features, on rows that
    neither has seen.
    """
    from stream_detector.core import codec
    from stream_detector.core.output import atomic_file
    from stream_detector.gasvm.model import version_of
    from stream_detector.gasvm.report import summary_lines
    from stream_detector.gasvm.reservoir import CLASS, PRIORITY
    from stream_detector.gasvm.training import train

    if summary and summary.resolve() == output.resolve():
        raise UserError(f"{output} cannot hold both the model and the summary")
    with ExitStack() as stack:  # Opened first, so that a bad path is refused before the long part.
        model_file = stack.enter_context(atomic_file(output, inputs=files))
        summary_file = stack.enter_context(atomic_file(summary, inputs=files)) if summary else None
        reservoir, found = _read(files, labels, reading, network, training.search_seed)
        rows = reservoir.rows()
        say(f"Learning from {len(rows):,} of {sum(reservoir.seen.values()):,} labelled rows")
        with _progress() as progress:
            model = train(
                rows.drop(CLASS, PRIORITY),
                rows[CLASS],
                training,
                benign=found.benign,
                weights=reservoir.weights(rows[CLASS]),
                label_column=found.label,
                progress=progress,
            )
        model_file.write(data := codec.encode(model))
        if summary_file:
            summary_file.write(msgspec.json.format(msgspec.json.encode(model.summary)) + b"\n")
    for line in summary_lines(model.summary):
        click.echo(printable(line))
    say(f"Wrote model {version_of(data)} to {output}")


def _read(
    files: Sequence[Path], given: LabelSettings, reading: ReadSettings, network: NetworkSettings, seed: int
) -> tuple["Reservoir", LabelSettings]:
    import numpy as np
    import polars as pl

    from stream_detector.cli._flows import read_flows
    from stream_detector.feeds.registry import feed_named
    from stream_detector.formats.roles import is_carried
    from stream_detector.gasvm.reservoir import PRIORITY, Reservoir, labelled_rows

    reservoir, rng, found = Reservoir(MOST_ROWS), np.random.default_rng(seed), given
    flow_features: set[tuple[str, ...]] = set()
    for records in read_flows(files, reading, network, given.label):
        label, texts = _label_column(records, given.label), list[str]()
        found = LabelSettings(label, given.benign or (records.benign_class if label == records.class_column else None))
        if feed_named(records.feed).scores_text:  # Its format has fixed the features.
            flow_features.add(tuple(sorted(attribute.name for attribute in records.attributes)))
        else:  # The detector scores no text in a plain table, but a classifier can use it.
            texts = [
                each.name for each in records.table if each.dtype == pl.String and not is_carried(each.name, reading)
            ]
        if len(flow_features) > 1:
            raise UserError("these files hold flows with different features; train a model for each format")
        rows = labelled_rows(records, label, tuple(texts))
        reservoir.add(rows.with_columns(pl.Series(PRIORITY, rng.random(len(rows)))))
    if not reservoir.seen:
        raise UserError(f"no row has a class in {found.label}")
    return reservoir, found


def _label_column(records: "Records", wanted: str | None) -> str:
    from stream_detector.formats.roles import find, is_among

    if wanted:
        return find(wanted, records.table.columns, "--label")
    plain = [name for name in records.table.columns if is_among(name, ["label", "class"])]
    if not records.class_column and len(plain) != 1:
        raise UserError("no column plainly holds the classes; name one with --label")
    return records.class_column or plain[0]


@contextmanager
def _progress() -> Iterator[Callable[[str, float], None]]:
    if not sys.stderr.isatty():
        yield lambda step, _: say(step)
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Training", total=1)
        yield lambda step, done: progress.update(task, description=step, completed=done)
