import bz2
import gzip
import io
import json
import lzma
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
import zstandard

from stream_detector.core.errors import UserError
from stream_detector.feeds.sensors import SENSORS
from stream_detector.formats import Origin, Reader
from stream_detector.settings.reading import ReadSettings
from tests.formats.reading import read_content, workbook, zipped

CLEAN = """station,time,temp,pressure
007,2024-01-05 06:30:00,-1.5,1013.25
012,2024-01-13 18:00:00,,998.5
007,2024-02-01 00:00:00,20,1000
"""
ROWS = [
    ("007", datetime(2024, 1, 5, 6, 30, tzinfo=UTC), -1.5, 1013.25),
    ("012", datetime(2024, 1, 13, 18, tzinfo=UTC), None, 998.5),
    ("007", datetime(2024, 2, 1, tzinfo=UTC), 20.0, 1000.0),
]
BERLIN = ZoneInfo("Europe/Berlin")
HEADER, _, BODY = CLEAN.partition("\n")
FRAME = pl.DataFrame(ROWS, schema=HEADER.split(","), orient="row")
OBJECTS = json.loads(FRAME.write_json())


def dated(spell):
    return re.sub(r"2024-[-\d :]+", lambda time: spell(datetime.fromisoformat(time[0] + "Z")), CLEAN)


def spelt(pattern):
    return dated(lambda time: time.strftime(pattern))


def parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


FORMS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "two gzip members": gzip.compress(CLEAN[:40].encode()) + gzip.compress(CLEAN[40:].encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": zstandard.compress(CLEAN.encode()),
    "zip": zipped({"a.csv": CLEAN, "__MACOSX/._a.csv": "x"}),
    "workbook": workbook(
        Data=[["Readings"], [], HEADER.split(","), *((s, t.replace(tzinfo=None), *v) for s, t, *v in ROWS)]
    ),
    **{name: CLEAN.encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "units beside the numbers": re.sub(r"(\d),(-?[\d.]*\d|),([\d.]+)", r"\1,\2°C,\3 hPa", CLEAN).replace(",°C", ","),
    "a row of units": CLEAN.replace("pressure\n", "pressure\n,UTC,[°C],[hPa]\n"),
    "a sign after the number": CLEAN.replace("-1.5", "1.5-"),
    "brackets for a sign": CLEAN.replace("-1.5", "(1.5)"),
    "wide digits": CLEAN.replace("998.5", "\uff19\uff19\uff18\uff0e\uff15"),
    "a spaced sign": CLEAN.replace("-1.5", "- 1.5").replace(",20,", ",+ 20,"),
    "a time under any name": CLEAN.replace("time", "Zeitpunkt"),
    "a date and a clock under any names": spelt("%d.%m.%Y,%H:%M").replace("time", "Datum,Uhrzeit"),
    "Unix time under a hinting name": dated(lambda time: f"{time.timestamp():.0f}").replace("time", "dt"),
    "a zone in the header": dated(lambda t: f"{t - timedelta(hours=7):%F %R}").replace("time", "Time (GMT-07:00)"),
    "a region in the header": dated(lambda t: f"{t.astimezone(BERLIN):%F %R}").replace("time", "time Europe/Berlin"),
    "a zone in the value": dated(lambda time: f"{time.astimezone(BERLIN):%F %T %Z}"),
    "a region in the value": dated(lambda time: f"{time.astimezone(BERLIN).isoformat()}[Europe/Berlin]"),
    "as `date` writes it": dated(lambda time: f"{time.astimezone(BERLIN):%a %b %e %T %Z %Y}"),
    "as JavaScript writes it": dated(lambda t: f"{t.astimezone(BERLIN):%a %b %d %Y %T GMT%z} (Central European Time)"),
    "invisible characters in names": CLEAN.replace("\n007,2024-02", "\n007\0\xa0\u200b,2024-02"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": spelt("%FT%T").replace(",,", ",NA,").replace(",", "   "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped with points": CLEAN.replace(",", ";").replace(".", ",").replace(";10", ";1.0"),
    "grouped with commas": re.sub(r",1(0[\d.]+)", r',"1,\1"', CLEAN),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.strip(),
    "capitals": "Station ID,TIMESTAMP,temp,pressure\n" + BODY,
    "title": "Readings, 2024\n\n" + CLEAN,
    "padded title": "Readings,,,\nHeight,12,,\n,,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": f"# made by a logger\n# {HEADER}\n{BODY}# end\n",
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "repeated header": CLEAN.replace("\n012", f"\n{HEADER}\n012"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "padding": CLEAN.replace(",", " , "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "minus sign": CLEAN.replace("-1.5", "−1.5"),
    **{
        f"missing as {word}": CLEAN.replace(",,", f",{word},")
        for word in ("NA", "-", "NaN", "-inf", "#N/A", "1e999", "unavailable", "ERR")
    },
    **{
        pattern: spelt(pattern)
        for pattern in (
            *("%FT%TZ", "%FT%T.000+0000", "%F %H:%M UTC", "%Y/%m/%d %H:%M", "%Y%m%d%H%M", "%Y%m%dT%H%M%SZ"),
            *("%d.%m.%Y %H:%M", "%d/%m/%y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d-%b-%Y %T", '"%B %d, %Y %I:%M %p"'),
            '"%a, %d %b %Y %T GMT"',
        )
    },
    "an offset": dated(lambda time: f"{time:%F}T{time.hour + 2:02}:{time:%M}+02:00"),
    "midnight as 24:00": CLEAN.replace("02-01 00", "01-31 24"),
    "seconds": dated(lambda time: f"{time.timestamp():.0f}"),
    "nanoseconds": dated(lambda time: f"{time.timestamp():.0f}000000000"),
    "spreadsheet days": dated(lambda time: f"{time.timestamp() / 86400 + 25569:.7f}"),
    "date and time": spelt("%F,%H:%M").replace("time", "date,time"),
    "calendar": spelt("%Y,%m,%d,%H,%M").replace("time", "year,month,day,hour,minute"),
    "JSON Lines": FRAME.write_ndjson(),
    "JSON array": json.dumps(OBJECTS, indent=2),
    "wrapped JSON array": json.dumps({"count": 3, "data": OBJECTS, "next": None}),
    "Parquet": parquet(FRAME),
    "gzipped Parquet": gzip.compress(parquet(FRAME)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_reads_the_same(tmp_path, form):
    read = read_content(tmp_path, FORMS[form])
    assert read.table.rows() == ROWS
    assert read.table.columns == ["entity", "time", "temp", "pressure"]
    assert (read.scored, read.rejects, read.batches[0].feed) == (["temp", "pressure"], [], SENSORS)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1,2\n3,4\n", {"column_1": [1, 3], "column_2": [2, 4]}),
        ("0,1\n3,4\n", {"0": [3], "1": [4]}),
        ("temp\n1.5\n2\n", {"temp": [1.5, 2]}),
        ("temp\n1,5\n2,25\n", {"temp": [1.5, 2.25]}),
        ("temp\n1,5\n2\n3\n", {"temp": [1.5, 2, 3]}),
        ("My data\ntemp\n1\n2\n", {"temp": [1, 2]}),
        ("a,b\n1,2\n3\n4\n5\n\0\0\0\0\n6,7\n", {"a": [1, 6], "b": [2, 7]}),
        ("a,a,*\n1,2,3\n", {"a": [1], "a.1": [2], "_*": [3]}),
        ("depth,10,20\n5,1,2\n7,3,4\n", {"depth": [5, 7], "10": [1, 3], "20": [2, 4]}),
        ("time,a\n12:00,1\n", {"time_input": ["12:00"], "a": [1]}),
        ('a,note\n1,"two\nlines"\n2,5" rain\n', {"a": [1, 2], "note": ["two lines", '5" rain']}),
        ("tag,a\n#1,1\n", {"tag": ["#1"], "a": [1]}),
        ('{"a":{"b":1,"c":[2,3]},"ok":true}\n', {"a.b": [1], "a.c.0": [2], "a.c.1": [3], "ok": ["true"]}),
        ('[{"a":1,"s":"]},\\\\"},{"a":2,"s":"\\",["}]', {"a": [1, 2], "s": ["]},\\", '",[']}),
    ],
)
def test_unusual_tables(tmp_path, content, expected):
    assert read_content(tmp_path, content).table.to_dict(as_series=False) == expected


def test_ids_labels_and_counters_are_carried_and_the_choice_is_said(tmp_path):
    rows = "".join(f"{n + 5},{n * n},0,00{n},{n % 7},north\n" for n in range(30))
    read = read_content(tmp_path, "step,order_id,Label,device,Wind Direction,site_note\n" + rows)
    assert [(each.name, each.circular) for each in read.batches[0].attributes] == [("Wind Direction", True)]
    assert read.notes == [
        f"{tmp_path}/input: a sensor feed; entity device; scoring Wind Direction; "
        "not scoring step, order_id, Label, site_note"
    ]


def test_settings_overrule_names(tmp_path):
    content = "Who,at,station,a,target\n01,2024-01-01,5,1,2\n"
    read = read_content(tmp_path, content, entity="who", time="at", ignore=("A",), score_columns=("target",))
    assert read.table.row(0) == ("01", datetime(2024, 1, 1, tzinfo=UTC), "5", "1", 2)
    assert read.scored == ["target"]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("station,sensor,a\nx,y,1\n", {}, "station or sensor could be the entity; choose one with --entity"),
        ("station,a\nx,1\n", {"entity": "staton"}, "no column is named staton.*did you mean station"),
        ("time,a\n01/02/2024,1\n02/02/2024,1\n", {}, r"'01/02/2024' \(line 2\).*--date-order"),
        ("a\tb\n1,234\t5\n", {}, "'1,234' could be .* --decimal"),
        ("a\n1\n", {"format": "xml"}, "no format is named xml; there are .*csv"),
    ],
)
def test_what_is_unclear_is_asked(tmp_path, content, settings, message):
    with pytest.raises(UserError, match=message):
        read_content(tmp_path, content, **settings)


def test_the_settings_that_answer(tmp_path):
    read = read_content(tmp_path, "time\ta\n01/02/2024\t1,234\n", date_order="mdy", decimal="point")
    assert read.table.row(0) == (datetime(2024, 1, 2, tzinfo=UTC), 1234)


def test_a_much_later_date_settles_day_and_month(tmp_path):
    read = read_content(tmp_path, "time,a\n" + "01/02/2024,1\n" * 100_000 + "13/02/2024,1\n")
    assert len(read.batches) > 1
    assert read.table["time"].dt.month().unique().to_list() == [2]


def test_bad_lines_are_rejected_with_number_cause_and_bytes(tmp_path):
    good = "A,2024-01-01,1\n"
    bad = ["A,2024-01-01", "A,2024-01-01,1,2", "A,2024-01-01,x", "A,2024-02-30,1", ",2024-01-01,1", '"A,2024']
    content = "station,time,a\n" + good * 8 + "".join(f"{line}\n{good}" for line in bad) + "Total,,14\n"
    read = read_content(tmp_path, content)
    assert len(read.table) == 14
    assert [reject.raw.decode() for reject in read.rejects] == [*bad, "Total,,14"]
    assert read.causes == {
        10: "expected 3 fields, found 2",
        12: "expected 3 fields, found 4",
        14: "a is 'x', not a number",
        16: "time is '2024-02-30', not a time",
        18: "station is empty",
        20: "expected 3 fields, found 1",
        22: "a total, not a record",
    }


def test_line_numbers_hold_across_blocks_and_cells_of_several_lines(tmp_path):
    read = read_content(tmp_path, "a,note\n" + '1,"x\ny"\n' * 80_000 + "bad\n")
    assert (len(read.table), list(read.causes)) == (80_000, [160_002])


def test_a_word_that_is_common_among_numbers_costs_no_rows(tmp_path):
    read = read_content(tmp_path, "a,b\n" + "1,VRB\n1,20\n1,30\n" * 20)
    assert read.table["b"].to_list() == [None, 20, 30] * 20
    assert "b mixes words with its numbers" in read.notes[0]


@pytest.mark.parametrize("early", ["", "NA", "7"])
def test_a_column_that_is_empty_or_whole_for_long_is_still_read_right(tmp_path, early):
    read = read_content(tmp_path, "a,b\n" + f"1,{early}\n" * 100_000 + "1,0.5\n")
    assert (read.table[-1, "b"], read.scored) == (0.5, ["a", "b"])


def test_a_late_key_is_scored_and_said(tmp_path):
    read = read_content(tmp_path, '{"a":1}\n' * 100_000 + '{"a":1,"late":2}\n')
    assert (read.table[-1, "late"], read.scored) == (2, ["a", "late"])
    assert "also scoring late" in read.notes[-1]


@pytest.mark.parametrize("write", [pl.DataFrame.write_csv, pl.DataFrame.write_ndjson, parquet])
def test_a_thousand_attributes(tmp_path, write):
    table = pl.DataFrame({f"{'long name ' * 8}{n}": [n + 0.5, 1.0, 2.0] for n in range(1000)})
    assert read_content(tmp_path, write(table)).table.equals(table)


def test_a_lone_number_does_not_turn_a_text_column_into_an_attribute():
    reader = Reader(Origin("log", b"a,note\n1,x\n", ReadSettings(), lambda _: None))
    batches = [each for data in (b"a,note\n1,x\n1,y\n", b"2,42\n", b"3,z\n") for each in reader.read(data, 2)]
    assert [note for records in batches for note in records.table["note"]] == ["x", "y", "42", "z"]


def test_a_column_named_like_ours_is_kept(tmp_path):
    read = read_content(tmp_path, "time,time_input\n1,2\n", score_columns=("time",))
    assert read.table.rows(named=True) == [{"time_input_input": 1, "time_input": 2}]
    assert read.scored == read.table.columns


def test_parquet_types(tmp_path):
    noon = pl.Series([datetime(2024, 1, 1, 12)]).dt.replace_time_zone("Europe/Paris")
    frame = pl.DataFrame({"station": [7], "time": noon, "a": [float("nan")], "b": [{"c": [1, 2]}], "on": [True]})
    expected = {"entity": "7", "time": noon[0], "a": None, "b.c.0": 1, "b.c.1": 2, "on": "true"}
    assert read_content(tmp_path, parquet(frame)).table.rows(named=True) == [expected]


@pytest.mark.parametrize(("feed", "order"), [("sensors", -1), ("table", 1)])
def test_a_sensor_file_that_runs_newest_first_is_scored_in_time_order(tmp_path, feed, order):
    read = read_content(tmp_path, "time,a\n" + "".join(f"2024-01-{31 - day},{day}\n" for day in range(20)), feed=feed)
    assert read.table["a"].to_list() == list(range(20))[::order]
    assert "newest first" in read.notes[-1]
