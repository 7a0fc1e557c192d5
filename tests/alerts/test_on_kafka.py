import json

import polars as pl

from producers.simulated_stations import SimulatedStations
from tests.kafka_support import flags, read_json, running
from tests.support import run_command


def test_a_pipeline_raises_the_incidents_of_detect_less_those_muted(cluster, tmp_path):
    path, incidents = tmp_path / "stations.csv", tmp_path / "incidents.jsonl"
    table = pl.concat(batch.table for batch in SimulatedStations(fault_rate=0.2).batches(30))
    table.filter((pl.col("entity") != "Egret Bay") | (pl.col("time").dt.day() < 25)).write_csv(path)
    assert run_command("detect", path, "-o", tmp_path / "out.csv", "--incidents", incidents).returncode == 0
    events = [json.loads(line) for line in incidents.read_text().splitlines()]
    expected = [event for event in events if event["entity"] != "Heron Key"]
    assert len(expected) < len(events)
    assert {event["type"] for event in expected} == {"outliers", "silence"}
    with running("up", *flags(cluster)):
        read_json(cluster, "alerts")
        for command in (["mute", "--entity", "Heron Key", "--until", "2100-01-01"], ["produce", path]):
            done = run_command(*command, *flags(cluster))
            assert done.returncode == 0, done.stderr
        assert read_json(cluster, "alerts", len(expected)) == expected
