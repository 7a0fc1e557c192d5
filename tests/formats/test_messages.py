import json
import math
import struct

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from stream_detector.bus.layout import Layout
from stream_detector.bus.wire import to_messages
from stream_detector.core.packed import is_slot
from stream_detector.core.records import Reject, own_name
from stream_detector.core.stage import Labels, Lane, Messages, Output, Topic
from stream_detector.feeds.flows import FLOWS
from stream_detector.feeds.sensors import SENSORS
from stream_detector.feeds.table import TABLE
from stream_detector.formats import read_bytes, read_messages
from stream_detector.formats.limits import MAX_LINE_BYTES
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.reading import ReadSettings
from tests.formats.reading import poll

VALUES = st.sampled_from(
    [
        *(None, True, 1, 7, 2.5, -0.0, 10**25, 10**400, math.nan, 1_700_000_000, {}, {"b": 1}, [1, "x"]),
        *("", " ", "x", "NA", "3", "1,5", "1,234", "2024-01-05", "2024-01-05T01:02:03Z", "2024-01-05 01:02+01:00"),
        *(
            "24-01-05",
            "01/02/2024",
            "13/02/2024",
            "20240105",
            "5 Jan 2024",
            "3 °C",
            "unavailable",
            "2024-01-05 01:02 CET",
        ),
    ]
)
KEYS = st.sampled_from(
    [
        *("a", "b", "a.b", " a", "station", "sensor", "time", "date", "id", "label"),
        *("metric", "value", "lat", "longitude", "seen_at", "tz", "entity_id", "state", "room"),
    ]
)
MESSAGES = st.dictionaries(KEYS, VALUES, max_size=4).map(lambda x: json.dumps(x).encode()) | st.binary(max_size=3)


def outcomes(items):
    """The rejects and then the records, apart from the columns in which they have no value."""
    rejects, rows = [(item.cause, item.raw) for item in items if isinstance(item, Reject)], []
    for item in (item for item in items if not isinstance(item, Reject)):
        for row in item.table.iter_rows(named=True):
            values = {own_name(name): value for name, value in row.items() if value is not None}
            scored = {replace(each, name=own_name(each.name)) for each in item.attributes if row[each.name] is not None}
            rows.append((item.feed, values, scored))
    return rejects, rows


@settings(max_examples=150)
@given(st.lists(MESSAGES, min_size=2, max_size=6))
def test_what_a_message_becomes_does_not_depend_on_its_neighbours(values):
    alone = [outcomes(poll([value])) for value in values]
    assert outcomes(poll(values)) == tuple(
        [each for found in kind for each in found] for kind in zip(*alone, strict=True)
    )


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


def test_rejects_keep_their_order_and_do_not_cut_up_the_records():
    values = [b'{"a":1}', b"[1]", b'{\n"a": NaN\n}', b"", b'{"a":"x"}', b" " * MAX_LINE_BYTES + b"{}", b'{"a":2}']
    assert [(x.place, x.cause) if isinstance(x, Reject) else x.table["a"].to_list() for x in poll(values)] == [
        [1, None, 2],
        ("1", "unexpected JSON: Expected object, got array"),
        ("3", "empty"),
        ("4", "holds no number"),
        ("5", "longer than 1 MiB"),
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


def lines_of(objects):
    return [json.dumps(each).encode() for each in objects]


def reading(n, **changes):
    return {"station": f"s{n % 7}", "time": 1_700_000_000 + n, "temp": n, "battery": 3.3} | changes


OTHER_SHAPES = {
    "a word for a number": lambda n: reading(n, battery="mains"),
    "another name for the time": lambda n: {"station": "a", "ts": 1_700_000_000 + n, "temp": n},
    "another name for the entity": lambda n: {"device": "a", "time": "2024-01-01", "temp": n},
    "no time": lambda n: {"station": "a", "temp": n},
    "a long table's row": lambda n: {"station": "a", "time": "2024-01-01", "metric": "temp", "value": n},
    "a unit": lambda n: reading(n, temp=f"{n} °C"),
    "an array": lambda n: [reading(n, more={"a": [1, 2]})],
}


@pytest.mark.parametrize("shape", OTHER_SHAPES)
def test_mixed_shapes_share_one_batch(shape):
    (records,) = poll(lines_of(OTHER_SHAPES[shape](n) if n % 2 else reading(n) for n in range(1000)))
    assert records.table["temp"].to_list() == list(range(1000))
    assert records.live


@pytest.mark.parametrize("shape", ["another name for the time", "another name for the entity", "no time", "a unit"])
@pytest.mark.parametrize("other", [range(1, 100, 2), range(15_000, 16_000)], ids=["in turn", "late"])
def test_a_file_of_mixed_shapes_gives_the_records_of_its_messages(shape, other):
    lines = lines_of(OTHER_SHAPES[shape](n) if n in other else reading(n) for n in range(other.stop))
    tables = [
        pl.concat([records.table for records in batches], how="diagonal")["entity", "time", "temp", "battery"]
        for batches in (read_bytes("", b"\n".join(lines), ReadSettings(), lambda _: None), poll(lines))
    ]
    assert tables[0].equals(tables[1])


def test_bad_and_refused_messages_do_not_cut_up_the_batch():
    values = [each for line in lines_of(map(reading, range(100))) for each in (line, b"{oops", b'{"uptime":5}')]
    messages = Messages(values, list(map(str, range(300))))
    records, *rejects = read_messages(messages, ReadSettings(), lambda feed: None if feed == SENSORS else "no")
    assert (len(records), [int(reject.place) % 3 for reject in rejects]) == (100, [1, 2] * 100)


def test_a_pipeline_of_tables_reads_timed_messages_as_a_plain_table():
    messages = Messages([b'{"time":"2024-01-01","lat":1,"lon":2}', b'{"station":"a","x":1}'], ["0", "1"])
    records, reject = read_messages(messages, ReadSettings(), lambda feed: None if feed == TABLE else "no")
    assert (records.feed, [each.name for each in records.attributes], reject.cause) == (TABLE, ["lat", "lon"], "no")


def test_a_word_keeps_its_name_on_the_labels_topic():
    (records,) = poll(lines_of([reading(0), reading(1, battery="mains")]))
    sent = to_messages(Layout(ClusterSettings()), "", 0, Output(Lane(Topic.LABELS), Labels(records.table)))
    assert [json.loads(message.value)["battery"] for message in sent] == [3.3, "mains"]


@pytest.mark.parametrize("as_file", [False, True])
def test_a_mixed_fleet_and_one_wide_record_make_small_batches_in_order(as_file):
    fleet = [{"device": n, **{f"t{n % 1000}_{k}": n + k for k in range(4)}} for n in range(3000)]
    plain = [{"device": n, "temp": 1} for n in range(3001, 9000)]
    lines = lines_of([*fleet, {"device": 3000, "spectrum": list(range(1100))}, *plain])
    batches = list(read_bytes("", b"\n".join(lines), ReadSettings(), lambda _: None)) if as_file else poll(lines)
    assert max(records.table.width * len(records) for records in batches) <= 1.1 * 2**20
    assert [name for name in batches[-1].table.columns if not is_slot(name)] == ["entity", "temp"]
    sums = pl.concat(records.table.select("entity", sum=pl.sum_horizontal(pl.col(pl.Float64))) for records in batches)
    expected = [4 * n + 6 for n in range(3000)] + [sum(range(1100))] + [1] * 5999
    assert sums.rows() == [(str(n), total) for n, total in enumerate(expected)]


def test_a_number_is_one_entity_however_it_is_spelt():
    (records,) = poll([b'{"station":%s,"a":1}' % name for name in (b"101", b'"101"', b"101.0", b'" 101\\u0000"')])
    assert records.table["entity"].to_list() == ["101"] * 4


@pytest.mark.parametrize(
    "value",
    [
        b'[{"a":1}, {"a":\n2}, {"a":NaN}]',
        b'{"a":1}\r\n\n{"a":2}\n{"a":null}\n',
        b'\xef\xbb\xbf [{"a":1},{"a":2}]\n{"a":null}',
    ],
)
def test_a_message_may_hold_several_records(value):
    assert poll([b'{\n "a": 0\n}', value])[0].table["a"].to_list() == [0, 1, 2, None]


def test_a_bad_line_of_a_message_costs_only_itself():
    records, reject = poll([b'{"a":1}\n{"a":\n{"a":2}'])
    assert (records.table["a"].to_list(), reject.place, reject.raw) == ([1, 2], "0", b'{"a":')


def test_the_key_and_the_timestamp_on_request():
    keys = [b"M\xfchle", (7).to_bytes(8), b'{"site":"a","n":1}', None]
    messages = Messages([b'{"a":1}'] * 4, list("0123"), keys, [1_700_000_000_123] * 4)
    records, reject = read_messages(messages, ReadSettings(key_as_entity=True, timestamp_as_time=True))
    assert records.table["entity"].to_list() == ["Mühle", "7", "a/1"]
    assert records.table["time"].dt.epoch("ms").to_list() == [1_700_000_000_123] * 3
    assert (records.table.columns, reject.cause) == (["entity", "time", "a"], "key is empty")


def test_long_messages_give_each_metric_its_own_attribute():
    rows = [("temp", 1), ("rh", None), ("door", "open"), ("temp", 2)]
    (records,) = poll(lines_of({"site": "a", "seen": "2024-01-01T00:00Z", "name": m, "value": v} for m, v in rows))
    expected = {"temp": [1, None, None, 2], "rh": [None] * 4, "door_text": [None, None, "open", None]}
    assert records.table.drop("entity", "time").to_dict(as_series=False) == expected
