"""What rules, resolutions and retirements do to labels and incidents."""

import json

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from consumers.specs import stage_specs
from stream_detector.alerts.actions import Resolution, Retire
from stream_detector.alerts.messages import read_message
from stream_detector.bus.driver import Driver
from stream_detector.core.codec import decode, encode
from stream_detector.core.records import Mute
from stream_detector.core.stage import Labels, Remains
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings
from stream_detector.settings.rules import Rule
from tests.sensor_feeds import HOUR, after, feed, merged, normal, pieces, run, weather
from tests.support import run_command

FIXED, NORMAL, FALSE_ALARM = Resolution


def alarms(results, start=0):
    """The first rows of the incidents that would disturb someone."""
    return sorted({e["first_row"] for e in results.events if e["severity"] != "info" and e["first_row"] >= start})


def resolving(event, resolution):
    """The frames that resolve an incident, and that undo that."""
    message = msgspec.json.encode(event)
    return [each.instructions[0] for each in read_message(message).resolving(message, resolution, after(0))]


def resolved_at(records, row, resolution, undone_at=None):
    """Run a feed, and resolve its latest alarm before a row."""
    head, middle, tail = pieces(records, row, undone_at or row + 1)
    event = [event for event in run(head).events if event["severity"] != "info"][-1]
    resolve, undo = resolving(event, resolution)
    return run(head, resolve, middle, *[undo] * bool(undone_at), tail, restarts=True)


def damaged(values, start, length, kind, size=1):
    part = values[start : start + length]
    part[:] = {
        "offset": part + 25 * size,
        "drift": part + np.linspace(0, 40 * size, length),
        "noise": part + 20 * size * (-1) ** np.arange(length),
        "stuck": part[0],
    }[kind]


@pytest.mark.parametrize("entity", ["freezer-1", None], ids=["sensor", "table"])
def test_a_limit_holds_from_the_first_reading_and_never_becomes_normal(entity):
    values = normal(6000)
    values[:5000] += 30
    results = run(Rule("X", max=65), feed(values, every=HOUR if entity else None, entity=entity))
    assert results.outliers[:5000] == list(range(5000))
    assert results.table["reason"][0].endswith(", above its limit of 65")
    opening, *_, closing = (event for event in results.events if event["first_row"] == 0)
    assert (opening["severity"], opening["last_row"], opening["attributes"][0]["kind"]) == ("critical", 0, "limit")
    assert (closing["outcome"], closing["last_row"] >= 4999) == ("recovered", True)


def test_a_value_beyond_its_limit_is_not_taken_for_a_missing_one():
    own = np.arange(6000) % 12 == 0  # It comes in records of its own, among many others.
    x, y = np.where(own, normal(6000), np.nan), np.where(own, np.nan, normal(6000, 1))
    x[3000:] += 30
    results = run(Rule("x", max=65), feed({"x": x, "y": y}, every=60))
    of_x = [
        each for each in results.incidents if each["last_row"] >= 3000 and each["attributes"][0]["attribute"] == "x"
    ]
    assert [(each["type"], each["outcome"]) for each in of_x] == [("outliers", None)]


def test_the_nearest_rule_wins_field_by_field_and_an_empty_one_removes_it():
    records = merged(*(feed([1, 7, 12], entity=name) for name in ("Freezer-1", "Freezer-2", "Oven")))
    rules = Rule("x", "freezer-2", max=10), Rule("x", "freezer-*", min=2, max=5), Rule("x", max=11)

    def breaches(*rules):
        return sorted(run(*rules, records).table.filter(label="outlier")["entity", "x"].rows())

    first, second = [("Freezer-1", 1), ("Freezer-1", 7), ("Freezer-1", 12)], [("Freezer-2", 1), ("Freezer-2", 12)]
    assert breaches(*rules) == [*first, *second, ("Oven", 12)]
    assert breaches(*rules, rules[1].emptied(), rules[2].emptied()) == [("Freezer-2", 12)]


def test_calling_a_broken_limit_normal_does_not_make_it_so():
    head, tail = pieces(feed([20.0] * 10), 5)
    resolve, _ = resolving(run(Rule("x", max=5), head).events[0], FALSE_ALARM)
    assert alarms(run(Rule("x", max=5), head, resolve, tail)) == [0, 5]


def test_a_code_is_no_value():
    values = normal(600)
    values[[3, 500]] = 0
    assert 500 in run(feed(values)).outliers
    coded = run(Rule("x", missing=(0,)), feed(values))
    assert coded.table.equals(run(feed(np.where(values, values, np.nan))).table)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [({}, [1000, 1400, 1800]), ({"direction": "down"}, [1400]), ({"least_change": 60}, [1800])],
)
def test_a_direction_or_a_least_change_decides_what_opens_an_incident(rule, expected):
    values = normal(2000)
    for start, size in (1000, 45), (1400, -45), (1800, 90):
        values[start : start + 6] += size
    assert alarms(run(Rule("x", **rule), feed(values))) == expected


@pytest.mark.parametrize("length", [1, 4])
def test_sensitivity_moves_the_line_and_keeps_a_gross_fault(length):
    values = normal(41_000)
    for start, size in zip(range(1000, 41_000, 1000), [*np.linspace(3, 24, 39), 200], strict=True):
        values[start : start + length] += size
    less, usual, more = (
        {row // 1000 for row in alarms(run(Rule("x", sensitivity=each), feed(values))) if row % 1000 < length}
        for each in ("less", None, "more")
    )
    assert {40} <= less < usual < more


@pytest.mark.parametrize("resolved", [1019, 1200], ids=["while it lasts", "afterwards"])
@pytest.mark.parametrize("kind", ["offset", "drift", "noise", "stuck"])
def test_the_like_of_a_false_alarm_is_quiet_and_worse_is_not(kind, resolved):
    values = weather(np.arange(3000))
    damaged(values, 1000, 20, kind)
    damaged(values, 1720, 20, kind)
    damaged(values, 2440, 200 if kind == "stuck" else 20, kind, size=3)
    records = feed(values, every=HOUR)
    assert {row // 720 for row in alarms(run(records))} == {1, 2, 3}
    assert {row // 720 for row in alarms(resolved_at(records, resolved, FALSE_ALARM), resolved)} == {3}
    assert {row // 720 for row in alarms(resolved_at(records, resolved, FALSE_ALARM, 1500), resolved)} == {2, 3}


def test_a_false_alarm_excuses_no_other_series():
    values = weather(np.arange(2000))
    other = values.copy()
    damaged(values, 1000, 20, "offset")
    damaged(other, 1720, 20, "offset")
    assert alarms(resolved_at(feed({"x": values, "y": other}, every=HOUR), 1200, FALSE_ALARM), 1200) == [1720]


@pytest.mark.parametrize("resolution", [NORMAL, FIXED])
def test_a_new_level_that_is_resolved_is_quiet_and_is_soon_watched(resolution):
    values = normal(4000)
    values[2000:] += 60
    values[2100:2105] -= 130
    results = resolved_at(feed(values, every=60), 2020, resolution)
    assert [event["outcome"] for event in results.events if event["first_row"] == 2000][-1] == resolution
    assert alarms(results) == [2000, 2100]
    assert not [row for row in results.outliers if 2030 < row < 2100]
    assert (results.table["label"][2025] == "warming") == (resolution is FIXED)


def test_undoing_a_resolution_opens_the_incident_again():
    values = normal(2100)
    values[2000:] += 60
    events = resolved_at(feed(values, every=60), 2020, FALSE_ALARM, 2030).events
    assert [(each["event"], each["outcome"]) for each in events[-2:]] == [("close", "false alarm"), ("update", None)]


def silences(*told):
    """One of two stations stops after 100 hours, and something is told 60 hours later."""
    records = merged(feed(normal(100), every=HOUR, entity="gone"), feed(normal(900), every=HOUR))
    head, tail = pieces(records, 260)
    told = [resolving(run(head).events[-1], each)[0] if each in list(Resolution) else each for each in told]
    return [e for e in run(head, *told, tail, restarts=True).incidents if e["type"] == "silence"]


def test_a_retired_entity_is_missed_no_more_unless_that_is_undone():
    retire = Retire("GONE", after(0))
    assert [each["outcome"] for each in silences(retire)] == ["retired"]
    assert [each["outcome"] for each in silences(retire, replace(retire, undo=True))] == [None]


def test_a_silence_that_was_called_fixed_and_goes_on_is_told_again():
    assert [each["outcome"] for each in silences(FIXED)] == ["fixed", None]
    assert [each["outcome"] for each in silences(NORMAL)] == ["normal"]


@settings(max_examples=8)
@given(st.lists(st.integers(1, 1199), unique=True, max_size=5), st.sampled_from(Resolution))
def test_the_results_do_not_depend_on_batches_or_restarts(cuts, resolution):
    values = {"x": normal(600), "y": normal(600, 1).round()}
    values["x"][300:320] += 60
    values["x"][500:520] += 60
    records = merged(feed(values, entity="a"), feed(values, entity="b"))
    rules = Rule("y", "a", max=54, missing=(50,)), Rule("x", "b", sensitivity="more", direction="up")
    event = next(each for each in run(*rules, *list(pieces(records, 620))[:1]).events if each["first_row"] == 601)

    def results(cuts, restarts):
        cuts = sorted({*cuts, 620})
        frames = list(pieces(records, *cuts))
        frames.insert(cuts.index(620) + 1, resolving(event, resolution)[0])
        results = run(*rules, *frames, restarts=restarts)
        return results.table["label", "reason"].rows(), results.events

    assert results(cuts, True) == results([], False)


def test_rules_outlive_a_new_warm_up():
    specs = stage_specs(DetectorSettings(), ReadSettings(), PipelineSettings(groups=1, label_normal=True)).values()
    old, new = Driver(specs, 1), Driver(specs, 1)
    for frame in Rule("x", max=5, missing=(9,)), feed(normal(200), entity=None, every=None):
        list(old.send(frame))
    for (spec, stopped), (_, started) in zip(old.tasks, new.tasks, strict=True):
        if spec.durable_type:
            durable = decode(encode((spec.through_rewarm or (lambda all: all))(stopped.durable())), spec.durable_type)
            list(started.salvage(Remains(durable, None, [], after(0))))
    (labels,) = (payload for _, payload in new.send(feed([9, 7])) if isinstance(payload, Labels))
    assert labels.table["x", "label"].rows() == [(None, "warming"), (7, "outlier")]


def test_detect_tries_the_files_rules_on_history(tmp_path):
    (tmp_path / "in.csv").write_text("sensor,time,temp\nf1,2026-01-01 00:00,-18\nf1,2026-01-01 00:10,-3\n")
    rules = '[[rules]]\nattribute = "temp"\nentity = "f*"\nmax = -15\n[[rules]]\nattribute = "tmep"\nmin = 0\n'
    (tmp_path / "settings.toml").write_text(rules)
    done = run_command("detect", "in.csv", "-c", "settings.toml", "--incidents", "out.jsonl", cwd=tmp_path)
    assert json.loads((tmp_path / "out.jsonl").read_text())["reason"] == "temp -3, above its limit of -15"
    assert "no attribute is named tmep" in done.stderr
    (tmp_path / "settings.toml").write_text(rules.replace("max", "maximum"))
    done = run_command("detect", "in.csv", "-c", "settings.toml", cwd=tmp_path)
    assert (done.returncode, "unknown field maximum" in done.stderr) == (1, True)


def freezer(history, *steps, length=700, every=2):
    """Steps are (readings after the history, size). Of hourly readings, a new level is soon learned."""
    values = np.random.default_rng(1).normal(-22, 0.25, history + length).round(2)
    for start, size in steps:
        values[history + start :] += size
    return feed(values, every=every)


def criticals(results, start):
    return [each for each in results.incidents if each["severity"] == "critical" and each["first_row"] >= start]


def test_a_false_alarm_that_goes_on_is_told_again_at_twice_its_length():
    records = freezer(1000, (0, 6))
    assert alarms(resolved_at(records, 1060, FALSE_ALARM)) == [1000, 1123]
    first, second, third = pieces(records, 1060, 1150)
    resolve, _ = resolving(run(first).events[-1], FALSE_ALARM)
    again, _ = resolving(run(first, resolve, second).events[-1], FALSE_ALARM)
    assert alarms(run(first, resolve, second, again, third, restarts=True)) == [1000, 1123, 1303]


def test_a_false_alarm_whose_level_was_learned_does_not_excuse_a_further_step():
    records = freezer(1000, (0, -6), (600, -7), every=HOUR)
    assert not [row for row in run(records).outliers if 1500 < row < 1600]
    (worse,) = criticals(resolved_at(records, 1300, FALSE_ALARM), 1300)
    assert worse["first_row"] == 1600


def test_a_silence_that_was_a_false_alarm_and_went_on_for_weeks_excuses_no_outage():
    hours = np.r_[0:100, 600:800, 900:950]
    records = merged(feed(normal(350), seconds=hours * HOUR, entity="gone"), feed(normal(950), every=HOUR))
    events = resolved_at(records, 260, FALSE_ALARM).incidents
    assert [each["outcome"] for each in events if each["type"] == "silence"] == ["false alarm", "recovered"]


def test_a_fault_that_was_learned_and_gets_worse_keeps_the_range_from_before_it():
    latest = run(freezer(1000, (0, -6), (600, -19), length=620, every=HOUR)).events[-1]
    (fault,) = latest["attributes"]
    assert fault["value"] < -46
    assert -24 < fault["usual_low"] < -22 < fault["usual_high"] < -20
    assert latest["reason"].endswith("before this began")


@pytest.mark.parametrize("resolution", [FIXED, NORMAL])
def test_the_return_from_a_resolved_fault_alarms_nobody_unless_it_overshoots(resolution):
    assert alarms(resolved_at(freezer(1000, (0, 8), (200, -8)), 1060, resolution)) == [1000]
    assert criticals(resolved_at(freezer(1000, (0, 8), (200, -16)), 1060, resolution), 1200)


@pytest.mark.parametrize("resolution", [FIXED, NORMAL])
def test_undoing_a_resolution_whose_level_was_learned_opens_nothing(resolution):
    events = resolved_at(freezer(1000, (0, 8)), 1060, resolution, 1200).events
    assert events[-1]["outcome"] == resolution


@pytest.mark.parametrize(("limit", "outcomes"), [(None, ["rule changed"]), (10, ["rule changed", None]), (5, [None])])
def test_a_breach_ends_with_its_limit(limit, outcomes):
    head, tail = pieces(feed([20.0] * 10), 5)
    results = run(Rule("x", max=5), head, Rule("x", min=0, max=limit), tail, restarts=True)
    assert [each["outcome"] for each in results.incidents] == outcomes


@pytest.mark.parametrize(
    ("muted", "left"), [("DOCK*", ["Freezer [B] #4"]), ("Freezer [B] #4", ["dock/2 chiller"]), ("*", [])]
)
def test_a_mute_takes_a_pattern_or_a_name_that_looks_like_one(muted, left):
    records = merged(*(feed([20.0], entity=name) for name in ("dock/2 chiller", "Freezer [B] #4")))
    events = run(Rule("x", max=5), Mute(after(60), muted), records, restarts=True).events
    assert [each["entity"] for each in events] == left


def test_an_end_gives_the_latest_value():
    (fault,) = run(freezer(1000, (0, 9), (20, -9), length=60)).events[-1]["attributes"]
    assert (fault["value"], fault["latest"]) == pytest.approx((-13, -22), abs=1)


@pytest.mark.parametrize("back", [80, 260])
def test_a_fault_that_was_called_fixed_too_early_is_told_when_it_comes_again(back):
    results = resolved_at(freezer(1000, (0, 8), (back, -8), (400, 8), (550, -8)), 1060, FIXED)
    (again,) = criticals(results, 1060)
    assert (1400 <= again["first_row"] < 1430, again["outcome"]) == (True, "recovered")


@pytest.mark.parametrize("again", [1028, 1063])
def test_a_fault_that_was_over_and_called_fixed_pages_when_it_soon_comes_again(again):
    results = resolved_at(freezer(1000, (0, 8), (20, -8), (again - 1000, 8)), 1023, FIXED)
    assert [each["first_row"] for each in criticals(results, 1023)] == [again]


def test_a_freezer_that_was_called_fixed_while_still_warm_is_told_when_it_warms_again():
    values = normal(1500) / 8 + 8 * ((np.arange(1500) >= 1000) & (np.arange(1500) < 1100) | (np.arange(1500) >= 1400))
    assert alarms(resolved_at(feed(values, every=2), 1030, FIXED), 1030) == [1400]
