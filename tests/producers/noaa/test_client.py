import time
from contextlib import closing
from email.utils import formatdate
from itertools import pairwise

import pytest

from producers.noaa import client as http
from producers.noaa.client import Client, FetchError
from stream_detector.core.errors import UserError
from tests.producers.noaa.loopback import NOW, Loopback, Reply


@pytest.fixture
def client(noaa, clock):
    with closing(Client(noaa.url, "", clock)) as client:
        yield client


def fetch(client, path="/file"):
    try:
        with client.get(path, cache_key=path) as body:
            return body
    except FetchError as error:
        return str(error)


def gaps(noaa):
    return [later.time - earlier.time for earlier, later in pairwise(noaa.requests)]


@pytest.mark.parametrize(
    ("status", "retry_after", "wait"),
    [(429, "90", 90), (503, formatdate(NOW + 700, usegmt=True), 700), (403, "30", 30), (429, "soon", 5)],
)
def test_retry_after_holds_back_every_request(noaa, client, status, retry_after, wait):
    noaa.fail("file", Reply(status, headers=(("Retry-After", retry_after),)))
    assert str(status) in fetch(client)
    fetch(client, "/other")
    assert gaps(noaa) == [wait]


def test_back_off_doubles_up_to_a_limit_and_ends_with_a_success(noaa, client):
    for status in [429] * 8 + [200, 429, 200]:
        noaa.fail("file", Reply(status))
        fetch(client)
    assert gaps(noaa) == [5, 10, 20, 40, 80, 160, 300, 300, 1, 5]


def test_last_modified_outlives_a_reply_that_does_not_repeat_it(noaa, client):
    date = formatdate(NOW, usegmt=True)
    noaa.fail("file", Reply(200, b"data", (("Last-Modified", date),)))
    assert fetch(client) == b"data"
    noaa.fail("file", Reply(304))
    assert [fetch(client), fetch(client)] == [b"", b""]
    assert [request.headers.get("If-Modified-Since") for request in noaa.requests] == [None, date, date]


def test_a_reply_is_not_asked_for_again_while_it_is_fresh(noaa, clock, client):
    noaa.fail("file", Reply(200, b"data", (("Cache-Control", "public, max-age=300"), ("Age", 100))))
    replies = []
    for seconds in (0, 199, 200):
        clock.time = NOW + seconds
        replies.append(fetch(client))
    assert replies == [b"data", b"", b"data"]
    assert len(noaa.requests) == 2


def test_a_reply_that_could_not_be_used_is_fetched_afresh(noaa, client):
    noaa.fail("file", Reply(200, b"data", (("ETag", "a"), ("Cache-Control", "max-age=300"))))
    with pytest.raises(FetchError), client.get("/file", cache_key="/file"):
        raise FetchError
    assert fetch(client) == b"data"
    assert "If-None-Match" not in noaa.requests[-1].headers


def test_redirects_stay_on_the_services_host(noaa, clock, client):
    with Loopback(clock) as elsewhere:
        replies = {
            "/moved": Reply(301, headers=(("Location", "/file"),)),
            "/away": Reply(302, headers=(("Location", f"{elsewhere.url}/file"),)),
            "/file": Reply(200, b"data"),
        }
        noaa.trouble = lambda path, query: replies[path]
        assert fetch(client, "/moved") == b"data"
        assert "refused a redirect" in fetch(client, "/away")
    assert not elsewhere.requests


def test_a_stalled_reply_times_out(noaa, clock, monkeypatch):
    monkeypatch.setattr(http, "TIMEOUT", 0.05)
    noaa.trouble = lambda path, query: time.sleep(0.5) or Reply(0)
    with closing(Client(noaa.url, "", clock)) as client:
        assert "timed out" in fetch(client)


def test_an_oversized_reply_is_refused(noaa, client, monkeypatch):
    monkeypatch.setattr(http, "LARGEST_REPLY", 100)
    noaa.fail("file", Reply(200, bytes(101)))
    assert "too large" in fetch(client)


@pytest.mark.parametrize("address", ["127.0.0.1", "http://127.0.0.1:port", "http://"])
def test_a_malformed_address_is_refused(clock, address):
    with pytest.raises(UserError, match="address must be like"):
        Client(address, "", clock)


def test_any_contact_stays_one_header(noaa, clock):
    with closing(Client(noaa.url, "zoë@example.org\n", clock)) as client:
        fetch(client)
    assert noaa.requests[0].headers["User-Agent"].endswith("(zo%C3%AB@example.org%0A)")


def test_tests_can_reach_only_their_own_servers(noaa, client):
    Loopback.addresses.discard(noaa.address)
    with pytest.raises(AssertionError, match="tried to reach"):
        fetch(client)
    assert not noaa.requests
