"""The console's server and page, over a history that the test fills."""

import threading
import time
from contextlib import contextmanager

import httpx
import numpy as np
import pytest
import uvicorn
from playwright.sync_api import expect

from stream_detector.cli._companions import console_socket, url_of
from stream_detector.core.errors import UserError
from stream_detector.history.database import opened as opened_history
from stream_detector.settings.console import ConsoleSettings
from stream_detector.web.live import HealthPart
from stream_detector.web.server import Pipeline, application
from tests.history.stored import MINUTE, store_alert, store_readings
from tests.notifier.servers import incident
from tests.web.chromium import PHONE, opened

TOKEN = "sixteen létters or more"
NOW = round(time.time() / 60) * MINUTE


@contextmanager
def serving(path, token="", public_url="", parts=()):
    settings = ConsoleSettings(console_port=0, console_token=token)
    app = application([Pipeline("test", path, lambda: list(parts), bytes.decode)], settings, public_url)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with console_socket(settings) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        url = url_of(listener)
        thread.start()
        try:
            yield url + "/"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def history(tmp_path):
    with opened_history(tmp_path / "history") as database:
        store_readings(database, ["Freezer"] * 3000, NOW - np.arange(3000)[::-1] * MINUTE, NOW)
        yield tmp_path / "history", database


def status(url, method="GET", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return httpx.request(method, url, headers=headers, trust_env=False).status_code


def test_only_the_consoles_own_page_may_read_or_act(history):
    with serving(history[0], public_url="https://console.example/") as url:
        data = f"{url}api/overview"
        assert status(data, origin=url[:-1], sec_fetch_site="same-origin") == 200
        assert status(data, host="localhost:1234") == status(data, origin="https://console.example") == 200
        assert status(url, sec_fetch_site="cross-site") == 200  # A link in a message.
        assert {status(each, host=host) for each in (url, data) for host in ("other.example", "[", "")} == {400}
        assert {status(data, origin=each) for each in ("http://other.example", "null", "http://127.0.0.1:1")} == {403}
        assert status(data, sec_fetch_site="same-site") == 403
        assert status(f"{url}api/actions", "POST", content_type="text/plain") == 415
        assert status(f"{url}api/series?entity=Freezer&from=soon") == 400
        assert status(f"{url}api/series?entity=nobody") == 200
        assert "frame-ancestors 'none'" in httpx.get(url, trust_env=False).headers["content-security-policy"]


def test_off_loopback_it_does_not_start_without_a_token():
    with pytest.raises(UserError, match="needs a token"):
        console_socket(ConsoleSettings("0.0.0.0", 0))


def test_with_a_token_nothing_shows_until_it_is_given(history, browser):
    with serving(history[0], TOKEN) as url, opened(browser, url) as page:
        assert [status(f"{url}{path}") for path in ("api/entities", "healthz")] == [401, 200]
        for token, words in ("a wrong one", "not this console's token"), (TOKEN, "Nothing is wrong now"):
            page.get_by_label("token").fill(token)
            page.keyboard.press("Enter")
            expect(page.locator("body")).to_contain_text(words)


def test_the_page_follows_the_pipeline_by_itself_and_says_when_it_cannot(history, browser):
    path, database = history
    parts = [HealthPart("Ingest", True, "up")]
    with serving(path, parts=parts) as url:
        page = browser.new_page()
        page.goto(url)
        expect(page.locator("h1")).to_have_text("Nothing is wrong now")
        page.locator("#charts svg").first.press("End")
        store_alert(database, incident(1, at=NOW / 1000 - 2000 * 60), NOW)
        parts.append(HealthPart("Reducer", False, "down"))
        expect(page.locator("h1")).to_have_text("1 critical incident is open")
        expect(page.locator("#notices")).to_contain_text("Reducer: down")
        expect(page.locator("#charts svg").first).to_be_focused()
        page.keyboard.press("Home")
        expect(page.locator(".readout")).to_contain_text(f"row {NOW // MINUTE - 2060:,}")
    expect(page.locator("#notices")).to_contain_text("The console is not answering")
    page.close()


def test_on_a_phone_a_link_opens_on_its_chart_and_durations_are_current(history, browser):
    path, database = history
    for number in range(1, 7):
        store_alert(database, incident(number, at=NOW / 1000 - 3 * 3600), round(time.time() * 1000))
    with serving(path) as url, opened(browser, f"{url}#alert={3:016x}", **PHONE) as page:
        expect(page.locator("#charts svg").first).to_be_in_viewport(ratio=0.5)
        expect(page.locator("#alert-list a").filter(has_text="3 hours")).to_have_count(6)
        expect(page.locator("#facts")).to_contain_text("3 hours")
