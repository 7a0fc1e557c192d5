"""Stations that move together: what their neighbours find, and what is called weather."""

import re

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace
from polars.testing import assert_frame_equal

from stream_detector.feeds.sensors.features import SensorExtractor
from tests.sensor_feeds import HOUR, feed, merged, normal, pieces, run, weather

HOURS = np.arange(1500)


def network(count, change=lambda number, values: None, *, name="air_temperature", placed=True, regions=1):
    """Stations that share their region's weather, each with a height, a minute and noise of its own."""
    stations = []
    for number in range(count):
        region = number % regions
        values = 2 * weather(HOURS, region) + 1.5 * number + normal(len(HOURS), 100 + number) / 4
        change(number, values)
        records = feed({name: values.round(1)}, seconds=HOURS * HOUR + 60 * number, entity=f"s{number}")
        position = {"latitude": 40.0 + 5 * region + number / 50, "longitude": 8.0}
        stations.append(replace(records, table=records.table.with_columns(**position if placed else {})))
    return merged(*stations)


def alarms(results):
    return [each for each in results.incidents if each["severity"] != "info" and each["first_time"] > "2026-01-20"]


def a_little_off(number, values):
    values[1100:1340] += 2.5 * (number == 2)


@pytest.mark.parametrize("placed", [True, False])
def test_a_small_lasting_offset_is_found_and_drags_no_neighbour_with_it(placed):
    (incident,) = alarms(run(network(18, a_little_off, placed=placed, regions=3)))
    assert (incident["entity"], incident["cause"], incident["severity"]) == ("s2", "sensor", "warning")
    words = r"air_temperature \S+, but [23]\S* above what its \d neighbours suggest, since 1[56] February"
    assert re.fullmatch(words, incident["reason"])


def test_charts_get_what_the_neighbours_suggest():
    records = network(8, a_little_off)
    ranges = SensorExtractor(10, 10**9, 0.002).extract(records).evidence.usual_ranges(records)["air_temperature"]
    off = (records.table["air_temperature"].to_numpy() - ranges[2])[records.table["entity"] == "s2"]
    assert np.isnan(off[:48]).all()
    assert (np.median(off[800:1100]), np.median(off[1200:1340])) == pytest.approx((0, 2.5), abs=0.5)


def test_twin_sensors_are_not_blamed_for_a_trifle():
    twins = [
        feed({"temp": weather(HOURS) + 0.03 * (HOURS > 1100) * (n == 3)}, every=HOUR, entity=f"s{n}") for n in range(5)
    ]
    assert not run(merged(*twins)).table["reason"].str.contains("neighbours").any()


def test_a_station_that_often_loses_a_digit_is_still_told_by_its_neighbours():
    lost = np.arange(130, len(HOURS), 37)

    def lose_digits(number, values):
        values[lost] -= 20 * (number == 2)

    labels = run(network(6, lose_digits)).table.filter(entity="s2")["label"]
    assert set(labels[lost[lost > 700]]) == {"outlier"}


@pytest.mark.parametrize("drop", [7, 9])
def test_the_sound_reading_after_hours_of_a_doubted_drop_is_not_blamed(drop):
    starts = np.arange(800, 1400, 131)

    def drop_for_hours(number, values):
        for start in starts:
            values[start : start + 4] -= drop * (number == 2)

    labels = run(network(6, drop_for_hours)).table.filter(entity="s2")["label"]
    assert "normal" not in set(labels[starts])
    assert set(labels[starts + 4]) == {"normal"}


def test_two_stations_have_no_majority_and_are_judged_as_lone_ones():
    assert not alarms(run(network(2, lambda number, values: a_little_off(number + 1, values))))


def sudden_fall(_, values):
    values[1200:1230] -= 25


def test_a_front_that_all_stations_share_is_weather_and_pages_nobody():
    def front(number, values):
        values[1200:1230] -= np.minimum(np.arange(1, 31) * 4, 20)

    told = alarms(run(network(8, front)))
    assert told
    assert {(each["cause"], each["severity"]) for each in told} == {("weather", "warning")}


def test_the_same_change_in_every_freezer_of_a_building_pages():
    told = alarms(run(network(6, sudden_fall, name="temp", placed=False)))
    assert {each["entity"] for each in told if each["severity"] == "critical"} == {f"s{number}" for number in range(6)}
    assert "weather" not in {each["cause"] for each in told}


def test_a_lone_stations_storm_is_weather_since_its_attributes_bear_each_other_out():
    storm = np.zeros(len(HOURS))
    storm[1200:1260] = np.hanning(60)
    columns = {
        "sea_level_pressure": 1000 + weather(HOURS, 1) / 3 - 40 * storm,
        "wind_speed": weather(HOURS, 2) / 3 + 25 * storm,
        "wave_height": weather(HOURS, 3) / 10 + 12 * storm,
    }
    told = alarms(run(feed(columns, every=HOUR)))
    assert {(each["cause"], each["severity"]) for each in told} == {("weather", "warning")}


def test_a_low_that_is_deepest_at_one_station_with_its_gale_pages_nobody():
    low = np.zeros(len(HOURS))
    low[1200:1260] = np.hanning(60)
    stations = []
    for number in range(8):
        depth = 20 if number == 2 else 8
        pressure = 1000 + weather(HOURS, 1) / 2 + normal(len(HOURS), number) / 20 - depth * low
        wind = 3 + normal(len(HOURS), 50 + number) / 5 + depth / 2 * low - 10
        stations.append(feed({"station_pressure": pressure, "wind_speed": wind}, every=HOUR, entity=f"s{number}"))
    told = alarms(run(merged(*stations)))
    assert {(each["cause"], each["severity"]) for each in told if each["entity"] == "s2"} == {("weather", "warning")}


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        ({"air_temperature": [5], "dew_point": [15]}, "dew_point 15, which is 10 above air_temperature"),
        ({"wind_speed": [12], "wind_gust": [4]}, "wind_speed 12, which is 8 above wind_gust"),
        ({"relative_humidity": [130]}, "relative_humidity 130, but only 0 to 100 is possible"),
        ({"wind_speed": [12], "wind_gust": [0], "relative_humidity": [100.4]}, None),
    ],
)
def test_physical_sense_needs_no_history(columns, reason):
    assert run(feed(columns)).table["reason"].to_list() == [reason]


def test_of_two_inconsistent_attributes_the_one_that_its_past_contradicts_is_blamed():
    air = weather(HOURS)
    dew = air - 1 - normal(len(HOURS)) / 50
    air[1000] -= 6
    assert (
        run(feed({"air_temperature": air, "dew_point": dew}, every=HOUR)).table["reason"][1000].startswith("air_temp")
    )


def test_batches_restarts_and_evictions_change_nothing():
    records = network(7, a_little_off)
    visitors = feed({"air_temperature": normal(300)}, every=5 * HOUR, entity=[f"v{row // 20}" for row in range(300)])
    records = replace(records, table=pl.concat([records.table, visitors.table], how="diagonal").sort("time"))
    whole, cut = run(records, max_entities=9), run(*pieces(records, 1, 500, 8000), restarts=True, max_entities=9)
    assert_frame_equal(cut.table, whole.table, check_exact=True, check_column_order=False)
    assert cut.events == whole.events


def test_unrelated_stations_are_no_neighbours():
    def wander(number, values):
        steps = normal(len(values), 500 + number) - 50
        values[:] = np.convolve(steps, 0.98 ** np.arange(300))[: len(values)] * np.linspace(2, 0.5, len(values))

    assert not run(network(24, wander, placed=False)).table["reason"].str.contains("neighbours").any()


def test_a_ship_that_sails_into_other_weather_is_not_held_to_its_old_neighbours():
    def sail(number, values):
        values[1000:] += np.linspace(0, 6, len(values) - 1000) * (number == 2)

    records = network(8, sail)
    assert "s2" in {each["entity"] for each in alarms(run(records))}
    sailed = pl.when(pl.col("entity") == "s2").then((pl.int_range(pl.len()).over("entity") - 1000).clip(0) / 20)
    assert not alarms(run(replace(records, table=records.table.with_columns(pl.col("latitude") - sailed.otherwise(0)))))


def test_a_newcomer_finds_its_neighbours():
    records = network(8, a_little_off)
    late = records.table.filter((pl.col("entity") != "s2") | (pl.int_range(pl.len()).over("entity") >= 400))
    assert [(each["entity"], each["cause"]) for each in alarms(run(replace(records, table=late)))] == [("s2", "sensor")]
