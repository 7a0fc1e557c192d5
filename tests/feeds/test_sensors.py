"""Sensor features, as a user meets them: through the labels and reasons of a whole pipeline."""

import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from producers.simulated_stations import FAULT_HOURS, SimulatedStations
from stream_detector.core.records import Attribute
from tests.sensor_feeds import HOUR, feed, merged, normal, pieces, run, weather

CELSIUS = Attribute("x", "°C", (-95, 65))


def test_simulated_faults_are_found_and_blamed_on_the_right_attribute():
    stations = SimulatedStations(seed=3, fault_rate=0.1)
    outliers = run(*stations.batches(60)).table.filter(label="outlier")
    found = dict.fromkeys(FAULT_HOURS, ())
    for fault in stations.faults(60):
        during = (pl.col("time") - fault.start).dt.total_hours().is_between(0, fault.hours - 1)
        reasons = outliers.filter(during, entity=fault.entity)["reason"]
        found[fault.kind] += (len(reasons) > 0 and reasons[0].startswith(fault.attribute),)
    assert all(np.mean(hits) >= 0.8 for hits in found.values()), found


def test_clean_stations_are_quiet():
    labels = run(*SimulatedStations(fault_rate=0).batches(40)).table["label"]
    assert (labels == "outlier").mean() <= 0.002
    assert (labels == "boundary").mean() <= 0.04


@pytest.mark.parametrize("minutes", [1, 10, 60, 360, 1440])
def test_any_spacing_with_gaps_and_repeated_times_is_quiet_and_shows_a_spike(minutes):
    random = np.random.default_rng(minutes)
    hours = np.cumsum(random.choice([0, 0.3, 1, 2, 30], 4000, p=[0.03, 0.1, 0.8, 0.06, 0.01])) * minutes / 60
    values = weather(hours)
    values[3500] += 40
    results = run(feed(values, seconds=hours * HOUR))
    assert 3500 in results.outliers
    assert len(results.outliers) <= 1 + 0.003 * len(values)


@pytest.mark.parametrize(
    "values",
    [
        weather(np.arange(4000) / 12).round(),
        np.random.default_rng(0).integers(0, 2, 4000),
        np.random.default_rng(0).poisson(0.3, 4000),
        np.arange(4000) * 3.7,
        np.full(4000, 7.0),
        np.maximum(weather(np.arange(4000)) - 20, 0),
        normal(4000).cumsum() - 50 * np.arange(4000),
    ],
    ids=["coarse", "flag", "count", "counter", "constant", "mostly zero", "random walk"],
)
@pytest.mark.parametrize("every", [None, 300])
def test_awkward_series_are_quiet(values, every):
    results = run(feed(values, every=every))
    assert len(results.outliers) <= 0.003 * len(values)
    assert results.table["score"][300:].is_finite().all()


@pytest.mark.parametrize(("width", "share"), [(3, 0.002), (30, 0.002)])
def test_long_tails_raise_few_false_alarms(width, share):
    values = np.random.default_rng(0).lognormal(size=(width, 10_000))
    records = feed({f"a{number}": column for number, column in enumerate(values)})
    assert len(run(records).outliers) <= share * len(records)


def test_the_false_alarm_rate_moves_the_cut():
    records = feed(np.random.default_rng(0).standard_t(4, 10_000))
    few, usual, many = (len(run(records, false_alarm_rate=rate).outliers) for rate in (1e-5, 0.002, 0.03))
    assert few < usual < many <= 300


def test_a_state_that_keeps_coming_back_is_learned():
    running = np.arange(4000) // 100 % 2
    outliers = np.array(run(feed(normal(4000) + 60 * running, every=60)).outliers)
    assert set(range(300, 400)) <= set(outliers)
    assert (outliers[outliers >= 2000] % 100 < 5).all()


def test_each_blip_in_a_constant_is_an_outlier():
    assert run(feed([*[1] * 1000, 2, 1, 2, *[1] * 50])).outliers == [1000, 1002]


def test_a_reading_that_is_usual_by_day_is_strange_at_night():
    values = weather(np.arange(1000))
    night = 24 * 40 + 18
    values[night] = values[night - 12]
    assert run(feed(values, every=HOUR)).outliers == [night]


def test_an_angle_wraps():
    values = np.random.default_rng(0).normal(0, 4, 1500) % 360
    values[1200] = 170
    results = run(feed(values, attributes=[Attribute("x", "°", (0, 360), circular=True)]))
    assert results.outliers == [1200]
    assert re.match(r"x 170°, usually 3\d\d to \d\d: a turn of 175", results.table["reason"][1200])
    assert results.incidents[0]["outcome"] == "recovered"


def test_a_new_entity_warms_alone_and_an_impossible_value_needs_no_history():
    values = normal(100, 1) / 4
    values[0] = 80
    old = feed(normal(1100) / 4, attributes=[CELSIUS])
    table = run(merged(old, feed(values, seconds=np.arange(1000, 1100), entity="new"))).table
    new = table.filter(entity="new")
    assert new["label"][:26].to_list() == ["outlier", *["warming"] * 24, "normal"]
    assert new["reason"][0] == "x 80 °C, but only -95 to 65 is possible"
    assert "warming" not in table.filter(entity="s")["label"][200:]


def test_an_attribute_that_appears_late_is_judged():
    late = np.append(np.full(1000, np.nan), normal(1000, 1))
    late[1800] = 80
    results = run(*pieces(feed({"x": normal(2000), "late": late}), 500, 1000))
    assert results.outliers == [1800]
    assert results.table["reason"][1800].startswith("late 80,")


@pytest.mark.parametrize("wild", [1e308, -1e30, -9999])
@pytest.mark.parametrize("place", [0, 1, 10, 600])
def test_a_wild_value_harms_no_later_record(wild, place):
    values = normal(1500)
    values[[place, 1200]] = wild, 75
    results = run(feed(values))
    assert [row for row in results.outliers if row != place] == [1200]
    assert results.table["score"][300:].is_finite().all()


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 1e9), (1e-9, 0), (-1.8, 32)])
def test_scaling_and_shifting_an_attribute_changes_no_label(scale, shift):
    values = weather(np.arange(3000))
    values[1000:1010] += 9
    values[2000:2030] = values[2000]
    plain, changed = (run(feed({"x": x, "y": normal(3000)}, every=HOUR)) for x in (values, values * scale + shift))
    assert plain.outliers
    assert plain.table["label"].equals(changed.table["label"])


def test_one_broken_sensor_does_not_blind_the_others():
    broken, sound = normal(6000), normal(6000, 1)
    broken[500:], sound[5900] = broken[500], 72
    table = run(merged(feed(broken, entity="broken"), feed(sound)), window=512).table
    assert table.filter(entity="broken")["label"][600:].eq("outlier").all()
    assert table.filter(entity="s")["label"][5900] == "outlier"


@pytest.mark.parametrize(
    ("damage", "ending"),
    [
        (lambda x: x + 19.8, r"a jump of [12]\d\.\d"),
        (lambda x: x - 19.8, r"a drop of [12]\d\.\d"),
        (lambda x: x * 1.8 + 32, "it looks like °F"),
    ],
)
def test_a_reason_gives_the_value_the_usual_range_and_the_fault(damage, ending):
    values = weather(np.arange(800))
    true, values[690] = values[690], round(damage(values[690]), 1)
    reason = run(feed(values, every=HOUR, attributes=[CELSIUS])).table["reason"][690]
    value, low, high = map(float, re.fullmatch(rf"x (\S+) °C, usually (\S+) to (\S+): {ending}", reason).groups())
    assert value == values[690]
    assert low < true < high < low + 8


@pytest.mark.parametrize("entity", ["s", None])
def test_usual_ranges_hold_most_readings_and_not_a_spike(entity):
    values = normal(2000)
    values[1500] = 80
    table = run(feed(values, entity=entity), usual_ranges=True).table[300:]
    inside = table["x"].is_between(table["x_usual_low"], table["x_usual_high"])
    assert inside.mean() > 0.9
    assert not inside[1200]


@pytest.mark.parametrize("entity", ["s", None])
def test_attributes_past_the_limit_are_reported(entity):
    (note,) = run(feed({f"a{number:04}": [1] for number in range(2050)}, entity=entity)).notes
    assert note == "2 attributes, such as 'a2048', are not scored: the limit is 2048"


@pytest.mark.parametrize(
    "damage", [lambda x: x + 11, lambda x: x[0], lambda x: x - np.linspace(0, 30, 20)], ids=["offset", "stuck", "drift"]
)
def test_the_sound_readings_after_a_fault_are_no_outliers(damage):
    values = weather(np.arange(800))
    values[600:620] = damage(values[600:620])
    outliers = run(feed(values, every=HOUR)).outliers
    assert outliers
    assert set(outliers) <= set(range(600, 620))


@st.composite
def messy_feeds(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    count = 900
    values = {name: random.standard_t(2, count).round(draw(st.integers(0, 2))) for name in "zya"}
    for column in values.values():
        column[random.random(count) < 0.05] = np.nan
        column[: draw(st.sampled_from([0, 1, 400]))] = np.nan
        column[random.integers(count)] = draw(st.floats(allow_nan=False, allow_infinity=False))
    names = random.choice(["p", "q", "r", None], count, p=[0.6, 0.3, 0.09, 0.01]).tolist()
    seconds = np.arange(count) * 60 + random.choice([0, -60, 10**6], count, p=[0.97, 0.025, 0.005])
    return feed(values, seconds=seconds, entity=draw(st.sampled_from([names, None])))


@settings(max_examples=20)
@given(messy_feeds(), st.lists(st.integers(0, 900), max_size=5), st.sampled_from([3, 100]))
def test_batches_and_restarts_change_no_label_range_or_incident(records, cuts, max_entities):
    options = {"window": 512, "max_entities": max_entities, "usual_ranges": True}
    whole, cut = run(records, **options), run(*pieces(records, *cuts), restarts=True, **options)
    assert_frame_equal(cut.table, whole.table, check_exact=True, check_column_order=False)
    assert cut.events == whole.events
    assert whole.table.filter(pl.col("label").is_in(["boundary", "outlier"]))["reason"].null_count() == 0


def test_an_attributes_fault_does_not_spoil_the_relation_of_its_sound_partner():
    sound = weather(np.arange(2000))
    faulty = sound + 25 * (np.arange(2000) // 20 == 50)
    (incident,) = run(feed({"x": faulty, "y": sound}, every=HOUR)).incidents
    assert [each["attribute"] for each in incident["attributes"]] == ["x"]
