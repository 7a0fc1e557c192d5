"""Ingest, mappers and reducer together, under the in-process driver."""

import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from polars.testing import assert_frame_equal

from consumers.specs import stage_specs
from stream_detector.bus.driver import Driver
from stream_detector.core.codec import decode, encode
from stream_detector.core.records import Attribute, Records, Reject, Tick, joined
from stream_detector.core.stage import Labels, Messages, Task, Topic
from stream_detector.feeds.sensors import SENSORS
from stream_detector.feeds.table import TABLE
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings
from tests.fnrof.streams import SMALL_SETTINGS, cuts, eventful_streams, judge

SMALL = DetectorSettings(window=512)


def driver(detector=SMALL, groups=4):
    pipeline = PipelineSettings(groups=groups, label_normal=True)
    return Driver(stage_specs(detector, ReadSettings(), pipeline).values(), groups)


def as_records(values):
    table = pl.DataFrame({str(column): pl.Series(row, nan_to_null=True) for column, row in enumerate(values.T)})
    return Records(TABLE, table, tuple(map(Attribute, table.columns)))


def labels(pipeline, *frames):
    payloads = [payload for frame in frames for _, payload in pipeline.send(frame)]
    tables = [payload.table for payload in payloads if isinstance(payload, Labels)]
    return pl.concat(tables, how="diagonal_relaxed") if tables else None


@settings(max_examples=15)
@given(SMALL_SETTINGS, eventful_streams(), cuts(), st.integers(1, 24))
def test_batches_groups_and_restarts_change_no_label(detector, values, places, groups):
    pipeline, tables = driver(detector, groups), []
    for part in np.split(values, places):
        tables.append(labels(pipeline, as_records(part)))
        stopped, pipeline = pipeline, driver(detector, groups)
        for (spec, old), (_, new) in zip(stopped.tasks, pipeline.tasks, strict=True):
            new.restore(decode(encode(old.snapshot()), spec.state_type))
    whole = labels(driver(detector, groups=1), as_records(values))
    assert_frame_equal(pl.concat(table for table in tables if table is not None), whole, check_exact=True)


@settings(max_examples=5)
@given(eventful_streams())
def test_records_json_messages_and_the_python_class_agree(values):
    records = as_records(values)
    messages = [json.dumps(row).encode() for row in records.table.iter_rows(named=True)]
    from_records = labels(driver(), records)
    from_messages = labels(driver(), Messages(messages, [""] * len(messages)))
    np.testing.assert_array_equal(from_records["score"].to_numpy(), judge(values, window=512).score)
    assert_frame_equal(from_messages["score", "label", "reason"], from_records["score", "label", "reason"])


def test_a_bad_message_is_rejected_and_the_rest_goes_on():
    outputs = [payload for _, payload in driver().send(Messages([b'{"a": 1}', b"{oops", b'{"a": 2}'], ["0", "1", "2"]))]
    assert [(each.place, each.raw) for each in outputs if isinstance(each, Reject)] == [("1", b"{oops")]
    assert [row for each in outputs if isinstance(each, Labels) for row in each.table["row"]] == [0, 1]


@pytest.mark.parametrize("entity", [{}, {"station": "weir"}], ids=["table", "sensor"])
def test_one_wide_message_does_not_widen_the_frames_after_it(entity):
    def messages(bodies):
        return Messages([json.dumps(entity | body).encode() for body in bodies], [""] * len(bodies))

    (_, ingest), *_ = driver(DetectorSettings()).tasks
    list(ingest.process(messages([{f"field{n}": 1 for n in range(2000)}])))
    narrow = messages([{"level": level} for level in np.random.default_rng(0).normal(size=100).tolist()])
    assert sum(len(encode(frame)) for _, frame in ingest.process(narrow)) < 100 * 500
    later = messages([{"level": level} for level in np.random.default_rng(1).normal(size=5000).tolist()])
    sent = [frame for lane, frame in ingest.process(later) if lane.topic == Topic.SUBSETS]
    assert sum(len(encode(frame)) for frame in sent) < 5000 * 500  # Also once its attributes are in the baseline.


@pytest.mark.parametrize("lost", [0, 2, 5], ids=["ingest", "mapper", "reducer"])
def test_a_stage_that_lost_its_state_warms_up_anew_and_then_labels_again(lost):
    values, pipeline = np.random.default_rng(0).normal(size=(6000, 3)), driver()
    values[5990, 1] = 30
    labels(pipeline, as_records(values[:1000]))
    spec, _ = pipeline.tasks[lost]
    pipeline.tasks[lost] = spec, spec.build(Task(group=int(lost == 2), epoch=1))
    after = labels(pipeline, *map(as_records, np.split(values[1000:], 50)))["label"]
    first = "normal" if spec.name == "reducer" else "warming"  # The first batch happens to repeat the baseline.
    assert (len(after), after[0], after[4990]) == (5000, first, "outlier")


def test_a_batch_that_one_mapper_lost_is_not_joined_to_another():
    values, pipeline = np.random.default_rng(0).normal(size=(1200, 3)), driver()
    labels(pipeline, as_records(values[:1000]))
    _, mapper = pipeline.tasks[2]
    mapper.process = lambda frame: []
    assert labels(pipeline, as_records(values[1000:1100])) is None
    del mapper.process
    after = labels(pipeline, as_records(values[1100:]))
    assert after["row"].to_list() == list(range(1000, 1200))
    assert set(after["label"]) == {"warming"}


def test_after_its_next_refit_a_mapper_that_lost_its_state_has_the_whole_window_again():
    values, pipeline = np.random.default_rng(0).normal(size=(4000, 3)), driver()
    labels(pipeline, as_records(values[:1000]))
    spec, _ = pipeline.tasks[2]
    pipeline.tasks[2] = spec, spec.build(Task(group=1))
    after = labels(pipeline, as_records(values[1000:]))["score"].drop_nulls()
    np.testing.assert_allclose(after[-1000:], judge(values, window=512).score[-1000:], atol=1e-9)


@pytest.mark.parametrize("lost", [2, 5], ids=["mapper", "reducer"])
def test_a_stage_that_lost_its_state_does_not_wait_for_a_steady_feeds_next_refit(lost):
    values, pipeline = np.random.default_rng(0).normal(size=(20_400, 3)), driver(DetectorSettings())
    values[-1, 1] = 30
    labels(pipeline, as_records(values[:20_000]))
    spec, _ = pipeline.tasks[lost]
    pipeline.tasks[lost] = spec, spec.build(Task(group=int(lost == 2), epoch=1))
    after = labels(pipeline, *map(as_records, np.split(values[20_000:], 40)))["label"]
    assert (after[0], after[-1]) == ("warming", "outlier")
    assert (after[300:] == "normal").mean() > 0.9


def test_only_batches_of_one_kind_are_joined():
    first, second = as_records(np.zeros((2, 2))), as_records(np.ones((3, 2)))
    assert joined([first, second]).table["0"].to_list() == [0, 0, 1, 1, 1]
    others = [
        Tick(datetime.now(UTC)),
        replace(second, table=second.table.with_columns(note=pl.lit("text"))),
        replace(second, attributes=second.attributes[:1]),
        replace(second, feed=SENSORS),
        as_records(np.zeros((2**17, 2))),
    ]
    assert [joined([first, other]) for other in others] == [None] * len(others)


@pytest.mark.parametrize("value", [1e300, -2.5e200, 123456.75])
def test_a_reason_quotes_the_value_however_large(value):
    values = np.append(np.random.default_rng(0).normal(size=600), value)[:, None]
    assert labels(driver(), as_records(values))["reason"][-1].startswith(f"0 {value}, usually")
