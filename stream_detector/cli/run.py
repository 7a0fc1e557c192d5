"""`stream-detector run`."""

import gc
import logging
import os
import signal
import sys
from contextlib import ExitStack
from typing import Any

import click

from stream_detector.cli._service import until_stopped
from stream_detector.cli._stages import STAGES, StageSettings, with_stage_settings
from stream_detector.core.memory import keep_freed_memory
from stream_detector.settings.metrics import MetricsSettings

STOP_SECONDS = 8

_log = logging.getLogger(__name__)


@click.command("run")
@click.argument("stage", type=click.Choice(STAGES))
@click.option(
    "--name",
    envvar="STREAM_DETECTOR_WORKER_NAME",
    help="A name that no other worker of this stage has. With one, a restarted worker rejoins at once.",
)
@click.option("--supervised", is_flag=True, hidden=True, help="Leave it to `up` to serve the metrics.")
@with_stage_settings(metrics=MetricsSettings)
def command(stage: str, name: str | None, supervised: bool, metrics: MetricsSettings, **given: Any) -> None:
    """Run one worker of one stage, until Ctrl-C.

    Start as many as you like, anywhere: Kafka shares the shards and groups among them. Every worker of a pipeline
    needs the same settings.
    """
    settings = StageSettings(**given)
    if stage != "trainer":  # On a worker's batches, polars' threads cost more than they save.
        os.environ.setdefault("POLARS_MAX_THREADS", "1")
    gc.set_threshold(200_000)  # Imports and messages make many objects, and the worker collects by time.
    with until_stopped(metrics.log_format, pipeline=settings.cluster.pipeline, stage=stage), ExitStack() as stack:
        from stream_detector.bus.client import explained
        from stream_detector.bus.worker import Worker
        from stream_detector.metrics.publishing import publish
        from stream_detector.metrics.stages import meter_of

        meter, url = meter_of(stage), None
        if not metrics.no_metrics:  # First, so that probes get an answer while Kafka is awaited.
            url = stack.enter_context(publish(meter, settings.cluster, metrics, stage, name, guest=supervised))
        layout = settings.prepare(whole=False)
        worker = Worker(layout, settings.specs(layout)[stage], name, settings.worker.session_timeout)
        if url:
            worker.observer = meter
            if not supervised:
                _log.info("The %s's metrics are at %s/metrics", stage, url)

        def stop(*_: object) -> None:
            worker.stop()
            signal.alarm(STOP_SECONDS)  # Nothing is lost if the last snapshots cannot be written.

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGTERM, stop)
        sys.setswitchinterval(0.0005)  # The client's threads would wait 5 ms for the stage after each system call.
        keep_freed_memory()
        gc.freeze()
        with explained(settings.cluster):
            worker.run()
