"""A pipeline of real processes under load, each of them restarted when it dies."""

import itertools
import multiprocessing
import os
import signal
import threading
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from producers.simulated_stations import SimulatedStations
from producers.simulated_traffic import QUIET_EPISODES, START, traffic_episode
from stream_detector.bus.client import open_admin
from stream_detector.bus.layout import Layout
from stream_detector.bus.models import publish_model
from stream_detector.bus.sender import shard_of
from stream_detector.core.stage import Topic
from stream_detector.gasvm.model import Publication
from stream_detector.settings.cluster import ClusterSettings
from tests.faults import operators, reference, saboteur, verifier
from tests.kafka_support import flags, wait_for
from tests.traffic import as_zeek, model_file

SESSION_SECONDS = 3
PATIENCE = 240
STAGES = {"sensors": ("ingest", "mapper", "reducer"), "flows": ("ingest", "mapper", "reducer", "classifier", "trainer")}
_RATE = 400
_DAYS_A_UNIT = 10
_ATTACKS = ("port_scan", "password_guessing")  # Not all that the model knows, so that the trainer never replaces it.

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.faults.preload"])
_starting = threading.Lock()


class Service:
    """Runs commands in turn, each again and again until it succeeds."""

    def __init__(self, commands, log, without=None):
        self.trap = _forks.RawValue(saboteur.Trap)
        self.options = []  # Added to the command from its next start.
        self._log, self._without, self._process, self._leaving = log, without, None, False
        self._thread = threading.Thread(target=self._keep, args=[commands], daemon=True)
        self._thread.start()

    @property
    def running(self):
        return self._thread.is_alive()

    def send(self, number):
        """Return whether there was a process to take it."""
        with _starting, suppress(ProcessLookupError):
            if self._process:
                os.kill(self._process.pid, number)
                return True
        return False

    def leave(self, number=signal.SIGKILL):
        self._leaving = True
        self.send(signal.SIGCONT)
        self.send(number)
        self._thread.join(30)

    def arm(self, step, number):
        self.trap.signal, self.trap.step = number, step.encode()

    def wait_until_sprung(self):
        wait_for(lambda: not self.trap.step, PATIENCE)

    def wait_for_commit(self):
        commits = self.trap.commits
        wait_for(lambda: self.trap.commits > commits, PATIENCE)

    def _keep(self, commands):
        for command in commands:
            while self._run([*map(str, command), *self.options]):
                pass
            if self._leaving:
                return

    def _run(self, arguments):
        process = _forks.Process(target=saboteur.run, args=[arguments, self._log, self.trap, self._without])
        with _starting:
            if self._leaving:
                return 0
            process.start()
            self._process = process
        multiprocessing.connection.wait([process.sentinel])
        with _starting:
            self._process = None
            return process.exitcode


@dataclass
class Pipeline:
    cluster: ClusterSettings
    feed: str
    folder: Path
    seed: int = 0
    shards: int = 2
    groups: int = 2
    session_seconds: float = SESSION_SECONDS
    without: str | None = None
    length: int = 1  # Of a file, in units that take about six seconds to send.
    services: dict[str, Service] = field(default_factory=dict)
    hook: object = None  # The webhook of its notifier, if it has one.
    files: int = 0  # Begun so far,
    sent: int = 0  # and finished.

    def __post_init__(self):
        self.layout = Layout(self.cluster, self.shards, self.groups)
        self.log = self.folder / f"{self.cluster.pipeline}.log"
        self._last_file, self._stack = None, ExitStack()
        self._publication = Publication(model_file(), START, "") if self.feed == "flows" else None
        self._writing, self._workers = threading.Lock(), defaultdict(list)

    def add_worker(self, stage, name=None):
        shape = f"--shards={self.shards}", f"--groups={self.groups}", f"--session-timeout={self.session_seconds}"
        command = ["run", stage, *flags(self.cluster), *shape, "--label-normal", "--no-metrics"]
        self._workers[stage].append(self.start([command + ([f"--name={name}"] if name else [])]))
        return self._workers[stage][-1]

    @contextmanager
    def running(self):
        with open_admin(self.cluster) as admin:
            admin.create_topics({self.layout.name(saboteur.CHANGES): {"num_partitions": 1, "replication_factor": -1}})
        if self._publication:
            publish_model(self.cluster, self._publication)
        with self._stack:
            for stage in STAGES[self.feed]:
                # Workers with and without a name come back by different paths.
                self.services[stage] = self.add_worker(stage, None if stage == "mapper" else "steady")
            yield self

    def produce(self, files=None):
        """That many files at full speed, or else one after another at a steady rate."""
        self._last_file = files
        rate = f"--rate={0 if files else _RATE}"
        self.services["producer"] = self.start(self._shipments(rate))
        if self._publication:
            self.services["labeller"] = self.start(self._shipments(rate, "--labelled"))

    def stop_producing(self):
        with self._writing:
            self._last_file = self._last_file or self.files

    def finish(self):
        """Let everything through and stop. Give the counts of the results, and how they differ from the right ones."""
        self.stop_producing()
        for producer in filter(None, map(self.services.get, ("producer", "labeller"))):
            wait_for(lambda producer=producer: not producer.running, PATIENCE + self.files)
        for stage in STAGES[self.feed]:
            verifier.wait_until_caught_up(self.layout, stage, PATIENCE)
            if stage in ("ingest", "trainer"):  # For an end to the ticks, and for its last snapshot.
                for worker in self._workers[stage]:
                    worker.leave(signal.SIGTERM)
        operated = operators.untold(self) + operators.torn_commands(self) if self.hook else []
        self._stack.close()
        expected = reference.expected_results(self.layout, self._publication)
        differences = verifier.differences(expected, verifier.read_results(self.layout, bool(self._publication)))
        for topic in [Topic.RECORDS] + [Topic.LABELLED] * bool(self._publication):
            differences += reference.missent(self.layout, topic, map(self.file, range(self.files)))
        return verifier.count(expected), differences + operated

    def start(self, commands):
        service = Service(commands, self.log, self.without)
        self._stack.callback(service.leave)
        return service

    def shipment(self, number, path):
        probe = next(n for n in itertools.count() if shard_of(str(n), self.shards) == number % self.shards)
        return ["produce", path, *flags(self.cluster), f"--shards={self.shards}", "--no-metrics", f"--probe={probe}"]

    def _shipments(self, *options):
        for number in itertools.count():
            with self._writing:
                if self._last_file and number >= self._last_file:
                    return
                path, self.files = self.file(number), max(self.files, number + 1)
            yield [*self.shipment(number, path), *options]
            if "--labelled" not in options:
                self.sent = number + 1

    def file(self, number):
        path, units = self.folder / f"{self.feed}-{number}", range(number * self.length, (number + 1) * self.length)
        if not path.exists() and self.feed == "flows":
            episodes = (traffic_episode(QUIET_EPISODES + each, seed=self.seed, attacks=_ATTACKS) for each in units)
            pl.concat(map(as_zeek, episodes)).write_ndjson(path)
        elif not path.exists():
            stations = SimulatedStations(12 * max(self.shards // 2, 1), self.seed, clean_days=5, fault_rate=0.2)
            days = range(units.start * _DAYS_A_UNIT, units.stop * _DAYS_A_UNIT)
            pl.concat(stations.day(day).table for day in days).write_csv(path)
        return path
