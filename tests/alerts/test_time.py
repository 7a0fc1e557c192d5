"""Silence, wrong clocks and backfills, where a pipeline's ticks tell the time."""

import numpy as np
import pytest
from msgspec.structs import replace

from stream_detector.core.records import Mute, Pause, Tick
from tests.sensor_feeds import HOUR, after, feed, normal, pieces, run, weather

DAY = 24 * HOUR


def live(seconds, names, every, *, timed=True, ahead=0, tick=None, silent=lambda name, second: False):
    """A tick each interval or each `tick` seconds, and a live record from each entity that is due."""
    random = np.random.default_rng(0)
    for second in range(seconds.start, seconds.stop, tick or every):
        yield Tick(after(second))
        if second % every == 0 and (due := [name for name in names if not silent(name, second)]):
            times = [second + ahead] * len(due)
            records = feed(random.normal(50, 2, len(due)), every=timed, seconds=times, entity=due)
            yield replace(records, live=True)


def told(results, type_="silence"):
    return [(each["entity"], each["event"], each["severity"]) for each in results.events if each["type"] == type_]


@pytest.mark.parametrize("timed", [True, False])
def test_one_station_falls_silent_after_a_producer_has_come_and_gone(timed):
    frames = list(live(range(1200), "abc", 10, timed=timed, silent=lambda name, second: name == "b" and second > 400))
    frames.insert(20, Pause())
    assert told(run(*frames)) == [("b", "open", "warning"), ("b", "update", "critical")]


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(("names", "entity"), [("abcdef", None), ("a", "a")])
def test_a_feed_that_stops_is_one_incident_within_seconds(timed, names, entity):
    frames = live(range(400), names, 2, timed=timed, tick=1, silent=lambda _, second: 60 < second < 300)
    results = run(*frames)
    assert told(results) == [(entity, "open", "warning"), (entity, "update", "critical"), (entity, "close", "critical")]
    assert "2026-01-01T00:01:10Z" < results.events[0]["@timestamp"] < "2026-01-01T00:01:20Z"


def test_stations_that_report_in_hourly_bursts_are_not_silent_between_them():
    names = [f"s{number}" for number in range(10)]

    def silent(name, second):
        return second % HOUR != 20 * names.index(name)

    assert not run(*live(range(10 * HOUR), names, 20, silent=silent)).events


def test_the_pipelines_own_outage_is_nobodys_silence():
    assert not run(*live(range(100), "abc", 2, tick=1), *live(range(5001, 5100), "abc", 2, tick=1)).events


def test_a_mute_delays_a_silence():
    frames = list(live(range(40 * HOUR), "s", HOUR, silent=lambda _, second: second >= 20 * HOUR))
    (event,) = run(*frames).events
    assert (event["@timestamp"], event["reason"]) == ("2026-01-02T01:00:00Z", "no record since 2026-01-01T20:00:00Z")
    (event,) = run(Mute(after(33 * HOUR), entity="s"), *frames, restarts=True).events
    assert event["@timestamp"] >= "2026-01-02T09:00:00Z"


def test_a_clock_that_is_always_ahead_of_the_ticks_is_one_incident():
    assert told(run(*live(range(30 * HOUR), "s", HOUR, ahead=5 * HOUR)), "wrong time") == [("s", "open", "warning")]


def test_an_old_file_gives_the_incidents_of_detect_whatever_the_ticks():
    values = normal(1200)
    values[1000:1100] += 50
    now, (early, late) = Tick(after(100 * DAY)), pieces(feed(values), 500)
    assert run(now, early, now, late, now).events == run(early, late).events != []


def test_an_old_file_beside_a_live_feed_pages_nobody():
    values = normal(1200)
    values[1000:1100] += 50
    results = run(*live(range(100 * DAY, 100 * DAY + 60), "ab", 10), feed(values))
    assert [(each["type"], each["severity"]) for each in results.incidents] == [("outliers", "warning")]


@pytest.mark.parametrize("batches", [1, 60])
def test_a_backfill_of_a_live_station_changes_none_of_its_scores_and_opens_nothing(batches):
    hours = np.arange(2400, 2900)
    current = replace(feed(weather(hours), seconds=hours * HOUR), live=True)
    past = weather(np.arange(720), seed=1) - 25
    past[300:320] += 30
    old = list(pieces(feed(past, every=HOUR), *range(720 // batches, 720, 720 // batches)))
    alone, mixed = [], []
    for index, hour in enumerate(hours.tolist()):
        frames = [Tick(after(hour * HOUR)), replace(current, table=current.table[index])]
        alone += frames
        mixed += frames + old[index - 400 : index - 399] * (index >= 400)
    expected, results = run(*alone, usual_ranges=True), run(*mixed, usual_ranges=True)
    theirs = results.table.filter(results.table["time"] >= after(2400 * HOUR))
    assert len(results.table) == len(theirs) + 720
    assert theirs["x_usual_low"].equals(expected.table["x_usual_low"])
    assert [each for each in results.events if each["severity"] != "info"] == []
