"""Makes the broker's folder that the upgrade test starts from: `python -m tests.stored.make_broker --help`."""

import itertools
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click
import numpy as np
import polars as pl

from producers.simulated_stations import SimulatedStations
from producers.simulated_traffic import traffic_episode
from stream_detector.bus.broker import free_port
from stream_detector.bus.layout import Layout
from stream_detector.bus.recovery import CheckpointCopy, Snapshot
from stream_detector.bus.store import from_store
from stream_detector.core import codec
from stream_detector.settings.cluster import ClusterSettings
from tests.faults.verifier import wait_until_caught_up
from tests.kafka_support import flags, read_messages, wait_for
from tests.traffic import KNOWN, as_zeek, traffic

STAGES = {
    "sensors": ("ingest", "mapper", "reducer"),
    "table": ("ingest", "mapper", "reducer"),
    "flows": ("ingest", "mapper", "reducer", "classifier"),
}
ENDINGS = ("stopped", "killed")
FAULTY, MUTED, UNMUTED = "Alder Point", "Basalt Flats", "Cedar Ridge"
WORKER = "worker"


def sensors():
    """Four stations. One is faulty across the upgrade, and two more are after it."""
    table = pl.concat(batch.table for batch in SimulatedStations(4, fault_rate=0).batches(30))
    hour, entity = pl.int_range(pl.len()) // 4, pl.col("entity")
    faulty = (entity == FAULTY) & hour.is_between(596, 611)
    faulty |= entity.is_in([MUTED, UNMUTED]) & hour.is_between(640, 647)
    return table.with_columns(pl.col("pressure") + 60 * faulty), [4 * n for n in (590, 593, 597, 602, 604, 606, 608)]


def table():
    """Three columns, of which one is faulty across the upgrade."""
    values = np.random.default_rng(0).normal(size=(1500, 3))
    values[1010:1040, 1] += 40
    return pl.DataFrame(values.round(2), list("abc")), [1000, 1005, 1012, 1020, 1024, 1028, 1032]


def flows():
    """Office traffic, with a port scan across the upgrade."""
    episodes = [traffic_episode(number, seed=1, attacks=KNOWN[:1] if number == 2 else ()) for number in range(4)]
    log = pl.concat(map(as_zeek, episodes)).filter((pl.col("label") != "benign") | (pl.int_range(pl.len()) % 4 == 0))
    scan = (log["label"] != "benign").arg_true()
    return log.drop("label"), [scan[0] - 50, *(scan[len(scan) * n // 10] for n in range(1, 7))]


def write_inputs(folder):
    """Cut each feed into eight files. The last is for after the upgrade."""
    for feed in sensors, table, flows:
        rows, cuts = feed()
        for number, (start, end) in enumerate(itertools.pairwise([0, *cuts, len(rows)])):
            rows[start:end].write_ndjson(folder / f"{feed.__name__}-{number}.jsonl")


class Release:
    """Runs the commands of another checkout."""

    def __init__(self, checkout, stack):
        self._environment, self._stack = os.environ | {"PYTHONPATH": str(checkout)}, stack

    def start(self, *arguments):
        command = [sys.executable, "-P", "-m", "stream_detector", *map(str, arguments)]
        process = self._stack.enter_context(subprocess.Popen(command, env=self._environment))
        self._stack.callback(process.terminate)
        return process

    def run(self, *arguments):
        assert self.start(*arguments).wait() == 0


def run_pipeline(release, cluster, feed, ending, inputs, model):
    given = [*flags(cluster), "--retention-days=36500", "--no-metrics"]
    files, workers = (inputs / f"{feed}-{number}.jsonl" for number in range(7)), {}

    def start():
        for stage in STAGES[feed]:
            workers[stage] = release.start("run", stage, *given, f"--name={WORKER}", "--label-normal")

    def send():
        release.run("produce", next(files), *given, "--probe=probe")
        for stage in workers:
            wait_until_caught_up(Layout(cluster, groups=4), stage, 240)

    def end(number, *stages):
        for stage in workers.keys() & stages:
            workers[stage].send_signal(number)
            workers.pop(stage).wait()

    start()
    if feed == "flows":
        release.run("models", "publish", model, *flags(cluster))
    send()
    end(signal.SIGTERM, *workers)
    start()
    send()
    if feed == "sensors":
        release.run("mute", f"--entity={MUTED}", "--until=2200-01-01", *flags(cluster))
    send()
    send()
    for stages in ("reducer", "classifier"), ("mapper",), ("ingest",):
        if ending == "killed":
            end(signal.SIGKILL, *stages)
        send()
    end(signal.SIGTERM, *workers)
    assert stages_with_replay(cluster) == (set(STAGES[feed]) if ending == "killed" else set())


def stages_with_replay(cluster):
    """Name the stages whose checkpoint is ahead of their snapshot."""
    stored = from_store(SimpleNamespace(key=m.key(), value=m.value()) for m in read_messages(cluster, "snapshots"))
    return {
        name.partition("/")[0]
        for name, data in stored.items()
        if (copy := stored.get(f"checkpoint/{name}"))
        and codec.decode(copy, CheckpointCopy).progress.messages > codec.decode(data, Snapshot[Any]).messages
    }


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


@click.command()
@click.argument("checkout", type=click.Path(exists=True, path_type=Path))
@click.argument("inputs", type=click.Path(path_type=Path))
@click.argument("archive", type=click.Path(path_type=Path))
def main(checkout, inputs, archive):
    """Run small pipelines with the release in CHECKOUT, and pack the broker's folder and the inputs into ARCHIVE.

    INPUTS is a new folder. Its path goes into the sources' positions, so give one that says nothing of your machine.
    """
    inputs.mkdir()
    write_inputs(inputs)
    with tempfile.TemporaryDirectory() as name:
        scratch, port = Path(name), free_port()
        with ExitStack() as stack:
            release = Release(checkout.absolute(), stack)
            release.start("broker", f"--port={port}", f"--data-dir={scratch}")
            as_zeek(traffic()).write_ndjson(scratch / "labelled.jsonl")
            model = scratch / "traffic.model"
            release.run("train", scratch / "labelled.jsonl", "--generations=0", "-o", model)
            wait_for((scratch / "node-0" / "topics" / "__cluster_metadata-0").exists)
            for feed, ending in itertools.product(STAGES, ENDINGS):
                cluster = ClusterSettings(f"127.0.0.1:{port}", f"{feed}-{ending}")
                run_pipeline(release, cluster, feed, ending, inputs, model)
        with tarfile.open(archive, "x:xz", preset=9) as tar:
            tar.add(scratch / "node-0" / "topics", "node-0/topics", filter=anonymous)
            tar.add(inputs, "inputs", filter=anonymous)


if __name__ == "__main__":
    main()
