import numpy as np
import polars as pl
import pytest

import benchmarks.flows
from producers.simulated_traffic import BENIGN, simulate_traffic
from stream_detector.core.records import Attribute, Records
from stream_detector.feeds.flows import FLOWS
from stream_detector.feeds.flows.features import FlowEncoder
from stream_detector.feeds.flows.reasons import flow_reasons
from stream_detector.fnrof.faults import FAULTS
from tests.support import run_command


@pytest.fixture(scope="module")
def traffic():
    return pl.concat(records.table for records in simulate_traffic(25_000, seed=11))


def outlier_shares(table):
    return {kind: share for kind, _, share in benchmarks.flows.outlier_shares(table).rows()}


def encoded(records):
    return FlowEncoder().encode(records, {"": np.ones(len(records), np.bool_)}).values


def test_rare_text_and_extreme_numbers_lie_far_out_and_missing_values_abstain():
    table = pl.DataFrame({"flag": ["SF"] * 999 + ["SH", None], "gap": [1.0] * 999 + [-1e308, None]})
    values = encoded(Records(FLOWS, table, (Attribute("flag"), Attribute("gap"))))
    assert values[-2, 0] > values[:-2, 0].max()
    assert -np.inf < values[-2, 1] < values[:-2, 1].min()
    assert np.isnan(values[-1]).all()


def test_the_blur_relates_no_attribute_to_another():
    table = pl.DataFrame(np.ones((20_000, 8)))
    values = encoded(Records(FLOWS, table, tuple(map(Attribute, table.columns))))
    assert np.abs(np.corrcoef(values.T) - np.eye(8)).max() < 0.04


def test_attacks_are_outliers_time_after_time_and_benign_flows_are_not(traffic):
    shares = outlier_shares(traffic)
    assert min(shares[kind] for kind in ("port_scan", "syn_flood", "host_sweep", "exfiltration")) > 0.8
    assert shares[BENIGN] < 0.002


def test_a_flood_from_forged_addresses_is_an_outlier(traffic):
    forged = pl.when(pl.col("class") == "syn_flood").then("flow_id").otherwise("entity")
    assert outlier_shares(traffic.with_columns(entity=forged))["syn_flood"] > 0.8


def test_a_flood_longer_than_the_window_does_not_become_normal(traffic):
    benign = traffic.filter(pl.col("class") == BENIGN)
    flood = traffic.filter(pl.col("class") == "syn_flood")[[0] * 50_000]
    flood = flood.with_columns(time=benign["time"][15_000] + pl.duration(milliseconds=pl.int_range(50_000)))
    after = benign[15_000:].with_columns(pl.col("time") + pl.duration(seconds=50), pl.lit("after").alias("class"))
    shares = outlier_shares(pl.concat([benign[:15_000], flood, after]))
    assert shares["syn_flood"] > 0.99
    assert shares["after"] < 0.03


def test_a_reason_names_the_hosts_and_gives_the_flows_own_values():
    table = pl.DataFrame(
        {
            "entity": "192.0.2.7",
            "destination": "198.51.100.2",
            "state": "REJ",
            "repeats_2s": 150.0,
            "duration": [0.0, 2.5],
        }
    )
    faults = [
        (1, "repeats_2s", 128.4, -3.1, 5.7, 9.0, None),
        (1, "state", 7.0, 0.0, 2.0, 2.0, None),
        (1, "duration", 1.3, -0.4, np.log(1.5), 1.0, "source_bytes"),
    ]
    assert flow_reasons(Records(FLOWS, table, ()), pl.DataFrame(faults, FAULTS, orient="row")).to_list() == [
        None,
        "192.0.2.7 to 198.51.100.2: repeats_2s 150, usually 0 to 6; state REJ is unusual; "
        "duration 2.5, usually 0 to 0.5 given source_bytes",
    ]


def test_detect_names_the_new_hosts_behind_a_scan_and_a_flood_in_a_zeek_log(traffic, tmp_path):
    flows = traffic.head(8500)
    fields = {
        "id.orig_h": "entity", "id.resp_h": "destination", "id.resp_p": "destination_port", "proto": "protocol",
        "conn_state": "state", "orig_ip_bytes": "source_bytes", "resp_ip_bytes": "destination_bytes",
    }  # fmt: skip
    flows.select(ts=pl.col("time").dt.epoch("us") / 1e6, **fields).write_ndjson(tmp_path / "conn.log")
    result = run_command("detect", tmp_path / "conn.log", "-o", tmp_path / "labels.parquet")
    assert result.returncode == 0, result.stderr
    outliers = pl.read_parquet(tmp_path / "labels.parquet").with_columns(flows["class"]).filter(label="outlier")
    for kind, sign in {"port_scan": "probed", "syn_flood": "flooded"}.items():
        attack = flows.filter(pl.col("class") == kind)
        reasons = outliers.filter(pl.col("class") == kind)["reason"]
        assert reasons.str.contains(f"^{attack['entity'][0]} {sign} ").sum() > 0.5 * len(attack)
