"""`stream-detector models`."""

import contextlib
from collections import deque
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_detector.cli._options import with_settings
from stream_detector.cli._terminal import printable, say
from stream_detector.core.errors import UserError
from stream_detector.settings.cluster import ClusterSettings

if TYPE_CHECKING:
    from collections.abc import Generator

    from stream_detector.gasvm.model import Classifier, Publication


@click.group("models")
def command() -> None:
    """Publish, list and roll back a pipeline's traffic models.

    Classifiers take up the latest one as it comes, with no restart.
    """


@command.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--new-format", is_flag=True, help="Accept a model of other flows than the one in force.")
@with_settings(cluster=ClusterSettings)
def publish(file: Path, new_format: bool, cluster: ClusterSettings) -> None:
    """Put a file that `train` wrote in force."""
    from stream_detector.gasvm.model import Classifier

    new = Classifier.open(file)
    if latest := deque(_history(cluster), maxlen=1):
        _, current = latest.pop()
        # A feature that was never given in training is not needed, so two models of one format may differ a little.
        if 2 * len(new.needs & current.needs) < len(new.needs) and not new_format:
            raise UserError(
                f"{file} is for flows of another format than model {current.version}, which is in force, "
                "and could not classify them. If the flows have changed too, give --new-format"
            )
    _put_in_force(cluster, new, f"published from {file.name}")


@command.command("list")
@with_settings(cluster=ClusterSettings)
def list_versions(cluster: ClusterSettings) -> None:
    """Show every version, oldest first. The last is in force."""
    lines = [
        f"{each.version}  {publication.time:%Y-%m-%d %H:%M:%SZ}  {len(each.model.classes)} classes  "
        f"{len(each.model.features)} features  {publication.note}"
        for publication, each in _history(cluster)
    ]
    if not lines:
        say(f"Pipeline {cluster.pipeline} has no model yet")
    for line in lines:
        click.echo(printable(line))


@command.command()
@click.argument("version", required=False)
@with_settings(cluster=ClusterSettings)
def rollback(version: str | None, cluster: ClusterSettings) -> None:
    """Put an earlier version in force again: by default, the one that the current model first replaced."""
    versions = [each.version for _, each in _history(cluster)]
    if version is None:
        if not versions or not (first := versions.index(versions[-1])):
            raise UserError(f"pipeline {cluster.pipeline} has no earlier model")
        version = versions[first - 1]
    if version not in versions:
        raise UserError(f"pipeline {cluster.pipeline} has no model {version}; see `stream-detector models list`")
    # Read twice, since years of models need not fit in memory.
    with contextlib.closing(_history(cluster)) as history:
        earlier = next(each for _, each in history if each.version == version)
    _put_in_force(cluster, earlier, f"rolled back from {versions[-1]}")


def _history(cluster: ClusterSettings) -> "Generator[tuple[Publication, Classifier]]":
    """Give the publications that a classifier would accept."""
    from stream_detector.bus.models import read_models
    from stream_detector.gasvm.model import Classifier, Publication

    for publication in read_models(cluster, Publication):
        with contextlib.suppress(UserError):
            yield publication, Classifier(publication.model)


def _put_in_force(cluster: ClusterSettings, classifier: "Classifier", note: str) -> None:
    from stream_detector.bus.models import publish_model
    from stream_detector.gasvm.model import Publication

    publish_model(cluster, Publication(classifier.data, datetime.now(UTC), note))
    say(f"Model {classifier.version} is in force on pipeline {cluster.pipeline}")
