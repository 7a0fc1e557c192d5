"""A tidy block of delimited text takes a short cut, which must never change what is read."""

from unittest import mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from stream_detector.formats import Origin, Reader
from stream_detector.settings.reading import ReadSettings

HEAD = b"note,a,b\nx,1.5,2\ny,2.5,3\n"
ODD = ["", " ", "NA", "nan", "-inf", "1e999", " 7", "7 ", "+7", "7.", ".7", "1e", "0x1", "1_0", "7%", "a", "\r", "\x1a"]
NUMBER = st.floats(allow_nan=False, allow_infinity=False).map(repr)
TIDY_LINE = st.tuples(st.sampled_from(["x", "", " y ", "total"]), NUMBER, NUMBER).map(",".join)
ANY_LINE = st.lists(st.sampled_from(ODD) | NUMBER, max_size=5).map(",".join)
ODD_CELL = st.tuples(NUMBER, st.sampled_from(ODD)).map(lambda cells: "x," + ",".join(cells))


def read(data, head=HEAD):
    reports = []
    reader = Reader(Origin("table", head, ReadSettings(), reports.append))
    reader.read(head)
    return [records.table.to_dicts() for records in reader.read(data, first_line=4)], reports


@settings(max_examples=300)
@given(
    st.lists(TIDY_LINE, max_size=3),
    ANY_LINE | ODD_CELL,
    st.lists(TIDY_LINE, max_size=3),
    st.sampled_from(["\n", "\r\n"]),
)
@example(["x,1"], "x,1,2,3", [], "\n")
@example([], "x,1,2,3", ["x,1"], "\n")
@example(["x,1,2"], "note,a,b", [], "\n")
@example(["x,1,2"], "x,1,2,", ["x,1"], "\n")
def test_the_short_cut_reads_what_the_long_way_reads(before, odd, after, ending):
    data = "".join(line + ending for line in [*before, odd, *after]).encode()
    with mock.patch("stream_detector.formats.csv_table.split_tidy", return_value=None):
        expected = read(data)
    assert read(data) == expected


@pytest.mark.parametrize("odd", ["A,2024-01-02,1.5,2.5,", "A,2024-01-02,,,", ",,,,", " ,,,,", "A,2024-01-02,5 S,2.5,3"])
def test_the_short_cut_reads_positions_and_gaps_as_the_long_way_does(odd):
    head = b"station,time,latitude,longitude,level\nA,2024-01-01,1.5,2.5,3\nB,2024-01-01,4.5,5.5,6\n"
    data = f"B,2024-01-02,4.5,5.5,7\n{odd}\nB,2024-01-03,4.5,5.5,8\n".encode()
    with mock.patch("stream_detector.formats.csv_table.split_tidy", return_value=None):
        expected = read(data, head)
    assert read(data, head) == expected


def test_a_blank_line_in_a_table_of_one_column_is_no_record():
    assert read(b"3.5\n\n4.5\n", b"a\n1.5\n2.5\n")[0] == [[{"a": 3.5}, {"a": 4.5}]]


ZEEK_HEAD = (
    "#fields ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration conn_state local_orig history "
    "orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes"
)
ZEEK_ROW = "1713484795.943239 C1 10.0.0.1 25320 10.0.0.2 443 tcp ssl,http 0.5 SF T ShA 3 180 2 120"


@settings(max_examples=100)
@given(st.integers(0, 15), st.sampled_from([*ODD, "-", "(empty)", "2024010112", "70000", "a\tb", "a\nb", ZEEK_HEAD]))
@example(0, "2024010112")
@example(0, "-")
@example(8, "(empty)")
def test_the_short_cut_reads_a_zeek_log_as_the_long_way_does(field, odd):
    cells, head = ZEEK_ROW.split(), f"{ZEEK_HEAD}\n{ZEEK_ROW}\n".replace(" ", "\t").encode()
    data = "".join("\t".join(row) + "\n" for row in (cells, [*cells[:field], odd, *cells[field + 1 :]], cells)).encode()
    with mock.patch("stream_detector.formats.flows.zeek.split_tidy", return_value=None):
        expected = read(data, head)
    assert read(data, head) == expected
