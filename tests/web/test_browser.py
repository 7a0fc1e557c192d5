"""The page in real Chromium. Every test also fails on any console message, dialog or request."""

import os
import shutil
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.web.pages import blobs, make_report, noise, stations, zeek_log

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not on PATH")
expect.set_options(timeout=30_000)

PLOTS = "#charts .plot"
START = datetime(2026, 3, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def browser():
    assert CHROMIUM, "CI must install Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@contextmanager
def opened(browser, path):
    """Far from UTC, so that a time which slips into the reader's zone shows."""
    page, noises = browser.new_page(offline=True, timezone_id="Pacific/Auckland"), []
    for event in "console", "pageerror", "dialog":
        page.on(event, lambda what: noises.append(str(what)))
    page.on("request", lambda request: request.url == path.as_uri() or noises.append(request.url))
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-ready]")
    yield page
    page.close()
    assert noises == []


def hover(page, target):
    """Plotly's own layer lies over what it draws, so the mouse is moved by hand."""
    target.scroll_into_view_if_needed()
    box = target.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    return page.locator("#tip:visible")


def outlier_marks(plot):
    return plot.locator(".scatterlayer .trace").last.locator(".point")


def x_ranges(page):
    return page.eval_on_selector_all(PLOTS, "plots => plots.map(plot => plot.layout.xaxis.range)")


def test_a_mark_tells_its_reason_and_its_time_in_utc(browser, tmp_path):
    times = pl.datetime_range(START, START + timedelta(minutes=2999), "1m", eager=True)
    path, results = make_report(tmp_path, blobs().with_columns(time=times))
    with opened(browser, path) as page:
        plot = page.locator("#charts figure", has=page.get_by_text("z", exact=True)).locator(".plot")
        assert plot.evaluate("plot => plot.data.at(-1).x").count("2026-03-02 09:20:00.000") == 1
        place = plot.evaluate("plot => plot.data.at(-1).y.indexOf(40)")
        tip = hover(page, outlier_marks(plot).nth(place))
        expect(tip).to_contain_text(results["reason"][2000])
        expect(tip).to_contain_text("row 2,000 · 2026-03-02 09:20")
        expect(hover(page, page.locator("#grid .nsewdrag"))).to_contain_text("lower")


def test_an_incident_leads_to_its_stretch_and_a_drag_zooms_every_chart(browser, tmp_path):
    with opened(browser, make_report(tmp_path, stations())[0]) as page:
        whole, row = x_ranges(page)[0], page.locator("#incidents tbody tr").last
        began = row.locator("td").nth(2).inner_text()
        row.locator("a").click()
        expect(page.locator("#entity-name")).to_have_text(row.locator("a").inner_text())
        first, last = x_ranges(page)[0]
        assert first < began < last
        assert datetime.fromisoformat(last) - datetime.fromisoformat(first) < timedelta(days=10)
        page.get_by_text("Zoom out").click()
        assert x_ranges(page)[0] == whole

        box = page.locator(f"{PLOTS} .nsewdrag").first.bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 30)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] * 0.75, box["y"] + 30, steps=3)
        page.mouse.up()
        expect(page.get_by_text("Zoom out")).to_be_enabled()
        ((first, last),) = set(map(tuple, x_ranges(page)))
        start, end = map(datetime.fromisoformat, whole)
        assert abs(datetime.fromisoformat(first) - (start + (end - start) / 2)) < timedelta(hours=2)
        page.mouse.dblclick(box["x"] + box["width"] / 2, box["y"] + 30)
        expect(page.get_by_text("Drag to zoom")).to_be_visible()


def test_hostile_names_stay_text(browser, tmp_path):
    attack = "</script><img src=x onerror=alert(1)><a href='x'>%{x}</a><b>&amp;{{7*7}}\"$a$"
    table = stations(2).rename({"air_temperature": attack}).with_columns(pl.col("entity") + attack)
    path, _ = make_report(tmp_path, table, name="<img src=x onerror=alert(1)>&amp;.parquet")
    with opened(browser, path) as page:
        for place in "#entities", "#entity-name", "#charts", "#incidents", ".blame", ".key":
            expect(page.locator(place)).to_contain_text(attack)
        assert page.title().startswith("<img src=x onerror=alert(1)>&amp;.parquet")
        page.locator("#incidents tr", has=page.locator(".reason", has_text=attack)).locator("a").first.click()
        plot = page.locator("#charts figure", has_text=attack).locator(".plot")
        expect(hover(page, outlier_marks(plot).first)).to_contain_text(attack)
        assert page.locator("img, a[href='x']").count() == 0


def test_flows_show_their_top_hosts_and_no_incidents(browser, tmp_path):
    path, results = make_report(tmp_path, zeek_log(), name="conn.log")
    worst = results.filter(label="outlier")["entity"].mode()[0]
    with opened(browser, path) as page:
        expect(page.locator("#hosts tbody a").first).to_have_text(worst)
        assert page.locator("#incidents").count() == 0
        assert outlier_marks(page.locator(PLOTS).first).count() > 0


def test_one_of_5000_entities_is_found_by_name(browser, tmp_path):
    table = noise(15_000, 1).with_columns(entity="s" + (pl.int_range(15_000) % 5000).cast(pl.String))
    with opened(browser, make_report(tmp_path, table)[0]) as page:
        page.fill("#find-entity", "S4999")
        page.locator("#entities button").click()
        assert page.locator(PLOTS).evaluate("plot => plot.data[1].x") == [4999, 9999, 14_999, None]


def test_of_1000_attributes_the_one_at_fault_comes_first_and_any_is_found(browser, tmp_path):
    table = noise(300, 1000).with_columns(pl.col("column_777") + 99 * (pl.int_range(300) >= 280))
    with opened(browser, make_report(tmp_path, table, "--window", 512)[0]) as page:
        names = page.locator("#charts bdi")
        expect(names.nth(1)).to_have_text("column_777")
        page.locator("#more-charts").click()
        expect(names).to_have_count(10)
        page.fill("#find-attribute", "_999")
        expect(names).to_have_text(["column_999"])


ODD_RUNS = {
    "warming": (noise(5, 2), [], "still warming up", False),
    "paper": (blobs(), ["--scoring", "paper"], "the paper's scoring", True),
    "one attribute": (noise(600, 1), [], "subset of column_0.", True),
    "huge values": (pl.concat([noise(600, 1), pl.DataFrame({"column_0": [1.7e308, -1.7e308]})]), [], "602", True),
    "a missing time": (noise(3, 1).with_columns(time=pl.Series([START, None, START])), [], "has no time", False),
    "an entity with no values": (pl.DataFrame({"entity": [*"aab"], "x": [None, None, 1.5]}), [], "No values", False),
}


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning", "default::pytest.PytestWarning")
@pytest.mark.parametrize(("table", "options", "words", "has_grid"), ODD_RUNS.values(), ids=ODD_RUNS)
def test_odd_runs_make_sense(browser, tmp_path, table, options, words, has_grid):
    with opened(browser, make_report(tmp_path, table, *options)[0]) as page:
        expect(page.locator("body")).to_contain_text(words, use_inner_text=True)
        assert page.locator("#grid .heatmaplayer image").count() == has_grid
