"""The README's commands, run as they are written, and the links of every page."""

import json
import re
import shlex
import subprocess
from contextlib import ExitStack
from pathlib import Path

import jsonschema
import polars as pl
import pytest

from stream_detector.settings.cluster import ClusterSettings
from tests.kafka_support import put, read_json, running, wait_for
from tests.support import WITH_A_REFERENCE, run_command

ROOT = Path(__file__).parents[1]


def commands(section):
    text = (ROOT / "README.md").read_text().split(f"\n## {section}\n")[1].split("\n## ")[0]
    return [shlex.split(line, comments=True)[1:] for line in text.splitlines() if line.startswith("stream-detector ")]


def succeeds(command):
    done = run_command(*command)
    assert done.returncode == 0, done.stderr
    return done.stdout


def first_message(tail):
    with running(*tail, stdout=subprocess.PIPE) as process:
        return json.loads(process.stdout.readline())


def validate(messages, schema):
    validator = jsonschema.Draft202012Validator(json.loads((ROOT / "schemas" / schema).read_text()))
    for message in messages:
        validator.validate(message)


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


def test_on_files():
    (detect,) = commands("On files")
    succeeds(detect)
    assert pl.read_csv("labels.csv").filter(label="outlier")["reason"].str.contains(WITH_A_REFERENCE).mean() == 1
    assert '"critical"' in Path("incidents.jsonl").read_text()
    assert "Kestrel Plain" in Path("report.html").read_text()


def test_on_kafka(broker, monkeypatch):
    monkeypatch.setenv("STREAM_DETECTOR_BOOTSTRAP_SERVERS", broker.address)
    cluster, (up, produce, status, tail, live) = ClusterSettings(broker.address), commands("On Kafka")
    with running(*up):
        succeeds(produce)
        assert first_message(tail)
        assert "reducer" in succeeds(status)
        record = {"station": "weir", "time": "2026-01-22T00:00:00Z", "level": 2.5}
        put(cluster, "records", [record, b"\xff"])
        validate([record], "record.json")
        validate(read_json(cluster, "labels", at_least=1), "label.json")
        validate(read_json(cluster, "rejected", at_least=1), "rejected.json")
        with running(*live) as poller:  # The tests point NOAA's services at a closed port of their own.
            wait_for(lambda: "will try again" in poller.said())


def test_intrusion_detection(broker, monkeypatch):
    monkeypatch.setenv("STREAM_DETECTOR_BOOTSTRAP_SERVERS", broker.address)
    *on_files, up, publish, produce, tail = commands("Intrusion detection")
    with ExitStack() as stack:
        stack.enter_context(running(*(word.replace("localhost:9092", broker.address) for word in up)))
        for command in *on_files, publish, produce:
            succeeds(command)
        assert "outlier" in pl.read_csv("flows.csv")["label"]
        assert set(pl.read_csv("verdicts.csv")["predicted"]) == {"benign", "port_scan", "syn_flood", "host_sweep"}
        validate([first_message(tail)], "ids-alert.json")
        alerts = ClusterSettings(broker.address, "ids"), "alerts"
        wait_for(lambda: any(alert["rule"]["name"] == "port_scan" for alert in read_json(*alerts)))


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
