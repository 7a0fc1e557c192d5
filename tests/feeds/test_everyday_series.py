"""Everyday series: what is to be told of each, and what is not."""

import re

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from stream_detector.core.records import Attribute
from tests.sensor_feeds import HOUR, feed, merged, normal, run, weather

DAY = 24 * HOUR


def clock(days, minutes):
    """Each reading's day and hour. Day 0 is a Thursday."""
    seconds = np.arange(0, days * DAY, minutes * 60)
    return seconds // DAY, seconds % DAY / HOUR


def alarms(results, type_="outliers"):
    return [each for each in results.incidents if each["severity"] != "info" and each["type"] == type_]


def alarm_days(results, day, settled):
    return [day[each["first_row"]] for each in alarms(results) if day[each["first_row"]] >= settled]


def test_a_weekday_timer_is_learned_and_each_day_that_it_fails_is_told():
    day, hour = clock(70, 10)
    runs = ~np.isin(day % 7, [2, 3]) & ~np.isin(day, [48, 62]) & (hour >= 6.5) & (hour < 15)
    results = run(feed({"power": normal(len(day)) / 2 + 55 * runs}, every=600))
    assert alarm_days(results, day, 15) == [48, 62]
    assert re.fullmatch(
        r"power 2\d\S*, usually 7\d\S* to 8\d\S* on Wednesdays at \d\d:\d0 UTC", alarms(results)[-1]["reason"]
    )
    assert [each["severity"] for each in alarms(results)[-2:]] == ["critical"] * 2


@pytest.mark.parametrize("minutes", [1, 5])
def test_a_nightly_job_is_told_only_on_the_night_that_it_is_missed(minutes):
    day, hour = clock(16, minutes)
    values = normal(len(day)) + 100 * ((hour >= 2.25) & (hour < 2.6) & (day != 12))
    assert alarm_days(run(feed(values, every=60 * minutes)), day, 3) == [12]


def test_a_weekly_job_is_no_alarm_from_its_third_run():
    day, hour = clock(50, 15)
    assert alarm_days(run(feed(normal(len(day)) + 100 * ((day % 7 == 3) & (hour == 4)), every=900)), day, 1) == [3, 10]


@pytest.mark.parametrize("shift", [-1, 1])
def test_a_change_of_the_clocks_pages_nobody_and_is_told_at_most_once(shift):
    day, hour = clock(50, 15)
    local = hour + shift * (day >= 30)
    late = [
        each
        for each in alarms(run(feed(normal(len(day)) + 90 * ((local >= 7) & (local < 16)), every=900)))
        if day[each["first_row"]] > 10
    ]
    assert [each["severity"] for each in late] in ([], ["warning"])


def test_a_yearly_pattern_shows_a_month_that_is_ordinary_for_another_season():
    values = 100 + 30 * np.sin(np.arange(180) * np.pi / 6) + normal(180) - 50
    values[147:150] = 100
    results = run(feed(values, every=365.2425 * DAY / 12))
    assert {147, 148} <= set(results.outliers) <= {147, 148, 149}


def test_a_shape_never_seen_before_is_told_in_a_series_with_no_times():
    values = np.sin(np.arange(6000) / 6) + normal(6000) / 60
    values[5015:5053] += np.sin(np.arange(5015, 5053) / 3) / 2 - np.sin(np.arange(5015, 5053) / 6)  # Twice as quick.
    results = run(feed(values, every=None))
    assert [5015 <= each["first_row"] < 5080 for each in alarms(results) if each["first_row"] > 500] == [True]


def test_a_rise_in_noise_is_told():
    values = normal(3000)
    values[2500:] = 50 + 3 * (values[2500:] - 50)
    assert 2500 <= alarms(run(feed(values)))[0]["first_row"] < 2540


def test_a_broken_relation_names_the_partner():
    speed = np.repeat(np.random.default_rng(1).uniform(500, 1500, 400), 10)
    flow = speed / 10 * np.where(np.arange(4000) >= 3605, 0.85, 1) + normal(4000) / 5
    (incident,) = [
        each for each in alarms(run(feed({"speed": speed, "flow": flow}, every=60))) if each["first_row"] > 2000
    ]
    assert 3605 <= incident["first_row"] < 3615
    assert re.search(r"flow \S+, usually \S+ to \S+ given speed", incident["reason"])


def test_a_counter_is_judged_by_its_rises_and_may_not_run_back():
    rises = np.random.default_rng(0).gamma(9, 1, 3000)
    rises[[1500, 2500]] = -0.5, 90
    results = run(feed(rises.cumsum(), every=300))
    assert [each["first_row"] for each in alarms(results)] == [1500, 2500]
    assert results.table["reason"][1500].endswith("a counter ran back by 0.5")


def states(words):
    records = feed(normal(len(words)))
    table = records.table.with_columns(mode=pl.Series(words))
    return replace(records, table=table, attributes=(*records.attributes, Attribute("mode")))


def test_a_new_state_is_told_twice_and_then_known():
    words = (["run"] * 7 + ["idle"] * 3) * 100
    words[500] = words[700] = words[900] = "JAM"
    results = run(states(words))
    assert results.outliers == [500, 700]
    assert results.table["reason"][500] == "mode JAM: never seen before"


@pytest.mark.parametrize("length", [1, 40])
def test_free_text_and_batch_names_are_no_states(length):
    assert not run(states([f"batch {row // length}" for row in range(1000)])).outliers


@pytest.mark.parametrize(("value", "kind"), [(np.nan, "missing"), (-999, "error code"), (9999.9, "error code")])
def test_an_attribute_that_stops_is_a_silence_until_it_is_back(value, kind):
    values = weather(np.arange(900))
    values[600:800] = value
    results = run(feed({"x": values, "y": normal(900)}, every=HOUR))
    assert [
        (each["type"], each["event"], each["last_row"]) for each in results.events if each["event"] != "update"
    ] == [
        ("silence", "open", 605),
        ("silence", "close", 800),
    ]
    assert [(each["attribute"], each["kind"]) for each in results.events[0]["attributes"]] == [("x", kind)]
    assert results.notes == [f"{value:g} is far outside the range of x, so it is taken as missing"] * (
        kind == "error code"
    )


def test_a_run_of_nines_within_a_series_own_range_is_a_value():
    values = 1000 + weather(np.arange(300))
    values[200] = 999.9
    results = run(feed(values, every=HOUR))
    assert results.table["score"][200] is not None
    assert not results.notes


def test_an_attribute_that_comes_only_now_and_then_is_not_silent():
    rare = np.where(np.arange(3000) % 20 == 0, normal(3000), np.nan)
    assert not alarms(run(feed({"x": rare, "y": normal(3000, 1)})), "silence")


def test_a_sensor_that_has_only_ever_sent_nulls_is_told():
    results = run(merged(feed(normal(100)), feed(np.full(100, np.nan), entity="empty")))
    assert [(each["entity"], each["type"], each["outcome"]) for each in results.incidents] == [
        ("empty", "silence", None)
    ]


def test_a_sensor_that_never_moved_is_told_only_beside_others_that_do():
    still = feed(np.full(300, 4.0), every=HOUR, entity="still")
    moving = [feed(weather(np.arange(300), seed), every=HOUR, entity=f"s{seed}") for seed in range(3)]
    assert [each["entity"] for each in alarms(run(merged(still, *moving)))] == ["still"]
    assert not run(still).events


@pytest.mark.parametrize(
    ("damage", "ending"),
    [
        (lambda x: x * 1.8 + 32, "like °F"),
        (lambda x: x * 10, "10 times too large"),
        (lambda x: x + 273.15, "like kelvins"),
    ],
)
def test_wrongly_scaled_values_never_become_normal(damage, ending):
    values = weather(np.arange(2500)) + 10
    values[500:2400] = damage(values[500:2400])
    results = run(feed({"temp": values}, every=HOUR))
    assert [row for row in results.outliers if row >= 500] == list(range(500, 2400))
    assert results.table["reason"][2399].endswith(ending)
    assert [each["outcome"] for each in results.at(500)] == ["recovered"]


def test_a_new_level_is_learned_within_a_day_and_the_return_is_not_blamed():
    values = normal(5000)
    values[1000:4000] += 40
    outliers = run(feed(values, every=300)).outliers
    assert outliers[0] == 1000
    assert outliers[-1] < 1000 + 288


def test_a_gross_spike_shows_in_a_short_file():
    values = normal(40)
    values[30] = 120
    assert run(feed(values)).outliers == [30]


def test_no_range_is_negative_for_a_count_or_the_whole_circle_for_an_angle():
    sizes = np.random.default_rng(0).exponential(100, 1000)
    angles = np.random.default_rng(0).uniform(0, 360, 1000)
    sizes[900], angles[700:800] = 9000, 220
    circle = Attribute("wind", "°", (0, 360), circular=True)
    reasons = run(feed({"bytes": sizes, "wind": angles}, attributes=[circle])).table["reason"]
    assert reasons[900].startswith("bytes 9000, usually 0 to ")
    assert reasons[790] == "wind 220°: unchanged for 91 readings"


def test_a_missing_partner_breaks_no_relation():
    level = weather(np.arange(1000))
    exact = 3 * level
    exact[900] = np.nan
    assert not run(feed({"a": level, "b": exact, "c": level + normal(1000) / 4}, every=HOUR)).at(900)


MINUTES = np.arange(49 * 144) * 10  # Seven weeks.
DAYS, IS_WORKING = MINUTES // 1440, (MINUTES // 1440 % 7 < 5) & (MINUTES % 1440 >= 480) & (MINUTES % 1440 < 1080)


def told(values):
    """The day and the severity of each incident that would disturb someone."""
    incidents = run(feed(values, every=600)).incidents
    return [(DAYS[each["first_row"]], each["severity"]) for each in incidents if each["severity"] != "info"]


def test_a_cycling_pump_that_sticks_on_is_told_the_second_time_too():
    random = np.random.default_rng(0)
    lengths = random.integers([2, 5], [5, 10], (len(MINUTES), 2)).ravel()
    running = np.repeat(np.arange(len(lengths)) % 2 == 0, lengths)[: len(MINUTES)]
    running |= np.isin(DAYS, (18, 35)) & (MINUTES % 1440 < 720)
    assert {day for day, _ in told(running * random.normal(12, 0.3, len(MINUTES)))} >= {18, 35}


def test_a_leak_shows_at_quiet_times_though_it_is_less_than_the_noise_of_busy_ones():
    use = np.random.default_rng(0).gamma(4, np.where(IS_WORKING, 5, 0.5)) + 10 * (DAYS >= 47)
    assert (47, "critical") in told(use)


@pytest.mark.parametrize("seed", range(6))
def test_a_heated_rooms_weekends_page_nobody_and_are_no_change_of_the_clocks(seed):
    heat = pl.Series(np.where(IS_WORKING, 21.5, 19.0)).ewm_mean(span=9).to_numpy()
    found = told(heat + np.random.default_rng(seed).normal(0, 0.12, len(MINUTES)))
    assert all(day < 8 and severity == "warning" for day, severity in found)


def test_the_repair_of_an_offset_that_was_learned_is_no_fault():
    values = weather(MINUTES / 60) + 8 * ((DAYS >= 25) & (DAYS < 35))
    assert {day for day, _ in told(values)} == {25}


@pytest.mark.parametrize(("usual", "thawed"), [(-18, 0), (-25, -13)])
def test_a_thaw_is_not_taken_for_degrees_fahrenheit(usual, thawed):
    values = normal(1100) / 8 - 50 / 8 + np.where(np.arange(1100) < 1000, usual, thawed)
    (incident,) = alarms(run(feed({"temp": values}, every=60)))
    assert (incident["severity"], incident["attributes"][0]["kind"]) == ("critical", "offset")


def test_rare_counts_that_come_close_together_by_chance_are_no_alarm():
    for seed in range(12):
        errors = np.random.default_rng([seed, 1]).poisson(0.05, 4000).clip(max=2)
        assert [each for each in alarms(run(feed(errors, every=300))) if each["first_row"] > 1000] == []


def test_a_reading_at_the_edge_of_its_range_is_not_blamed_for_a_gross_fault_before_it():
    rows, labels = np.arange(830), set()
    for seed in range(12):
        values = weather(rows, seed) + np.clip(rows - 796, 0, 8) * 0.4 - 20 * np.isin(rows, [800, 801, 802])
        for label, reason in run(feed(values, every=HOUR)).table[803:815]["label", "reason"].drop_nulls().rows():
            value, low, high = map(float, re.match(r"x (\S+), usually (\S+) to ([-\d.]+)", reason).groups())
            labels |= {label} if value - high < (high - low) / 20 else set()
    assert labels == {"boundary"}


def test_no_usual_humidity_is_over_100():
    humidity = (90 + 3 * (normal(900) - 50)).clip(max=100) - 80 * (np.arange(900) == 800)
    (incident,) = alarms(run(feed({"humidity": humidity}, every=HOUR)))
    assert incident["attributes"][0]["usual_high"] == 100


def test_an_error_code_pages_as_soon_as_a_silence_does():
    values = {"x": np.where(np.arange(1030) < 1000, normal(1030), -999), "y": normal(1030, 1)}
    assert [each["severity"] for each in alarms(run(feed(values, every=300)), "silence")] == ["critical"]


@pytest.mark.parametrize("seed", range(3))
def test_the_end_of_a_drift_is_not_blamed_in_a_young_and_smooth_series(seed):
    rows = np.arange(560)
    values = weather(rows / 3, seed) - 1.5 * (rows - 480) * ((rows >= 480) & (rows < 500))
    outliers = run(feed(values, every=10)).outliers
    assert 499 in outliers
    assert [row for row in outliers if row >= 500] == []


def test_each_reading_of_a_dip_in_a_ramp_is_blamed():
    values = np.arange(3000) + normal(3000) / 4
    values[2500:2510] = 1500
    assert run(feed(values, every=60)).outliers == list(range(2500, 2510))


def shift_machine(minutes, hours, begin, running=lambda day, hour: True, clocks=0):
    """A machine that idles quietly and runs on weekdays. Give the days of its late alarms, with their severities."""
    day, hour = (each[begin * 60 // minutes :] for each in clock(56, minutes))
    local, random = hour + clocks * (day >= 45), np.random.default_rng(0)
    runs = ~np.isin(day % 7, [2, 3]) & (local >= hours[0]) & (local < hours[1]) & running(day, hour)
    power = np.where(runs, random.normal(80, 2, len(day)), random.normal(5, 0.3, len(day)))
    found = [(day[each["first_row"]], each["severity"]) for each in alarms(run(feed(power, every=60 * minutes)))]
    return [each for each in found if each[0] > 20]


@pytest.mark.parametrize(("minutes", "begin"), [(15, 0), (15, 12), (5, 48), (60, 48)])
def test_a_long_shift_that_is_missed_pages_whenever_its_series_began(minutes, begin):
    assert shift_machine(minutes, (6, 22), begin, lambda day, _: day != 41) == [(41, "critical")]


@pytest.mark.parametrize("begin", [0, 12])
def test_a_stop_on_the_day_after_a_weekend_pages(begin):
    found = shift_machine(15, (6, 22), begin, lambda day, hour: (day != 46) | (hour < 11) | (hour >= 14))
    assert found == [(46, "critical")]


@pytest.mark.parametrize("clocks", [-1, 1])
@pytest.mark.parametrize("begin", [0, 12, 48])
def test_a_change_of_the_clocks_on_a_day_off_pages_nobody(begin, clocks):
    assert shift_machine(15, (6, 22), begin, clocks=clocks) in ([], [(46, "warning")])


def test_the_restart_after_a_stop_is_not_blamed():
    day, hour = clock(42, 15)
    runs = ~np.isin(day % 7, [2, 3]) & (hour >= 6) & (hour < 22) & ((day != 41) | (hour < 11) | (hour >= 14))
    outliers = run(feed(normal(len(day)) / 2 + 75 * runs, every=900)).outliers
    assert {int(hour[row]) for row in outliers if day[row] == 41} == {11, 12, 13}


@pytest.mark.parametrize("seed", range(3))
def test_a_leak_in_an_hourly_meter_is_told_within_two_days(seed):
    day, hour = clock(50, 60)
    use = 2 + 20 * ((hour >= 7) & (hour < 19)) * np.where(np.isin(day % 7, [2, 3]), 0.3, 1)
    use = use * np.random.default_rng(seed).lognormal(0, 0.15, len(day)) + 8 * (day >= 46)
    assert alarm_days(run(feed(use.cumsum(), every=HOUR)), day, 15)[0] in (46, 47)


def smooth_days(days):
    _, hour = clock(days, 60)
    return 65 + 9 * np.sin((hour - 9) * np.pi / 12) + (normal(len(hour)) - 50) / 10


def test_a_missing_peak_gives_its_worst_hour_and_recovers_with_the_next_one():
    values = smooth_days(45)
    values[40 * 24 : 41 * 24] = values[40 * 24 : 41 * 24].clip(max=60 + np.arange(24) / 10)
    (incident,) = [each for each in alarms(run(feed(values, every=HOUR))) if each["first_row"] > 900]
    assert (incident["severity"], incident["outcome"]) == ("critical", "recovered")
    assert incident["attributes"][0]["usual_low"] > 68


@pytest.mark.parametrize(("values", "hours"), [(smooth_days(30), 1), (normal(720), 168)])
def test_a_wrong_scale_is_named_in_a_smooth_series_and_in_a_slow_one(values, hours):
    reasons = run(feed(values * np.where(np.arange(720) < 600, 1, 10), every=hours * HOUR)).table["reason"]
    assert reasons[719].endswith("it looks 10 times too large")


def test_negative_nines_are_a_code_in_a_wide_series_that_was_never_negative():
    values = 3000 * smooth_days(10) - 150_000
    values[200:] = -999
    (incident,) = alarms(run(feed(values, every=HOUR)), "silence")
    assert incident["attributes"][0]["kind"] == "error code"


@pytest.mark.parametrize("hour", [3, 9])
def test_a_lasting_offset_stays_open_though_the_cycle_takes_it_past_its_first_range(hour):
    values = smooth_days(50)
    values[40 * 24 + hour :] -= 8
    found = [each for each in alarms(run(feed(values, every=HOUR))) if each["first_row"] > 900]
    assert (found[0]["severity"], found[0]["outcome"]) == ("critical", None)
