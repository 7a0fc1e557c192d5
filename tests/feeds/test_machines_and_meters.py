"""Series that rest, count or cycle at their own pace: what is to be told of each, and what is not."""

import re

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from stream_detector.core.records import Attribute
from tests.sensor_feeds import feed, merged, normal, run

A_DAY = 144  # Readings, ten minutes apart.
ROWS = np.arange(50 * A_DAY)
DAYS, HOURS = ROWS // A_DAY, ROWS % A_DAY / 6

pytestmark = pytest.mark.parametrize("seed", range(3))


def alarms(records, settled=0):
    incidents = run(records).incidents
    return [each for each in incidents if each["severity"] != "info" and each["first_row"] >= settled]


def told(values, settled_days=8):
    """The day and the severity of each incident that would disturb someone."""
    found = alarms(feed(values, every=600), settled_days * A_DAY)
    return [(each["first_row"] // A_DAY, each["severity"]) for each in found]


def days_told(values, settled_days=8):
    return [day for day, _ in told(values, settled_days)]


def is_on(random, on, off):
    """Stays of random lengths, between the given bounds."""
    lengths = random.integers([on[0], off[0]], [on[1], off[1]], (len(ROWS), 2)).ravel()
    return np.repeat(np.arange(len(lengths)) % 2 == 0, lengths)[: len(ROWS)]


def test_a_cycling_pump_that_dies_pages(seed):
    random = np.random.default_rng(seed)
    running = is_on(random, (2, 5), (5, 10)) & (DAYS < 40)
    assert told(running * random.normal(12, 0.3, len(ROWS))) == [(40, "critical")]


def test_a_door_left_open_is_told(seed):
    is_open = is_on(np.random.default_rng(seed), (1, 3), (5, 40)) | ((DAYS == 40) & (HOURS > 8))
    records = feed(normal(len(ROWS), seed), every=600)
    table = records.table.with_columns(door=pl.Series(np.where(is_open, "open", "shut")))
    (incident,) = alarms(replace(records, table=table, attributes=(*records.attributes, Attribute("door"))))
    assert DAYS[incident["first_row"]] == 40
    assert re.fullmatch(r"door open for \d+ readings, far longer than usual", incident["reason"])


def test_a_dry_spell_is_not_a_stuck_rain_gauge(seed):
    random = np.random.default_rng(seed)
    lengths = np.ceil(random.lognormal([1, 2.5], [0.7, 1.4], (400, 2))).astype(int).ravel()
    wet = np.repeat(np.arange(len(lengths)) % 2 == 0, lengths)
    rain = np.append(wet * (0.2 + random.gamma(1, 1, len(wet)).round(1)), np.zeros(60 * 24))
    assert not [each for each in alarms(feed(rain, every=3600), len(wet) // 2) if "unchanged" in each["reason"]]


def test_a_value_that_sticks_at_zero_never_becomes_normal(seed):
    results = run(feed(normal(len(ROWS), seed) * (DAYS < 20), every=600))
    assert results.table["label"][-1] == "outlier"


def use(seed):
    return np.random.default_rng(seed).gamma(4, np.where((HOURS >= 7) & (HOURS < 22), 2, 0.3))


def test_a_meters_first_morning_pages_nobody(seed):
    assert "critical" not in dict(told(use(seed).cumsum(), 0)).values()


def test_a_burst_is_told_by_the_meters_rise_and_ends_when_the_rises_are_usual(seed):
    rises = use(seed) + 200 * ((DAYS == 30) & (HOURS >= 3) & (HOURS < 4))
    (incident,) = alarms(feed({"water": rises.cumsum()}, every=600), 30 * A_DAY)
    assert re.match(r"water rose by 20\d\S*, usually \d\S* to \d", incident["reason"])
    assert (incident["event"], DAYS[incident["last_row"]]) == ("close", 30)


def test_a_tanks_refills_are_learned_at_whatever_hour_they_come(seed):
    random = np.random.default_rng(seed)
    since_refill = np.concatenate([np.arange(length) for length in random.integers(380, 420, 20)])[: len(ROWS)]
    assert days_told(100 - since_refill / 5 + random.normal(0, 0.2, len(ROWS)), 12) == []


def test_a_counter_that_wraps_is_learned(seed):
    assert days_told(np.random.default_rng(seed).gamma(20, 5, len(ROWS)).cumsum() % 65_536, 18) == []


def test_a_sensor_that_goes_far_quieter_is_told(seed):
    noise = np.random.default_rng(seed).normal(size=len(ROWS)) * np.where(DAYS < 40, 1, 0.03)
    assert days_told(20 + noise) == [40]


def test_a_day_that_is_only_somewhat_odd_throughout_is_told(seed):
    traffic = 100 + 40 * np.sin(2 * np.pi * (HOURS - 9) / 24).clip(0) * np.where(DAYS == 40, 0.6, 1)
    assert days_told(traffic + np.random.default_rng(seed).normal(0, 4, len(ROWS))) == [40]


def test_an_hourly_job_is_told_when_it_is_missed(seed):
    minutes = np.arange(12 * 1440)
    values = normal(len(minutes), seed) + 60 * ((minutes % 60 < 4) & (minutes // 60 != 250))
    assert [each["first_row"] // 60 for each in alarms(feed(values, every=60), 3 * 1440)] == [250]


def test_a_new_setting_is_told_once(seed):
    heat = 20 + 2 * np.sin(2 * np.pi * HOURS / 24) + 3 * (DAYS >= 30)
    assert days_told(heat + np.random.default_rng(seed).normal(0, 0.15, len(ROWS))) == [30]


def press(seed, *, hours=HOURS, missed=()):
    """On weekdays from 06:00 to 18:00, give or take ten minutes. Day 0 is a Thursday."""
    random = np.random.default_rng(seed)
    start, stop = random.normal([6, 18], 1 / 6, (DAYS[-1] + 1, 2))[DAYS].T
    running = (hours >= start) & (hours < stop) & ~np.isin(DAYS % 7, [2, 3]) & ~np.isin(DAYS, missed)
    return np.where(running, random.normal(80, 2, len(ROWS)), random.normal(5, 0.3, len(ROWS)))


def pages(values, settled_days=8):
    return [day for day, severity in told(values, settled_days) if severity == "critical"]


def test_a_press_that_starts_a_little_early_or_late_pages_only_when_it_does_not_start(seed):
    assert pages(press(seed, missed=[48])) == [48]


@pytest.mark.parametrize("shift", [-1, 1])
def test_clocks_that_change_on_a_sunday_when_all_is_off_page_nobody(seed, shift):
    running = (HOURS + shift * (DAYS >= 31) - 6) % 24 < 12
    assert pages(normal(len(ROWS), seed) + 75 * (running & ~np.isin(DAYS % 7, [2, 3]))) == []


def test_presses_that_start_minutes_apart_do_not_blame_each_other(seed):
    presses = merged(*(feed(press([seed, each]), every=600, entity=f"press {each}") for each in range(6)))
    assert [each for each in alarms(presses, 6 * 21 * A_DAY) if each["attributes"][0]["kind"] == "neighbours"] == []


def test_a_pump_that_draws_more_than_ever_is_told_though_its_spread_is_wide(seed):
    random = np.random.default_rng(seed)
    current = is_on(random, (2, 5), (8, 30)) * random.normal(12, 0.2, len(ROWS)) * np.where(DAYS < 49, 1, 1.4)
    assert set(days_told(current)) == {49}


def test_a_pump_that_runs_on_has_not_recovered_until_it_stops(seed):
    random = np.random.default_rng(seed)
    running = is_on(random, (2, 5), (8, 30)) | np.isin(DAYS, [40, 41])
    events = run(feed(running * random.normal(12, 0.2, len(ROWS)), every=600)).events
    (end,) = (each for each in events if each["event"] == "close" and DAYS[each["first_row"]] == 40)
    assert (end["outcome"], end["@timestamp"][:10]) == ("recovered", "2026-02-12")


def test_a_fault_state_stays_open_while_it_lasts(seed):
    records = feed(normal(len(ROWS), seed), every=600)
    table = records.table.with_columns(mode=pl.Series(np.where(DAYS < 48, np.where(HOURS < 9, "idle", "run"), "FAULT")))
    (incident,) = alarms(replace(records, table=table, attributes=(*records.attributes, Attribute("mode"))))
    assert (incident["reason"], incident["event"]) == ("mode FAULT: never seen before", "open")


@pytest.mark.parametrize("hours", [30, 96])
def test_a_freezer_that_slowly_cools_again_after_its_repair_pages_no_more(seed, hours):
    since = ROWS / 6 - 20 * 24
    thaw = 38 * (1 - np.exp(-since.clip(0, hours) / 6)) * np.exp(-(since - hours).clip(0) / 3)
    (incident,) = alarms(feed(normal(len(ROWS), seed) / 7 - 25 + thaw, every=600))
    assert (incident["severity"], incident["outcome"]) == ("critical", "recovered")


def test_a_dead_inverter_pages_by_the_next_day(seed):
    sun = np.sin(np.pi * (HOURS - 6) / 12).clip(0).round(3) * np.random.default_rng(seed).uniform(0.1, 1, 50)[DAYS]
    assert pages(sun * (DAYS < 45), 45)[0] in (45, 46)
