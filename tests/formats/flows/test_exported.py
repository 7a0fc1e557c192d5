"""Exporters' and collectors' flows, one-way records, and tables that only have addresses."""

import gzip
import json
import os
import shutil
import socket
import struct
import subprocess

import numpy as np
import polars as pl
import pytest

from stream_detector.core.errors import UserError
from stream_detector.core.stage import Messages
from stream_detector.feeds.flows import FLOWS
from stream_detector.feeds.flows.pairing import Pairing, joined
from stream_detector.feeds.table import TABLE
from stream_detector.formats import read_files, read_messages
from stream_detector.settings.reading import ReadSettings
from tests.formats.flows.reading import Reading
from tests.formats.flows.test_probes import EVE, FLOW, ZEEK, header, messages, row

CLIENT, SERVER, START = "10.0.0.5", "198.51.100.2", 1_740_830_400
COLUMNS = (
    "entity",
    "source_port",
    "destination_port",
    "protocol",
    "service",
    "state",
    "source_bytes",
    "destination_bytes",
)
# Seconds, whether the client sent it, protocol, the ports, flags, packets and bytes.
HALVES = [
    (0, False, 6, 443, 50123, 27, 3, 1020),
    (0, True, 6, 50123, 443, 27, 3, 220),
    (2, False, 6, 8111, 50124, 20, 1, 40),
    (2, True, 6, 50124, 8111, 2, 1, 40),
    (3, True, 6, 50125, 82, 2, 1, 40),
    (4, True, 17, 5000, 53, 0, 1, 58),
    (4, False, 17, 53, 5000, 0, 1, 118),
]
WHOLE = {
    (CLIENT, 50123, 443, "tcp", "tls", "SF", 220, 1020),
    (CLIENT, 50124, 8111, "tcp", "other", "REJ", 40, 40),
    (CLIENT, 50125, 82, "tcp", "other", "S0", 40, 0),
    (CLIENT, 5000, 53, "udp", "dns", "SF", 58, 118),
}
PING = (CLIENT, 8, 0, "icmp", "other", "OTH", 28, 28)


def ends(from_client):
    return (CLIENT, SERVER) if from_client else (SERVER, CLIENT)


def paired(*batches):
    """The flows of some records, with the halves that stay alone."""
    pairing = Pairing()
    tables = [pairing.pair(records).table for records in batches]
    if waiting := pairing.waiting:
        tables.append(joined(waiting.table, np.arange(len(waiting)), np.full(len(waiting), -1)))
    return pl.concat(tables, how="diagonal")


def found(*batches):
    return sorted(paired(*batches)[COLUMNS].rows())


def goflow2(at, from_client, proto, ours, theirs, flags, packets, size):
    source, destination = ends(from_client)
    times = {f"time_{name}_ns": (START + at) * 10**9 for name in ("received", "flow_start", "flow_end")}
    return {
        "type": "NETFLOW_V9", **times, "sampler_address": "192.0.2.1", "bytes": size, "packets": packets,
        "src_addr": source, "dst_addr": destination, "etype": "IPv4", "proto": {6: "TCP", 17: "UDP"}[proto],
        "src_port": ours, "dst_port": theirs, "tcp_flags": flags, "icmp_type": 0, "icmp_code": 0, "as_path": [],
    }  # fmt: skip


def first_goflow2(*half):
    names = {"src_addr": "SrcAddr", "dst_addr": "DstAddr", "src_port": "SrcPort", "dst_port": "DstPort"}
    names |= {"tcp_flags": "TCPFlags", "bytes": "Bytes", "packets": "Packets"}
    entry = {new: goflow2(*half)[old] for old, new in names.items()}
    return entry | {"Proto": half[2], "TimeFlowStart": 0, "TimeFlowEnd": 0, "TimeReceived": START + half[0]}


def firewall(at, from_client, proto, ours, theirs, flags, packets, size):
    time = f"2025-03-01T12:00:0{at}.000000+0000"
    event = dict(zip(("src_ip", "dest_ip"), ends(from_client), strict=True)) | {
        "timestamp": time, "flow_id": ours + theirs, "event_type": "netflow", "src_port": ours, "dest_port": theirs,
        "proto": {6: "TCP", 17: "UDP"}[proto], "netflow": {"pkts": packets, "bytes": size, "start": time, "end": time},
        "tcp": {"tcp_flags": f"{flags:02x}"},
    }  # fmt: skip
    return {"firewall_name": "edge", "event": event}


def aws(at, from_client, proto, ours, theirs, _, packets, size):
    fields = *ends(from_client), ours, theirs, proto, packets, size, START + at, START + at + 50
    return f"2 123456789010 eni-1235b8ca123456789 {' '.join(map(str, fields))} ACCEPT OK"


@pytest.mark.parametrize("write", [goflow2, first_goflow2, firewall])
def test_one_way_json_is_paired_in_a_file_and_on_the_topic(write):
    entries = [write(*half) for half in HALVES]
    assert found(*Reading(*map(json.dumps, entries)).batches) == found(*messages(*entries)) == sorted(WHOLE)


@pytest.mark.parametrize("headed", [True, False])
def test_aws_vpc_flow_logs_are_paired_with_no_flags(headed):
    names = "version account-id interface-id srcaddr dstaddr srcport dstport protocol "
    names += "packets bytes start end action log-status"
    lines = [
        *(aws(*half) for half in HALVES),
        f"2 123456789010 eni-1235b8ca123456789 - - - - - - - {START} {START} - NODATA",
    ]
    reading = Reading(*[names] * headed, *lines)
    assert (found(*reading.batches), reading.rejects) == (sorted(WHOLE), {})
    sent = Messages([line.encode() for line in lines], [""] * len(lines))
    assert found(*read_messages(sent, ReadSettings())) == sorted(WHOLE)


def test_a_flow_that_suricata_logs_in_both_forms_counts_once():
    def both(number, order):
        halves = [firewall(*half)["event"] | {"flow_id": number} for half in HALVES[:2]]
        return [EVE | {"flow_id": number}, *halves][::order]

    assert paired(*messages(*both(1, -1), *both(2, 1), *both(3, -1)))["flow_id"].to_list() == ["1", "2", "3"]


def capture():
    """The packets of `HALVES`, and a ping."""
    packets = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)]

    def add(at, from_client, proto, payload):
        addresses = map(socket.inet_aton, ends(from_client))
        frame = (
            bytes(12)
            + b"\x08\0"
            + struct.pack("!BBHIBBH4s4s", 0x45, 0, 20 + len(payload), 0, 64, proto, 0, *addresses)
            + payload
        )
        packets.append(struct.pack("<IIII", START + at, len(packets), len(frame), len(frame)) + frame)

    for at, from_client, proto, ours, theirs, flags, count, size in HALVES:
        if proto == 17:
            add(at, from_client, proto, struct.pack("!HHHH", ours, theirs, size - 20, 0) + bytes(size - 28))
        for each, data in ([(flags, 0)] if count == 1 else [(2, 0), (24, size - 120), (17, 0)]) * (proto == 6):
            add(at, from_client, proto, struct.pack("!HHIIBBHI", ours, theirs, 1, 1, 0x50, each, 999, 0) + bytes(data))
    for from_client in (True, False):
        add(5, from_client, 1, struct.pack("!BBHI", 8 * from_client, 0, 0, 1))
    return b"".join(packets)


@pytest.mark.skipif(not shutil.which("nfpcapd"), reason="nfdump is not installed")
@pytest.mark.parametrize("form", ["csv", "json"])
def test_what_nfdump_writes(tmp_path, form):
    (tmp_path / "in.pcap").write_bytes(capture())
    (folder := tmp_path / "flows").mkdir()
    options = {"check": True, "capture_output": True, "env": os.environ | {"TZ": "Asia/Tokyo"}}
    subprocess.run(["nfpcapd", "-r", tmp_path / "in.pcap", "-w", folder], **options)
    reading = Reading(subprocess.run(["nfdump", "-R", folder, "-o", form], **options).stdout, time_zone="Asia/Tokyo")
    assert (found(*reading.batches), reading.rejects) == (sorted({*WHOLE, PING}), {})
    assert reading.table["time"].min().timestamp() == START


def test_argus():
    reading = Reading(
        "StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,sTos,dTos,TotPkts,TotBytes,SrcBytes,Label",
        "2025/03/01 12:00:00.1,0.0,man,0,0,   ,0,0,STA,,,0,0,0,",
        f"2025/03/01 12:00:00.2,1.5,tcp,{CLIENT},50123,   ->,{SERVER},443,FSPA_FSPA,0,0,6,1240,220,flow=Background-TCP",
        f"2025/03/01 12:00:02.0,0.1,tcp,{CLIENT},50124,   ->,{SERVER},8111,S_RA,0,0,2,80,40,flow=From-Botnet-V42-TCP",
        f"2025/03/01 12:00:03.0,0.0,tcp,{CLIENT},50125,   ->,{SERVER},82,S_,0,,1,40,40,flow=From-Botnet-V42-TCP",
        f"2025/03/01 12:00:04.0,0.0,udp,{CLIENT},5000,  <->,{SERVER},53,CON,0,0,2,176,58,flow=From-Normal-V42-Stribrek",
        f"2025/03/01 12:00:05.0,0.0,icmp,{CLIENT},0x0008,  <->,{SERVER},0x5a21,ECO,0,0,2,56,28,",
    )
    assert (found(*reading.batches), reading.rejects) == (sorted({*WHOLE, PING}), {})
    assert (reading.classes, reading.records.benign_class) == ([None, "Botnet", "Botnet", "Normal", None], "Normal")


OTHER = {"Timestamp": "2025-03-01 12:00:00", "Source IP": CLIENT, "Destination IP": SERVER, "Source Port": 50123}
OTHER |= {"Destination Port": 443, "Protocol": "TCP", "Bytes Sent": 220, "Bytes Received": 1020, "Rule": 7}
ECS = {"@timestamp": "2025-03-01T12:00:00Z", "network": {"transport": "tcp"}}
ECS |= {
    "source": {"ip": CLIENT, "port": 50123, "bytes": 220},
    "destination": {"ip": SERVER, "port": 443, "bytes": 1020},
}


def test_any_table_with_addresses_is_flows_unless_a_table_is_asked_for(tmp_path):
    pl.DataFrame([OTHER]).write_parquet(path := tmp_path / "flows.parquet")
    lines = ";".join(OTHER), row(OTHER, ";")
    readings = Reading(*lines), Reading(json.dumps(ECS)), Reading(json.dumps([OTHER]))
    for records in (*(each.records for each in readings), *messages(ECS), *read_files([path], ReadSettings(), print)):
        assert (records.feed, found(records)) == (FLOWS, [min(WHOLE, key=lambda flow: flow[2] != 443)])
    assert Reading(*lines, feed="table").records.feed == TABLE
    sent = Messages([json.dumps(ECS).encode()], [""])
    assert [records.feed for records in read_messages(sent, ReadSettings(feed="table"))] == [TABLE]


def test_a_table_with_addresses_and_too_little_else_is_refused():
    entry = {"src_ip": CLIENT, "dst_ip": SERVER, "dst_port": 443, "size": 9}
    with pytest.raises(UserError, match=r"no time, which flows need.*--feed table"):
        Reading(",".join(entry), row(entry, ","))
    assert "no time" in messages(entry)[0].cause
    assert Reading("source,destination,size", "Oslo,Rome,9").records.feed == TABLE


def test_zeek_with_underscores_in_its_header():
    assert Reading(header().replace("id.", "id_"), row()).table.to_dicts() == [FLOW]


@pytest.mark.parametrize("as_folder", [True, False])
def test_a_zeek_folder_gives_its_conn_logs_and_one_note(tmp_path, as_folder):
    query = {key: value for key, value in ZEEK.items() if key != "conn_state"}
    logs = {
        "conn.log": f"{header()}\n{row()}\n",
        "dns.log": f"{header(query)}\n{row(query)}\n",
        "stderr.log": "1 2\n3 4\n",
    }
    for name, text in (logs | {"files.log": '{"ts":1740830400,"size":3}\n'}).items():
        (tmp_path / name).write_text(text)
    (tmp_path / "conn.00:00:00-01:00:00.log.gz").write_bytes(gzip.compress(logs["conn.log"].encode()))
    notes = []
    batches = read_files([tmp_path] if as_folder else sorted(tmp_path.iterdir()), ReadSettings(), notes.append)
    assert sum(map(len, batches)) == 2
    assert list(map(str, notes)) == ["flows are in conn.log, so Zeek's other logs are left out: dns, files, stderr"]
