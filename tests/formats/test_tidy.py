"""A tidy block of delimited text takes a short cut, which must never change what is read."""

from unittest import mock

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


def read(data):
    reports = []
    reader = Reader(Origin("table", HEAD, ReadSettings(), reports.append))
    reader.read(HEAD)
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
