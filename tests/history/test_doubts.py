"""What an operator is asked before an action that would not do what it seems to."""

import json

import numpy as np
import pytest

from stream_detector.alerts.actions import Resolution
from stream_detector.alerts.messages import read_message
from stream_detector.history.alerts import AlertQuery, find_alerts
from stream_detector.history.database import opened
from stream_detector.history.names import _doubts
from stream_detector.history.resolving import doubts_about_resolving
from tests.history.stored import MINUTE, store_alert, store_readings
from tests.notifier.servers import incident


@pytest.fixture
def database(tmp_path):
    with opened(tmp_path / "history") as database:
        yield database


@pytest.mark.parametrize(
    ("kind", "stored", "questioned"),
    [
        ("limit", -9, list(Resolution)),
        ("limit", None, list(Resolution)),
        ("limit", -18, []),
        ("offset", -9, ["fixed"]),
        ("offset", -18, []),
    ],
)
def test_resolving_a_fault_that_goes_on_is_questioned(database, kind, stored, questioned):
    if stored:
        store_readings(database, ["Freezer"], [9 * MINUTE], 0, np.array([stored]))
    fault = {"attribute": "temp", "kind": kind, "value": -8, "latest": -8, "usual_low": -19, "usual_high": -17}
    message = read_message(json.dumps(incident(1, at=60, attributes=[fault])).encode())
    assert [each for each in Resolution if list(doubts_about_resolving(database, message, each))] == questioned


def test_a_pattern_is_questioned_where_it_matches_nothing_or_is_not_taken(database):
    store_alert(database, incident(1, "dock/2 chiller"), 0)
    assert not _doubts(database, "Dock*", None, True)
    assert _doubts(database, "duck*", None, True)
    assert _doubts(database, "Dock*", None, False)
    assert [len(find_alerts(database, AlertQuery(entity=each), 0)) for each in ("Dock*", "chiller*")] == [1, 0]
