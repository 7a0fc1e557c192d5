"""What `status` and /readyz make of stages that run, but judge nothing."""

import time
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace
from rich.console import Console

from consumers.classifier import FlowClassifier
from consumers.specs import stage_specs
from consumers.trainer import trainer_spec
from producers.simulated_stations import SimulatedStations
from producers.simulated_traffic import START
from stream_detector.bus.lag import Standing
from stream_detector.bus.observer import Work
from stream_detector.cli.status import _describe
from stream_detector.core.codec import encode
from stream_detector.core.errors import UserError
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.samples import Counters, MetricsReport
from stream_detector.core.records import Pause, Records, Reject, Tick
from stream_detector.core.stage import Lane, Messages, Output, Task, Topic
from stream_detector.feeds.flows.metrics import FlowMetrics
from stream_detector.feeds.incidents import metrics as incident_metrics
from stream_detector.gasvm.model import Publication
from stream_detector.metrics import worker
from stream_detector.metrics.health import readiness
from stream_detector.metrics.recent import Arrivals
from stream_detector.metrics.stages import meter_of
from stream_detector.metrics.status import summarise
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings
from stream_detector.settings.training import RefreshSettings, TrainingSettings
from tests.consumers.test_detection import as_records
from tests.feeds.flow_logs import HOST, log, run
from tests.feeds.test_behaviours import MIXED
from tests.feeds.test_neighbours import network
from tests.metrics.test_meters import Metered
from tests.sensor_feeds import HOUR, after, feed, merged, normal
from tests.traffic import enriched, model_file, sliced


class Watched:
    """A pipeline of one stage, which commits after every frame."""

    def __init__(self, name, stage):
        self.name, self.stage, self.meter = name, stage, meter_of(name)
        self.meter.assigned([Task()])
        self.meter.restored(Task(), stage, 0, None)

    def state_after(self, frame):
        try:
            outputs = list(self.stage.process(frame))
        except UserError as error:
            outputs = [Output(Lane(Topic.REJECTED), Reject("somewhere", str(error), encode(frame)))]
        self.meter.committed(Work(Task(), self.stage, outputs))
        self.meter.polled({}, {})
        return self.status()["stages"][0]["state"]

    def status(self):
        report = MetricsReport("p", self.name, "worker", self.meter.ready, list(self.meter.samples()))
        return summarise("p", {self.name: Standing(workers=1, lag=0, has_run=True)}, [report])


@pytest.fixture(autouse=True)
def always_look(monkeypatch):
    monkeypatch.setattr(worker, "_GAUGE_SECONDS", (0, 0))


@pytest.mark.parametrize("cure", ["flows", "model"])
def test_a_classifier_whose_model_cannot_read_the_flows_is_not_well(cure):
    pipeline, flows = Watched("classifier", FlowClassifier(Task())), sliced(enriched(), 0, 20)
    model, foreign = Publication(model_file(), START, ""), replace(flows, table=flows.table.drop("duration"))
    frames = model, flows, replace(model, model=b"damaged"), foreign, Tick(START)
    assert list(map(pipeline.state_after, frames)) == ["up", "up", "up", "rejecting", "rejecting"]
    heading, *_ = _describe(pipeline.status())
    assert "NOT well" in heading
    assert "the classifier stage rejects all that it gets" in heading
    assert pipeline.state_after(flows if cure == "flows" else model) == "up"
    assert pipeline.status()["well"]


def test_ingest_is_not_well_after_ten_rejects_in_a_row():
    spec = stage_specs(DetectorSettings(), ReadSettings(), PipelineSettings(groups=1))["ingest"]
    pipeline, bad, good = Watched("ingest", spec.build(Task())), b"{broken", b'{"x": 1}'

    def state_after(*values):
        return pipeline.state_after(Messages(list(values), ["somewhere"] * len(values)))

    assert state_after(*[bad] * 9, good, *[bad] * 11) == state_after(*[bad] * 9) == "up"
    assert state_after(bad) == pipeline.state_after(Pause()) == "rejecting"
    assert not pipeline.status()["well"]
    assert state_after(good) == "up"


def test_a_trainer_that_rejects_every_flow_is_not_up():
    pipeline = Watched("trainer", trainer_spec(TrainingSettings(), RefreshSettings()).build(Task()))
    flows, typo = sliced(enriched(), 0, 20), Messages([b"{"], [""])
    frames = typo, replace(flows, class_column=None), flows
    assert list(map(pipeline.state_after, frames)) == ["up", "rejecting", "up"]


def judged(pipeline, *frames):
    """Send frames, and give the status. /readyz must give the same reasons."""
    for frame in frames:
        pipeline.send(frame)
    for meter in pipeline.meters.values():
        meter.polled({}, {})
    reports = [
        MetricsReport("p", name, "w", each.ready, list(each.samples())) for name, each in pipeline.meters.items()
    ]
    status = summarise("p", dict.fromkeys(pipeline.meters, Standing(1, 0, True)), reports)
    assert readiness(reports) == (all(stage["state"] == "up" for stage in status["stages"]), status["reasons"])
    assert status["well"] == (not status["reasons"])
    return status


def test_a_pipeline_is_well_only_while_most_records_are_judged():
    pipeline, values = Metered(), np.random.default_rng(0).normal(size=(1000, 2))
    mostly_bad = Messages([b"{", b"{", b'{"0": 0.5, "1": 0.5}'] * 150, [""] * 450)
    steps = [
        (Pause(), "no record has been judged yet"),
        (as_records(values[:100]), "still warming up"),
        (as_records(values), ""),
        (as_records(values * np.nan), "hold no values"),
        (as_records(values), ""),
        (mostly_bad, "most were rejected"),
        (as_records(values), ""),
    ]
    for frame, reason in steps:
        assert [reason in each for each in judged(pipeline, frame)["reasons"]] == [True] * bool(reason)


def test_eviction_that_keeps_stations_from_warming_up_is_named():
    (reason,) = judged(Metered(AlertSettings(max_entities=5)), *SimulatedStations().batches(10))["reasons"]
    assert "forgotten before they have warmed up" in reason


def test_open_critical_incidents_come_first_with_their_ids():
    batches = list(SimulatedStations(fault_rate=0).batches(20))
    broken = pl.when(entity="Heron Key").then(pl.col("pressure") + 60).otherwise("pressure").alias("pressure")
    pipeline = Metered()
    status = judged(pipeline, *batches[:-1], replace(batches[-1], table=batches[-1].table.with_columns(broken)))
    (incident,) = (each for each in pipeline.stages["reducer"].alerter.open_alerts() if each.entity == "Heron Key")
    console = Console(width=80, record=True)
    console.print(*_describe(status))
    assert incident.id in console.export_text().partition("Pipeline p is")[0]


@pytest.mark.parametrize(("gap", "count", "noticed"), [(2, 50, 31), (3600, 6, 4 * 3600 + 1), (0.01, 50, 301)])
def test_a_feed_is_overdue_after_a_few_of_its_own_gaps(gap, count, noticed):
    arrivals, last = Arrivals(0), gap * count
    assert arrivals.overdue(1) == 1
    for number in range(1, count + 1):
        assert number <= 2 or not arrivals.overdue(gap * number)
        arrivals.note(gap * number)
    assert [round(arrivals.overdue(last + wait)) for wait in (noticed - 2, noticed)] == [0, noticed]


def restart(pipeline):
    for name, stage in pipeline.stages.items():
        pipeline.meters[name] = meter = meter_of(name)
        meter.assigned([Task()])
        meter.restored(Task(), stage, 0, None)


@pytest.mark.parametrize("flows", [False, True])
def test_a_restarted_pipeline_is_not_well_before_a_record_has_come(flows):
    pipeline = Metered()
    records = sliced(enriched(), 0, 2000) if flows else as_records(np.random.default_rng(0).normal(size=(1000, 2)))
    assert judged(pipeline, Tick(START), replace(records, live=flows))["well"]
    restart(pipeline)
    (reason,) = judged(pipeline, Tick(START))["reasons"]
    assert "since ingest started" in reason
    assert judged(pipeline, records)["well"]


def test_after_a_restart_hourly_stations_are_given_a_few_hours(monkeypatch):
    pipeline, records = Metered(), merged(*SimulatedStations(fault_rate=0).batches(3))
    for (hour,), table in records.table.group_by("time", maintain_order=True):
        pipeline.send(Tick(hour))
        pipeline.send(replace(records, table=table, live=True))
    restart(pipeline)
    began = time.monotonic()
    for hours, well in (3, True), (5, False):
        monkeypatch.setattr(time, "monotonic", lambda hours=hours: began + hours * 3600)
        assert judged(pipeline, Pause())["well"] == well


def test_a_note_is_shown_once_and_is_no_reject():
    values = normal(300)
    values[[200, 250]] = -9999
    status = judged(Metered(), feed(values))
    assert status["notes"] == ["-9999 is far outside the range of x, so it is taken as missing"]
    assert (status["rejects"], status["well"]) == (0, True)


def test_a_front_is_one_line_and_hides_no_fault(monkeypatch):
    def front(number, values):
        values[1200:1230] -= np.minimum(np.arange(1, 31) * 4, 20)

    monkeypatch.setattr(incident_metrics, "_MOST_OPEN", 4)
    level = normal(1207)
    level[1198:] += 50
    stations, tank = network(8, front), feed({"level": level}, every=HOUR, entity="tank")
    table = pl.concat([stations.table, tank.table], how="diagonal").filter(pl.col("time") <= after(1206 * HOUR))
    status = judged(Metered(), Records(tank.feed, table.sort("time"), stations.attributes + tank.attributes))
    console = Console(width=120, record=True)
    for part in _describe(status):
        console.print(part)
    lines = console.export_text().partition("Open incidents")[2].splitlines()
    assert status["weather"]["stations"] > 4
    assert lines[1].startswith(f"Weather at {status['weather']['stations']} stations: air_temperature, since Feb 20")
    assert [line.split()[1] for line in lines[3:]] == ["tank"]


@pytest.mark.parametrize("accident", ["restart", "backfill"])
def test_a_stopped_feed_is_not_well_until_it_is_heard_again(accident):
    pipeline, values = Metered(), np.random.default_rng(0).normal(size=(100, 2))
    ticks = (Tick(START + timedelta(seconds=second)) for second in range(1000))

    def live(seconds):
        return [frame for _ in range(seconds) for frame in (next(ticks), replace(as_records(values), live=True))]

    assert judged(pipeline, *live(20))["well"]
    judged(pipeline, *(next(ticks) for _ in range(60)))
    if accident == "restart":
        restart(pipeline)
        assert any("Last record: none since ingest started" in str(part) for part in _describe(judged(pipeline)))
    (reason,) = judged(pipeline, Pause() if accident == "restart" else as_records(values))["reasons"]
    assert "no live record has come" in reason
    assert judged(pipeline, *live(1))["well"]


def test_one_silent_shard_is_not_a_stopped_feed():
    samples = [catalogue.SILENT_SINCE.sample(since, shard) for shard, since in enumerate([1e9, 0])]
    assert not readiness([MetricsReport("p", "reducer", "worker", True, samples)]).reasons


def test_status_ranks_inside_hosts_by_their_alerts():
    attacker = MIXED.with_columns(pl.col("entity").replace(HOST, "10.1.1.6")).filter(pl.col("source_bytes") > 1e8)
    state = run(log(MIXED, attacker)).reducer.alerter.snapshot()
    samples = list(FlowMetrics(Counters()).gauges({0: state}))
    hosts = summarise("p", {}, [MetricsReport("p", "reducer", "worker", True, samples)])["hosts"]
    assert [(row["host"], row["classes"][0]) for row in hosts] == [(HOST, "port_scan"), ("10.1.1.6", "exfiltration")]


@pytest.mark.parametrize("failures", [0, 3])
def test_a_destination_that_fails_makes_a_pipeline_unwell(failures):
    report = MetricsReport("p", "notifier", "worker", True, [catalogue.NOTIFY_FAILURES.sample(failures, "1 (json)")])
    status = summarise("p", {}, [report])
    assert (status["well"], "destination 1 (json)" in str(status["reasons"])) == (not failures, bool(failures))
