from datetime import UTC, datetime

import pytest

from stream_detector.core.errors import UserError
from tests.formats.noaa.samples import ISD_CSV, ISD_LITE, isd, only_row, read


def test_sentinels_are_missing_and_the_record_is_kept():
    line = isd(location="+99999+999999", wind="999999999" + "9", air="+99999", rest="+99999999999")
    assert set(only_row(line)) == {"entity", "time", "visibility", "elevation"}


@pytest.mark.parametrize(
    ("wind", "expected"),
    [("9999C00001", (0, None)), ("1801N00001", (0, None)), ("9999V00211", (2.1, None)), ("3601N99999", (None, 360))],
)
def test_calm_and_variable_winds_have_no_direction(wind, expected):
    row = only_row(isd(wind=wind))
    assert (row.get("wind_speed"), row.get("wind_direction")) == expected


def test_2400_is_the_next_midnight():
    assert only_row(isd(when="202312312400"))["time"] == datetime(2024, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("when", ["202302291200", "202413011200", "202401012401", "202401011260", "2024010x1200"])
def test_an_impossible_time_is_rejected(when):
    table, (reject,) = read(isd() + isd(when=when))
    assert (len(table), reject.cause) == (1, "no valid date and time")


def test_a_garbled_value_is_rejected():
    _, (reject,) = read(isd() + isd(air="-0O351"))
    assert reject.cause == "air_temperature is not a number"


def test_optional_groups_are_read_but_not_from_remarks():
    row = only_row(isd(tail="ADDAA101000095MA1101325098765OC101545REMMET009Ça va"))
    assert (row["altimeter"], row["station_pressure"], row["wind_gust"]) == (1013.2, 987.6, 15.4)
    assert only_row(isd(tail="ADDAA101000095REMMET023MA1101325098765OC101545")) == only_row(isd())
    assert "station_pressure" not in only_row(isd(tail="ADDMA1101325098"))


def test_csv_agrees_with_fixed_width():
    assert only_row(ISD_CSV) | {"elevation": 205} == only_row(isd(tail="ADDMA1099871999999"))


def test_csv_as_a_spreadsheet_saves_it():
    saved = (
        "Lake station;;;;;;;;;\n"
        "Station;Date;Latitude;Longitude;Wnd;Vis;Tmp;Dew;Slp;Ma1\n"
        ";;;;;;;;;\n"
        "1234599999;05.03.2024 18:00;41,5;-87,25;099,1,N,0103,1;016000,1,9,9;-0035,3;-0071,1;09990,1;09987,1,99999,9\n"
    )
    assert only_row(saved) == only_row(ISD_CSV)


def test_an_unclear_date_is_not_guessed():
    text = ISD_CSV.replace("2024-03-05T18:00:00", "03/05/2024 18:00")
    with pytest.raises(UserError, match="--date-order"):
        read(text)
    assert read(text, date_order="mdy")[0].equals(read(ISD_CSV)[0])


@pytest.mark.parametrize(
    ("right", "mangled", "cause"),
    [("2024-03-05T18:00:00", "45356.75", "no valid date and time"), ("01234599999", "1.23E+09", "no station")],
)
def test_what_a_spreadsheet_mangled_is_rejected(right, mangled, cause):
    _, (reject,) = read(ISD_CSV + ISD_CSV.replace(right, mangled))
    assert reject.cause == cause


def test_joined_csv_files_each_follow_their_own_header():
    table, rejects = read(ISD_CSV + 'STATION,DATE,DEW,TMP\n01234599999,2024-03-05T19:00:00,"+0010,1","+0020,1"\n')
    assert not rejects
    assert table["air_temperature", "dew_point"].rows() == [(-3.5, -7.1), (2.0, 1.0)]


def test_anyones_table_with_like_columns_is_not_taken_for_isd():
    assert only_row("station,date,tmp\nA,2024-03-05,21.5\n")["tmp"] == 21.5


def test_zero_and_zero_is_no_position():
    assert "latitude" not in only_row(ISD_CSV.replace('"41.5","-87.25"', '"0.0","0.0"'))


def test_lite_sentinels_calm_and_trace():
    row = only_row("2024 03 05 18 -9999 -9999 -9999     0     0 -9999    -1 -9999\n")
    assert row == {"entity": "file", "time": row["time"], "wind_speed": 0, "precipitation": 0}
    assert only_row(ISD_LITE.replace("   -1", "   25"))["precipitation"] == 2.5


@pytest.mark.parametrize(("name", "station"), [("copy of A00001-12345-2024", "A00001-12345"), ("oslo.txt.gz", "oslo")])
def test_lite_takes_its_station_from_the_file_name(name, station):
    assert only_row(ISD_LITE, name)["entity"] == station
