from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from producers.simulated_traffic import START
from stream_detector.alerts.mutes import Mutes
from stream_detector.cli.mute import parse_until
from stream_detector.core import codec
from stream_detector.core.records import Attribute, Mute, Records
from stream_detector.core.stage import Task
from stream_detector.feeds.base import Judgement
from stream_detector.feeds.flows import FLOWS
from stream_detector.feeds.flows.alert_groups import AlertGroupsState
from stream_detector.feeds.flows.alerter import OutlierAlerter
from stream_detector.feeds.flows.record import SCHEMA, flow_records
from stream_detector.fnrof.approximations import Label, Verdicts
from tests.traffic import ALERT_SCHEMA

FLOW = {"entity": "128.232.110.120", "source_port": 34855, "destination": "66.35.250.204", "destination_port": 80}
FLOW |= {"time": START, "protocol": "tcp", "service": "http", "state": "S0", "source_bytes": 60.0}
LATER = START + timedelta(hours=1)


def raised(alerts, *changes):
    records = flow_records(pl.DataFrame([FLOW | change for change in changes], SCHEMA))
    return raised_by(alerts, records, [change.get("label", "outlier") for change in changes])


def raised_by(alerts, records, labels):
    labels = np.array([Label[label.upper()] for label in labels], np.int64)
    scores, rows = np.full(len(labels), 1.5), np.arange(len(labels))
    verdicts = Verdicts(scores, scores, scores, scores, labels, rows)
    reasons = pl.Series(["a to b: repeats_2s 90, usually 1 to 4"] * len(labels), dtype=pl.String)
    faults = pl.DataFrame({"record": rows.repeat(2), "feature": ["repeats_2s", "repeats_1m"] * len(rows)})
    return [alert.message() for alert in alerts.process(0, Judgement(records, verdicts, reasons, faults, dict))]


def new_alerter():
    return OutlierAlerter(Task(), Mutes())


def counts(bodies):
    return list({body["event"]["id"]: body["stream_detector"]["count"] for body in bodies}.values())


@pytest.fixture
def mutes():
    return Mutes()


@pytest.fixture
def alerts(mutes):
    return OutlierAlerter(Task(), mutes)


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
    bodies = raised_by(alerts, records, ["outlier"] * 2)
    ALERT_SCHEMA.validate(bodies[-1])
    assert counts(bodies) == [2]
    assert bodies[-1]["network"] == {"transport": "tcp", "iana_number": "6", "protocol": "irc"}


def test_a_flood_alerts_at_once_and_then_counts_under_one_id(alerts):
    bodies = raised(alerts, *({"destination_port": n, "time": START + timedelta(milliseconds=n)} for n in range(1000)))
    assert [body["stream_detector"]["count"] for body in bodies] == [2**n for n in range(10)]
    (last,) = alerts.pause()
    assert counts([*bodies, last.message()]) == [1000]
    assert last.message()["event"]["end"] == "2026-01-05T09:00:00.999000Z"
    assert alerts.pause() == []


def test_a_pause_ends_a_flood_with_its_last_count(alerts):
    assert counts(raised(alerts, {}, {}, {}, {"time": LATER})) == [3, 1]


def test_a_crowd_of_sources_shares_an_alert(alerts):
    bodies = raised(alerts, *({"entity": f"10.0.{n // 250}.{n % 250}"} for n in range(520)))
    assert counts(bodies) == [1] * 8 + [512]
    ALERT_SCHEMA.validate(bodies[-1])
    assert bodies[-1]["message"] == "outlier from many sources to 66.35.250.204 (512 flows)"
    assert "source" not in bodies[-1]


def test_a_sweep_says_that_it_has_other_targets(alerts):
    assert raised(alerts, {}, {"destination": "10.0.0.1"})[-1]["message"].endswith("250.204 and others (2 flows)")


def test_a_count_is_brought_up_to_date_as_the_flows_time_passes(alerts):
    assert counts(raised(alerts, *[{}] * 50, {"label": "normal", "time": START + timedelta(minutes=1)})) == [50]


def test_memory_is_bounded_and_counts_come_without_ticks(alerts):
    assert counts(raised(alerts, {}, {}, {}, *[{"label": "normal"}] * 10_000)) == [3]
    raised(alerts, *({"entity": f"a{n}", "destination": f"b{n}"} for n in range(4200)))
    assert len(alerts.snapshot().groups) == len(alerts.snapshot().sources) == 4096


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
    stored = codec.encode({"ends": {None: {(None, None, "Outlier"): LATER.timestamp() * 1e6}}})
    assert raised(OutlierAlerter(Task(), codec.decode(stored, Mutes)), {}) == []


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
        "time": st.sampled_from([START, START + timedelta(minutes=4), LATER, None]),
        "label": st.sampled_from(["outlier", "outlier", "normal"]),
    }
)


@given(st.lists(flows, min_size=20, max_size=60), st.integers(0, 20))
def test_cutting_and_restoring_change_nothing(changes, cut):
    first, second = new_alerter(), new_alerter()
    before = raised(first, *changes[:cut])
    second.restore(codec.decode(codec.encode(first.snapshot()), AlertGroupsState))
    cut_up, whole = before + raised(second, *changes[cut:]), raised(new_alerter(), *changes)
    assert [body | {"@timestamp": 0} for body in cut_up] == [body | {"@timestamp": 0} for body in whole]
