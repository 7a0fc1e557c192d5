from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from producers.simulated_traffic import START
from stream_detector.alerts.intrusion import Finding, FlowVerdict
from stream_detector.alerts.mutes import Mutes
from stream_detector.alerts.story import Story
from stream_detector.cli._times import parse_until
from stream_detector.core import codec
from stream_detector.core.records import Attribute, Mute, Records
from stream_detector.core.stage import Task
from stream_detector.feeds.base import Judgement
from stream_detector.feeds.flows import FLOWS
from stream_detector.feeds.flows.alert_state import AlertGroupsState
from stream_detector.feeds.flows.alerter import FlowAlerter
from stream_detector.feeds.flows.record import SCHEMA, flow_records
from stream_detector.fnrof.approximations import Label, Verdicts
from tests.traffic import ALERT_SCHEMA

FLOW = {"entity": "128.232.110.120", "source_port": 34855, "destination": "66.35.250.204", "destination_port": 80}
FLOW |= {"time": START, "protocol": "tcp", "service": "http", "state": "S0", "source_bytes": 60.0}
MINUTE, LATER = timedelta(minutes=1), START + timedelta(hours=1)
NORMAL = {"label": "normal"}


def raised(alerts, *changes, live=False):
    records = flow_records(pl.DataFrame([FLOW | change for change in changes], SCHEMA))
    return raised_by(alerts, replace(records, live=live), [change.get("label", "outlier") for change in changes])


def raised_by(alerts, records, labels):
    labels = np.array([Label[label.upper()] for label in labels], np.int64)
    scores, rows = np.full(len(labels), 1.5), np.arange(len(labels))
    verdicts = Verdicts(scores, scores, scores, scores, labels, rows)
    reasons = pl.Series(["a to b: repeats_2s 90, usually 1 to 4"] * len(labels), dtype=pl.String)
    faults = pl.DataFrame({"record": rows.repeat(2), "feature": ["repeats_2s", "repeats_1m"] * len(rows)})
    return [alert.message() for alert in alerts.process(0, Judgement(records, verdicts, reasons, faults, dict))]


def said(alerts):
    return [alert.message() for alert in alerts]


def new_alerter():
    return FlowAlerter(Task(), Mutes())


def counts(bodies):
    return list({body["event"]["id"]: body["stream_detector"]["count"] for body in bodies}.values())


@pytest.fixture
def mutes():
    return Mutes()


@pytest.fixture
def alerts(mutes):
    return FlowAlerter(Task(), mutes)


def test_an_alert_is_ecs_with_the_published_community_id(alerts):
    (alert,) = raised(alerts, {"label": "boundary"}, {})
    ALERT_SCHEMA.validate(alert)
    assert alert["network"]["community_id"] == "1:LQU9qZlK+B5F3KDmev6m5PMibrg="
    assert alert["@timestamp"] == "2026-01-05T09:00:00.000000Z"
    assert alert["source"] == {"address": "128.232.110.120", "ip": "128.232.110.120", "port": 34855, "bytes": 60}
    assert alert["stream_detector"]["features"]["duration"] is None


def test_icmp_has_a_community_id_but_no_ports(alerts):
    echo = {"entity": "192.168.0.89", "destination": "192.168.0.1", "source_port": 8, "destination_port": 0}
    (alert,) = raised(alerts, echo | {"protocol": "icmp"})
    assert alert["network"]["community_id"] == "1:X0snYXpgwiv9TZtqg64sgzUn6Dk="
    assert "port" not in alert["source"]


@pytest.mark.parametrize(
    "change",
    [
        {"entity": "-"},
        {"entity": "fe80::1%eth0", "protocol": "odd"},
        {"source_port": None},
        {"entity": None, "time": None},
    ],
)
def test_what_is_unusable_is_left_out(alerts, change):
    (alert,) = raised(alerts, change | {"destination_bytes": -1.0})
    ALERT_SCHEMA.validate(alert)
    assert "community_id" not in alert["network"]


def test_flows_with_no_addresses_or_times(alerts):
    records = Records(
        FLOWS, pl.DataFrame({"protocol_type": ["tcp"] * 2, "service": "IRC"}), (Attribute("protocol_type"),)
    )
    bodies = raised_by(alerts, records, ["outlier"] * 2) + said(alerts.pause())
    ALERT_SCHEMA.validate(bodies[-1])
    assert counts(bodies) == [2]
    assert bodies[-1]["network"] == {"transport": "tcp", "iana_number": "6", "protocol": "irc"}


def test_a_flood_alerts_at_once_and_then_counts_under_one_id(alerts):
    bodies = raised(alerts, *({"destination_port": n, "time": START + timedelta(milliseconds=n)} for n in range(1200)))
    assert [body["stream_detector"]["count"] for body in bodies] == [1, 10, 100, 1000]
    (last,) = said(alerts.pause())
    ALERT_SCHEMA.validate(last)
    assert counts([*bodies, last]) == [1200]
    assert last["event"]["end"] == "2026-01-05T09:00:01.199000Z"
    assert last["stream_detector"]["totals"]["source_bytes"] == 1200 * 60
    assert last["stream_detector"]["distinct"] == {"sources": 1, "destinations": 1, "ports": pytest.approx(1200, 0.1)}
    assert alerts.pause() == []


def test_the_flows_own_time_updates_an_alert_and_then_closes_it(alerts):
    raised(alerts, *[{}] * 50)
    (update,) = raised(alerts, *[NORMAL | {"time": START + 2 * MINUTE}] * 256)
    (close,) = raised(alerts, *[NORMAL | {"time": START + 6 * MINUTE}] * 256)
    assert [(each["stream_detector"]["count"], each["stream_detector"]["status"]) for each in (update, close)] == [
        (50, "open"),
        (50, "closed"),
    ]
    assert raised(alerts, {"time": LATER})[0]["event"]["id"] != close["event"]["id"]


def test_a_long_flow_that_is_logged_late_joins_its_alert(alerts):
    late = {"time": START - 5 * 60 * MINUTE, "duration": 5 * 3600.0}
    assert counts(raised(alerts, {}, late, {}) + said(alerts.pause())) == [3]


@pytest.mark.parametrize("wrong", [{"entity": "10.9.9.9"}, {}, NORMAL], ids=["other host", "same host", "normal"])
@pytest.mark.parametrize("years", [5, -5])
def test_a_flow_with_a_wrong_time_has_no_effect_on_others(wrong, years):
    def others(odd):
        flows = [{"time": START + n * MINUTE / 20, **({} if n % 50 == 0 else NORMAL)} for n in range(1000)]
        bodies = raised(new_alerter(), *flows[:70], odd, *flows[70:], *[NORMAL | {"time": LATER}] * 256)
        ours = [body for body in bodies if body["@timestamp"].startswith("2026")]
        return len(ours), ours[-1]

    expected = others(NORMAL | {"time": START + 3.5 * MINUTE})
    assert expected[0] > 3
    assert others(wrong | {"time": START + timedelta(days=365 * years)}) == expected


def test_ticks_time_a_live_alert_with_ever_rarer_updates(alerts):
    bodies = []
    for step in range(400):  # A flow every two minutes for ten hours, and then none.
        bodies += said(alerts.tick(now := START + 2 * step * MINUTE))
        bodies += raised(alerts, *[{"time": now - MINUTE}] * (step < 300), live=True) + said(alerts.pause())
    assert counts(bodies) == [300]
    assert len(bodies) <= 8
    assert (bodies[-1]["stream_detector"]["status"], bodies[-1]["event"]["created"]) == (
        "closed",
        "2026-01-05T09:00:00.000000Z",
    )


@pytest.mark.parametrize("live", [False, True])
def test_ticks_close_no_alert_of_old_flows_but_a_live_feed_that_stops_is_brought_up_to_date(alerts, live):
    now = START + timedelta(days=30)
    alerts.tick(now)
    raised(alerts, {}, {}, {}, live=live)
    assert alerts.tick(now + MINUTE / 10) == []
    assert counts(said(alerts.tick(now + 600 * MINUTE))) == [3] * live
    assert len(alerts.open_alerts()) == 1


def test_a_crowd_of_sources_shares_an_alert_that_names_the_commonest(alerts):
    crowd = [{"entity": "10.7.7.7" if n > 400 and n % 5 == 0 else f"10.0.{n // 250}.{n % 250}"} for n in range(2008)]
    bodies = raised(alerts, *crowd) + said(alerts.pause())
    assert counts(bodies) == [1] * 8 + [2000]
    ALERT_SCHEMA.validate(last := bodies[-1])
    sources = last["stream_detector"]["distinct"]["sources"]
    assert sources == pytest.approx(1680, 0.1)
    assert last["message"] == f"outlier from {sources:,} sources to 66.35.250.204 (2,000 flows)"
    assert "source" not in last
    assert {"10.7.7.7", "10.0.0.8", "66.35.250.204"} <= set(last["related"]["ip"])


def test_a_sweep_names_its_subnet(alerts):
    last = raised(alerts, *({"destination": f"10.0.2.{n}"} for n in range(10)))[-1]
    assert last["message"] == "outlier from 128.232.110.120 to 10 hosts, most in 10.0.2.0/24 (10 flows)"


def test_memory_is_bounded_and_counts_come_without_times(alerts):
    untimed = {"time": None}
    assert counts(raised(alerts, *[untimed] * 3, *[NORMAL | untimed] * 11_000)) == [3]
    raised(alerts, *({"entity": f"a{n}", "destination": f"b{n}"} for n in range(4200)))
    assert len(alerts.snapshot().all_groups()) <= len(alerts.snapshot().crowds) == 4096


def test_a_mute_or_a_resolution_closes_an_open_alert(alerts, mutes):
    muted, resolved, _ = raised(alerts, {}, {"entity": "10.0.0.2"}, {"entity": "10.0.0.3"})
    mutes.add(Mute(LATER, FLOW["entity"], port=80))
    closed = said(alerts.tick(START) + alerts.resolve(resolved["event"]["id"]))
    assert [(each["event"]["id"], each["stream_detector"]["status"]) for each in closed] == [
        (each["event"]["id"], "closed") for each in (muted, resolved)
    ]
    assert [alert.first.source for alert in alerts.open_alerts()] == ["10.0.0.3"]


@pytest.mark.parametrize(("days", "muted"), [(-7, False), (0, True), (1, False), (7, True), (700, True)])
def test_a_weekly_mute_comes_again(alerts, mutes, days, muted):
    mutes.add(Mute(LATER, FLOW["entity"], start=START, weekly=True))
    assert len(raised(alerts, {"time": START + timedelta(days=days, minutes=5)})) == (not muted)


@pytest.mark.parametrize(
    ("fields", "muted"),
    [
        ({"network": "128.232.0.0/16"}, True),
        ({"network": "66.35.0.0/16"}, False),
        ({"network": "::/0"}, False),
        ({"attack_class": "Outlier", "entity": FLOW["entity"]}, True),
        ({"attack_class": "port_scan", "entity": FLOW["entity"]}, False),
        ({"attribute": "repeats_2s"}, True),
        ({"attribute": "Repeats_2S"}, True),
        ({"attribute": "repeats_1m"}, False),
        ({"destination": FLOW["destination"], "port": 80}, True),
        ({"destination": FLOW["destination"], "port": 81}, False),
        ({"destination": FLOW["entity"]}, False),
        ({"destination": "66.35.0.0/16", "service": "HTTP"}, True),
        ({"destination": "66.36.0.0/16"}, False),
        ({"service": "ssh"}, False),
        ({"start": START - MINUTE}, True),
        ({"start": START + MINUTE}, False),
    ],
)
def test_mutes(alerts, mutes, fields, muted):
    mutes.add(Mute(LATER, **fields))
    assert len(raised(alerts, {})) == (not muted)


@pytest.mark.parametrize(
    ("typed", "source", "muted"),
    [
        ("2001:DB8:0:0::1", "2001:db8::1", True),
        ("2001:db8::1", "2001:0db8:0000:0000:0000:0000:0000:0001", True),
        ("2001:db8::2", "2001:db8::1", False),
        ("scanner", "Scanner", True),
        ("scanner", None, False),
    ],
)
def test_a_muted_host_may_be_spelt_in_any_way(alerts, mutes, typed, source, muted):
    mutes.add(Mute(LATER, typed))
    assert len(raised(alerts, {"entity": source})) == (not muted)


@pytest.mark.parametrize("time", [START, None])
def test_a_mute_is_lifted_in_any_letter_case_for_flows_that_are_old_or_have_no_time(alerts, mutes, time):
    mutes.add(Mute(parse_until("1h", LATER), attack_class="Outlier"))
    assert raised(alerts, {"time": time}) == []
    mutes.add(codec.decode(codec.encode(Mute(parse_until("0s", LATER), attack_class="OUTLIER")), Mute))
    assert len(raised(alerts, {"time": time})) == 1


def test_a_mute_that_a_snapshot_holds_as_it_was_typed_still_matches():
    stored = codec.encode({"windows": {((None, None, "Outlier"), None): [[LATER.timestamp() * 1e6]]}})
    assert raised(FlowAlerter(Task(), codec.decode(stored, Mutes)), {}) == []


@pytest.mark.parametrize("ending", ["lifted", "tick", "flow"])
def test_a_mute_ends(alerts, mutes, ending):
    mutes.add(Mute(LATER, attack_class="outlier"))
    if ending == "lifted":
        mutes.add(Mute(START, attack_class="outlier"))
    elif ending == "tick":
        mutes.tick(LATER)
    assert len(raised(alerts, {"time": LATER} if ending == "flow" else {})) == 1


flows = st.fixed_dictionaries(
    {
        "entity": st.sampled_from([f"10.0.0.{n}" for n in range(12)]),
        "time": st.sampled_from([START, START + timedelta(minutes=4), LATER, START + timedelta(days=900)]),
        "label": st.sampled_from(["outlier", "outlier", "normal"]),
    }
)


@given(st.lists(flows, min_size=20, max_size=60), st.integers(0, 200))
def test_cutting_and_restoring_change_nothing(changes, cut):
    changes = [change for change in changes for _ in range(7)]
    first, second = new_alerter(), new_alerter()
    before = raised(first, *changes[:cut])
    second.restore(codec.decode(codec.encode(first.snapshot()), AlertGroupsState))
    assert before + raised(second, *changes[cut:]) == raised(new_alerter(), *changes)


@pytest.mark.parametrize("seed", range(3))
def test_runs_of_flows_give_the_alerts_that_single_flows_do(seed, monkeypatch):
    random, count = np.random.default_rng(seed), 6000
    rows, nobody = np.arange(count), random.random(count) < 0.001 * seed
    seconds = rows * random.choice([0.1, 3]) + random.choice([0, -400, 4000], count, p=[0.99, 0.005, 0.005])
    table = pl.DataFrame([FLOW] * count, SCHEMA).with_columns(
        entity=pl.format("10.0.0.{}", pl.Series(random.zipf(1.5, count) % 40)),
        destination=pl.when(pl.Series(~nobody)).then(pl.format("10.1.0.{}", pl.Series(random.zipf(2, count)))),
        destination_port=pl.Series(random.integers(600, size=count)),
        time=pl.col("time") + pl.duration(microseconds=pl.Series((seconds * 1e6).astype(int))),
        source_bytes=pl.Series(random.lognormal(5, 3, count)),
    )
    flagged = pl.DataFrame(
        {
            "row": rows,
            "name": random.choice(["port_scan", "beacon", "flood", "outlier"], count),
            "severity": random.choice([21, 47], count, p=[0.995, 0.005]),
            "reason": rows.astype(str),
            "amount": random.integers(4, size=count) + rows // 1000 * 1.0,
        }
    )

    def alerts_and_state():
        alerter, alerts = new_alerter(), []
        for start in range(0, count, 500):
            some = flagged[start : start + 500].with_columns(pl.col("row") - start)
            records = flow_records(table[start : start + 500])
            alerts += alerter.raise_alerts(records, some, lambda _: Finding(FlowVerdict.OUTLIER, {}))
        return said(alerts), codec.encode(alerter.snapshot())

    taken, add_run = [], Story.add_run
    monkeypatch.setattr(Story, "add_run", lambda *arguments: taken.append(add_run(*arguments)))
    with_runs = alerts_and_state()
    monkeypatch.setattr("stream_detector.feeds.flows.runs._SHORTEST", count)
    assert len(taken) > 10
    assert with_runs == alerts_and_state()
