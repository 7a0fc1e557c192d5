"""Series that rest, count or cycle at their own pace: what is to be told of each, and what is not."""

import re

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from stream_detector.core.records import Attribute
from tests.sensor_feeds import feed, normal, run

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
