import math

import numpy as np
import pytest

from stream_detector.core.errors import UserError
from stream_detector.history.alerts import AlertQuery, find_alerts
from stream_detector.history.database import opened
from stream_detector.history.pruning import prune, shrink
from stream_detector.history.readings import read_series
from stream_detector.settings.console import HistorySettings
from tests.history.stored import DAY, MINUTE, store_alert, store_readings
from tests.notifier.servers import incident

NOW = 1_800_000_000_000


@pytest.fixture
def database(tmp_path):
    with opened(tmp_path / "history") as database:
        yield database


def numbers(database, now=NOW, **query):
    return [int(each.summary.id, 16) for each in find_alerts(database, AlertQuery(**query), now)]


def times_of(database, entity):
    return [time for each in read_series(database, entity, -math.inf, math.inf, 0) for time in each.records["time"]]


def test_open_alerts_come_worst_first_and_ended_ones_by_their_own_time(database):
    for number, days, fields in [
        (1, 30, {"severity": "warning"}),
        (2, 1, {"entity": "Oven"}),
        (3, 2, {}),
        (3, 1, {"outcome": "recovered"}),
        (4, 9, {"outcome": "recovered"}),
    ]:
        store_alert(database, incident(number, at=(NOW - days * DAY) / 1000, **fields), NOW)
    assert numbers(database) == [2, 1]
    assert numbers(database, since=NOW - 7 * DAY) == [2, 1, 3]
    assert numbers(database, since=0, entity="FREEZER") == [1, 3, 4]
    assert numbers(database, since=0, until=NOW - 5 * DAY) == [1, 4]
    assert numbers(database, entity="Free") == numbers(database, words="%") == []


def test_an_intrusion_alert_is_found_by_its_victim_and_lapses(database):
    event = {"id": "1", "severity": 73, "reason": ""}
    ends = {"source": {"address": "10.0.0.1"}, "destination": {"address": "10.0.0.2"}}
    store_alert(database, {"message": "", "event": event, "stream_detector": {"count": 1}, **ends}, NOW)
    assert numbers(database, NOW + 59 * MINUTE, entity="10.0.0.2") == [1]
    assert numbers(database, NOW + 61 * MINUTE) == []


def test_an_incident_and_the_readings_around_it_stay_for_a_year(database):
    times = NOW + np.arange(5000) * MINUTE
    for entity in "Freezer", "Oven":
        store_readings(database, [entity] * len(times), times, NOW)
    store_alert(database, incident(1, at=times[3000] / 1000, outcome="recovered"), NOW)
    prune(database, HistorySettings(), NOW + 6 * DAY)
    assert times_of(database, "Oven") == times.tolist()
    prune(database, HistorySettings(), NOW + 364 * DAY)
    assert (times_of(database, "Freezer"), times_of(database, "Oven")) == (times[2940:3061].tolist(), [])
    assert numbers(database, since=0) == [1]
    prune(database, HistorySettings(), NOW + 366 * DAY)
    assert (numbers(database, since=0), database.execute("SELECT * FROM readings").fetchall()) == ([], [])


@pytest.mark.parametrize("crowd", [False, True], ids=["one entity", "ever new entities"])
def test_the_file_stays_within_its_size_and_keeps_the_incident_and_the_latest(database, tmp_path, crowd):
    store_readings(database, ["Freezer"] * 200, NOW + np.arange(200) * MINUTE, NOW)
    store_alert(database, incident(1, at=NOW / 1000), NOW)
    for step in range(1, 100):
        times = NOW + (np.arange(500) + 500 * step) * MINUTE
        store_readings(database, [*map(str, times[1:]), "Oven"] if crowd else ["Oven"] * 500, times, NOW + step)
        shrink(database, HistorySettings(history_megabytes=2), NOW)
    database.execute("PRAGMA wal_checkpoint")
    assert (tmp_path / "history").stat().st_size < 2_000_000
    assert (numbers(database), times_of(database, "Oven")[-1]) == ([1], times[-1])
    assert len(times_of(database, "Freezer")) == 61


def test_a_file_that_is_no_history_is_refused_and_left_alone(tmp_path):
    (path := tmp_path / "notes.txt").write_text("Not a database. " * 20)
    with pytest.raises(UserError, match=r"notes\.txt"), opened(path):
        pass
    assert path.read_text() == "Not a database. " * 20
