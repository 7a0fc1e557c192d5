import json
import math
import struct

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_detector.core.records import Reject
from stream_detector.feeds.flows import FLOWS
from stream_detector.feeds.sensors import SENSORS
from stream_detector.feeds.table import TABLE
from stream_detector.formats import read_bytes
from stream_detector.formats.limits import MAX_LINE_BYTES
from stream_detector.settings.reading import ReadSettings
from tests.formats.reading import poll

VALUES = st.sampled_from(
    [
        *(None, True, 1, 7, 2.5, -0.0, 10**25, 10**400, math.nan, 1_700_000_000, {}, {"b": 1}, [1, "x"]),
        *("", " ", "x", "NA", "3", "1,5", "1,234", "2024-01-05", "2024-01-05T01:02:03Z", "2024-01-05 01:02+01:00"),
        *("24-01-05", "01/02/2024", "13/02/2024", "20240105", "5 Jan 2024"),
    ]
)
KEYS = st.sampled_from(["a", "b", "a.b", " a", "station", "sensor", "time", "date", "id", "label"])
MESSAGES = st.dictionaries(KEYS, VALUES, max_size=3).map(lambda x: json.dumps(x).encode()) | st.binary(max_size=3)


def outcomes(items):
    """What each message became, apart from the columns in which it has no value."""
    for item in items:
        if isinstance(item, Reject):
            yield item.cause, item.raw
            continue
        for row in item.table.iter_rows(named=True):
            values = {name: value for name, value in row.items() if value is not None}
            yield item.feed, values, {each for each in item.attributes if each.name in values}


@settings(max_examples=150)
@given(st.lists(MESSAGES, min_size=2, max_size=6))
def test_what_a_message_becomes_does_not_depend_on_its_neighbours(values):
    assert list(outcomes(poll(values))) == [each for value in values for each in outcomes(poll([value]))]


NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(10**45), 10**45)


@settings(max_examples=40)
@given(st.lists(st.tuples(NUMBERS, NUMBERS), min_size=1, max_size=5))
def test_csv_json_lines_and_messages_give_the_same_bits(rows):
    objects = [{"station": "07", "time": "2024-01-01", "id": 3, "a": a, "heading": b, "note": "x"} for a, b in rows]
    lines = [json.dumps(each).encode() for each in objects]
    text = "\n".join(",".join(map(str, cells)) for cells in [objects[0], *(each.values() for each in objects)])
    files = [list(read_bytes("", body, ReadSettings(), lambda _: None)) for body in (text.encode(), b"\n".join(lines))]
    for batches in [*files, poll(lines)]:
        table = pl.concat(records.table for records in batches)
        assert [struct.pack("dd", *row) for row in table["a", "heading"].rows()] == [
            struct.pack("dd", *r) for r in rows
        ]
        assert table.equals(pl.concat(records.table for records in files[0]))
        assert batches[0].attributes == files[0][0].attributes


def test_rejects_keep_their_order_among_the_records():
    values = [b'{"a":1}', b"[1]", b'{\n"a": NaN\n}', b"", b'{"a":"x"}', b" " * MAX_LINE_BYTES + b"{}", b'{"a":2}']
    assert [(x.place, x.cause) if isinstance(x, Reject) else x.table["a"].to_list() for x in poll(values)] == [
        [1],
        ("1", "unexpected JSON: Expected object, got array"),
        [None],
        ("3", "empty"),
        ("4", "holds no number"),
        ("5", "longer than 1 MiB"),
        [2],
    ]


def test_a_message_without_the_named_entity_is_rejected():
    records, reject = poll([b'{"who":7,"a":1}', b'{"a":1}'], entity="who")
    assert (records.feed, records.table.row(0)) == (SENSORS, ("7", 1))
    assert reject.cause == "no column is named who, as --entity says"


def test_a_flow_format_reads_its_own_messages():
    flow = {"ts": 1.7e9, "uid": "C1", "id.orig_h": "10.0.0.1", "id.resp_h": "10.0.0.2", "proto": "tcp"}
    flow |= {"id.orig_p": 1, "id.resp_p": 80, "conn_state": "SF"}
    feeds = [records.feed for records in poll([b'{"a":1}', json.dumps(flow).encode(), b'{"a":1}'])]
    assert feeds == [TABLE, FLOWS, TABLE]


def test_messages_with_no_key_in_common_make_no_huge_table():
    batches = poll([b'{"k%d":1}' % n for n in range(3000)])
    assert sum(map(len, batches)) == 3000
    assert max(records.table.width * len(records) for records in batches) <= 2**21
