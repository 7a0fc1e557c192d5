"""What the console costs with 10,000 stations: python -m benchmarks.console. It needs Chromium."""

import shutil
import statistics
import tempfile
import threading
import time
from pathlib import Path

import msgspec
import uvicorn
from playwright.sync_api import sync_playwright

from consumers.specs import stage_specs
from producers.simulated_stations import SimulatedStations
from stream_detector.bus.driver import Driver
from stream_detector.cli._companions import console_socket, url_of
from stream_detector.core import codec
from stream_detector.core.stage import Alert
from stream_detector.feeds.readings import Readings
from stream_detector.history.alerts import add_alert
from stream_detector.history.database import opened, transaction
from stream_detector.history.readings import add_readings
from stream_detector.settings.console import ConsoleSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings
from stream_detector.web.server import Pipeline, application

STATIONS, DAYS = 10_000, 3


def fill(path):
    """Run the stages, and store their output as the console does."""
    specs = stage_specs(DetectorSettings(), ReadSettings(), PipelineSettings(groups=1), charting=True)
    driver, seconds, now = Driver(specs.values(), 1), 0, round(time.time() * 1000)
    with opened(path) as database:
        for day in SimulatedStations(STATIONS, clean_days=DAYS - 1).batches(DAYS):
            for hour in day.table.iter_slices(STATIONS):
                payloads = [payload for _, payload in driver.send(msgspec.structs.replace(day, table=hour))]
                frames = [codec.encode(each) for each in payloads if isinstance(each, Readings)]
                began = time.process_time()
                with transaction(database):
                    for frame in frames:
                        add_readings(database, codec.decode(frame, Readings), now, flagged_only=False)
                    for alert in (each for each in payloads if isinstance(each, Alert)):
                        add_alert(database, msgspec.json.encode(alert.message()), now)
                seconds += time.process_time() - began
    records = STATIONS * DAYS * 24
    print(f"Stored {records / seconds:,.0f} records a second of CPU, in {path.stat().st_size / records:.0f} bytes each")


def open_page(path):
    settings = ConsoleSettings(console_port=0)
    listener, app = console_socket(settings), application([Pipeline("stations", path, list, str)], settings, "")
    threading.Thread(
        target=uvicorn.Server(uvicorn.Config(app, log_config=None)).run, args=[[listener]], daemon=True
    ).start()
    with sync_playwright() as playwright:
        browser, times = playwright.chromium.launch(executable_path=shutil.which("chromium")), []
        for _ in range(5):
            page = browser.new_page()
            began = time.perf_counter()
            page.goto(url_of(listener))
            page.wait_for_selector("body[data-ready]")
            times.append(time.perf_counter() - began)
            headline = page.inner_text("h1")
            page.close()
    print(f"{headline}. The page opened in {statistics.median(times):.2f} s, and at worst in {max(times):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder, "history"))
        open_page(Path(folder, "history"))
