"""Zeek and Suricata, as files and as messages."""

import json
from datetime import UTC, datetime

import pytest

from stream_detector.core.errors import UserError
from stream_detector.core.records import Reject
from stream_detector.core.stage import Messages
from stream_detector.feeds.flows import FLOWS
from stream_detector.feeds.flows.record import ATTRIBUTES
from stream_detector.feeds.table import TABLE
from stream_detector.formats import read_messages
from stream_detector.settings.reading import ReadSettings
from tests.formats.flows.reading import Reading

FLOW = {
    "entity": "192.0.2.7",
    "time": datetime(2025, 3, 1, 12, 0, 0, 250_000, UTC),
    "flow_id": "C77",
    "source_port": 50123,
    "destination": "198.51.100.2",
    "destination_port": 8443,
    "protocol": "tcp",
    "service": "tls",
    "state": "SF",
    "duration": 1.5,
    "source_bytes": 900.0,
    "destination_bytes": 4000.0,
    "source_packets": 7.0,
    "destination_packets": 6.0,
}
EVE_FLOW = FLOW | {"flow_id": str(2**60 + 1)}
FLOW |= {"source_local": True, "destination_local": False}
ZEEK = {
    "ts": 1740830400.25, "uid": "C77", "id.orig_h": "192.0.2.7", "id.orig_p": 50123, "id.resp_h": "198.51.100.2",
    "id.resp_p": 8443, "proto": "tcp", "service": "ssl,http", "duration": 1.5, "orig_bytes": 528, "resp_bytes": 3680,
    "conn_state": "SF", "local_orig": "T", "local_resp": "F", "missed_bytes": 0, "history": "ShADadFf",
    "orig_pkts": 7, "orig_ip_bytes": 900, "resp_pkts": 6, "resp_ip_bytes": 4000, "tunnel_parents": "(empty)",
}  # fmt: skip
EVE = {
    "timestamp": "2025-03-01T14:09:00.000000+0200", "flow_id": 2**60 + 1, "event_type": "flow", "src_ip": "192.0.2.7",
    "src_port": 50123, "dest_ip": "198.51.100.2", "dest_port": 8443, "proto": "TCP", "app_proto": "tls",
    "flow": {
        "pkts_toserver": 7, "pkts_toclient": 6, "bytes_toserver": 900, "bytes_toclient": 4000,
        "start": "2025-03-01T14:00:00.250000+0200", "end": "2025-03-01T14:00:01.750000+0200",
    },
    "tcp": {"tcp_flags_ts": "1b", "tcp_flags_tc": "1b"},
}  # fmt: skip
STATS = {"timestamp": EVE["timestamp"], "event_type": "stats", "stats": {"uptime": 8, "flow": {"tcp": 1}}}

ENVELOPES = {
    "bare": lambda entry: entry,
    "filebeat": lambda entry: {
        "@timestamp": "2025-03-01T12:09:00Z",
        "log": {"offset": 9},
        "agent": {"name": "edge"},
        "message": json.dumps(entry),
    },
    "filebeat json": lambda entry: {"@timestamp": "2025-03-01T12:09:00Z", "json": entry, "agent": {"name": "edge"}},
    "filebeat module": lambda entry: {"agent": {"name": "edge"}, "event": {"original": json.dumps(entry)}},
    "vector parsed": lambda entry: entry | {"timestamp": "2025-03-01T12:09:00Z", "host": "edge", "message": "seen"},
    "aws": lambda entry: {"firewall_name": "edge", "event": entry},
}


def header(entry=ZEEK):
    return "#separator \\x09\n#unset_field\t-\n#path\tconn\n#fields\t" + "\t".join(entry) + "\n#types\ttime"


def row(entry=ZEEK, separator="\t"):
    return separator.join(map(str, entry.values()))


def without(entry, *keys):
    return {key: value for key, value in entry.items() if key not in keys}


def messages(*entries):
    values = [json.dumps(entry).encode() for entry in entries]
    return list(read_messages(Messages(values, [f"offset {n}" for n in range(len(values))]), ReadSettings()))


@pytest.mark.parametrize(
    "lines",
    [
        pytest.param([header(), row(), "#close\t2025-03-01"], id="tsv"),
        pytest.param([row()], id="no header"),
        pytest.param(["Exported flows", ";".join(ZEEK).upper(), row(separator=";"), ";;;"], id="saved as csv"),
        pytest.param([json.dumps(ZEEK | {"ts": "2025-03-01T12:00:00.250000Z"})], id="iso time"),
        pytest.param([json.dumps(ZEEK | {"ts": 1740830400250})], id="milliseconds"),
        pytest.param([json.dumps({key.replace(".", "_"): value for key, value in ZEEK.items()})], id="underscores"),
        pytest.param([json.dumps(without(ZEEK, "id.orig_h") | {"id": {"orig_h": "192.0.2.7"}})], id="nested"),
        pytest.param([json.dumps({"conn": ZEEK})], id="named"),
    ],
)
def test_every_form_of_zeeks_log_gives_the_flow_record(lines):
    reading = Reading(*lines)
    assert reading.table.to_dicts() == [FLOW]
    assert (reading.records.feed, reading.records.attributes, reading.rejects) == (FLOWS, ATTRIBUTES, {})


@pytest.mark.parametrize("wrap", ENVELOPES.values(), ids=ENVELOPES)
@pytest.mark.parametrize(("entry", "flow"), [(ZEEK, FLOW), (EVE, EVE_FLOW)], ids=["zeek", "suricata"])
def test_a_shipped_line_is_the_same_flow_in_a_file_and_on_the_topic(wrap, entry, flow):
    (records,) = messages(wrap(entry))
    assert records.table.equals(Reading(json.dumps(wrap(entry))).table)
    assert records.table.drop("probe", strict=False).to_dicts() == [flow]


@pytest.mark.parametrize("wrap", ["filebeat", "filebeat json", "filebeat module", "vector parsed", "aws"])
def test_the_shipper_names_the_probe(wrap):
    (records,) = messages(ENVELOPES[wrap](EVE), EVE)
    assert records.table["probe"].to_list() == ["edge", None]


def zeek_module(log="connection", **moved):
    """An event as Filebeat's Zeek module sends it to Kafka."""
    return {
        "@timestamp": "2025-03-01T12:09:00Z",
        "agent": {"name": "edge", "type": "filebeat"},
        "host": {"name": "edge"},
        "log": {"offset": 9},
        "zeek": {"session_id": "C77", log: {"ts": ZEEK["ts"], "state": "SF", "local_orig": True}},
        "temp": {"duration": 1.5},
        "source": {"address": "192.0.2.7", "port": 50123, "bytes": 900, "packets": 7},
        "destination": {"address": "198.51.100.2", "port": 8443, "bytes": 4000, "packets": 6},
        "network": {"transport": "tcp", "protocol": "ssl"},
    } | moved


def test_filebeats_zeek_module_gives_the_flow_record():
    exported = {"@timestamp": "2025-03-01T12:00:00.25Z", "temp": {}, "event": {"duration": 1_500_000_000}}
    exported["zeek"] = {"session_id": "C77", "connection": {"state": "SF", "local_orig": True}}
    records, reject = messages(zeek_module(), zeek_module(**exported), zeek_module("dns"))
    assert records.table.to_dicts() == [FLOW | {"probe": "edge"}] * 2
    assert "conn.log" in reject.cause
    assert Reading(json.dumps(zeek_module())).table.to_dicts() == [FLOW | {"probe": "edge"}]


def test_filebeats_zeek_module_moves_the_ports_of_icmp():
    ping = zeek_module(source={"address": "192.0.2.7"}, destination={"address": "192.0.2.8"})
    ping["network"], ping["zeek"]["connection"]["icmp"] = {"transport": "icmp"}, {"type": 8, "code": 0}
    assert messages(ping)[0].table.select("source_port", "destination_port").rows() == [(8, 0)]


def test_filebeats_suricata_module_gives_the_flow_record():
    def shipped(entry):
        parsed = without(entry, "src_ip", "src_port", "dest_ip", "dest_port", "proto", "timestamp")
        ends = {"source": {"address": entry.get("src_ip")}, "destination": {"address": entry.get("dest_ip")}}
        return {"agent": {"name": "edge"}, "event": {"original": json.dumps(entry)}, "suricata": {"eve": parsed}} | ends

    (records,) = messages(shipped(STATS), shipped(EVE))
    assert records.table.to_dicts() == [EVE_FLOW | {"probe": "edge"}]


@pytest.mark.parametrize(("proto", "service"), [("icmp", "other"), ("gre", "other"), ("udp", "dce_rpc")])
def test_only_a_port_names_a_service(proto, service):
    discovery = without(ZEEK, "service") | {"proto": proto, "id.orig_p": 136, "id.resp_p": 135}
    assert Reading(json.dumps(discovery)).table["service"][0] == service


def test_joined_logs_may_change_their_fields():
    other = dict(reversed(without(ZEEK, "history").items()))
    assert Reading(header(), row(), header(other), row(other)).table.to_dicts() == [FLOW, FLOW]


def test_unset_fields_are_missing_and_a_port_stands_in_for_the_service():
    unset = ZEEK | {"service": "-", "duration": "-"}
    table = Reading(header(), row(unset), row(unset | {"id.resp_p": 22})).table
    assert table.select("service", "duration").rows() == [("other", None), ("ssh", None)]


def test_icmp_over_ipv6_is_named_as_suricata_names_it():
    assert Reading(json.dumps(ZEEK | {"proto": "icmp", "id.orig_h": "fe80::1"})).table["protocol"][0] == "ipv6-icmp"


@pytest.mark.parametrize(("gap", "detail"), [("   ", "detailed-label"), ("\t", "detailedlabel")])
def test_a_labelled_log_gives_its_most_specific_class(gap, detail):
    labels = [("benign", "Updates"), ("Malicious", "C&C"), ("Malicious", "-"), ("Unknown", "Unknown")]
    reading = Reading(
        header(ZEEK).replace("parents", gap.join(["parents", "label", detail])),
        *(gap.join([row(), *pair]) for pair in labels),
    )
    assert reading.classes == ["benign", "C&C", "Malicious", None]
    assert (reading.records.benign_class, reading.records.attributes) == ("benign", ATTRIBUTES)


def test_bad_zeek_lines_are_rejected_and_the_rest_is_read():
    faults = [{"ts": "soon"}, {"id.resp_h": "-"}, {"id.resp_p": 70_000}, {"orig_pkts": "many"}]
    reading = Reading(header(), *(row(ZEEK | fault) for fault in faults), row()[:16], row())
    assert reading.table.to_dicts() == [FLOW]
    assert reading.rejects == {
        "log line 6": "time is 'soon', not a time",
        "log line 7": "an address is missing",
        "log line 8": "destination_port is '70000.0', not a port",
        "log line 9": "orig_pkts is 'many', not a number",
        "log line 10": "expected 21 fields, found 2",
    }


def test_a_messages_values_do_not_depend_on_its_neighbours():
    odd = ZEEK | {"ts": "2025-03-01T12:00:00.25Z", "id.resp_p": "8443", "duration": "NaN"}
    (records,) = messages(ZEEK, odd, ZEEK)
    assert records.table.to_dicts() == [FLOW, FLOW | {"duration": None}, FLOW]


def test_zeeks_other_logs_are_refused_by_name():
    query = without(ZEEK, "conn_state")
    with pytest.raises(UserError, match=r"flows are in conn\.log"):
        Reading(header(query), row(query))
    flow, reject = messages(ZEEK, query)
    assert (len(flow), type(reject), reject.place) == (1, Reject, "offset 1")
    assert "conn_state" in reject.cause


def test_only_suricatas_flow_events_are_records():
    events = [STATS, EVE | {"event_type": "alert"}, EVE, EVE | {"event_type": "dns"}]
    reading = Reading(*map(json.dumps, events), '{"event_type": "fl')
    assert (reading.table.to_dicts(), list(reading.rejects)) == ([EVE_FLOW], ["log line 5"])
    assert [records.table.to_dicts() for records in messages(*events)] == [[EVE_FLOW]]
    assert messages(STATS) == []


def test_another_products_event_type_is_not_taken_for_suricatas():
    (records,) = messages({"event_type": "login", "src_ip": "192.0.2.7", "seconds": 3})
    assert records.feed == TABLE


def test_tcp_flags_give_zeeks_states():
    states = {
        ("02", "00"): "S0", ("02", "14"): "REJ", ("06", "00"): "RSTOS0", ("03", "00"): "SH", ("1a", "1a"): "S1",
        ("1b", "1a"): "S2", ("1a", "1b"): "S3", ("1e", "1a"): "RSTO", ("1a", "1e"): "RSTR", ("10", "18"): "OTH",
    }  # fmt: skip
    events = [EVE | {"tcp": {"tcp_flags_ts": sent, "tcp_flags_tc": answered}} for sent, answered in states]
    assert Reading(*map(json.dumps, events)).table["state"].to_list() == list(states.values())


def test_suricatas_icmp_and_udp():
    bare = without(EVE, "src_port", "dest_port", "tcp") | {"app_proto": "failed"}
    ping = bare | {"proto": "ICMP", "icmp_type": 8, "icmp_code": 0}
    query = bare | {"proto": "UDP", "src_port": 9, "dest_port": 53}
    table = Reading(json.dumps(ping), json.dumps(query)).table
    assert table.select("source_port", "destination_port", "protocol", "service", "state").rows() == [
        (8, 0, "icmp", "other", "OTH"),
        (9, 53, "udp", "dns", "SF"),
    ]


@pytest.mark.parametrize("typed", ["duration", "Duration"])
def test_an_ignored_attribute_is_carried(typed):
    reading = Reading(json.dumps(ZEEK), ignore=(typed,))
    assert "duration" not in reading.attributes
    assert reading.table.to_dicts() == [FLOW]
