"""KDD, CICFlowMeter and UNSW-NB15, and the public files of every flow format."""

import gzip
from datetime import UTC, datetime

import pytest

from stream_detector.core.errors import UserError
from stream_detector.core.records import Reject
from stream_detector.feeds.flows import FLOWS
from stream_detector.formats import read_files
from stream_detector.formats.flows.kdd import FEATURES
from stream_detector.settings.reading import ReadSettings
from tests.formats.flows.reading import Reading
from tests.support import PUBLIC_DATA, needs_public_data

KDD = "3,udp,ntp_u,SF," + ",".join(f"{number}.5" for number in range(37))


@pytest.mark.parametrize(
    ("lines", "classes", "benign"),
    [
        pytest.param([f"{KDD},smurf,17"], ["smurf"], "normal", id="nsl-kdd"),
        pytest.param([f"{KDD},smurf."], ["smurf."], "normal.", id="kdd99"),
        pytest.param([f"{KDD},smurf,17,"], ["smurf"], "normal", id="padded"),
        pytest.param([KDD], None, None, id="unlabelled"),
        pytest.param(
            [",".join(["", *FEATURES, "Attack", "level"]), f"0,{KDD},Normal,9"], ["Normal"], "Normal", id="header"
        ),
        pytest.param(["@relation 'flows'", "@data", f"{KDD},anomaly"], ["anomaly"], "normal", id="arff"),
        pytest.param([f"{KDD},smurf,17".replace(",", ";").replace(".", ",")], ["smurf"], "normal", id="semicolons"),
    ],
)
def test_kdd_has_its_41_features_and_no_more(lines, classes, benign):
    reading = Reading(*lines, ending="\r\n")
    assert reading.attributes == list(FEATURES)
    assert reading.table.select(FEATURES).rows() == [(3, "udp", "ntp_u", "SF", *(number + 0.5 for number in range(37)))]
    assert (reading.classes, reading.records.benign_class, reading.rejects) == (classes, benign, {})


def test_a_damaged_first_kdd_line_is_rejected():
    reading = Reading(KDD[20:], KDD, KDD.replace("7.5", "x"), KDD)
    assert (len(reading.table), list(reading.rejects)) == (2, ["log line 1", "log line 3"])


def test_a_file_that_is_not_in_the_named_format_is_refused():
    with pytest.raises(UserError, match="not kdd: found no row of 41"):
        Reading("a,b", "1,2", format="kdd")


def test_cicflowmeters_2017_layout():
    header = (
        "\N{BYTE ORDER MARK}Flow ID, Source IP, Source Port, Destination IP, Destination Port, Protocol, Timestamp,"
        " Flow Duration,Flow Bytes/s, Flow IAT Mean, Fwd Header Length, Fwd Header Length, Label"
    )
    flow = "f,192.0.2.7,50123,198.51.100.2,80,6,3/7/2017 8:55,-1,Infinity,NaN,40,40,"
    reading = Reading(header, flow.encode() + b"Web Attack \x96 XSS", "," * 12, header, flow + "BENIGN")
    assert reading.table.drop("flow_id", "fwd_header_length.1", "label").row(0, named=True) == {
        "entity": "192.0.2.7",
        "time": datetime(2017, 7, 3, 8, 55, tzinfo=UTC),
        "source_port": 50123,
        "destination": "198.51.100.2",
        "destination_port": 80,
        "protocol": "tcp",
        "flow_duration": -1,
        "flow_bytes_per_s": None,
        "flow_iat_mean": None,
        "fwd_header_length": 40,
    }
    assert reading.attributes == reading.table.columns[5:11]
    assert reading.classes == ["Web Attack \N{REPLACEMENT CHARACTER} XSS", "BENIGN"]
    assert (reading.records.benign_class, reading.rejects) == ("BENIGN", {})


def test_later_cicflowmeter_layouts_score_no_id_or_label():
    header = "id,Dst Port,Flow Duration,Tot Fwd Pkts,Flow IAT Mean,Label,Attempted Category"
    reading = Reading(
        "Tuesday's flows",
        header,
        "1,22,5,2,1.5,SSH-Bruteforce,-1",
        "2,22,5,2,1.5,No Label,-1",
        ignore=("Flow Duration",),
    )
    assert reading.attributes == ["destination_port", "tot_fwd_pkts", "flow_iat_mean"]
    assert (reading.classes, reading.records.benign_class, reading.rejects) == (["SSH-Bruteforce", None], "Benign", {})


@pytest.mark.parametrize(
    ("names", "labels", "classes", "benign"),
    [(",attack_cat,label", ",Worms,1", ["Worms"], "Normal"), (",label", ",1", ["1"], "0"), ("", "", None, None)],
)
def test_partitioned_unsw_nb15(names, labels, classes, benign):
    reading = Reading(f"id,dur,proto,service,sbytes,ct_srv_src{names}", f"1,0.5,udp,-,90,2{labels}")
    assert reading.table.select(reading.attributes).rows() == [(0.5, "udp", "-", 90, 2)]
    assert (reading.classes, reading.records.benign_class) == (classes, benign)


def test_raw_unsw_nb15():
    fields = ["192.0.2.7", "0x000b", "198.51.100.2", "-", "tcp", "FIN", *["1"] * 7, "ftp", *["2"] * 14]
    flow = ",".join([*fields, "1421927414", "1421927415", *["3"] * 9, " ", *["4"] * 7])
    reading = Reading(f"{flow},,0", f"{flow}, Fuzzers ,1")
    table = reading.table.select("entity", "time", "source_port", "destination_port", "service", "ct_ftp_cmd")
    assert table.row(0) == (
        "192.0.2.7", datetime(2015, 1, 22, 11, 50, 14, tzinfo=UTC), 11, None, "ftp", None,
    )  # fmt: skip
    assert (len(reading.attributes), reading.classes) == (41, ["Normal", "Fuzzers"])


@needs_public_data
@pytest.mark.parametrize("path", sorted(PUBLIC_DATA.glob("network/*/*")), ids=lambda path: path.name)
def test_each_public_file_gives_one_row_a_flow(path):
    lines = [line for line in gzip.decompress(path.read_bytes()).splitlines() if not line.lstrip().startswith(b"#")]
    if path.parent.name == "suricata-eve":
        lines = [line for line in lines if b'"event_type":"flow"' in line]
    reports = []
    batches = list(read_files([path], ReadSettings(), reports.append))
    assert sum(map(len, batches)) == len(lines) - (path.parent.name in ("argus", "cicflowmeter", "unsw-nb15"))
    assert {records.feed for records in batches} == {FLOWS}
    assert not any(isinstance(report, Reject) for report in reports)
