"""Incidents, from records to events."""

import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from producers.simulated_stations import SimulatedStations
from producers.simulated_traffic import simulate_traffic
from stream_detector.alerts.mutes import LIFTED
from stream_detector.core.records import Attribute, Mute, Tick
from tests.sensor_feeds import HOUR, after, feed, merged, normal, pieces, run, weather
from tests.support import run_command

SCHEMA = json.loads((Path(__file__).parents[2] / "schemas" / "incident.json").read_text())
sensor_or_table = pytest.mark.parametrize(
    "shape", [{}, {"entity": None}, {"entity": None, "every": None}], ids=["sensor", "table", "timeless table"]
)


def shifted(count, start, end, by):
    values = normal(count)
    values[start:end] += by
    return values


def serious(results):
    return [incident for incident in results.incidents if incident["severity"] != "info"]


@sensor_or_table
def test_a_sensor_that_stays_at_a_fault_value_never_recovers(shape):
    (incident,) = serious(run(feed(np.append(normal(2000), np.full(3 * 4096, 100)), **shape), window=4096))
    assert (incident["first_row"], incident["severity"]) == (2000, "critical")
    assert incident["outcome"] in (None, "baseline changed")


@sensor_or_table
def test_a_lasting_shift_is_learned_but_stays_open_until_the_values_return(shape):
    values = shifted(16_500, 2000, 16_000, 18)
    values[15_000] += 30
    results = run(feed(values[:16_000], **shape), window=4096)
    shift, spike = (
        incident for row in (2000, 15_000) for incident in results.incidents if incident["first_row"] == row
    )
    assert (shift["severity"], shift["outcome"], spike["outcome"]) == ("critical", None, "recovered")
    assert (results.table["label"][-2000:] == "outlier").mean() < 0.003
    assert run(feed(values, **shape), window=4096).at(2000)[0]["outcome"] == "recovered"


def test_a_critical_shift_ends_in_a_new_baseline_after_30_days():
    results = run(feed(shifted(2000, 1000, None, 40), every=HOUR))
    (incident,) = serious(results)
    assert (incident["outcome"], incident["@timestamp"]) == ("baseline changed", "2026-03-13T16:00:00Z")


@pytest.mark.parametrize(("seed", "every"), [(0, None), (1, 1), (2, HOUR)])
def test_incidents_that_outlast_their_learned_levels_end_alike_in_batches_of_any_size(seed, every):
    random, count = np.random.default_rng(seed), 3000
    levels = np.repeat([0, 60, 150, 60, 0], np.diff([0, *sorted(random.integers(200, count, 4)), count]))
    values = {name: np.where(random.random(count) < 0.2, np.nan, normal(count, seed) + levels) for name in "xy"}
    values["y"][random.integers(count) :] = np.nan
    records = feed(values, every=every)
    events = run(records).events
    assert any(each["severity"] == "critical" and each["event"] == "close" for each in events)
    assert run(*pieces(records, *range(7, count, 7))).events == events  # So few records are never skipped.


def test_an_incident_tells_the_worst_value_and_counts_every_attribute():
    columns = {name: normal(1100, seed) for seed, name in enumerate("abcde")}
    for values in columns.values():
        values[1000:1003] = 90, 140, 100
    results = run(feed(columns))
    (incident,) = results.at(1000)
    assert [fault["value"] for fault in incident["attributes"]] == [140] * 5
    assert incident["reason"].endswith("; and 2 more")
    assert results.table["reason"][1000].endswith("; and 2 more")


@sensor_or_table
def test_a_burst_is_flagged_to_its_end_and_recovers(shape):
    results = run(feed(shifted(3200, 1000, 3000, 30), **shape))
    (incident,) = results.at(1000)
    assert (incident["outliers"], incident["last_row"], incident["outcome"]) == (2000, 2999, "recovered")


@sensor_or_table
def test_the_same_fault_twice_is_two_incidents(shape):
    values = shifted(4500, 2000, 2060, 30)
    values[4048:4108] += 30
    found = [
        (each["first_row"], each["outliers"], each["outcome"])
        for each in serious(run(feed(values, **shape), window=4096))
    ]
    assert found == [(2000, 60, "recovered"), (4048, 60, "recovered")]


@sensor_or_table
def test_two_close_spikes_are_both_labelled_and_share_an_incident(shape):
    values = normal(1100)
    values[[1000, 1002]] = 80
    results = run(feed(values, **shape))
    assert [row for row in results.outliers if row >= 1000] == [1000, 1002]
    assert [incident["outliers"] for incident in results.at(1000)] == [2]


@sensor_or_table
@pytest.mark.parametrize(("setting", "row", "direction"), [("drops_only", 1200, "down"), ("rises_only", 1000, "up")])
def test_an_attribute_can_alert_in_one_direction(shape, setting, row, direction):
    values = normal(1300)
    values[[1000, 1200]] = 90, 10
    results = run(feed(values, **shape), **{setting: ("x",)})
    (incident,) = results.at(1000) + results.at(1200)
    (fault,) = incident["attributes"]
    assert (incident["first_row"], fault["direction"], fault["value"]) == (row, direction, values[row])
    assert 38 < fault["usual_low"] < 50 < fault["usual_high"] < 62
    assert {1000, 1200} <= set(results.outliers)


@pytest.mark.parametrize(
    ("kind", "hours", "damage"),
    [
        ("spike", 1, lambda x: x + 12),
        ("offset", 8, lambda x: x + 25),
        ("noise", 12, lambda x: x + np.random.default_rng(0).normal(0, 6, 12)),
        ("stuck", 24, lambda x: x[0]),
        ("drift", 72, lambda x: x + 25 * np.bartlett(72)),
        ("wrong units", 12, lambda x: x * 1.8 + 32),
        ("impossible", 1, lambda x: -500),
    ],
)
def test_an_incident_names_the_kind_of_fault(kind, hours, damage):
    values = weather(np.arange(1700))
    values[1500 : 1500 + hours] = damage(values[1500 : 1500 + hours])
    results = run(feed(values, every=HOUR, attributes=[Attribute("x", "°C", (-95, 95))]))
    (incident,) = results.incidents
    assert [fault["kind"] for fault in incident["attributes"]] == [kind]
    assert incident["outcome"] == "recovered"
    assert [event["event"] for event in results.events if event["event"] != "update"] == ["open", "close"]


def test_an_attribute_that_is_never_reported_again_has_not_recovered():
    dying = np.concatenate([normal(1000), [90], np.full(99, np.nan)])
    (incident,) = run(feed({"x": dying, "y": normal(1100, 1)})).at(1000)
    assert incident["outcome"] == "no more values"


def test_an_evicted_entity_closes_its_incident():
    results = run(feed([*normal(1000), 90, 50], entity=["old"] * 1001 + ["new"]), max_entities=1)
    assert [(event["entity"], event["outcome"]) for event in results.events] == [("old", None), ("old", "evicted")]


def test_sparse_entities_are_warming_until_each_has_a_history():
    names = [f"station {number}" for number in range(900)] * 30
    results = run(feed(normal(len(names)), every=4, entity=names))
    labels = results.table["label"]
    assert set(labels[: 900 * 24]) == {"warming"}
    assert "warming" not in labels[900 * 25 :]
    assert not serious(results)


def test_a_change_of_clocks_is_at_most_one_incident():
    hours = np.arange(28 * 24)
    assert len(run(feed(weather(hours + (hours >= 14 * 24)), every=HOUR)).incidents) <= 1


def test_a_fast_clock_is_reported_and_harms_no_other_record():
    seconds = np.arange(1100)
    seconds[1000] += 24 * HOUR
    results = run(feed(normal(1100), seconds=seconds, entity=["a", "b", "c", "d"] * 275))
    assert set(results.table["label"][1000:]) <= {"normal", "boundary"}
    (incident,) = results.incidents
    assert (incident["type"], incident["entity"], incident["outcome"]) == ("wrong time", "a", "recovered")
    assert "2026-01-02T00:16:40Z" in incident["reason"]


def test_silence_is_measured_against_an_entitys_own_interval():
    minutes = np.arange(3000)
    lapsing = np.delete(minutes, slice(1000, 1200))
    results = run(
        merged(
            feed(normal(3000), every=60, entity="steady"),
            feed(normal(2800), seconds=lapsing * 60, entity="lapsing"),
            feed(normal(13), every=4 * HOUR, entity="slow"),
        )
    )
    events = [(each["entity"], each["event"], each["severity"]) for each in results.events if each["type"] == "silence"]
    assert events == [
        ("lapsing", "open", "warning"),
        ("lapsing", "update", "critical"),
        ("lapsing", "close", "critical"),
    ]


def test_a_gap_in_the_whole_feed_is_nobodys_silence():
    seconds = np.arange(2000) + 10**6 * (np.arange(2000) >= 1000)
    assert not run(feed(normal(2000), seconds=seconds, entity=[str(row % 100) for row in range(2000)])).events


@pytest.mark.parametrize(
    ("mutes", "first_rows"),
    [
        ([Mute(after(1050), entity="s")], [1050]),
        ([Mute(after(1050), attribute="x")], [1050]),
        ([Mute(after(9999), "s", "x")], []),
        ([Mute(after(9999), "S", "X")], []),
        ([Mute(after(9999), "s"), Mute(after(0), "s")], [1000]),
        ([Mute(after(9999), "s"), Mute(LIFTED, "S")], [1000]),
        ([Mute(after(9999), "other"), Mute(after(9999), "s", "y"), Mute(after(9999), network="10.0.0.0/8")], [1000]),
    ],
)
def test_a_mute_silences_what_it_names_until_it_ends_and_changes_no_label(mutes, first_rows):
    records = feed(shifted(1300, 1000, 1100, 40))
    results = run(*mutes, records, restarts=True)
    assert [incident["first_row"] for incident in results.incidents] == first_rows
    assert results.table.equals(run(records).table)


def test_flows_raise_alerts_and_no_incidents():
    events = run(*simulate_traffic(8000), Tick(after(10**9))).events
    assert events
    assert not any(jsonschema.Draft202012Validator(SCHEMA).is_valid(event) for event in events)


def test_detect_writes_the_pipelines_events_as_the_schema_describes(tmp_path):
    records = merged(*SimulatedStations(fault_rate=0.3).batches(20))
    table = records.table.drop("latitude", "longitude")
    table.write_csv(tmp_path / "in.csv")
    done = run_command("detect", "in.csv", "-o", "out.csv", "--incidents", "events.jsonl", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    events = [json.loads(line) for line in (tmp_path / "events.jsonl").read_text().splitlines()]
    expected = run(type(records)(records.feed, table, tuple(map(Attribute, table.columns[2:])))).events
    assert len(events) > 20
    assert events == expected
    for event in events:
        jsonschema.validate(event, {**SCHEMA, "additionalProperties": False})


@pytest.mark.parametrize(("name", "cause"), [("in.csv", "is also an input"), ("out.csv", "cannot hold both")])
def test_incidents_overwrite_neither_an_input_nor_the_results(tmp_path, name, cause):
    (tmp_path / "in.csv").write_text("x\n1\n")
    done = run_command("detect", "in.csv", "-o", "out.csv", "--incidents", name, cwd=tmp_path)
    assert (done.returncode, cause in done.stderr) == (1, True)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_one_direction_holds_in_any_letter_case():
    assert not run(feed(shifted(1200, 1000, 1001, -40)), rises_only=("X",)).events


def test_an_incident_says_stuck_once_that_is_known():
    values = weather(np.arange(700))
    values[606:660] = values[606]
    (incident,) = run(feed(values, every=HOUR)).incidents
    assert incident["attributes"][0]["kind"] == "stuck"
    assert "unchanged for" in incident["reason"]


@pytest.mark.parametrize("place", [0, 1, 2, 10, 23])
def test_a_wild_reading_in_the_warm_up_blunts_nothing_later(place):
    def width_of_usual_range(values):
        (fault,) = run(feed(values, every=HOUR)).at(300)[0]["attributes"]
        return fault["usual_high"] - fault["usual_low"]

    values = weather(np.arange(320))
    values[300] += 15
    clean = width_of_usual_range(values)
    values[place] = -9999
    assert width_of_usual_range(values) < 1.2 * clean


@sensor_or_table
def test_an_open_incident_tells_that_it_gets_worse_in_few_updates(shape):
    values = normal(2400)
    values[2000:2200] = np.linspace(100, 500, 200)
    values[2200:] = 490
    told = [each for each in run(feed(values[:2260], **shape)).events if each["first_row"] == 2000]
    worst = [each["attributes"][0]["value"] for each in told]
    assert told[-1]["event"] == "update"
    assert len(told) < 30
    assert worst[-1] == 500
    assert all(values[later["last_row"] - 1] < 1.3 * value for value, later in zip(worst, told[1:], strict=False))
