"""What holds for every service."""

from itertools import pairwise

import pytest

from producers.noaa import is_live, live_sources
from stream_detector.core.errors import UserError
from stream_detector.core.records import Pause
from stream_detector.settings.live import LiveSettings
from tests.producers.noaa.loopback import HOUR, HTML, NOW, Reply, readings_of

each_service = pytest.mark.parametrize("service", ["ndbc", "nws", "metar"])

TROUBLES = {
    "empty body": Reply(200),
    "no content": Reply(204),
    "error page": Reply(200, HTML),
    "error as JSON": Reply(200, b'{"status": "error", "error": "no such station"}'),
    "binary": Reply(200, bytes(range(256))),
    "bad request": Reply(400, b'{"status": "error"}'),
    "not found": Reply(404, HTML),
    "server error": Reply(500, HTML),
    "too many requests": Reply(429),
    "hung up": Reply(0),
    "cut off": Reply(200, b"[", (("Content-Length", 100),)),
    "bad encoding": Reply(200, b"plain", (("Content-Encoding", "gzip"),)),
}


@each_service
def test_first_start_backfills_all_stations_in_time_order(noaa, producer, service):
    noaa.observe("KAAA", -100, -2, 0)
    noaa.observe("KBBB", -50, -1, air=20.0)
    assert producer.start(f"{service}:kaaa, KBBB").poll() == [
        ("KAAA", -100, 10, 5),
        ("KBBB", -50, 20, 5),
        ("KAAA", -2, 10, 5),
        ("KBBB", -1, 20, 5),
        ("KAAA", 0, 10, 5),
    ]
    assert producer.steps[0][0].table["latitude", "longitude"].unique().rows() == [(31.76, -74.94)]


@each_service
@pytest.mark.parametrize("restart", [False, True])
def test_each_value_is_sent_once(noaa, clock, producer, service, restart):
    def poll():
        return (producer.start(f"{service}:KAAA") if restart else producer).poll()

    noaa.observe("KAAA", -30, -2)
    noaa.observe("KAAA", 0, dew=None)
    producer.start(f"{service}:KAAA")
    assert len(poll()) == 3
    assert poll() == []
    noaa.observe("KAAA", 0, air=11.0, dew=6.0)  # Issued again.
    noaa.observe("KAAA", -1)  # Late.
    assert poll() == [("KAAA", -1, 10, 5), ("KAAA", 0, None, 6)]
    noaa.observe("KAAA", *range(1, 21))
    clock.time += 20 * HOUR
    assert [hour for _, hour, *_ in poll()] == list(range(1, 21))
    assert poll() == []


@each_service
def test_adding_a_station_does_not_repeat_the_others(noaa, producer, service):
    noaa.observe("KAAA", -9, 0)
    noaa.observe("KBBB", -9)
    producer.start(f"{service}:KAAA").poll()
    name = producer.source.name
    assert producer.start(f"{service}:KAAA", f"{service}:KBBB").poll() == [("KBBB", -9, 10, 5)]
    assert producer.source.name == name


@each_service
@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_failing_station_stops_no_other_and_loses_nothing(noaa, producer, service, trouble):
    for station in ("KAAA", "KBBB"):
        noaa.observe(station, -1)
    noaa.fail("KAAA", TROUBLES[trouble])
    assert producer.start(f"{service}:KAAA,KBBB").poll() == [("KBBB", -1, 10, 5)]
    noaa.fail("KAAA", None)
    assert producer.poll() == [("KAAA", -1, 10, 5)]
    assert not producer.rejects


@each_service
def test_a_silent_station_is_no_failure(noaa, producer, service):
    noaa.observe("KAAA")
    assert producer.start(f"{service}:KAAA").poll() == []
    assert producer.source.freshness().failing == 0


@each_service
def test_a_failing_station_is_asked_ever_less_and_is_reported(noaa, producer, service, caplog):
    noaa.observe("KBBB", -1)
    noaa.fail("KAAA", Reply(500))
    producer.start(f"{service}:KAAA,KBBB")
    for _ in range(9):
        producer.poll()
    times = [request.time for request in noaa.requests if "KAAA" in request.subject]
    assert [round((later - earlier) / 120) for earlier, later in pairwise(times)] == [1, 2, 4]
    assert f"{service}:KAAA: HTTP 500" in caplog.text
    answered, observed, failing = producer.source.freshness()
    assert (answered, observed, failing) == (pytest.approx(NOW + 8 * 120, abs=5), NOW - HOUR, 1)


@each_service
def test_requests_are_named_spaced_and_conditional(noaa, producer, service):
    for station in ("KAAA", "KBBB"):
        noaa.observe(station, -0.5)
    producer.start(f"{service}:KAAA,KBBB", contact="ops@example.org")
    for _ in range(3):
        producer.poll()
    (agent,) = {request.headers["User-Agent"] for request in noaa.requests}
    assert agent.startswith("stream-detector/")
    assert "ops@example.org" in agent
    assert min(later.time - earlier.time for earlier, later in pairwise(noaa.requests)) >= 1
    assert noaa.requests[-1].status == 304


@each_service
def test_nothing_is_sent_while_the_service_is_down(noaa, clock, producer, service):
    noaa.observe("KAAA", -1)
    noaa.trouble = lambda path, query: Reply(502) if clock.time < NOW + HOUR else None
    items = producer.start(f"{service}:KAAA").step()
    assert readings_of(items) == [("KAAA", -1, 10, 5)]
    assert NOW + HOUR <= clock.time < NOW + HOUR + 900
    assert (items[0].live, items[-1]) == (True, Pause())
    assert sum(request.status == 502 and "KAAA" in request.subject for request in noaa.requests) == 6


@each_service
def test_what_was_fetched_is_sent_before_a_long_wait(noaa, clock, producer, service):
    noaa.observe("KAAA", -1)
    noaa.observe("KCCC", -1)
    noaa.fail("KBBB", Reply(429, headers=(("Retry-After", 900),)))
    items = producer.start(f"{service}:KAAA,KBBB,KCCC").step()
    assert readings_of(items) == [("KAAA", -1, 10, 5)]
    assert clock.time < NOW + 10
    assert not any(isinstance(item, Pause) for item in items)
    assert producer.poll() == [("KCCC", -1, 10, 5)]


@each_service
def test_a_report_dated_in_the_future_shuts_out_no_other(noaa, producer, service):
    noaa.observe("KAAA", -2, 500)
    assert len(producer.start(f"{service}:KAAA").poll()) == 2
    noaa.observe("KAAA", 0)
    assert producer.poll() == [("KAAA", 0, 10, 5)]


@each_service
def test_a_bad_observation_is_rejected_once(noaa, producer, service):
    noaa.observe("KAAA", -1)
    noaa.observe("KAAA", -2, air="warm")
    assert producer.start(f"{service}:KAAA").poll() == [("KAAA", -1, 10, 5)]
    noaa.observe("KAAA", 0)
    assert producer.start(f"{service}:KAAA").poll() == [("KAAA", 0, 10, 5)]
    (reject,) = producer.rejects
    assert b"warm" in reject.raw


def test_an_ignored_attribute_is_sent_but_not_scored(noaa, producer):
    noaa.observe("KAAA", 0)
    records, _ = producer.start("nws:KAAA", ignore=["dew_point"]).step()
    assert records.table["dew_point"].item() == 5
    assert [attribute.name for attribute in records.attributes][:2] == ["air_temperature", "pressure"]


def test_live_arguments_are_told_from_files():
    assert all(map(is_live, ["ndbc:all", "NWS:KBFI", "metar:"]))
    assert not any(map(is_live, ["ndbc", "metar.json", "data/nws:1", "simulate:sensors"]))


@pytest.mark.parametrize("argument", ["ndbc:", "nws:all", "nws:KBFI/latest", "metar:KORD&hours=9"])
def test_bad_stations_are_refused(noaa, argument):
    with pytest.raises(UserError, match="station"):
        live_sources([argument], LiveSettings(ndbc_url=noaa.url, nws_url=noaa.url, metar_url=noaa.url))
