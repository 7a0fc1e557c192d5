"""Pipelines that an earlier release ran carry on under this one, from the broker's own folder."""

import os
import tarfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, get_type_hints

import pytest

from stream_detector.bus.broker import free_port, local_cluster
from stream_detector.cli._stages import StageSettings
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.pipeline import PipelineSettings
from tests.bus.toys import working
from tests.faults.verifier import wait_until_caught_up
from tests.kafka_support import flags, read_json, wait_for
from tests.stored.make_broker import ENDINGS, FAULTY, MUTED, STAGES, UNMUTED, WORKER, stages_with_replay
from tests.support import run_command

pytestmark = pytest.mark.kafka


class Upgrade(NamedTuple):
    feed: str
    records: int
    old_labels: list[dict]
    new_labels: list[dict]
    old_alerts: list[dict]
    new_alerts: list[dict]
    losses: list[str | None]
    rejects: list[dict]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The stored broker's address, and the folder of the inputs."""
    folder, mirror = tmp_path_factory.mktemp("stored"), os.environ.get("STREAM_DETECTOR_MAVEN_REPOSITORY")
    with tarfile.open(Path(__file__).with_name("broker-1") / "broker.tar.xz") as tar:
        tar.extractall(folder)
    with local_cluster(folder, [free_port()], repository=mirror) as (node,):
        yield node.address, folder / "inputs"
        node.kill()


@pytest.fixture(scope="module", params=[f"{feed}-{ending}" for feed in STAGES for ending in ENDINGS])
def upgrade(stored, request):
    """Start this release's workers, and send every file: those that were sent before, and the last."""
    (address, inputs), (feed, ending) = stored, request.param.split("-")
    cluster, files = ClusterSettings(address, request.param), sorted(inputs.glob(f"{feed}-*"))
    assert stages_with_replay(cluster) == (set(STAGES[feed]) if ending == "killed" else set())
    labels, alerts = read_json(cluster, "labels"), read_json(cluster, "alerts")
    defaults = {name: kind() for name, kind in get_type_hints(StageSettings).items()}
    settings = StageSettings(**defaults | {"cluster": cluster, "shape": PipelineSettings(label_normal=True)})
    layout, specs = settings.prepare(), settings.specs()
    records = sum(len(path.read_bytes().splitlines()) for path in files)
    with ExitStack() as stack:
        workers = [stack.enter_context(working(layout, specs[stage], name=WORKER)) for stage in STAGES[feed]]
        sending = run_command("produce", *files, *flags(cluster), "--probe=probe", "--no-metrics")
        assert sending.returncode == 0, sending.stderr
        read_json(cluster, "labels", records)
        for stage in STAGES[feed]:
            wait_until_caught_up(layout, stage, 120)
        wait_for(lambda: all(worker.observer.losses for worker in workers))
        for worker in workers:
            worker.stop()
    return Upgrade(
        feed,
        records,
        labels,
        read_json(cluster, "labels")[len(labels) :],
        alerts,
        read_json(cluster, "alerts")[len(alerts) :],
        [loss for worker in workers for loss in worker.observer.losses],
        read_json(cluster, "rejected"),
    )


def test_there_is_no_new_warm_up(upgrade):
    assert set(upgrade.losses) == {None}
    assert upgrade.rejects == []
    assert len(upgrade.new_labels) > 400
    assert "warming" not in {label["label"] for label in upgrade.new_labels}


def test_every_record_is_labelled_once(upgrade):
    assert [label["row"] for label in upgrade.old_labels + upgrade.new_labels] == list(range(upgrade.records))


def test_what_was_open_goes_on_under_its_id(upgrade):
    {"sensors": check_sensors, "table": check_table, "flows": check_flows}[upgrade.feed](upgrade)


def check_sensors(upgrade):
    check_incident(upgrade, FAULTY, last_faulty_row=4 * 611)
    labels = [label for label in upgrade.new_labels if label["row"] // 4 == 640]
    faulty = {label["entity"] for label in labels if label["label"] == "outlier"}
    assert faulty >= {MUTED, UNMUTED}
    assert {MUTED, UNMUTED} & {alert["entity"] for alert in upgrade.new_alerts} == {UNMUTED}


def check_table(upgrade):
    check_incident(upgrade, None, last_faulty_row=1039)


def check_incident(upgrade, entity, last_faulty_row):
    """The incident that the release left open covers the whole fault, and closes once."""
    incident = [alert for alert in upgrade.old_alerts if alert["entity"] == entity][-1]
    assert incident["event"] != "close"
    *updates, close = [alert for alert in upgrade.new_alerts if alert["id"] == incident["id"]]
    assert {alert["event"] for alert in updates} <= {"update"}
    assert (close["event"], close["outcome"], close["first_row"]) == ("close", "recovered", incident["first_row"])
    assert close["last_row"] >= last_faulty_row
    others = [alert for alert in upgrade.new_alerts if alert["entity"] == entity and alert["id"] != incident["id"]]
    assert all(alert["first_row"] > last_faulty_row for alert in others)


def check_flows(upgrade):
    """The model's alert of the scan counts on, and no second one opens."""

    def scans(alerts):
        return [
            alert for alert in alerts if (alert["rule"]["ruleset"], alert["rule"]["name"]) == ("gasvm", "port_scan")
        ]

    before, after = scans(upgrade.old_alerts), scans(upgrade.new_alerts)
    assert {alert["event"]["id"] for alert in before + after} == {before[0]["event"]["id"]}
    assert after[-1]["stream_detector"]["count"] > before[-1]["stream_detector"]["count"]
