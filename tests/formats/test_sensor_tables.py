"""Sensors' tables as people keep them: long or wide, in local time, with units and codes."""

import math
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from stream_detector.core.errors import UserError
from stream_detector.core.stage import Messages
from stream_detector.formats import read_messages
from stream_detector.settings.reading import ReadSettings
from tests.formats.reading import poll, read_content, read_paths, workbook, zipped

START = datetime(2024, 3, 14, tzinfo=UTC)
HOURS = [START + timedelta(hours=n) for n in range(30)]
LEVELS = {("a", "temp"): 10, ("a", "rh"): 60, ("b", "temp"): 30, ("b", "rh"): 90}
SERIES = {key: [round(level + math.sin(n / 4), 2) for n in range(30)] for key, level in LEVELS.items()}
TEMPS = {(station, "temp"): SERIES[station, "temp"] for station in "ab"}
BY_TIME = [(s, f"{HOURS[n]:%FT%TZ}", m, values[n]) for n in range(30) for (s, m), values in SERIES.items()]
BY_SERIES = sorted(BY_TIME, key=lambda row: (row[0], row[2]))


def csv(header, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [[header], *rows])


@pytest.mark.parametrize("rows", [BY_TIME, BY_SERIES, BY_TIME[::-1]], ids=["by time", "by series", "newest first"])
@pytest.mark.parametrize(
    "header",
    ["station,time,metric,value", "station,ts,sensor,reading", "device_id,date,name,val", "station,Zeit,Größe,Wert"],
)
def test_a_long_table_has_a_series_for_each_entity_and_metric(tmp_path, header, rows):
    read = read_content(tmp_path, csv(header, rows))
    assert (read.series, len(read.table), read.rejects) == (SERIES, len(rows), [])
    assert read.table["time"].is_sorted()


def test_a_long_table_too_large_for_one_block_is_put_in_order(tmp_path):
    rows = ((1_700_000_000 + n, metric, n) for metric in "xyz" for n in range(70_000))
    table = read_content(tmp_path, csv("time,metric,value", rows)).table
    assert table["time"].is_sorted()
    assert [table[name].drop_nulls().to_list() for name in "xyz"] == [list(range(70_000))] * 3


def test_series_are_kept_apart_under_names_that_say_nothing(tmp_path):
    read = read_content(tmp_path, csv("Ort,Zeit,Größe,Wert", BY_TIME))
    assert read.series == {(f"{station}/{metric}", "Wert"): values for (station, metric), values in SERIES.items()}


@pytest.mark.parametrize("order", ["in turn", "one after another", "at their own seconds", "numbered"])
def test_an_entity_under_any_name_is_found(tmp_path, order):
    rows = [(s, t, v) for s, t, m, v in (BY_SERIES if order == "one after another" else BY_TIME) if m == "temp"]
    names = {"a": 1, "b": 2} if order == "numbered" else {"a": "a", "b": "b"}
    late = ":07Z" if order in ("at their own seconds", "one after another") else ":00Z"
    read = read_content(
        tmp_path, csv("Ort,time,temp", [(names[s], t.replace(":00Z", late, s == "b"), v) for s, t, v in rows])
    )
    assert read.series == {(str(names[station]), name): values for (station, name), values in TEMPS.items()}


def test_a_state_or_a_whole_reading_is_not_taken_for_an_entity(tmp_path):
    rows = [(HOURS[n // 2], "on" if n % 20 < 10 else "off", 50 + n * 7 % 9, n / 7) for n in range(60)]
    read = read_content(tmp_path, csv("time,pump,rh,flow", rows))
    assert (read.table.columns, read.batches[0].feed) == (["time", "pump", "rh", "flow"], "sensors")
    assert "one sensor's series" in read.notes[0]


def test_a_second_series_far_down_a_file_is_not_mixed_in(tmp_path):
    rows = ((place, 1_700_000_000 + n, 0.5) for place in ("north", "south") for n in range(100_000))
    with pytest.raises(UserError, match="give --entity Ort"):
        read_content(tmp_path, csv("Ort,time,temp", rows))


def test_the_flags_of_a_long_table(tmp_path):
    content = "site,room,time,what,amount,unit\nx,1,2024-01-01,temp,5,°C\nx,2,2024-01-01,rh,50,%\n"
    read = read_content(tmp_path, content, entity=("site", "room"), metric="what", value="amount")
    assert (read.series, read.units) == ({("x/1", "temp"): [5], ("x/2", "rh"): [50]}, {"temp": "°C", "rh": "%"})
    with pytest.raises(UserError, match="name it with --value"):
        read_content(tmp_path, content, metric="what")


def test_home_assistants_words_cost_no_record(tmp_path):
    states = [("switch.fan", "on")] * 50 + [("sensor.hall", "20.5"), ("sensor.hall", "unavailable")]
    read = read_content(tmp_path, csv("entity_id,state,last_changed", [(*row, START) for row in states]))
    assert read.table["state", "state_text"].rows()[-3:] == [(None, "on"), (20.5, None), (None, None)]


@pytest.mark.parametrize(
    ("content", "settings", "feed", "columns"),
    [
        ("time,a\n2024-01-01,1\n", {}, "sensors", ["time", "a"]),
        ("a,b\n1,2\n", {}, "table", ["a", "b"]),
        ("a,b\n1,2\n", {"feed": "sensors"}, "sensors", ["a", "b"]),
        ("station,time,lat,lon\nx,2024-01-01,1,2\n", {"feed": "table"}, "table", ["time", "station", "lat", "lon"]),
        ("Time,a\n0,1\n0.5,2\n", {}, "table", ["Time", "a"]),
    ],
)
def test_the_kind_of_feed(tmp_path, content, settings, feed, columns):
    (records,) = read_content(tmp_path, content, **settings).batches
    assert (records.feed, records.table.columns) == (feed, columns)


def test_positions_are_carried_where_their_values_fit(tmp_path):
    read = read_content(tmp_path, "station,Lat,lng,alt,total\nx,48.5,350,-9999,7\nx,48.5,350,12,8\n")
    assert read.table.row(1, named=True) == {
        "entity": "x",
        "latitude": 48.5,
        "longitude": -10,
        "elevation": 12,
        "total": 8,
    }
    assert (read.scored, read.table[0, "elevation"]) == (["total"], None)
    assert read_content(tmp_path, "station,lat,load\nx,12,1\n").scored == ["lat", "load"]
    assert read_content(tmp_path, "station,lat,long\nx,120,1\nx,130,2\n").scored[0] == "lat"
    assert read_content(tmp_path, "time,elevation\n2024-01-01,120\n").scored == ["elevation"]
    (records,) = poll([b'{"station":"x","location":{"lat":1,"lon":2},"a":3}'])
    assert (records.table.columns[1:], len(records.attributes)) == (["latitude", "longitude", "a"], 1)


def test_ten_digits_are_an_hour_unless_the_others_show_seconds(tmp_path):
    assert read_content(tmp_path, "time,a\n2024031400,1\n2024031401,1\n").table["time"].to_list() == HOURS[:2]
    seconds = read_content(tmp_path, "time,a\n2024031400,1\n2024031460,1\n2024031580,1\n").table["time"]
    assert seconds.dt.epoch("s").to_list() == [2024031400, 2024031460, 2024031580]
    assert poll([b'{"time":2024031401,"a":1}'])[0].table["time"].item() == HOURS[1]


@pytest.mark.parametrize(("spelt", "pattern"), [("240314", "%y%m%d"), ("2024074", "%Y%j"), ("2024-074T00", "%Y-%jT%H")])
def test_an_absurd_time_is_asked_about(tmp_path, spelt, pattern):
    with pytest.raises(UserError, match=f"time is '{spelt}' .* --time-format"):
        read_content(tmp_path, f"time,a\n{spelt},1\n")
    assert read_content(tmp_path, f"time,a\n{spelt},1\n", time_format=pattern).table["time"].item() == START


def test_a_second_time_is_never_scored(tmp_path):
    rows = [(hour, int(hour.timestamp()), int(hour.timestamp() * 1000) + n * n, n * n) for n, hour in enumerate(HOURS)]
    assert read_content(tmp_path, csv("time,stamp,received_at,energy", rows)).scored == ["energy"]
    (records,) = poll([b'{"time":"2024-03-14","received_at":1710374400123,"response_time":0.2}'])
    assert ([each.name for each in records.attributes], records.table[0, "received_at"]) == (
        ["response_time"],
        "1710374400123",
    )


@pytest.mark.parametrize("minutes", [60, 10])
@pytest.mark.parametrize("start", [datetime(2024, 10, 26, 12, tzinfo=UTC), datetime(2024, 3, 30, 12, tzinfo=UTC)])
@pytest.mark.parametrize("order", [1, -1])
def test_local_times_keep_their_order_as_the_clocks_change(tmp_path, start, minutes, order):
    times = [start + timedelta(minutes=minutes * n) for n in range(24 * 60 // minutes)]
    rows = [(s, f"{t.astimezone(ZoneInfo('Europe/Berlin')):%F %R}", n) for n, t in enumerate(times) for s in "ab"]
    read = read_content(tmp_path, csv("station,time,a", rows[::order]), time_zone="Europe/Berlin")
    assert read.table.filter(entity="b")["time", "a"].rows() == [(time, n) for n, time in enumerate(times)]


def test_a_zone_applies_only_to_times_that_name_none(tmp_path):
    content = (
        "time,a\n2024-03-14 01:00,1\n2024-03-14T00:00Z,1\n2024-03-13 20:00 EDT,1\n1710374400,1\n2024-03-14 02:00+02,1\n"
    )
    assert read_content(tmp_path, content, time_zone="Europe/Paris").table["time"].to_list() == [START] * 5


def test_a_message_in_the_repeated_hour_is_placed_by_its_timestamp():
    sent = [datetime(2024, 10, 27, hour, 30, tzinfo=UTC) for hour in (0, 1)]
    stamps = [int(time.timestamp() * 1000) + 40 for time in sent]
    messages = Messages([b'{"time":"2024-10-27 02:30","a":1}'] * 2, ["", ""], timestamps=stamps)
    (records,) = read_messages(messages, ReadSettings(time_zone="Europe/Berlin"))
    assert records.table["time"].to_list() == sent


def test_zones_in_a_column_and_unclear_ones(tmp_path):
    content = "time,tz,a\n2024-03-13 18:00,CST,1\n2024-03-13 19:00,CDT,1\n2024-03-14 05:30,+05:30,1\n"
    assert read_content(tmp_path, content).table["time"].to_list() == [START] * 3
    with pytest.raises(UserError, match=r"'CST' .* --time-zone"):
        read_content(tmp_path, "time,a\n2024-03-14 08:00 CST,1\n")
    assert (
        read_content(tmp_path, "time,a\n2024-03-14 08:00 CST,1\n", time_zone="Asia/Shanghai").table[0, "time"] == START
    )


def test_units_are_kept_and_scaled_values_converted(tmp_path):
    content = (
        "station,temp (°C),lag,load,room_code\na,1,900 ms,45%,12A\na,2,1.2 s,50 %,4K\na,3,7 kg,1%,1B\nb,4,3 kg,1%,1B\n"
    )
    read = read_content(tmp_path, content)
    assert read.units == {"temp (°C)": "°C", "lag": "", "load": "%"}
    assert (read.table["lag"].to_list(), read.causes) == ([900, 1200, 3], {4: "lag is '7 kg', not a number"})
    assert read_content(tmp_path, "a,b\n" + "1.5 furlongs,2\n" * 20).units == {"a": "furlongs", "b": ""}


def test_missing_values_that_the_user_names(tmp_path):
    read = read_content(tmp_path, "a,b\n-127.0,1\n85,E01\n2,3\n4,5\n", missing_values=("-127", "e01"))
    assert read.table.rows() == [(None, 1), (85, None), (2, 3), (4, 5)]


@pytest.mark.parametrize("name", ["note", "nope", "blank"])
def test_a_column_that_cannot_be_scored_is_an_error(tmp_path, name):
    with pytest.raises(UserError, match=f"{name} cannot be scored"):
        read_content(tmp_path, "a,note,blank\n1,x,\n2,y,\n", score_columns=(name,))


@pytest.mark.parametrize("plain_rows", [0, 100_000])
def test_names_in_another_encoding_stay_apart(tmp_path, plain_rows):
    content = "station;a\n" + "x;1\n" * plain_rows + "Mühle;1\nMöhle;2\n"
    assert read_content(tmp_path, content.encode("cp1252")).table["entity"].tail(2).to_list() == ["Mühle", "Möhle"]
    assert (
        read_content(tmp_path, "station;a\nŁódź;1\n".encode("cp1250"), encoding="cp1250").table[0, "entity"] == "Łódź"
    )


def one_sensor(station, hours=slice(None)):
    return [
        ("time", "temp"),
        *list(zip((f"{hour:%F %T}" for hour in HOURS), TEMPS[station, "temp"], strict=True))[hours],
    ]


@pytest.mark.parametrize("kind", ["folder", "zip", "workbook"])
def test_files_or_sheets_that_cover_the_same_times_are_different_sensors(tmp_path, kind):
    tables = {"a": one_sensor("a"), "b": one_sensor("b"), "notes": [["Collected by the roof team."]]}
    tables["stations"] = [("station", "height"), ("a", 3), ("b", 4)]
    files = {f"{name}.csv": csv(",".join(rows[0]), rows[1:]) for name, rows in tables.items()}
    for name, content in (files | {".DS_Store": "\0\0\0"}).items():
        (tmp_path / name).write_text(content)
    stored = {"zip": zipped(files), "workbook": workbook(**tables)}
    read = read_paths(tmp_path) if kind == "folder" else read_content(tmp_path, stored[kind])
    assert read.series == TEMPS
    assert sum("left out" in note for note in read.notes) == 2


def test_files_that_follow_one_another_are_one_sensor(tmp_path):
    for name, hours in {"1": slice(16), "2": slice(15, None)}.items():
        (tmp_path / name).write_text(csv("time,temp", one_sensor("a", hours)[1:]))
    assert read_paths(tmp_path).table.columns == ["time", "temp"]
    assert read_paths(tmp_path, file_as_entity=True).table["entity"].unique().sort().to_list() == ["1", "2"]


def test_a_workbook_that_would_fill_the_memory_is_refused(tmp_path):
    sparse = workbook(Data=[[1], *[[]] * 2000, [*[None] * 16_000, 1]])
    with pytest.raises(UserError, match="save it as CSV"):
        read_content(tmp_path, sparse)
    with pytest.raises(UserError, match="expands more than"):
        read_content(tmp_path, zipped({"a.csv": b"a\n1\n" + (b" " * 50_000 + b"\n") * 1000}))


def test_a_polars_frame_and_its_file_agree(tmp_path):
    frame = pl.DataFrame(BY_TIME, ["station", "time", "metric", "value"], orient="row")
    frame.with_columns(pl.col("time").str.to_datetime(time_zone="UTC")).write_parquet(tmp_path / "long")
    assert read_paths(tmp_path / "long").series == SERIES


BERLIN = ZoneInfo("Europe/Berlin")
TIME_COLUMNS = {
    "date,hour": lambda t: f"{t:%F},{t.hour}",
    "YYYYMMDD,HH": lambda t: f"{t - timedelta(hours=1):%Y%m%d},{t.hour or 24}",
    "date,time": lambda t: f"{t:%d/%m/%Y},{t.hour}",
    "UTC_DATE,UTC_TIME": lambda t: f"{t:%Y%m%d},{t.hour * 100}",
    "Year,DOY,Hour": lambda t: f"{t:%Y,%j,%H}",
    "YEAR,MO,DY,HR": lambda t: f"{t:%Y,%m,%d,%H}",
    "x": lambda t: f"{t.timestamp() / 86400 + 25569:.6f}",
    "Local,Stamp (UTC)": lambda t: f"{t.astimezone(BERLIN):%F %R},{t:%F %R}",
    "date,measured": lambda t: f"{t:%F},{t:%F %R}",
    "datetime,timestamp": lambda t: f"{t.astimezone(BERLIN):%F %R},{t.timestamp():.0f}",
    "installed,taken": lambda t: f"2020-01-01,{t:%F %R}",
    "# Time zone: Europe/Berlin\ntime": lambda t: f"{t.astimezone(BERLIN):%F %R}",
}


@pytest.mark.parametrize("header", TIME_COLUMNS)
def test_the_time_is_found_however_the_columns_share_it(tmp_path, header):
    read = read_content(tmp_path, csv(f"{header},temp", ((TIME_COLUMNS[header](t), t.hour / 3) for t in HOURS)))
    assert (read.table["time"].to_list(), read.scored, "entity" in read.table) == (HOURS, ["temp"], False)


def test_a_meter_with_the_size_of_a_unix_time_is_scored(tmp_path):
    rows = ((hour, 1_500_000_000 + 100 * n) for n, hour in enumerate(HOURS))
    assert read_content(tmp_path, csv("time,bytes", rows)).scored == ["bytes"]


def test_a_list_of_named_readings_is_read_by_name():
    readings = [b'{"name":"temp","value":1}', b'{"name":"rh","value":2}']
    (records,) = poll([b'{"site":"a","readings":[%s]}' % b",".join(readings[::order]) for order in (1, -1)])
    assert records.table["readings.temp", "readings.rh"].rows() == [(1, 2)] * 2


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "{sensor}_2024-03-1{n}",
        "2024031{n}T0600-{sensor}",
        "{sensor} 1{n}.03.2024",
        "{sensor}/2024-03-1{n}",
        "2024/03/1{n}/{sensor}",
        "202{n}/{sensor}",
        "{sensor}_00{n}",
        "{sensor}/{month}",
    ],
)
def test_several_sensors_with_a_file_for_each_period(tmp_path, name, is_zipped):
    files = {
        name.format(sensor=sensor, n=n, month=month) + ".csv": csv("time,temp", one_sensor(sensor, hours)[1:])
        for sensor in "ab"
        for n, (month, hours) in enumerate({"May": slice(10), "June": slice(10, 20), "July": slice(20, 30)}.items())
    }
    for path, content in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(content)
    read = read_content(tmp_path, zipped(files)) if is_zipped else read_paths(tmp_path)
    assert read.series == TEMPS
    assert "the 6 files are taken for 2 sensors" in read.notes[0]


@pytest.mark.parametrize(
    "names",
    [("probe_1", "probe_2"), ("20121105", "20121106"), ("roof1", "cellar2"), ("x/log", "y/log"), ("x/a", "y/b")],
)
def test_what_tells_two_sensors_apart_stays_in_their_names(tmp_path, names):
    for name, sensor in zip(names, "ab", strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.csv").write_text(csv("time,temp", one_sensor(sensor)[1:]))
    entities = ("a", "b") if names[0] == "x/a" else names
    assert read_paths(tmp_path).series == {(e, "temp"): TEMPS[s, "temp"] for e, s in zip(entities, "ab", strict=True)}


@pytest.mark.parametrize(
    ("label", "zone"),
    [
        ("MEZ/MESZ", "Europe/Berlin"),
        ("CEST/CET", "Europe/Berlin"),
        ("EET/EEST", "Europe/Helsinki"),
        ("PDT/PST", "America/Vancouver"),
        ("AEST/AEDT", "Australia/Melbourne"),
    ],
)
def test_a_header_that_names_the_zones_of_both_seasons(tmp_path, label, zone):
    times = [START + timedelta(days=12 * n) for n in range(30)]
    rows = ((f"{time.astimezone(ZoneInfo(zone)):%F %R}", 1.5) for time in times)
    assert read_content(tmp_path, csv(f"Zeit ({label}),temp", rows)).table["time"].to_list() == times


@pytest.mark.parametrize("minutes", [60, 7])
@pytest.mark.parametrize(
    ("zone", "day"),
    [("Europe/Berlin", "2024-10-27"), ("America/Denver", "2024-11-03"), ("Australia/Sydney", "2024-04-07")],
)
def test_local_times_with_no_zone_are_noted_at_the_clock_change(tmp_path, zone, day, minutes):
    start = datetime.fromisoformat(f"{day}T00:00Z") - timedelta(days=1)
    times = [start + timedelta(minutes=n) for n in range(0, 2880, minutes)]

    def noted(zone, pattern="%F %R", stations="ab", **settings):
        rows = ((s, f"{time.astimezone(ZoneInfo(zone)):{pattern}}", 1.5) for time in times for s in stations)
        notes = read_content(tmp_path, csv("station,time,temp", rows), **settings).notes
        return any(f"twice on {day}" in note for note in notes)

    assert noted(zone)
    assert not any([noted(zone, time_zone=zone), noted(zone, "%FT%T%z"), noted("UTC"), noted("UTC", stations="aa")])
