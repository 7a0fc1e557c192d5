"""The meters, fed by the real stages in one process."""

import itertools

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from consumers.specs import stage_specs
from producers.simulated_stations import SimulatedStations
from stream_detector.bus.client import Partition
from stream_detector.bus.driver import Driver
from stream_detector.bus.observer import Work
from stream_detector.core.metrics.cardinality import OTHER, CardinalityLimit, label
from stream_detector.core.metrics.samples import Counters
from stream_detector.core.records import Attribute, Pause, Records, Tick
from stream_detector.core.stage import Alert, Lane, Output, Task, Topic
from stream_detector.feeds.flows.metrics import FlowMetrics
from stream_detector.feeds.flows.record import flow_records
from stream_detector.feeds.incidents import station_metrics as stations
from stream_detector.feeds.table import TABLE
from stream_detector.metrics import missing, worker
from stream_detector.metrics.stages import meter_of
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings
from tests.feeds.test_behaviours import MIXED
from tests.metrics.watching import total
from tests.sensor_feeds import merged


class Metered:
    """The detection stages, each of which commits after every frame."""

    def __init__(self, alerts=None):
        specs = stage_specs(DetectorSettings(), ReadSettings(), PipelineSettings(groups=1), alerts)
        self.readers = {topic: name for name, spec in specs.items() for topic in spec.reads}
        self.stages = {name: spec.build(Task()) for name, spec in specs.items()}
        self.meters = {name: meter_of(name) for name in specs}
        for name, meter in self.meters.items():
            meter.assigned([Task()])
            meter.restored(Task(), self.stages[name], 0, None)

    def send(self, frame):
        waiting = [Output(Lane(Topic.RECORDS), frame)]
        for lane, payload in waiting:
            if name := self.readers.get(lane.topic):
                stage, clock = self.stages[name], isinstance(payload, Tick) and name == "ingest"
                outputs = list(stage.tick(frame.time) if clock else stage.process(payload))
                self.meters[name].committed(Work(Task(), self.stages[name], outputs))
                self.meters[name].polled({}, {})
                waiting += outputs

    def samples(self):
        return [sample for meter in self.meters.values() for sample in meter.samples()]


@pytest.fixture(autouse=True)
def always_read_gauges(monkeypatch):
    monkeypatch.setattr(worker, "_GAUGE_SECONDS", (0, 0))


def test_a_flood_of_new_names_is_bounded_and_a_station_in_trouble_still_shows(monkeypatch):
    monkeypatch.setattr(stations, "MOST_STATIONS", 20)
    monkeypatch.setattr(stations, "_TURNOVER", 10)
    pipeline, feed, ever = Metered(AlertSettings(max_entities=1000)), SimulatedStations(fault_rate=0), set()
    for day in range(16):
        records = feed.day(day)
        strangers = records.table.with_columns(entity=pl.format("{}-{}", pl.lit(day), pl.int_range(pl.len())))
        broken = (pl.col("entity") == "Heron Key") & (day == 15)
        pipeline.send(replace(records, table=strangers))
        pipeline.send(replace(records, table=records.table.with_columns(pl.col("pressure") - 40 * broken)))
        samples = pipeline.samples()
        shown = {sample.labels["station"] for sample in samples if sample.name.endswith("station_state")}
        assert len(shown) <= 20
        ever |= shown
    assert len(ever) <= 30
    assert total(samples, "station_state", station="Heron Key") == 3
    assert total(samples, "station_reading", station="Heron Key", attribute="pressure") > 900
    assert total(samples, "unlisted_stations") == 1000 - 20
    assert total(samples, "evicted_entities_total") == 16 * 288 + 12 - 1000


WHOLE, LACKING = {"a": 1, "b": 2}, {"a": 1, "b": None}
LONG = [{"a": 1}, {"a": 1}, {"b": 1}, {"b": 1}]


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([WHOLE, WHOLE, LACKING, {"a": 1}, {"a": None}], {"a": 1, "b": 3}),
        ([{"test": 1}, WHOLE | {"stray": 1}, WHOLE, WHOLE, LACKING], {"a": 0, "b": 1}),
        ([{"entity": "x"} | WHOLE, {"entity": "y"} | LACKING] * 3, {"a": 0, "b": 0}),
        ([*LONG, *LONG, {"b": None}], {"a": 0, "b": 0, OTHER: 1}),
        ([WHOLE, {"b": 1, "c": 1}] * 2 + [{"c": 1}], {"a": 0, "b": 1, "c": 0}),
        ([dict.fromkeys("abcde", 1)] * 2 + [{"a": 1}], {"a": 0, "b": 1, "c": 1, OTHER: 2}),
    ],
    ids=["null or absent", "stray", "mixed fleet", "long table", "two kinds of message", "many names"],
)
def test_a_value_is_missing_where_its_entitys_like_records_had_it(monkeypatch, rows, expected, size):
    monkeypatch.setattr(missing, "MOST_ATTRIBUTES", 3)
    counters = Counters()
    meter = missing.MissingValues(counters)
    for start in range(0, len(rows), size):
        table = pl.DataFrame(rows[start : start + size])
        meter.count(Records(TABLE, table, tuple(Attribute(name) for name in table.columns if name != "entity")))
    assert {each.labels["attribute"]: each.value for each in counters.samples()} == expected


def test_a_silent_station_shows_and_gauges_leave_with_their_shard():
    pipeline, records = Metered(), merged(*SimulatedStations(fault_rate=0).batches(2))
    for hour, ((time,), table) in enumerate(records.table.group_by("time", maintain_order=True)):
        pipeline.send(Tick(time))
        reporting = table.filter(pl.col("entity") != "Egret Bay") if hour > 24 else table
        pipeline.send(replace(records, table=reporting, live=True))
    samples = pipeline.samples()
    assert total(samples, "open_incidents", type="silence") == 1
    assert total(samples, "station_state", station="Egret Bay") == 4
    meter = pipeline.meters["reducer"]
    meter.assigned([Task(shard=1)])
    meter.polled({}, {})
    assert not meter.ready
    assert not [each for each in meter.samples() if "station" in each.labels or "shard" in each.labels]
    assert total(meter.samples(), "incidents_total", type="silence") == 1


def test_a_stall_needs_waiting_messages_and_no_progress(monkeypatch):
    now, meter, lane = [0], worker.WorkerMeter(), Partition("records", 0)
    monkeypatch.setattr(worker.time, "monotonic", lambda: now[0])
    for time, position, end, stalled in (0, 5, 5, 0), (100, 5, 9, 0), (130, 5, 9, 30), (140, 6, 9, 0):
        now[0] = time
        meter.polled({lane: position}, {lane: end})
        assert total(meter.samples(), "stalled_seconds") == stalled
    assert meter.alive
    now[0] = 1140
    assert (total(meter.samples(), "stalled_seconds"), meter.alive) == (1000, False)


def test_a_failure_in_metrics_is_logged_once_and_stops_nothing(caplog):
    meter = meter_of("reducer")
    for _ in range(3):
        meter.committed(Work(Task(), None, [Output(Lane(Topic.ALERTS), Alert(""))]))
    assert (total(meter.samples(), "commits_total"), len(caplog.records)) == (3, 1)


def test_odd_places_and_nameless_stations_are_taken_in_their_stride(caplog):
    pipeline = Metered()
    for records in SimulatedStations(2).batches(3):
        entity = pl.when(pl.col("entity") == "Alder Point").then(pl.lit('a"\n' * 99))
        pipeline.send(replace(records, table=records.table.with_columns(entity=entity, latitude=pl.lit("north"))))
    samples = pipeline.samples()
    assert {each.labels["station"][:6] for each in samples if "station" in each.labels} == {"(feed)", "a__a__"}
    assert not [each for each in samples if "latitude" in each.name]
    assert not caplog.records


def test_turnover_is_limited_and_half_of_it_is_kept_for_urgent_keys():
    now, keys = [0], itertools.count()
    limit = CardinalityLimit(3, turnover=10, clock=lambda: now[0])
    assert sum(limit.admit(next(keys)) for _ in range(100)) == 3 + 5
    assert sum(limit.admit(next(keys), urgent=True) for _ in range(100)) == 5
    now[0] = 360
    assert sum(limit.admit(next(keys), urgent=True) for _ in range(100)) == 1


@given(st.text(st.characters() | st.sampled_from('"\\\n\ud800'), max_size=300), st.text(min_size=1))
def test_a_label_is_short_plain_and_its_own(text, more):
    shown = label(text)
    assert len(shown) <= 80
    assert shown.isprintable()
    assert not set(shown) & set('"\\')
    assert shown != label(text + more)


@pytest.mark.parametrize("accident", ["gauges are read before each commit", "each commit is another worker's"])
def test_each_flow_of_an_alert_is_counted_once(accident):
    specs = stage_specs(DetectorSettings(), ReadSettings(), PipelineSettings(groups=1), None)
    driver, counters, counts = Driver(specs.values(), 1), Counters(), {}
    metrics = FlowMetrics(counters)
    for frame in [*map(flow_records, MIXED.iter_slices(50)), Pause()]:
        alerts = [payload for _, payload in driver.send(frame) if isinstance(payload, Alert)]
        if accident.startswith("gauges"):
            list(metrics.gauges({0: driver.tasks[-1][1].alerter.snapshot()}))
        else:
            metrics = FlowMetrics(counters)
        for alert in alerts:
            metrics.count_alert(alert)
            counts[alert.id] = alert.story.count
    assert total(list(counters.samples()), "ids_flows_total") == sum(counts.values()) > 100
