"""A fleet of many types of device, whose rare attributes travel packed. That must change no result."""

import json
from collections import defaultdict
from functools import cache

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from consumers.specs import stage_specs
from stream_detector.bus.driver import Driver
from stream_detector.bus.layout import Layout
from stream_detector.bus.wire import to_messages
from stream_detector.cli._detection import Detection
from stream_detector.core import codec
from stream_detector.core.output import open_output
from stream_detector.core.packed import slots_of
from stream_detector.core.stage import Messages, Topic
from stream_detector.formats import json_lines, read_files, read_messages
from stream_detector.formats.packing import unpacked_table
from stream_detector.history.database import opened
from stream_detector.history.readings import add_readings, read_series
from stream_detector.settings.alerts import AlertSettings, MuteSettings
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings
from stream_detector.settings.rules import Rule, RuleSettings
from tests.metrics.test_meters import Metered, always_read_gauges  # noqa: F401
from tests.metrics.watching import total

TYPES, ROUNDS = 40, 130
NEVER = 10**9


@cache
def fleet():
    """Each type has one to three attributes of its own, and some have a fault, a gap, a word or a wide message."""
    random, lines = np.random.default_rng(0), []
    for turn in range(ROUNDS):
        for kind in range(TYPES):
            values = {f"{name}{kind}": round(random.normal(50, 2), 2) for name in "xyz"[: 1 + kind % 3]}
            values[f"x{kind}"] += 60 * (kind in (4, 5) and 100 <= turn < 104)
            values |= {"y1": None} if kind == 1 and turn > 110 else {}
            values |= {"x7": "off"} if kind == 7 and turn == 90 else {}
            values |= {f"w{n}": n for n in range(70)} if kind == 9 and turn == 95 else {}
            time = f"2026-01-01T{turn // 60:02}:{turn % 60:02}:00Z"
            lines.append(json.dumps({"device": f"d{kind}", "time": time, "battery": 3 + turn % 2, **values}).encode())
    return lines


def polls(size=700):
    return [Messages(fleet()[start : start + size], [""] * size) for start in range(0, len(fleet()), size)]


def results(path, feed=None):
    shape, alerts = PipelineSettings(groups=1, label_normal=True), AlertSettings(usual_ranges=True)
    specs = stage_specs(DetectorSettings(), ReadSettings(feed=feed), shape, alerts, charting=True)
    driver, found, was_packed = Driver(specs.values(), 1), defaultdict(list), False
    with opened(path) as database:
        for output in (each for frame in [Rule("X5", max=90), *polls()] for each in driver.send(frame)):
            if output.lane.topic is Topic.READINGS:
                readings = codec.decode(codec.encode(output.payload), type(output.payload))
                was_packed |= bool(slots_of(readings.records))
                add_readings(database, readings, 0, flagged_only=False)
            else:
                messages = to_messages(Layout(ClusterSettings()), "", 0, output)
                found[output.lane.topic] += [message.value for message in messages]
        for series in read_series(database, "d4", 0, 1e18, 0):
            found[series.attribute.name] = series.curves.tobytes(), series.marked.sum(), series.records.rows()
    return found, was_packed


@pytest.mark.parametrize("feed", [None, "table"])
def test_packing_changes_no_label_alert_or_chart(tmp_path, monkeypatch, feed):
    packed, was_packed = results(tmp_path / "packed", feed)
    monkeypatch.setattr(json_lines, "_MANY_KEYS", NEVER)
    assert results(tmp_path / "plain", feed) == (packed, False)
    if not feed:
        events = [json.loads(each) for each in packed[Topic.ALERTS]]
        ended = {(each["entity"], each["attributes"][0]["kind"]) for each in events if each["outcome"] == "recovered"}
        assert ended >= {("d4", "offset"), ("d5", "limit")}
        assert (was_packed, packed["x4"][1] >= 4) == (True, True)


def test_metrics_name_packed_attributes():
    pipeline = Metered()
    for messages in polls():
        pipeline.send(messages)
    samples, last = pipeline.samples(), json.loads(fleet()[-2])
    assert total(samples, "station_reading", station="d38", attribute="z38") == last["z38"]
    assert total(samples, "missing_values_total") == 19


def test_a_files_packed_records_are_spread_as_they_would_have_been_read(tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "_SLICE_BYTES", 2**14)
    (path := tmp_path / "fleet.jsonl").write_bytes(b"\n".join(line for line in fleet() if b"off" not in line))

    def labels(packed):
        settings = ReadSettings(), DetectorSettings(), AlertSettings(usual_ranges=True), MuteSettings(), RuleSettings()
        batches = read_files([path], ReadSettings(), print, packed=packed)
        tables = [each.table for each in Detection(*settings, print).run(batches, alerting=False)]
        assert any(map(slots_of, tables)) == packed
        return pl.concat((part for table in tables for part in unpacked_table(table)), how="diagonal_relaxed")

    spread, respread = labels(True), labels(False)
    monkeypatch.setattr(json_lines, "_MANY_KEYS", NEVER)
    plain = labels(False)
    for table in (spread, respread):
        assert_frame_equal(table, plain, check_column_order=False, check_exact=True)


def test_json_lines_give_each_record_its_own_attributes(tmp_path):
    lines = [line.replace(b"y4", rb"y\"4") for line in polls()[0].values]
    (records,) = read_messages(Messages(lines, [""] * len(lines)), ReadSettings())
    with open_output(tmp_path / "out.jsonl") as write:
        write(records.table.with_columns(x3=pl.lit(None, pl.Float64)))
    assert (tmp_path / "out.jsonl").read_text().count('"x3"') == len(lines)
    rows = [{"x3": None} | json.loads(line.replace(b"device", b"entity")) for line in lines]
    assert list(map(json.loads, (tmp_path / "out.jsonl").open())) == rows
