"""Which kind of feed a shard settles on, and what outlives a change of settings or a loss of state."""

import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from polars.testing import assert_frame_equal

from consumers.classifier import FlowClassifier
from consumers.ingest import IngestDurable
from consumers.specs import stage_specs
from producers.simulated_stations import SimulatedStations
from producers.simulated_traffic import simulate_traffic
from stream_detector.bus.driver import Driver
from stream_detector.core.codec import decode, encode
from stream_detector.core.records import Mute, Reject
from stream_detector.core.stage import Alert, Labels, Messages, Remains, Task
from stream_detector.feeds.sensors import SENSORS
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings
from tests.consumers.test_detection import as_records, labels

NOW = datetime(2030, 1, 1, tzinfo=UTC)
STRAYS = Messages([b'{"host": "laptop", "test": 1}', b'{"test": 1}'], ["", ""])
TABLE = as_records(np.random.default_rng(0).normal(size=(200, 2)))


def driver(stopped=None, **alerts):
    shape = PipelineSettings(groups=1, label_normal=True)
    pipeline = Driver(stage_specs(DetectorSettings(), ReadSettings(), shape, AlertSettings(**alerts)).values(), 1)
    for (spec, old), (_, new) in zip(stopped.tasks if stopped else (), pipeline.tasks, strict=False):
        new.restore(decode(encode(old.snapshot()), spec.state_type))
    return pipeline


def sent(pipeline, kind, *frames):
    return [payload for frame in frames for _, payload in pipeline.send(frame) if isinstance(payload, kind)]


def events(pipeline, *frames):
    return [json.loads(json.dumps(alert.message())) for alert in sent(pipeline, Alert, *frames)]


def rows(records, start, end=None):
    return replace(records, table=records.table[start:end])


def whole(batches):
    batches = list(batches)
    return replace(batches[0], table=pl.concat(batch.table for batch in batches))


def stations(days, **options):
    return whole(SimulatedStations(**options).batches(days))


@pytest.mark.parametrize("records", [rows(whole(simulate_traffic(400)), 0, 400), stations(4)], ids=["flows", "sensors"])
@settings(max_examples=4)
@given(st.lists(st.integers(0, 127), max_size=3))
def test_stray_messages_among_the_first_records_change_no_result(records, places):
    strays = replace(TABLE, table=TABLE.table[:2]) if records.feed == SENSORS else STRAYS
    pipeline, tables, done = driver(), [], 0
    for place in sorted([0, *places]):
        tables.append(labels(pipeline, rows(records, done, place)))
        assert len(labels(pipeline, strays)) == 2
        pipeline, done = driver(pipeline), place
    tables.append(labels(pipeline, rows(records, done)))
    found = pl.concat(table["score", "label"] for table in tables if table is not None)
    assert_frame_equal(found, labels(driver(), records)["score", "label"])
    assert pipeline.tasks[0][1].durable().feed == records.feed


def test_once_settled_another_kind_is_rejected_record_by_record():
    stopped = driver()
    labels(stopped, stations(1))
    (reject,) = sent(pipeline := driver(stopped), Reject, Messages([b'{"level": 3}'], [""]))
    assert reject.raw == b'{"level": 3}'
    assert "carries records that name a sensor, not records with no entity" in reject.cause
    assert sent(pipeline, Reject, stations(1)) == []


def test_a_table_adopts_the_readings_that_name_no_sensor():
    pipeline = driver()
    labels(pipeline, TABLE)
    nameless = replace(rows(TABLE, 0, 4), feed=SENSORS)
    mixed = replace(nameless, table=nameless.table.with_columns(entity=pl.Series([None, "weir", None, None])))
    outputs = sent(pipeline, Labels | Reject, nameless, mixed)
    assert [len(each.table) for each in outputs if isinstance(each, Labels)] == [4, 1, 2]
    assert [json.loads(each.raw)["entity"] for each in outputs if isinstance(each, Reject)] == ["weir"]


def test_ingest_keeps_its_kind_through_lost_state():
    pipeline = driver()
    pipeline.tasks[0][1].salvage(Remains(IngestDurable(SENSORS), None, [], NOW))
    assert len(sent(pipeline, Reject, rows(TABLE, 0, 3))) == 3


@pytest.fixture(scope="module")
def troubled():
    """A pipeline with a mute and open incidents, and its events."""
    pipeline = driver()
    told = events(pipeline, Mute(NOW, "Heron Key"), stations(30, fault_rate=0.4))
    assert unclosed(told)
    return pipeline, told


def unclosed(told):
    return {key for key, event in {event["id"]: event["event"] for event in told}.items() if event != "close"}


def test_alert_settings_change_after_the_replay_and_cost_no_history(troubled):
    later = rows(stations(50, fault_rate=0.4), len(stations(30)))
    names = tuple(attribute.name for attribute in later.attributes)
    expected = events(driver(troubled[0]), later)
    assert events(driver(troubled[0], rises_only=names), later) == expected
    changed = driver(troubled[0], rises_only=names)
    assert [changed.tasks[-1][1].reconfigure() for _ in range(2)] == [True, False]
    assert_frame_equal(labels(driver(changed), later), labels(driver(troubled[0]), later))

    def directions(told):
        return {fault["direction"] for event in told if event["event"] == "open" for fault in event["attributes"]}

    assert directions(expected) - directions(events(driver(changed), later)) == {"down"}


@pytest.mark.parametrize("left", ["state", "alerts", "both"])
def test_a_reducer_that_lost_its_state_closes_what_was_open_and_keeps_its_mutes(troubled, left):
    (spec, old), told = troubled[0].tasks[-1], troubled[1]
    state = None if left == "alerts" else decode(encode(old.snapshot()), spec.state_type)
    elsewhere = told[0] | {"id": "0" * 16, "shard": 1}
    alerts = [] if left == "state" else [b"{", *(json.dumps(event).encode() for event in [elsewhere, *told])]
    durable = None if left == "state" else decode(encode(old.durable()), spec.durable_type)
    new = spec.build(Task(epoch=1))
    closes = [alert.message() for _, alert in new.salvage(Remains(durable, state, alerts, NOW))]
    assert sorted(event["id"] for event in closes) == sorted(unclosed(told))
    assert {(event["event"], event["outcome"]) for event in closes} == {("close", "new warm-up")}
    assert new.snapshot().mutes.windows == old.snapshot().mutes.windows != {}


def test_a_classifier_that_lost_its_state_keeps_its_mutes():
    old, new = FlowClassifier(Task()), FlowClassifier(Task(epoch=1))
    assert old.durable() is None
    old.process(Mute(NOW, network="10.0.0.0/8"))
    new.salvage(Remains(old.durable(), None, [], NOW))
    assert new.snapshot().mutes == old.snapshot().mutes
    assert new.durable() is new.durable()
