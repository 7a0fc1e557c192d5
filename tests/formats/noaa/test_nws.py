import pytest

from stream_detector.core.errors import UserError
from tests.formats.noaa.samples import collection, nws, only_row, read


def test_values_are_converted_from_their_own_unit_codes():
    feature = nws(
        windSpeed=(10, "unit:m_s-1"),
        windGust=(54, "wmoUnit:km_h-1"),
        temperature=(212, "wmoUnit:degF"),
        dewpoint=(None, "anything"),
        precipitationLastHour=(0.002, "unit:m"),
    )
    row = only_row(collection(feature))
    names = ("wind_speed", "wind_gust", "air_temperature", "dew_point", "precipitation", "altimeter")
    assert [row.get(name) for name in names] == [10, 15, 100, None, 2, 998.7]


def test_an_unknown_unit_is_rejected_rather_than_misread():
    table, (reject,) = read(collection(nws(), nws(windSpeed=(3, "wmoUnit:furlong"))))
    assert (len(table), reject.cause) == (1, "windSpeed has the unknown unit 'wmoUnit:furlong'")


def test_observations_come_oldest_first():
    table, _ = read(collection(*(nws(f"2024-03-05T0{hour}:00:00+00:00") for hour in (3, 2, 1))))
    assert table["time"].dt.hour().to_list() == [1, 2, 3]


def test_the_position_may_be_absent():
    assert "latitude" not in only_row(collection(nws() | {"geometry": None}))


def test_an_empty_collection_has_no_records():
    table, rejects = read(collection())
    assert (len(table), rejects) == (0, [])


def test_a_cut_off_reply_names_its_cause():
    with pytest.raises(UserError, match="truncated"):
        read(collection(nws())[:-20])
