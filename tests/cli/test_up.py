"""The whole pipeline on a real broker gives exactly the flagged rows of `detect`."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import numpy as np
import polars as pl
import psutil
import pytest

from producers.simulated_stations import SimulatedStations
from stream_detector.bus.broker import free_port
from stream_detector.bus.client import open_admin
from stream_detector.cli._supervisor import supervise
from stream_detector.core.errors import UserError
from stream_detector.settings.cluster import ClusterSettings
from tests.kafka_support import flags, put, read_json, running, wait_for
from tests.metrics.watching import answers, metrics_url
from tests.support import PUBLIC_DATA, needs_public_data, run_command


def filled(rows):
    return [{name: value for name, value in row.items() if value is not None and name != "shard"} for row in rows]


def flagged_by_detect(path, tmp_path):
    assert run_command("detect", path, "-o", tmp_path / "out.jsonl").returncode == 0
    rows = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    flagged = filled(row for row in rows if row["label"] in ("outlier", "boundary"))
    assert len(flagged) > 10
    return flagged


def produce(cluster, *arguments):
    result = run_command("produce", *arguments, *flags(cluster))
    assert result.returncode == 0, result.stderr


def stage(up, name):
    return next(child for child in up.children() if name in child.cmdline())


def test_stations_with_three_mappers_and_every_stage_killed(cluster, tmp_path):
    path = tmp_path / "stations.csv"
    pl.concat(batch.table for batch in SimulatedStations().batches(60)).write_csv(path)
    expected = flagged_by_detect(path, tmp_path)
    with running("up", *flags(cluster), "--mappers=3") as up:
        with running("produce", path, "--rate=3000", *flags(cluster)):
            read_json(cluster, "labels", 1)
            for victim in [stage(up, name) for name in ("ingest", "mapper", "reducer")]:
                victim.kill()
        produce(cluster, path)
        assert filled(read_json(cluster, "labels", len(expected))) == expected
        assert up.said().count("is restarting") == 3
        assert not any({"classifier", "trainer"}.intersection(child.cmdline()) for child in up.children())
    assert read_json(cluster, "rejected") == []


@pytest.mark.long
def test_json_messages_from_before_the_start_and_across_a_stop(cluster, tmp_path):
    values = np.random.default_rng(0).normal(size=(6000, 3))
    values[::97, 1] += 9
    rows = [dict(zip("abc", row, strict=True)) for row in values.round(4).tolist()]
    rows[3000:] = [row | {"late": row["a"] * 2} for row in rows[3000:]]
    path = tmp_path / "table.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    expected = flagged_by_detect(path, tmp_path)
    put(cluster, "records", [*rows[:1000], b"{broken", *rows[1000:2500]])
    with running("up", *flags(cluster)) as up:
        read_json(cluster, "labels", sum(row["row"] < 2500 for row in expected))
    assert up.returncode == 0
    put(cluster, "records", rows[2500:])
    with running("up", *flags(cluster)):
        assert filled(read_json(cluster, "labels", len(expected))) == expected
    (reject,) = read_json(cluster, "rejected")
    assert (reject["place"], reject["text"]) == (f"{cluster.pipeline}.records[0]@1000", "{broken")
    refused = run_command("run", "mapper", *flags(cluster), "--seed=5")
    assert (refused.returncode, "seed is 0 there and 5 here" in refused.stderr) == (1, True)


@pytest.mark.long
def test_the_kind_of_feed_through_a_stray_message_a_deleted_input_and_a_new_warm_up(cluster):
    def notices(count):
        causes = [reject["cause"] for reject in read_json(cluster, "rejected", count)]
        return [cause.partition(": ")[2] for cause in causes if cause.startswith("a new warm-up begins")]

    put(cluster, "records", [{"host": "laptop", "test": 1}])
    with running("up", *flags(cluster), "--label-normal", "--no-console"):
        produce(cluster, "simulate:flows:200")
        read_json(cluster, "labels", 201)
        refused = run_command("produce", "simulate:sensors:200", *flags(cluster))
        assert (refused.returncode, "is for flows, not sensors" in refused.stderr) == (1, True)
        with open_admin(cluster) as admin:
            admin.delete_topics([f"{cluster.pipeline}.records"])
        assert notices(1) == ["its input is a new topic"]
    with running("up", *flags(cluster), "--label-normal", "--no-console", "--rewarm") as up:
        wait_for(lambda: "is up" in up.said())
        produce(cluster, "simulate:sensors:200")
        assert read_json(cluster, "labels", 401)[-1]["entity"]
        stage(up, "reducer").kill()
        produce(cluster, "simulate:sensors:300")
        assert read_json(cluster, "labels", 501)[-1]["row"] == 299
        assert up.said().count("A new warm-up begins") == 1
    assert set(notices(1)[1:]) == {"the pipeline was started with --rewarm"}


@needs_public_data
@pytest.mark.parametrize("mappers", [1, 3])
def test_a_real_noaa_station(cluster, tmp_path, mappers):
    path = PUBLIC_DATA / "noaa" / "isd" / "720538-00164-2020.gz"
    expected = flagged_by_detect(path, tmp_path)
    with running("up", *flags(cluster), f"--mappers={mappers}"):
        produce(cluster, path)
        assert filled(read_json(cluster, "labels", len(expected))) == expected


@pytest.mark.kafka
def test_up_brings_its_own_broker_and_ctrl_c_leaves_nothing(tmp_path):
    port = free_port()
    cluster = ClusterSettings(f"127.0.0.1:{port}")
    with running("up", "--port", port, "--data-dir", tmp_path, "--label-normal", process_group=0) as up:
        wait_for(lambda: "is up" in up.said())
        produce(cluster, "simulate:flows:5")
        read_json(cluster, "labels", 5)
        second = run_command("up", "--bootstrap-servers", f"localhost:{port}")
        assert (second.returncode, "already up on this machine" in second.stderr) == (1, True)
        children = up.children()
        assert {os.getpgid(child.pid) for child in children} == {up.pid}
        os.killpg(up.pid, signal.SIGINT)
        assert up.wait(60) == 0
        assert len([line for line in up.said().splitlines() if "Compiling" not in line]) == 2
    assert not any(child.is_running() for child in children)


@pytest.mark.long
def test_a_killed_up_leaves_neither_workers_nor_broker(tmp_path):
    port = free_port()
    with running("up", "--port", port, "--data-dir", tmp_path) as up:
        url = metrics_url(up)
        wait_for(lambda: answers(f"{url}/readyz"))
        family = up.children(recursive=True)
        assert "java" in [member.name() for member in family]
        up.kill()
        wait_for(lambda: not any(map(lives, family)), 40)


def test_the_children_of_a_killed_supervisor_end():
    script = "from stream_detector.cli._supervisor import *; supervise({'idle': ['sleep', '60']}, {}, print)"
    with psutil.Popen([sys.executable, "-uc", script], stdout=subprocess.PIPE) as supervisor:
        supervisor.stdout.readline()
        family = supervisor.children()
        assert "sleep" in [member.name() for member in family]
        supervisor.kill()
    wait_for(lambda: not any(map(lives, family)), 10)


def lives(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def test_a_stage_that_keeps_dying_ends_the_run_with_its_error():
    commands = {"doomed": [sys.executable, "-c", "raise SystemExit('Error: no disk')"]}
    with pytest.raises(UserError, match="doomed keeps dying: no disk"):
        supervise(commands, os.environ, lambda: None)
