"""Real Chromium. A page that is opened here fails its test on any error, dialog or request to elsewhere."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH")
    assert CHROMIUM, "CI must install Chromium"
    with sync_playwright() as playwright:
        arguments = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=arguments)


@contextmanager
def opened(browser, address, **options):
    """Far from UTC, so that a time which slips into the reader's zone shows."""
    live = isinstance(address, str)
    url, noises = address if live else address.as_uri(), []
    page = browser.new_page(offline=not live, timezone_id="Pacific/Auckland", **options)
    for event in ["pageerror"] if live else ["console", "pageerror", "dialog"]:
        page.on(event, lambda what: noises.append(str(what)))
    page.on("request", lambda request: request.url.startswith(url.partition("#")[0]) or noises.append(request.url))
    page.goto(url)
    page.wait_for_selector("body[data-ready], #sign-in:visible")
    yield page
    page.close()
    assert noises == []
