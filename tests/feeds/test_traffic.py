from datetime import UTC, datetime, timedelta
from itertools import pairwise

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from stream_detector.core import codec
from stream_detector.core.records import Attribute, Records
from stream_detector.feeds.flows import FLOWS
from stream_detector.feeds.flows.history import FlowHistory, HistoryState
from stream_detector.feeds.flows.record import SCHEMA, flow_records

NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)


def flow(seconds=0.0, **fields):
    usual = {"entity": "10.0.0.1", "destination": "10.0.0.2", "source_port": 40000, "destination_port": 80}
    return usual | {"time": NOON + timedelta(seconds=seconds), "protocol": "tcp", "state": "SF"} | fields


def records(flows):
    return flow_records(pl.DataFrame(flows, schema=SCHEMA))


def enriched(flows):
    return FlowHistory().enrich(records(flows)).table


@st.composite
def logs(draw):
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    return [
        flow(
            row / 20 + random.normal(0, 2),
            entity=f"10.0.0.{random.integers(3)}",
            destination=f"10.0.1.{random.integers(3)}",
            source_port=int(random.integers(3)),
            destination_port=int(random.integers(3)),
            state=str(random.choice(["SF", "S0", "REJ"])),
        )
        for row in range(draw(st.integers(1, 250)))
    ]


@given(logs())
def test_the_papers_features_equal_a_recount(flows):
    def half_second(one):
        return (one["time"] - NOON) // timedelta(seconds=0.5)

    for row, (one, found) in enumerate(zip(flows, enriched(flows).to_dicts(), strict=True)):
        seen = flows[: row + 1]
        near = [other for other in seen if abs(half_second(other) - half_second(one)) < 4]
        for span, window in {"2s": near, "100": seen[-100:]}.items():
            host = [other for other in window if other["destination"] == one["destination"]]
            service = [other for other in window if other["destination_port"] == one["destination_port"]]
            both = sum(other["destination_port"] == one["destination_port"] for other in host)
            for name, like in {"host": host, "service": service}.items():
                states = [other["state"] for other in like]
                assert found[f"flows_to_{name}_{span}"] == len(like)
                assert found[f"{name}_syn_error_share_{span}"] == states.count("S0") / len(like)
                assert found[f"{name}_reject_share_{span}"] == states.count("REJ") / len(like)
            assert found[f"host_same_service_share_{span}"] == both / len(host)
            assert found[f"host_other_service_share_{span}"] == 1 - both / len(host)
            assert found[f"service_other_host_share_{span}"] == 1 - both / len(service)
        same_port = sum(other["source_port"] == one["source_port"] for other in host)
        assert found["host_same_source_port_share_100"] == same_port / len(host)


@given(logs(), st.lists(st.integers(0, 250), max_size=4))
def test_neither_batches_nor_restores_change_the_output(flows, cuts):
    windows, parts = FlowHistory(), []
    for start, end in pairwise([0, *sorted(cuts), 250]):
        parts.append(windows.enrich(records(flows[start:end])).table)
        saved, windows = codec.encode(windows.snapshot()), FlowHistory()
        windows.restore(codec.decode(saved, HistoryState))
    assert_frame_equal(pl.concat(parts), enriched(flows), check_exact=True)


def test_a_wrong_clock_harms_no_other_flow():
    table = enriched([flow(0), flow(86_400), flow(0.1), flow(-1e9), flow(0.2)])
    assert table["flows_to_host_2s"].to_list() == [1, 1, 2, 1, 3]


def test_a_log_written_backwards_still_shows_a_burst():
    assert enriched([flow(-row / 100) for row in range(100)])["flows_to_host_2s"][-1] == 100


def test_a_scanner_is_told_from_its_victims_other_clients():
    scan = [flow(port, entity="scanner", destination_port=port % 20, state="REJ") for port in range(40)]
    table = enriched([*scan, flow(40)]).select("ports_tried_1m", "failed_targets_1m", "repeats_1m")
    assert table.tail(2).rows() == [(20, 20, 2), (1, 0, 1)]


def test_unanswered_udp_is_no_syn_error_and_icmp_goes_by_its_type():
    ping = {"protocol": "icmp", "destination_port": 0}
    table = enriched([flow(protocol="udp", state="S0"), *(flow(**ping, source_port=kind) for kind in (8, 13, 8))])
    assert table["host_syn_error_share_2s"].sum() == 0
    assert table["flows_to_service_2s"].to_list() == [1, 1, 1, 2]


def test_a_spoofed_flood_is_counted_in_fixed_memory():
    windows = FlowHistory()
    windows.enrich(records([flow()] * 100))
    size = len(codec.encode(windows.snapshot().traffic))
    flood = records([flow()]).table.sample(200_000, with_replacement=True)
    table = windows.enrich(flow_records(flood.with_columns(entity=pl.int_range(pl.len())))).table
    assert table["flows_to_host_2s"][-1] == 200_100
    assert len(codec.encode(windows.snapshot().traffic)) == size


def test_other_formats_and_enriched_records_pass_through():
    other = Records(FLOWS, pl.DataFrame({"duration": [1.0]}), (Attribute("duration"),))
    done = FlowHistory().enrich(records([flow()]))
    assert FlowHistory().enrich(other) is other
    assert FlowHistory().enrich(done) is done
