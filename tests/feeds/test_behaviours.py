"""Behaviours and directions, from flows to alerts."""

import json
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_detector.alerts.corrections import read_correction
from stream_detector.alerts.hosts import rank_hosts
from stream_detector.cli._mutes import parse_rule
from stream_detector.core import codec
from stream_detector.core.errors import UserError
from stream_detector.feeds.flows.history import FlowHistory
from stream_detector.feeds.flows.record import flow_records
from tests.feeds.flow_logs import HOST, HOUR, IGNORED, SERVER, STRANGER, browsing, flows, log, run
from tests.traffic import ALERT_SCHEMA

LOW, MEDIUM, HIGH = 21, 47, 73
INBOUND = {"entity": STRANGER, "destination": SERVER}
ODD_PORT = {"destination_port": 7443, "service": "other"}
SSH = {"destination_port": 22, "service": "ssh", "source_bytes": 1900, "source_packets": 13, "duration": 3}


def every(period, count, jitter=0.0):
    return np.cumsum(period * np.random.default_rng(count).uniform(1 - jitter, 1 + jitter, count))


def hosts(count, pattern="10.2.0.{}"):
    return [pattern.format(n) for n in range(1, count + 1)]


def forged(count):
    return [".".join(map(str, row)) for row in np.random.default_rng(0).integers(11, 100, (count, 4))]


def scan(period, *changes):
    return flows(every(period, 60), IGNORED, {"destination": SERVER}, *changes, destination_port=range(100, 160))


def upload(size, *changes, at=HOUR):
    return flows([at], {"source_bytes": size, "destination_bytes": size // 60, "duration": 600}, *changes)


BEACON = flows(every(61, 120, 0.2))
ATTACKS = {
    "fast scan": (scan(0.01), "port_scan", HIGH),
    "slow scan": (scan(1200), "port_scan", HIGH),
    "the Internet's scan": (scan(60, INBOUND), "port_scan", LOW),
    "sweep with large packets": (
        flows(every(1, 60), IGNORED, destination=hosts(60), destination_port=445, source_packets=1, source_bytes=156),
        "host_sweep",
        HIGH,
    ),
    "slow sweep": (flows(every(300, 60), IGNORED, destination=hosts(60), destination_port=445), "host_sweep", HIGH),
    "ping sweep": (
        flows(every(1, 60), IGNORED, destination=hosts(60), protocol="icmp", source_port=8, state="OTH"),
        "host_sweep",
        HIGH,
    ),
    "forged flood": (flows(every(0.001, 3000), IGNORED, INBOUND, entity=forged(3000)), "flood", MEDIUM),
    "flood from inside": (flows(every(0.001, 3000), IGNORED), "flood", HIGH),
    "flood in one flow": (flows([0], IGNORED, protocol="udp", source_packets=90_000, source_bytes=5e6), "flood", HIGH),
    "flood of requests": (flows(every(0.002, 3000), INBOUND), "flood", MEDIUM),
    "the Internet's guessing": (flows(every(200, 40, 0.9), SSH, INBOUND), "password_guessing", LOW),
    "guessing from inside": (flows(every(2, 60), SSH, destination=SERVER), "password_guessing", HIGH),
    "guessing that gets in": (
        log(flows(every(60, 40), SSH, INBOUND), flows([2500], SSH, INBOUND, destination_bytes=4e5)),
        "password_guessing",
        HIGH,
    ),
    "beacon on the web": (BEACON, "beacon", MEDIUM),
    "beacon with much jitter": (flows(every(600, 80, 0.4)), "beacon", MEDIUM),
    "beacon logged out of order": (BEACON[np.arange(120).reshape(-1, 4)[:, ::-1].ravel()], "beacon", MEDIUM),
    "beacon to a dead server": (flows(every(20, 30), IGNORED, ODD_PORT), "beacon", HIGH),
    "a slow, exact timer": (flows(every(300, 60)), "beacon", LOW),
    "upload to a rare service": (upload(30_000_000, ODD_PORT), "exfiltration", MEDIUM),
    "upload in pieces": (flows(every(120, 100, 0.99), source_bytes=np.geomspace(2e6, 3e8, 100)), "exfiltration", HIGH),
}
EVERYDAY = {
    "browsing": browsing(1500, 2),
    "time sync": flows(every(64, 200), protocol="udp", destination_port=123, service="ntp"),
    "name look-ups": flows(every(30, 200), protocol="udp", destination_port=53, service="dns"),
    "one connection, exported in pieces": flows(every(60, 200), ODD_PORT, source_port=50_000),
    "a keep-alive": flows(every(120, 200), duration=100),
    "calls at random times": flows(np.random.default_rng(1).uniform(0, 20 * HOUR, 1500).tolist(), ODD_PORT).sort(
        "time"
    ),
    "what all hosts poll": log(*(flows(every(60, 90 + n, 0.2), entity=host) for n, host in enumerate(hosts(6)))),
    "a line that is down": flows(every(1, 80), IGNORED, destination=hosts(80, "198.51.{}.1")),
    "traceroute": flows(every(0.1, 90), IGNORED, protocol="udp", destination_port=range(33_434, 33_524)),
    "late replies": flows(
        every(9, 90), IGNORED, INBOUND, state="OTH", source_port=443, destination_port=range(9000, 9090)
    ),
    "a video call": flows([0], ODD_PORT, protocol="udp", source_bytes=9e8, destination_bytes=2e8, duration=HOUR),
    "an attachment": upload(25_000_000),
    "a backup on the inside": upload(5 * 10**9, {"destination": SERVER}),
    "a busy database": flows(every(0.005, 2000), SSH, destination=SERVER, destination_port=3306, service="mysql"),
}


@pytest.mark.parametrize(("table", "name", "severity"), ATTACKS.values(), ids=ATTACKS)
def test_an_attack_is_one_alert_with_its_name_and_all_its_flows(table, name, severity):
    results = run(table)
    assert results.named == [(name, severity)]
    (alert,) = (alert for alert in results.alerts if alert["rule"]["name"] == name)
    ALERT_SCHEMA.validate(alert)
    assert alert["threat"]["technique"]["id"][0].startswith("T1")
    assert 0.75 * len(table) < alert["stream_detector"]["count"] <= len(table)
    assert table["destination"][-1] in alert["related"]["ip"] or name == "host_sweep"


@pytest.mark.parametrize("table", EVERYDAY.values(), ids=EVERYDAY)
def test_everyday_traffic_is_no_attack(table):
    assert FlowHistory().enrich(flow_records(table)).table["behaviour"].count() == 0


def test_a_beacons_alert_tells_the_whole_story():
    (alert,) = run(flows(every(61, 540, 0.25), destination="198.51.100.7")).alerts
    assert pl.Series([alert["event"]["reason"]]).str.contains(
        r"^10.1.1.5 called 198.51.100.7:443 every (5[6-9]|6[0-6]) s ± ([7-9]|1\d) for 9 hours$"
    )[0]
    assert alert["stream_detector"]["totals"]["source_bytes"] == 540 * 900
    assert alert["event"]["start"] < "2026-01-05T09:02" < alert["event"]["created"] < alert["event"]["end"]
    assert (alert["network"]["direction"], alert["related"]["ip"]) == ("outbound", [HOST, "198.51.100.7"])


def test_an_upload_does_not_join_the_alert_of_an_odd_download():
    odd = flows([HOUR + 590], ODD_PORT, protocol="udp", destination_bytes=9e7, destination_packets=70_000)
    alerts = {each["rule"]["name"]: each for each in run(log(browsing(1500, 1), odd, upload(5 * 10**9))).alerts}
    assert alerts["exfiltration"]["stream_detector"]["worst"]["source_bytes"] == 5 * 10**9
    assert alerts["outlier"]["stream_detector"]["totals"]["source_bytes"] < 10**6


@pytest.mark.parametrize("noise", [INBOUND | {"entity": forged(4000)}, {"destination": SERVER}], ids=["in", "internal"])
def test_another_directions_traffic_never_makes_browsing_odd(noise):
    alone = browsing(600, 1).with_columns(pl.col("time") + pl.duration(hours=7))
    together = run(log(flows(every(7, 4000, 0.9), IGNORED, noise), alone)).labels.filter(direction="outbound")
    assert (together["label"] == "outlier").mean() < 0.01 < (together["label"] == "normal").mean()


def test_a_flood_of_forged_sources_evicts_no_inside_hosts_history_and_memory_is_bounded():
    history, count = FlowHistory(), 300_000
    flood = flows([HOUR], IGNORED, INBOUND).sample(count, with_replacement=True)
    number = pl.int_range(count)
    flood = flood.with_columns(entity=pl.format("{}.{}.{}.1", number // 65_536 + 11, number // 256 % 256, number % 256))
    slow = log(scan(600).head(16), BEACON.head(40))
    history.enrich(flow_records(slow.head(-2)))
    history.enrich(flow_records(flood))
    later = history.enrich(flow_records(log(scan(600)[16:20], BEACON[40:41]))).table
    assert set(later["behaviour"].drop_nulls()) == {"port_scan", "beacon"}
    full = len(codec.encode(history.snapshot()))
    history.enrich(flow_records(flood.with_columns(pl.col("entity") + "0")))
    assert len(codec.encode(history.snapshot())) < 1.02 * full


def test_flows_with_wrong_times_or_logged_hours_late_harm_no_count():
    probes = scan(60)
    wrong = probes[:1].with_columns(pl.col("time") + pl.duration(days=2000))
    next_day = probes[50:51].with_columns(pl.col("time") + pl.duration(days=1))
    table = FlowHistory().enrich(flow_records(pl.concat([probes[:9], wrong, next_day, probes[9:20]]))).table
    assert table["ports_probed"].to_list() == [*range(1, 10), 1, 1, *range(10, 21)]


def directions(table, *home):
    return FlowHistory(home).enrich(flow_records(table)).table["direction"].to_list()


@pytest.mark.parametrize(
    ("source", "destination", "direction"),
    [
        ("172.31.0.1", "172.32.0.1", "outbound"),
        ("8.8.8.8", "192.168.0.1", "inbound"),
        ("fd00::1", "2001:db8::1", "outbound"),
        ("fe80::1%eth0", "ff02::fb", "internal"),
        ("0.0.0.0", "255.255.255.255", "internal"),
        ("::ffff:10.0.0.1", "8.8.8.8", "outbound"),
        ("8.8.8.8", "9.9.9.9", "unknown"),
        ("alpha", "\0", "unknown"),
    ],
)
def test_private_addresses_are_inside(source, destination, direction):
    assert directions(flows([0], entity=source, destination=destination)) == [direction]


@pytest.mark.parametrize(("host", "peer"), [("192.0.2.8", "{}.1.1.1"), ("2001:db8::8", "26{}:1::1"), ("alpha", "h{}")])
def test_a_public_host_is_inside_if_the_probe_sees_it_with_many_others(host, peer):
    peers = [peer.format(n) for n in range(20, 60)]
    table = pl.concat(
        [flows(range(40), entity=peers, destination=host), flows([50], entity=host, destination=peers[0])]
    )
    assert directions(table)[3:] == ["inbound"] * 37 + ["outbound"]


def test_the_probe_or_the_user_can_say_what_is_inside():
    table = flows([0, 1], entity=["192.0.2.8", "192.0.2.9"], destination=["192.0.2.9", HOST])
    assert directions(table.with_columns(source_local=False, destination_local=True)) == ["inbound"] * 2
    assert directions(table, "192.0.2.8/32") == ["outbound", "external"]


MIXED = log(
    browsing(400, 3), scan(100), BEACON, upload(10**9), flows(every(20, 400, 0.9), SSH, INBOUND, entity=forged(400))
)


@pytest.fixture(scope="module")
def whole():
    return run(MIXED)


@settings(max_examples=5)
@given(st.lists(st.integers(1, len(MIXED) - 1), min_size=1, max_size=4, unique=True))
def test_neither_batches_nor_restarts_change_a_label_or_an_alert(whole, cuts):
    parts = run(*(MIXED[start:end] for start, end in pairwise([0, *sorted(cuts), len(MIXED)])), restarts=True)
    assert parts.labels.equals(whole.labels)
    assert parts.messages == whole.messages


def test_a_mute_quiets_one_job_and_not_its_host(whole):
    assert [name for name, _ in whole.named] == ["beacon", "exfiltration", "port_scan"]
    rule = f"entity={HOST} destination={STRANGER} service=SSL behaviour=Exfiltration"
    assert [name for name, _ in run(parse_rule(rule), MIXED).named] == ["beacon", "port_scan"]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("behaviour=becon", "did you mean beacon"),
        ("class=portscan", "did you mean port_scan"),
        ("service=sssh", "did you mean ssh"),
        ("dest=10.0.0.1", "no key of --mute is named dest"),
        ("source=10.0.0.1", "names a source as entity="),
        ("destination=10.0.0", "Expected an address"),
        ("port=70000", "Expected a number"),
        ("port=1 port=2", "twice"),
        ("beacon", "Expected pairs"),
    ],
)
def test_a_misspelt_mute_is_refused(rule, cause):
    with pytest.raises(UserError, match=cause):
        parse_rule(rule)


@pytest.mark.parametrize("name", ["outlier", "beacon", "port_scan"])
def test_an_alert_that_was_corrected_to_benign_does_not_come_again(name):
    odd = flows([2 * HOUR], ODD_PORT, protocol="udp", destination="198.51.100.9", destination_bytes=9e8)
    day = log(browsing(900, 3), scan(100), BEACON, odd)

    def names(*mutes):
        alerts = [
            each for each in run(*mutes, day).alerts if {"198.51.100.9", SERVER, STRANGER} & {*each["related"]["ip"]}
        ]
        return {
            each["rule"]["name"]: each
            for each in alerts
            if each["rule"]["name"] != "outlier" or each["destination"]["port"] == 7443
        }

    before = names()
    correction = read_correction(json.dumps(before[name] | {"class": "benign"}).encode())
    assert names(correction.mute(benign=True)).keys() == before.keys() - {name}


def test_inside_hosts_are_ranked_by_the_different_things_that_they_did():
    scans = (scan(1, {"entity": "10.1.1.6"}).with_columns(pl.col("time") + pl.duration(hours=-7 * n)) for n in range(4))
    state = run(log(MIXED, *scans, scan(1, INBOUND))).reducer.alerter.snapshot()
    ranked = rank_hosts(state.activities(), state.now())
    assert [each.host for each in ranked] == [HOST, "10.1.1.6"]
    assert next(iter(ranked[0].parts)) == "port_scan"


@pytest.mark.parametrize(("size", "severity"), [(2e6, 21), (2e9, 47)])
def test_among_look_ups_a_document_is_background_and_a_bulk_copy_is_not(size, severity):
    small = {"destination_port": 53, "protocol": "udp", "service": "dns", "source_bytes": 70, "destination_bytes": 150}
    copy = {"destination_port": 445, "service": "smb", "destination_bytes": size, "destination_packets": size / 1400}
    table = log(flows(range(0, 20_000, 10), small, destination=SERVER), flows([19_000], copy, destination=SERVER))
    alerts = [alert for alert in run(table).alerts if alert["destination"].get("port") == 445]
    assert [(alert["rule"]["name"], alert["event"]["severity"]) for alert in alerts] == [("outlier", severity)]
