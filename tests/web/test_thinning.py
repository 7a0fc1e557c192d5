from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stream_detector.web.alert_list import MOST_LISTED, AlertList
from stream_detector.web.thinning import Downsampler, share_out
from tests.notifier.servers import incident

POINT = np.dtype([("place", np.int64)])


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-5, 5)), min_size=1), st.integers(1, 9), st.integers(1, 20))
def test_each_run_is_won_by_its_first_best_point_however_they_are_batched(entries, most, batch):
    series, priority = np.array(entries).T
    lengths = np.bincount(series)
    sampler = Downsampler(lengths, np.minimum(lengths, most), POINT)
    for places in np.split(np.arange(len(series)), range(batch, len(series), batch)):
        places = places[np.argsort(series[places], kind="stable")]
        sampler.add(series[places], priority[places].astype(float), places.astype(POINT))
    expected = []
    for number, length in enumerate(lengths):
        places, room = np.flatnonzero(series == number), min(length, most)
        runs = [[place for index, place in enumerate(places) if index * room // length == run] for run in range(room)]
        expected += [max(run, key=priority.__getitem__) for run in runs]
    assert sampler.kept["place"].tolist() == expected


def test_room_that_a_short_series_does_not_need_goes_to_the_others_by_weight():
    assert share_out(np.array([0, 10, 900, 900]), np.array([1, 1, 1, 3]), 410).tolist() == [0, 10, 100, 300]


def test_of_too_many_alerts_the_gravest_are_kept_and_a_forgotten_one_returns():
    alerts = AlertList()
    for message in [*(incident(n, severity="info", outliers=n) for n in range(3 * MOST_LISTED)), incident(0)]:
        alerts.add(SimpleNamespace(message=message.copy))
    numbers = [int(each.id, 16) for each in alerts.gravest()]
    assert (alerts.crowded, numbers) == (True, [0, *range(3 * MOST_LISTED - 1, 2 * MOST_LISTED, -1)])
