"""One-way records: paired in a file, and scored as they come in a stream."""

import json
from datetime import timedelta
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from consumers.specs import stage_specs
from stream_detector.bus.driver import Driver
from stream_detector.cli._mutes import parse_rule
from stream_detector.core import codec
from stream_detector.core.records import Pause
from stream_detector.core.stage import Labels, Messages
from stream_detector.feeds.flows.history import FlowHistory, HistoryState
from stream_detector.feeds.flows.record import flow_records
from stream_detector.formats import read_files
from stream_detector.formats.flows.one_way import paired
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings
from tests.feeds.flow_logs import IGNORED, browsing, flows, log, run
from tests.formats.flows.test_exported import HALVES, firewall, goflow2
from tests.formats.flows.test_probes import EVE
from tests.producers.pipeline import Pipeline
from tests.producers.test_files import contents, resumes_after_any_step


def one_way(table, reply_first=True):
    """Each flow as its halves, with no flags."""
    forth = table.with_columns(state=None, service=None, one_way=90.0, tcp_flags=pl.lit(None, pl.Int64))
    names = {
        "entity": "destination",
        **{f"source_{each}": f"destination_{each}" for each in ("port", "bytes", "packets")},
    }
    back = forth.filter(pl.col("destination_packets") > 0).rename(names | {new: old for old, new in names.items()})
    halves = log(back, forth) if reply_first else log(forth, back)
    return flow_records(halves.with_columns(destination_bytes=None, destination_packets=None))


UDP = {"protocol": "udp"}
SCAN = flows(range(100, 700, 10), IGNORED, destination_port=range(1, 61))
TRAFFIC = log(browsing(300, 1), SCAN, flows([900], source_bytes=4e9, source_packets=3e6, destination_bytes=6e7))
HOSTS = [f"198.51.100.{n}" for n in range(200)]
REPLY = {"state": "SF", "destination_bytes": 90, "destination_packets": 1}
RESET = {"state": "REJ", "destination_bytes": 40, "destination_packets": 1}
STREAM = {"source_bytes": 9e6, "source_packets": 6e4, "duration": 60, "destination_port": 9000}
CASES = {
    "refused scan": (flows(range(100, 160), IGNORED, RESET, destination_port=range(1, 61)), ["port_scan"]),
    "udp scan": (flows(range(100, 160), IGNORED, UDP, destination_port=range(1, 61)), ["port_scan"]),
    "udp sweep": (flows(range(100, 300), IGNORED, UDP, destination=HOSTS, destination_port=623), ["host_sweep"]),
    "udp flood": (flows(range(100, 340, 60), IGNORED, UDP, STREAM), ["flood"]),
    "beacon": (flows(range(0, 3000, 60), destination_port=880), ["beacon"]),
    "resolver": (flows(np.arange(200) / 50, IGNORED, UDP, REPLY, destination=HOSTS, destination_port=53), []),
    "call": (flows([900], UDP, STREAM, source_bytes=5e7, destination_bytes=5e7, destination_packets=6e4), []),
}


@pytest.mark.parametrize("reply_first", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_halves_in_a_stream_show_the_behaviours_of_whole_flows(case, reply_first):
    added, names = CASES[case]
    table = log(browsing(100, 0.2), added)
    for records in flow_records(table), one_way(table, reply_first):
        enriched = FlowHistory().enrich(records).table
        assert enriched["behaviour"].drop_nulls().unique().to_list() == names
        assert len(enriched) == len(table) - 2 * (case == "udp flood" and "one_way" in records.table)


def test_each_message_is_labelled_before_the_next_comes():
    shape = PipelineSettings(groups=1, label_normal=True)
    driver = Driver(stage_specs(DetectorSettings(), ReadSettings(), shape, AlertSettings()).values(), 1)
    rows = []
    for half in HALVES:
        sent = driver.send(Messages([json.dumps(goflow2(*half)).encode()], [""]))
        (labels,) = (each.table for _, each in sent if isinstance(each, Labels))
        rows += labels.to_dicts()
    assert [row.get("flow_part") for row in rows] == ["first", None, "first", None, None, None, "repeat"]
    assert (rows[1]["state"], rows[1]["source_bytes"], rows[1]["destination_bytes"]) == ("SF", 220, 1020)


@settings(max_examples=15)
@given(st.lists(st.integers(0, 660), max_size=5), st.booleans())
def test_neither_batches_nor_restores_change_the_results(cuts, reply_first):
    records, history, parts = one_way(TRAFFIC, reply_first), FlowHistory(), []
    batches = [replace(records, table=records.table[a:b]) for a, b in pairwise(sorted({0, *cuts, len(records)}))]
    for batch in batches:
        parts.append(history.observe(batch).records.table)
        history.restore(codec.decode(codec.encode(history.snapshot()), HistoryState))
    whole = FlowHistory().observe(records).records.table
    assert pl.concat(parts, how="diagonal")[whole.columns].equals(whole)
    assert contents(paired(iter(batches))) == contents(paired(iter([records])))


def test_one_way_records_raise_the_alerts_of_whole_ones_and_a_wrong_time_splits_no_pair():
    records = one_way(TRAFFIC)
    wrong = records.table[:1].with_columns(
        pl.col("time") + timedelta(days=2000), source_port=pl.lit(9999, pl.Int64), destination_port=pl.lit(80, pl.Int64)
    )
    records = replace(records, table=pl.concat([records.table[:1], wrong, records.table[1:]]))
    filed, streamed = run(*paired(iter([records]))), run(records, restarts=True)
    assert (len(filed.labels), len(streamed.labels)) == (len(TRAFFIC) + 1, len(records))
    assert filed.named == streamed.named == run(TRAFFIC).named == [("exfiltration", 73), ("port_scan", 73)]


def test_a_file_of_halves_is_sent_once_though_the_producer_is_killed_or_the_file_grows(tmp_path):
    def lines(shift):
        halves = [(*half[:3], half[3] + shift, half[4] + shift, *half[5:]) for half in HALVES]
        return "".join(json.dumps(each) + "\n" for each in (EVE | {"flow_id": 1}, *(firewall(*h) for h in halves)))

    (path := tmp_path / "eve.json").write_text(lines(0) + lines(1000))
    sent = contents(resumes_after_any_step(path).items)
    assert sent == [*contents(read_files([path], ReadSettings(), print)), Pause()]
    assert len(sent) == 2 * 5 + 1
    (pipeline := Pipeline()).produce(path)
    path.write_text(lines(0) + lines(1000) + lines(2000))
    assert len(pipeline.produce(path)) == 5


def test_halves_in_different_files_are_one_flow(tmp_path):
    def write(name, *halves):
        (tmp_path / name).write_text("".join(json.dumps(goflow2(*half)) + "\n" for half in halves))

    write("a.json", HALVES[0])
    write("b.json", HALVES[1], *((200 + at, *rest) for at, *rest in HALVES[2:]))
    history = FlowHistory()
    table = pl.concat(history.enrich(each).table for each in read_files([tmp_path], ReadSettings(), print))
    assert (len(table), table["source_bytes", "destination_bytes"].row(0)) == (4, (220, 1020))


def test_a_file_that_was_begun_alone_is_finished_among_others(tmp_path):
    for name, shift in ("a.json", 0), ("b.json", 500):
        (tmp_path / name).write_text("".join(json.dumps(goflow2(at + shift, *rest)) + "\n" for at, *rest in HALVES))
    pipeline = Pipeline()
    assert len(pipeline.produce(tmp_path / "a.json", steps=1)) == 3
    assert len(pipeline.produce(tmp_path)) == 1 + len(HALVES)


def test_an_upload_that_is_muted_raises_nothing_by_its_first_half():
    upload = flows([3500], source_bytes=4e9, source_packets=3e6, destination_bytes=6e7)
    results = run(parse_rule("behaviour=exfiltration"), one_way(log(browsing(1500, 1), upload), reply_first=False))
    assert {alert["event"]["severity"] for alert in results.alerts} == {21}
