"""The report in real Chromium: by mouse, by touch at 390 px, by keyboard and in print."""

import html
import re
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.web.chromium import PHONE, opened
from tests.web.pages import blobs, data_of, make_report, noise, stations, zeek_log

START = datetime(2026, 3, 1, tzinfo=UTC)
ALERTS = "#alert-list a"


@pytest.fixture(scope="module")
def weather(tmp_path_factory):
    return make_report(tmp_path_factory.mktemp("weather"), stations())[0]


@pytest.fixture(scope="module")
def spike(tmp_path_factory):
    """A table with one far value of `z`, at row 2000."""
    return make_report(tmp_path_factory.mktemp("spike"), blobs())


def chart(page, name):
    return page.locator("#charts figure").filter(has=page.locator("figcaption").get_by_text(name, exact=True))


def topmost_outlier(figure):
    """Where on the screen the highest of a chart's marks is."""
    figure.scroll_into_view_if_needed()
    return figure.locator("path.outlier").evaluate(
        """path => {
            const moves = [...path.getAttribute("d").matchAll(/M(\\S+) ([^m]+)/g)];
            const spots = moves.map(([, x, y]) => new DOMPoint(x, y));
            const { x, y } = spots.sort((a, b) => a.y - b.y)[0].matrixTransform(path.getScreenCTM());
            return [x, y];
        }"""
    )


def stretch(page):
    return [int(re.search(rf"{end}=(-?\d+)", page.url)[1]) for end in ("from", "to")]


def overflows(page):
    beyond = "each => !each.closest('svg svg, svg > *') && each.getBoundingClientRect().right > innerWidth + 1"
    return page.evaluate(f"[...document.querySelectorAll('main *')].filter({beyond}).map(each => each.outerHTML)")


def test_it_opens_on_the_worst_incident_with_its_end_and_a_map(browser, weather):
    worst = data_of(weather)["alerts"][0]
    began, ended = (
        f"{datetime.fromtimestamp(worst[key] / 1000, UTC):%Y-%m-%d %H:%M}" for key in ("first_time", "time")
    )
    with opened(browser, weather) as page:
        expect(page.locator("#detail-heading")).to_have_text(f"critical{worst['title']}")
        expect(page.locator("#facts")).to_contain_text(re.compile(f"Began{began}Lasted.*hours.*Ended{ended}"))
        expect(page.locator("#charts figcaption").first).to_contain_text(worst["values"][0][0])
        expect(page.locator("#charts .readout").first).to_contain_text("outlier")
        calm = page.locator("#map circle").first
        name = calm.locator("title").text_content().partition(" · ")[0]
        calm.click()
        expect(page.locator("#detail-heading")).to_have_text(name)


def test_the_list_is_sorted_and_narrowed_and_back_and_reload_keep_the_view(browser, weather):
    alerts = data_of(weather)["alerts"]
    latest = max(alerts, key=lambda alert: alert["time"])
    with opened(browser, weather) as page:
        page.select_option("#sort", "latest")
        expect(page.locator(ALERTS).first).to_contain_text(latest["reason"])
        page.fill("#find", latest["entity"].upper())
        expect(page.locator(ALERTS)).to_have_count(sum(alert["entity"] == latest["entity"] for alert in alerts))
        page.fill("#date", "2026-01-05")
        expect(page.locator("#charts svg").first).to_contain_text("Jan 5")
        page.reload()
        expect(page.locator("#date")).to_have_value("2026-01-05")
        expect(page.locator("#find")).to_have_value(latest["entity"].upper())
        page.go_back()
        expect(page.locator("#reset")).to_be_hidden()


def test_the_mouse_reads_a_mark_and_zooms(browser, spike):
    path, results = spike
    with opened(browser, path) as page:
        page.goto(f"{path.as_uri()}#entity=&from=0&to=3000")
        expect(chart(page, "z").locator("rect.warming")).to_have_count(1)
        x, y = topmost_outlier(chart(page, "z"))
        page.mouse.move(x, y)
        expect(chart(page, "z").locator(".readout")).to_have_text(f"outlier · {results['reason'][2000]} · row 2,000")
        page.mouse.down()
        page.mouse.move(x + 100, y, steps=3)
        page.mouse.up()
        expect(page).not_to_have_url(re.compile("from=0"))
        assert 1990 < stretch(page)[0] < 2010 < stretch(page)[1] < 2600
        page.locator("#grid svg").first.hover()
        expect(page.locator("#grid .readout")).to_contain_text("lower membership")


def test_on_a_phone_all_fits_a_tap_reads_a_mark_and_a_swipe_scrolls(browser, weather):
    with opened(browser, weather, **PHONE) as page:
        assert (overflows(page), page.evaluate("innerWidth")) == ([], 390)
        page.locator(ALERTS).nth(1).tap()
        expect(page.locator("#detail-heading")).to_be_in_viewport()
        page.locator("#facts a").tap()
        figure = page.locator("#charts figure").first
        expect(figure.locator(".readout")).to_be_empty()
        x, y = topmost_outlier(figure)
        page.touchscreen.tap(x + 4, y + 4)
        expect(figure.locator(".readout")).to_contain_text(re.compile("^(outlier|boundary) · .*usually"))
        before, touch = page.evaluate("scrollY"), page.context.new_cdp_session(page)
        for kind, up in [("touchStart", 0), *(("touchMove", step) for step in range(20, 120, 20))]:
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y - up}]})
        page.wait_for_function(f"() => scrollY > {before + 50}")


def test_the_keyboard_alone_reaches_an_incident_and_its_points(browser, weather):
    second = data_of(weather)["alerts"][1]

    def tab_to(element):
        for _ in range(30):
            page.keyboard.press("Tab")
            if element.evaluate("each => each === document.activeElement"):
                return
        pytest.fail("the keyboard does not get there")

    with opened(browser, weather) as page:
        title = page.locator(f"{ALERTS} b").nth(1).inner_text()
        tab_to(page.locator(ALERTS).nth(1))
        page.keyboard.press("Enter")
        expect(page.locator("#detail-heading")).to_contain_text(title)
        expect(page.locator("#detail-heading")).to_be_focused()
        tab_to(page.locator("#charts svg").first)
        readout = page.locator("#charts .readout").first
        page.keyboard.press("Home")
        first = readout.inner_text()
        page.keyboard.press("ArrowRight")
        expect(readout).not_to_have_text(first)
        page.keyboard.press("Shift+ArrowRight")
        expect(readout).to_contain_text(re.compile(f"^(outlier|boundary) · .*{second['values'][0][0]}"))


def test_on_a4_nothing_runs_off_the_page(browser, weather):
    with opened(browser, weather, viewport={"width": 1600, "height": 900}) as page:
        page.evaluate("onresize = null")  # A printer gives a script no time to draw again.
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 718, "height": 1047})
        assert overflows(page) == []
        expect(page.locator("#charts svg").first).to_be_visible()
        expect(page.locator("button:not(.more):visible, input:visible")).to_have_count(0)


def test_it_works_in_a_notebooks_frame(browser, weather, tmp_path):
    framed = html.escape(weather.read_text())
    (tmp_path / "notebook.html").write_text(f'<iframe sandbox="allow-scripts" srcdoc="{framed}" width=1000></iframe>')
    page = browser.new_page(offline=True)
    page.goto((tmp_path / "notebook.html").as_uri())
    frame = page.frame_locator("iframe")
    title = frame.locator(f"{ALERTS} b").nth(1).inner_text()
    frame.locator(ALERTS).nth(1).click()
    expect(frame.locator("#detail-heading")).to_contain_text(title)
    frame.locator("#closer").click()
    expect(frame.locator("#reset")).to_be_visible()
    page.close()


def test_a_thinned_spike_is_not_drawn_as_a_ramp(browser, tmp_path):
    table = noise(60_000, 1).with_columns(pl.first() + 99 * (pl.int_range(60_000) == 50_000))
    with opened(browser, make_report(tmp_path, table)[0]) as page:
        expect(chart(page, "column_0")).to_contain_text("of 60,000 values kept")
        assert chart(page, "column_0").locator("path.line").get_attribute("d") == ""
        assert "h0" in chart(page, "column_0").locator("path.points").get_attribute("d")


def test_hostile_names_stay_text(browser, tmp_path):
    attack = "</script><img src=x onerror=alert(1)><a href='x'>%{x}</a><b>&amp;{{7*7}}\"$a$"
    table = stations(2).rename({"air_temperature": attack}).with_columns(pl.col("entity") + attack)
    path, _ = make_report(tmp_path, table, name="<img src=x onerror=alert(1)>&amp;.parquet")
    with opened(browser, path) as page:
        page.locator("#entity-list a").first.click()
        for place in "#entity-list", "#detail-heading", "#charts", "#alert-list", "#map":
            expect(page.locator(place)).to_contain_text(attack)
        assert page.title().startswith("<img src=x onerror=alert(1)>&amp;.parquet")
        assert page.locator("img, a[href='x']").count() == 0


def test_flows_list_their_attacks_and_a_victim_is_found(browser, tmp_path):
    path, _ = make_report(tmp_path, zeek_log(), name="conn.log")
    alerts = data_of(path)["alerts"]
    victim = next(alert["related"][0] for alert in alerts if "port" in (alert["target"] or ""))
    with opened(browser, path) as page:
        page.locator("#host-list").get_by_role("link", name=victim, exact=True).click()
        expect(page.locator("#find")).to_have_value(victim)
        assert 0 < page.locator(ALERTS).count() < len(alerts)
        expect(page.locator("#facts")).to_contain_text(re.compile(r"Target.*Began20\d\d-"))


def test_one_of_5000_entities_is_found_and_does_not_look_healthy_unjudged(browser, tmp_path):
    table = noise(15_000, 1).with_columns(entity="s" + (pl.int_range(15_000) % 5000).cast(pl.String))
    with opened(browser, make_report(tmp_path, table)[0]) as page:
        page.fill("#find-entity", "S4999")
        expect(page.locator("#entity-list a")).to_have_text(["s4999not judged"])
        page.locator("#entity-list a").click()
        expect(page.locator("#detail-heading")).to_have_text("s4999")
        page.locator("#charts svg").first.press("End")
        expect(page.locator("#charts .readout")).to_contain_text("not judged · row 14,999")


def test_of_1000_attributes_the_one_at_fault_comes_first_and_any_is_found(browser, tmp_path):
    table = noise(300, 1000).with_columns(pl.col("column_777") + 99 * (pl.int_range(300) >= 280))
    with opened(browser, make_report(tmp_path, table, "--window", 512)[0]) as page:
        names = page.locator("#charts bdi")
        expect(names.first).to_have_text("column_777")
        page.locator("#more-charts").click()
        expect(names).to_have_count(9)
        page.fill("#find-attribute", "_999")
        expect(names).to_have_text(["column_999"])


ODD_RUNS = {
    "warming": (noise(5, 2), [], "still warming up", False),
    "paper": (blobs(), ["--scoring", "paper"], "the paper's scoring", True),
    "one attribute": (noise(600, 1), [], "subset of column_0.", True),
    "huge values": (pl.concat([noise(600, 1), pl.DataFrame({"column_0": [1.7e308, -1.7e308]})]), [], "602", True),
    "a missing time": (
        noise(3, 1).with_columns(time=pl.Series([START, None, START + timedelta(1)])),
        [],
        "has no time",
        False,
    ),
    "an entity with no values": (pl.DataFrame({"entity": [*"aab"], "x": [None, None, 1.5]}), [], "No values", False),
}


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning", "default::pytest.PytestWarning")
@pytest.mark.parametrize(("table", "options", "words", "has_grid"), ODD_RUNS.values(), ids=ODD_RUNS)
def test_odd_runs_make_sense(browser, tmp_path, table, options, words, has_grid):
    with opened(browser, make_report(tmp_path, table, *options)[0]) as page:
        expect(page.locator("body")).to_contain_text(words, use_inner_text=True)
        assert page.locator("#grid > svg").count() == has_grid
