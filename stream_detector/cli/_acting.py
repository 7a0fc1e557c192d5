"""What the commands that act on a pipeline share."""

import sys
from typing import TYPE_CHECKING

import click

from stream_detector.cli._options import with_settings
from stream_detector.cli._terminal import printable, say
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.console import HistorySettings

if TYPE_CHECKING:
    from stream_detector.cli._operator import Operator

with_pipeline = with_settings(history=HistorySettings, cluster=ClusterSettings)


def operator(cluster: ClusterSettings, history: HistorySettings) -> "Operator":
    from stream_detector.cli._operator import Operator

    return Operator(cluster, history, _question)


def _question(doubt: str) -> None:
    """Ask a person. A script, which may mean an entity that is yet to report, is only warned."""
    if sys.stdin.isatty() and sys.stderr.isatty():
        click.confirm(f"Warning: {printable(doubt)}\nGo on all the same?", abort=True, err=True)
    else:
        say(f"Warning: {doubt}")
