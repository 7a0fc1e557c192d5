"""What is particular to each service."""

import pytest

from tests.producers.noaa.loopback import HOUR, HTML, Loopback, Reply


def hours_of(readings):
    return [hour for _, hour, *_ in readings]


def test_all_buoys_get_their_history_once_and_then_only_the_latest_file(noaa, clock, producer):
    noaa.observe("41002", -40, -1)
    noaa.observe("44013", -40, -1)
    noaa.fail("44013.txt", Reply(404, HTML))
    assert producer.start("ndbc:all").poll() == [("41002", -40, 10, 5), ("41002", -1, 10, 5), ("44013", -1, 10, 5)]
    noaa.observe("41002", 0)
    noaa.requests.clear()
    assert producer.start("ndbc:all").poll() == [("41002", 0, 10, 5)]
    assert [request.path for request in noaa.requests] == ["/data/latest_obs/latest_obs.txt"]

    noaa.observe("41002", 1, 2, 3)
    clock.time += 3 * HOUR
    assert hours_of(producer.poll()) == [1, 2, 3]


def test_a_restart_in_the_middle_of_a_long_backfill_carries_on(noaa, producer):
    for number in range(30):
        noaa.observe(f"410{number:02}", -9, 0)
    first = len(producer.start("ndbc:all").step()[0])
    assert 0 < first < 60
    assert len(producer.start("ndbc:all").poll()) == 60 - first


def test_buoys_are_read_without_their_positions_if_need_be(noaa, producer):
    noaa.observe("41002", 0)
    noaa.fail("latest_obs", Reply(500))
    assert producer.start("ndbc:41002").poll() == [("41002", 0, 10, 5)]


def test_pages_are_followed_to_the_end_and_only_on_the_services_host(noaa, clock, producer):
    noaa.observe("KBFI", *range(-9, 1))
    noaa.page_size = 3
    with Loopback(clock) as elsewhere:
        noaa.link_url = elsewhere.url
        assert hours_of(producer.start("nws:KBFI").poll()) == list(range(-9, 1))
    assert not elsewhere.requests


def test_a_page_that_links_to_itself_ends_the_paging(noaa, producer):
    noaa.observe("KBFI", 0)
    noaa.fail("KBFI", noaa.answer("/stations/KBFI/observations", {}))
    assert hours_of(producer.start("nws:KBFI").poll()) == [0]
    assert len(noaa.requests) == 2


@pytest.mark.parametrize(("failures", "expected"), [(1, [-3, -2, -1, 0]), (99, [-1, 0])])
def test_a_failing_page_is_tried_again_but_not_for_ever(noaa, producer, failures, expected):
    noaa.observe("KBFI", -3, -2, -1, 0)
    noaa.page_size = 2
    replies = iter([Reply(200, HTML)] * failures)
    noaa.trouble = lambda path, query: next(replies, None) if "cursor" in query else None
    assert hours_of(producer.start("nws:KBFI").poll()) == expected


def test_a_history_longer_than_one_reply_comes_whole(noaa, producer):
    hours = [third / 3 for third in range(-1000, 1)]
    noaa.observe("KORD", *hours)
    assert hours_of(producer.start("metar:KORD").poll()) == pytest.approx(hours)


def test_airports_that_are_up_to_date_share_a_request_until_one_spoils_it(noaa, producer):
    for station in ("KJFK", "KORD"):
        noaa.observe(station, -1)
    producer.start("metar:KORD,KJFK").poll()
    noaa.requests.clear()
    producer.poll()
    assert [request.query["ids"] for request in noaa.requests] == ["KJFK,KORD"]

    noaa.observe("KORD", 0)
    noaa.fail("KJFK", Reply(400))
    assert producer.poll() == [("KORD", 0, 10, 5)]


def test_the_position_of_all_airports_stays_small(noaa, clock, producer):
    stations = [f"K{number:04}" for number in range(5000)]
    producer.start("metar:all")
    sizes = []
    for half_hour in range(9):
        noaa.readings.clear()
        for station in stations:
            noaa.observe(station, half_hour / 2)
        assert len(producer.poll()) == 5000
        sizes.append(len(producer.position))
        clock.time += HOUR / 2
    assert sizes[-1] == sizes[-3] < 300_000
    assert producer.start("metar:all").poll() == []
