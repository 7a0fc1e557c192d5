from playwright.sync_api import expect

import stream_detector
from tests.test_notebook import FRAME


def test_the_report_works_within_a_notebooks_page(browser, tmp_path):
    (path := tmp_path / "notebook.html").write_text(
        f"<meta charset=utf-8>{stream_detector.detect(FRAME)._repr_html_()}"
    )
    page, errors = browser.new_page(offline=True), []
    page.on("pageerror", errors.append)
    page.goto(path.as_uri())
    report = page.frame_locator("iframe")
    expect(report.locator("body[data-ready]")).to_contain_text("1 outlier in 300")
    report.locator("a[href*='#']:visible").first.click()
    assert "#" in page.frames[1].evaluate("location.href")
    expect(report.locator("body[data-ready]")).to_contain_text("temp")
    page.close()
    assert errors == []
