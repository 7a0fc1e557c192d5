"""`stream-detector console`."""

import logging
import os
import socket
import threading
from functools import partial
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from stream_detector.cli._companions import console_socket, url_of
from stream_detector.cli._options import with_settings
from stream_detector.cli._service import until_stopped
from stream_detector.core.errors import UserError
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.console import ConsoleSettings, HistorySettings, LinkSettings

if TYPE_CHECKING:
    from stream_detector.history.follower import Keeper
    from stream_detector.web.server import Pipeline

_NICENESS = 10  # For storing readings: detection comes first.


@click.command("console")
@click.option("--socket", "descriptor", type=int, hidden=True, help="A listening socket that `up` holds.")
@click.option("--log-format", envvar="STREAM_DETECTOR_LOG_FORMAT", default="auto", hidden=True)
@with_settings(console=ConsoleSettings, link=LinkSettings, history=HistorySettings, cluster=ClusterSettings)
def command(
    descriptor: int | None,
    log_format: str,
    console: ConsoleSettings,
    link: LinkSettings,
    history: HistorySettings,
    cluster: ClusterSettings,
) -> None:
    """Serve a pipeline's live page, until Ctrl-C.

    It shows what is wrong now, with charts and buttons, and keeps the history. `up` runs it by itself. Off loopback,
    visitors must give the token that is in STREAM_DETECTOR_CONSOLE_TOKEN.
    """
    listener = console_socket(console) if descriptor is None else socket.socket(fileno=descriptor)
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    with until_stopped(log_format, pipeline=cluster.pipeline, stage="console"):
        import uvicorn

        from stream_detector.web.server import application

        names = dict.fromkeys([cluster.pipeline, *console.also_show])
        if history.history_file and len(names) > 1:
            raise UserError("each pipeline has a history of its own, so --history-file cannot go with --also-show")
        clusters = [cluster, *(replace(cluster, pipeline=name, input_topic=None) for name in list(names)[1:])]
        pipelines = [_watch(each, history) for each in clusters]
        if descriptor is None:
            logging.getLogger(__name__).info("The console is at %s", link.console_url or url_of(listener))
        app = application(pipelines, console, link.console_url)
        config = uvicorn.Config(app, log_config=None, ws="none", lifespan="off", timeout_graceful_shutdown=2)
        uvicorn.Server(config).run([listener])


def _watch(cluster: ClusterSettings, history: HistorySettings) -> "Pipeline":
    """Begin to keep a pipeline's history."""
    from stream_detector.cli._health import HealthWatch
    from stream_detector.cli._requests import perform
    from stream_detector.history.database import history_path, opened
    from stream_detector.history.follower import CHARTS, FINDINGS, Keeper
    from stream_detector.web.server import Pipeline

    path = history_path(cluster, history)
    with opened(path):
        pass  # So that a file which cannot be used is refused now.
    keepers = [Keeper(cluster, path, history, topics) for topics in (FINDINGS, CHARTS)]
    for keeper, niceness in zip(keepers, (0, _NICENESS), strict=True):
        threading.Thread(target=_keep, args=[keeper, niceness], daemon=True).start()
    return Pipeline(cluster.pipeline, path, HealthWatch(cluster, keepers).parts, partial(perform, cluster, history))


def _keep(keeper: "Keeper", niceness: int) -> None:
    try:
        os.nice(niceness)  # On Linux, of this thread alone.
        keeper.run()
    except Exception:  # A page that no longer changes would say that all is well.
        logging.getLogger(__name__).exception("The history has failed")
        os._exit(1)
