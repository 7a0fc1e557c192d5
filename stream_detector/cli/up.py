"""`stream-detector up`."""

import dataclasses
import logging
import os
import socket
import sys
from contextlib import ExitStack
from typing import Any

import click
from msgspec.structs import replace

from stream_detector.cli._acting import operator
from stream_detector.cli._companions import COMPANION_SETTINGS, companions
from stream_detector.cli._options import as_environment, settings_file
from stream_detector.cli._service import local_broker, logs_json, until_stopped
from stream_detector.cli._stages import STAGES, StageSettings, with_stage_settings
from stream_detector.cli._supervisor import supervise
from stream_detector.settings.cluster import DEFAULT_PORT, BrokerSettings, UpSettings
from stream_detector.settings.metrics import MetricsSettings
from stream_detector.settings.rules import RuleSettings

# Stages that start only once one of these topics has been written to. Each would take a tenth of a gigabyte.
_ON_DEMAND = {"classifier": ("flows", "models"), "trainer": ("labelled",)}

_log = logging.getLogger(__name__)


@click.command("up")
@with_stage_settings(
    up=UpSettings, broker=BrokerSettings, metrics=MetricsSettings, stored=RuleSettings, **COMPANION_SETTINGS
)
def command(
    up: UpSettings, broker: BrokerSettings, metrics: MetricsSettings, stored: RuleSettings, **given: Any
) -> None:
    """Run a whole pipeline on Kafka, until Ctrl-C.

    It creates the topics, runs every stage as a child process, and restarts any that dies. Without
    --bootstrap-servers it starts the local broker too. Then feed it with `produce`, and watch it in the console,
    whose address it prints. With STREAM_DETECTOR_NOTIFY set, it tells people of alerts.
    """
    from stream_detector.bus.demand import topics_in_use
    from stream_detector.core.stage import Topic
    from stream_detector.metrics.publishing import Host, sole_up

    theirs = {name: given.pop(name) for name in COMPANION_SETTINGS}
    settings = StageSettings(**given)
    if settings.refresh.once:
        raise click.UsageError("--once is for `run trainer`")
    workers = _workers(up.mappers)
    with until_stopped(metrics.log_format, pipeline=settings.cluster.pipeline, stage="up"), ExitStack() as stack:
        others = stack.enter_context(companions(**theirs, no_console=settings.shape.no_console))
        node = None if settings.cluster.bootstrap_servers else stack.enter_context(local_broker(broker))
        if not node and broker.port != DEFAULT_PORT:
            logging.warning("--port has no effect: with bootstrap servers set, no local broker is started")
        if node:
            settings = dataclasses.replace(settings, cluster=replace(settings.cluster, bootstrap_servers=node.address))
        stack.enter_context(sole_up(settings.cluster))
        host = Host(settings.cluster, [worker for worker in workers.values() if worker[0] not in _ON_DEMAND])
        where = "" if metrics.no_metrics else f"; metrics at {stack.enter_context(host.serve(metrics))}/metrics"
        layout = settings.prepare(mappers=up.mappers)
        if file := settings_file():
            for words in operator(settings.cluster, theirs["history"]).apply_file(file, stored.rules):
                _log.info("%s", words)
        settings = dataclasses.replace(settings, worker=replace(settings.worker, rewarm=False))
        _log.info(
            "Pipeline %s is up at %s: %s in, %s and %s out%s",
            settings.cluster.pipeline,
            settings.cluster.servers,
            *map(layout.name, (Topic.RECORDS, Topic.LABELS, Topic.ALERTS)),
            where + (f"; the console is at {others.console_url}" if others.console_url else ""),
        )

        def check_broker() -> None:
            if node and not node.running:
                raise node.failure()

        used = topics_in_use(layout, [Topic(topic) for topics in _ON_DEMAND.values() for topic in topics])

        def is_wanted(title: str) -> bool:
            if not (topics := _ON_DEMAND.get(title.split()[0])):
                return True
            if wanted := any(topic in used for topic in topics):
                host.expect(*workers[title])
            return wanted

        relayed = replace(metrics, log_format="json" if logs_json(metrics.log_format) else "text")
        supervise(
            {title: _command(*worker) for title, worker in workers.items()} | others.commands,
            os.environ | settings.environment() | as_environment(relayed) | others.environment,
            check_broker,
            lambda title: host.count_restart(title.split()[0]),
            others.descriptors,
            is_wanted,
        )


def _workers(mappers: int) -> dict[str, tuple[str, str]]:
    """Give each child's stage and name, by the title that the log gives it."""
    return {
        f"{stage} {number}": (stage, f"{socket.gethostname()}-{number}")
        for stage in STAGES
        for number in range(1, 1 + (mappers if stage == "mapper" else 1))
    }


def _command(stage: str, name: str) -> list[str]:
    # -P, so that a user's own consumers.py in this folder cannot stand in for ours.
    return [sys.executable, "-P", "-m", "stream_detector", "run", stage, f"--name={name}", "--supervised"]
