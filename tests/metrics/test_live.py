"""One run of a sensor pipeline and a flow pipeline, watched by real Prometheus. The last tests break things."""

import json
import math
import re
import subprocess
import time
import uuid
from collections import Counter
from contextlib import ExitStack
from types import SimpleNamespace

import polars as pl
import pytest

from producers.simulated_stations import SimulatedStations
from stream_detector.core.metrics.catalogue import METRICS
from stream_detector.metrics.intake import ProducerMeter
from stream_detector.metrics.publishing import PRODUCER, publish
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.metrics import MetricsSettings
from tests.kafka_support import flags, put, read_json, running, wait_for
from tests.metrics import watching
from tests.metrics.watching import DASHBOARDS, answers, get, metrics_url, needs_prometheus, panels, scrape, total
from tests.notifier.servers import webhook
from tests.support import run_command

pytestmark = needs_prometheus

DAYS, FLOWS = 20, 20_000
READINGS = DAYS * 24 * 12
BROKEN = "Heron Key"


def readings():
    """A clean feed, but for one barometer that reads 40 hPa low for the last 12 hours, and seven missing values."""
    table = pl.concat(batch.table for batch in SimulatedStations(fault_rate=0).batches(DAYS))
    row = pl.int_range(pl.len())
    faulty = (pl.col("entity") == BROKEN) & (row >= READINGS - 12 * 12)
    return table.with_columns(
        pressure=pl.col("pressure") - 40 * faulty, dew_point=pl.when(~row.is_between(100, 106)).then("dew_point")
    )


def produce(cluster, *arguments):
    result = run_command("produce", *arguments, *flags(cluster))
    assert result.returncode == 0, result.stderr


def status(pipeline, *options):
    result = run_command("status", *flags(pipeline.cluster), *options)
    assert result.returncode == 0, result.stderr
    return result.stdout if "--text" in options else json.loads(result.stdout)


def child(pipeline, stage):
    return next(each for each in pipeline.up.children() if stage in each.cmdline())


@pytest.fixture(scope="module")
def live(broker, tmp_path_factory):
    def start(name, *options):
        cluster = ClusterSettings(broker.address, f"{name}-{uuid.uuid4().hex[:8]}")
        return SimpleNamespace(cluster=cluster, up=stack.enter_context(running("up", *flags(cluster), *options)))

    def query(expression):
        reply = get(f"{server}/api/v1/query", query=expression).json()
        assert reply["status"] == "success", (expression, reply)
        return reply["data"]["result"]

    def seen(expression, pipeline):
        wait_for(lambda: query(expression.replace("$", f'pipeline="{pipeline.cluster.pipeline}"')))

    folder = tmp_path_factory.mktemp("live")
    with ExitStack() as stack:
        (destinations := folder / "destinations").write_text(stack.enter_context(webhook()).url)
        sensors = start("sensors", "--groups=1")
        flows = start("flows", "--groups=1", "--generations=0", "--notify-file", destinations)
        sensors.url, flows.url = metrics_url(sensors.up), metrics_url(flows.up)
        server, manager = stack.enter_context(watching.prometheus(folder, [sensors.url, flows.url]))
        service = ProducerMeter({"ndbc": lambda: (time.time(), time.time() - 600, 0)})
        stack.enter_context(publish(service, sensors.cluster, MetricsSettings(), PRODUCER, None, guest=True))
        produce(flows.cluster, "--labelled", "simulate:flows:12000")

        seen('stream_detector_ready{$, stage="up"} == 1', sensors)
        readings().write_csv(folder / "readings.csv")
        put(sensors.cluster, "records", [b"{broken"])
        produce(sensors.cluster, folder / "readings.csv")
        seen("stream_detector_model_info{$}", flows)
        with running("produce", f"simulate:flows:{FLOWS}", "--rate=5000", *flags(flows.cluster)) as producer:
            wait_for(lambda: total(scrape(flows.url), "records_total", stage="producer") or producer.poll() is not None)
            assert producer.poll() is None, "`up` never showed the producer's metrics"
            assert producer.wait(60) == 0
        seen(f'stream_detector_records_total{{$, stage="reducer"}} == {READINGS}', sensors)
        seen("stream_detector_incident_severity{$} == 3", sensors)
        seen(f'stream_detector_records_total{{$, stage="reducer"}} == {FLOWS}', flows)
        seen(f"sum(stream_detector_verdicts_total{{$}}) == {FLOWS}", flows)
        seen("stream_detector_notifications_total{$}", flows)
        yield SimpleNamespace(sensors=sensors, flows=flows, query=query, manager=manager)


def test_two_pipelines_with_default_settings_each_have_an_address_on_loopback(live):
    assert live.sensors.url != live.flows.url
    for pipeline in (live.sensors, live.flows):
        assert wait_for(lambda url=pipeline.url: answers(f"{url}/readyz"))
        assert answers(f"{pipeline.url}/healthz")
        processes = [pipeline.up, *pipeline.up.children()]
        hosts = {
            each.laddr.ip for process in processes for each in process.net_connections() if each.status == "LISTEN"
        }
        assert hosts == {"127.0.0.1"}


@pytest.mark.parametrize("name", DASHBOARDS)
def test_every_query_has_data_with_the_labels_that_its_panel_uses(live, name):
    pipeline = live.flows if name == "intrusions" else live.sensors
    values = {"pipeline": pipeline.cluster.pipeline, "station": BROKEN, "attribute": "pressure"}

    def ask(query):
        spans = {"__rate_interval": "5m", "__range": "1h"}
        rows = live.query(re.sub(r"\$(\w+)", lambda match: (values | spans)[match[1]], query))
        return [row["metric"] for row in rows if math.isfinite(float(row["value"][1]))]

    variables = DASHBOARDS[name]["templating"]["list"]
    assert [each["name"] for each in variables if each["type"] != "query"] == ["datasource", "console"]
    for variable in (each for each in variables if each["type"] == "query"):
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        assert values[label] in {row[label] for row in ask(selector)}
    for panel in panels(DASHBOARDS[name]):
        columns = {
            field
            for step in panel.get("transformations", ())
            for field in step["options"].get("renameByName", ())
            if not field.startswith("Value")
        }
        for target in panel["targets"]:
            rows = ask(target["expr"])
            assert rows, (panel["title"], target["expr"])
            assert panel["type"] != "stat" or len(rows) == 1
            wanted = columns or set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
            # Grafana joins a table's queries on all their labels, so there must be no others.
            assert all(set(row) == wanted if columns else set(row) >= wanted for row in rows), panel["title"]


def test_the_fault_and_the_attacks_reach_alertmanager_and_nothing_else_fires(live):
    def received():
        alerts = get(f"{live.manager}/api/v2/alerts").json()
        return alerts if len({alert["labels"]["alertname"] for alert in alerts}) > 1 else None

    alerts = wait_for(received)
    assert {alert["labels"]["alertname"] for alert in alerts} == {"SensorIncident", "Attack"}
    (incident,) = (alert["labels"] for alert in alerts if alert["labels"]["alertname"] == "SensorIncident")
    assert (incident["station"], incident["attribute"]) == (BROKEN, "pressure")
    attacks = [alert for alert in read_json(live.flows.cluster, "alerts") if alert["event"]["severity"] > 70]
    named = {alert["labels"].get("source") for alert in alerts}
    assert named & {alert["source"]["address"] for alert in attacks}
    assert all(alert["receivers"] == [{"name": "pager"}] for alert in alerts)


def test_counts_agree_with_the_topics(live):
    samples = scrape(live.sensors.url)
    for label, count in Counter(row["label"] for row in read_json(live.sensors.cluster, "labels")).items():
        assert total(samples, "labels_total", label=label) == count
    assert total(samples, "labels_total") == total(samples, "records_total", stage="ingest") == READINGS
    assert (total(samples, "rejects_total"), total(samples, "missing_values_total")) == (1, 7)
    last = readings().filter(entity=BROKEN).row(-1, named=True)
    assert total(samples, "station_reading", station=BROKEN, attribute="pressure") == last["pressure"]
    assert total(samples, "station_latitude_degrees", station=BROKEN) == last["latitude"]

    floods = {
        alert["event"]["id"]: alert["stream_detector"]["count"] for alert in read_json(live.flows.cluster, "alerts")
    }
    samples = scrape(live.flows.url)
    assert total(samples, "ids_alerts_total") == len(floods)
    assert total(samples, "ids_flows_total") == sum(floods.values())


def test_promtool_accepts_the_metrics_and_each_is_seen(live):
    names = set()
    for pipeline in (live.sensors, live.flows):
        text = get(f"{pipeline.url}/metrics").text
        check = subprocess.run(["promtool", "check", "metrics"], input=text, text=True, capture_output=True)
        assert check.returncode == 0, check.stderr
        assert pipeline.cluster.servers not in text
        names |= set(re.findall(r"# TYPE (\S+)", text))
    assert names == set(METRICS)


def test_the_log_is_json_off_a_terminal(live):
    lines = [json.loads(line) for line in live.flows.up.said().splitlines()]
    assert any(line["stage"] == "trainer" and "Publishing model" in line["message"] for line in lines)


def test_status_names_the_station_and_the_host(live):
    text = status(live.sensors, "--text")
    assert re.search(rf"critical +{BROKEN} +pressure", text)
    assert "Warm-up: done" in text
    summary = status(live.flows)
    assert summary["well"]
    assert sum(summary["labels"].values()) == FLOWS
    assert summary["alerts"][0]["severity"] == "high"
    assert summary["model"]["features"]
    assert summary["alerts"][0]["source"] in status(live.flows, "--text", "--from", live.flows.url)


def test_status_tells_when_the_model_cannot_read_the_flows(live, tmp_path):
    pipeline, table, model = live.flows, tmp_path / "table.csv", tmp_path / "foreign.model"
    table.write_text("size,label\n" + "".join(f"{n * n},{'benign' if n < 20 else 'odd'}\n" for n in range(40)))
    assert run_command("train", table, "--generations=0", "-o", model).returncode == 0
    assert run_command("models", "publish", model, "--new-format", *flags(pipeline.cluster)).returncode == 0
    wait_for(lambda: total(scrape(pipeline.url), "model_mask", feature="size"))
    produce(pipeline.cluster, f"simulate:flows:{FLOWS + 10}")
    wait_for(lambda: total(scrape(pipeline.url), "rejecting"))
    summary = status(pipeline)
    assert [row["stage"] for row in summary["stages"] if row["state"] == "rejecting"] == ["classifier"]
    assert not summary["well"]


def test_a_killed_reducer_counts_nothing_again_and_knows_its_open_incidents(live):
    url, before = live.sensors.url, scrape(live.sensors.url)
    child(live.sensors, "reducer").kill()
    wait_for(lambda: total(scrape(url), "restarts_total", child="reducer"))
    wait_for(lambda: answers(f"{url}/readyz") and total(scrape(url), "open_incidents"))
    after = scrape(url)
    for name in ("open_incidents", "incident_severity", "station_state", "warming"):
        assert total(after, name) == total(before, name)
    assert total(after, "labels_total") == total(after, "incidents_total") == 0


@pytest.mark.long
def test_a_frozen_mapper_shows_as_a_stall_and_a_stopped_pipeline_as_down(live):
    pipeline, mapper = live.sensors, child(live.sensors, "mapper")
    mapper.suspend()
    try:
        for _ in range(2):  # The reducer takes one batch, and the next waits behind it.
            put(pipeline.cluster, "records", [readings().tail(1).write_ndjson().encode()])
            samples = scrape(pipeline.url)
        assert total(samples, "ready", stage="mapper") == 0
        wait_for(lambda: total(scrape(pipeline.url), "stalled_seconds", stage="reducer") > 1)
    finally:
        mapper.resume()
    pipeline.up.terminate()
    pipeline.up.wait(60)
    put(pipeline.cluster, "records", [{"x": 1}] * 5)
    ingest = wait_for(lambda: (row := status(pipeline)["stages"][0])["state"] == "down" and row)
    assert ingest["lag"] >= 5
    assert "NOT well" in status(pipeline, "--text")
