"""`demo --live`: a broker, two pipelines on simulated feeds, and one console. Nothing is kept."""

import os
import socket
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from producers.real_time import live_stations, live_traffic
from stream_detector.bus.broker import free_port, local_cluster
from stream_detector.bus.sender import Sender, prepare_input
from stream_detector.cli._companions import COMMAND, console_socket, url_of
from stream_detector.cli._options import as_environment
from stream_detector.cli._service import until_stopped
from stream_detector.cli._stages import default_stage_settings
from stream_detector.cli._supervisor import supervise
from stream_detector.cli._terminal import say
from stream_detector.core.errors import UserError
from stream_detector.core.stage import Topic
from stream_detector.settings.cluster import ClusterSettings, TopicSettings
from stream_detector.settings.console import ConsoleSettings

_FEEDS = {"sensors": live_stations, "flows": live_traffic}
_STAGES = "ingest", "mapper", "reducer"
_END_SECONDS = 2


def run_live_demo(console: ConsoleSettings) -> None:
    mirror = os.environ.get("STREAM_DETECTOR_MAVEN_REPOSITORY")
    with (
        until_stopped("text"),
        console_socket(console) as listener,
        tempfile.TemporaryDirectory(prefix="stream-detector-demo-") as folder,
        local_cluster(Path(folder, "broker"), [free_port()], repository=mirror) as (node,),
        ExitStack() as stack,
    ):
        clusters = [ClusterSettings(node.address, name) for name in _FEEDS]
        ending = threading.Event()
        feeders = [threading.Thread(target=_feed, args=[each, ending], daemon=True) for each in clusters]
        for cluster, feeder in zip(clusters, feeders, strict=True):
            default_stage_settings(cluster).prepare(mappers=1)
            feeder.start()
            stack.callback(feeder.join, _END_SECONDS)  # While it still has a broker.
            stack.callback(ending.set)
        first, *others = _FEEDS
        # The user's own settings could lead to a cluster that is in earnest.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("STREAM_DETECTOR_")}
        environment |= as_environment(ClusterSettings(node.address, first), replace(console, also_show=tuple(others)))
        environment |= {"XDG_DATA_HOME": folder, "STREAM_DETECTOR_LOG_FORMAT": "text"}

        def check() -> None:
            if not node.running:
                raise node.failure()
            if not all(feeder.is_alive() for feeder in feeders):
                raise UserError("a simulated feed has stopped")

        print(f"The console is at {url_of(listener)}", flush=True)
        say("It shows simulated weather stations and network traffic. Ctrl-C ends it.")
        supervise(_commands(listener), environment, check, optional={"console": [listener.fileno()]})


def _commands(listener: socket.socket) -> dict[str, list[str]]:
    workers = {
        f"{name} {stage}": [*COMMAND, "run", stage, f"--pipeline={name}", "--name=demo", "--supervised"]
        for name in _FEEDS
        for stage in _STAGES
    }
    return workers | {"console": [*COMMAND, "console", f"--socket={listener.fileno()}"]}


def _feed(cluster: ClusterSettings, ending: threading.Event) -> None:
    with Sender(prepare_input(cluster, 1, TopicSettings()), Topic.RECORDS, "demo", "demo") as sender:
        sender.claim()
        for records in _FEEDS[cluster.pipeline]():
            if ending.is_set():
                return
            sender.send([records], None)
