"""An operator's day, on real Kafka, with a real webhook and a real browser."""

import json
import os
import re
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import httpx
import numpy as np
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from stream_detector.bus.agreement import prepare_pipeline
from stream_detector.bus.broker import free_port
from stream_detector.cli import main
from stream_detector.core import codec
from stream_detector.core.records import Mute
from stream_detector.history.database import history_path
from stream_detector.settings.cluster import TopicSettings, WorkerSettings
from stream_detector.settings.console import HistorySettings
from stream_detector.settings.pipeline import PipelineSettings
from tests.kafka_support import flags, put, read_json, read_values, running, wait_for
from tests.notifier.servers import webhook
from tests.sensor_feeds import feed, normal, run
from tests.support import run_command
from tests.web.chromium import PHONE, browser, opened  # noqa: F401


def command(cluster, *arguments, fails=False):
    done = CliRunner().invoke(main, [*map(str, arguments), *flags(cluster)], catch_exceptions=False)
    assert bool(done.exit_code) == fails, done.output
    return done


def listed(cluster, *arguments):
    return [json.loads(line) for line in command(cluster, *arguments, "--json").stdout.splitlines()]


class Freezer:
    """Reports each minute, and began 20 hours ago."""

    def __init__(self, cluster):
        self._cluster, self._random, self.rows = cluster, np.random.default_rng(0), 0
        self._start = datetime.now(UTC) - timedelta(hours=20)

    def report(self, count, offset=0):
        times = (self._start + timedelta(minutes=self.rows + each) for each in range(count))
        values = self._random.normal(-18 + offset, 0.1, count).round(2).tolist()
        records = [{"sensor": "Freezer", "time": t.isoformat(), "temp": v} for t, v in zip(times, values, strict=True)]
        put(self._cluster, "records", records)
        self.rows += count


@contextmanager
def killed_at_the_end(*arguments, **options):
    with running(*arguments, **options) as up:
        wait_for(lambda: "is up" in up.said())
        yield up
        for process in [up, *up.children(recursive=True)]:
            process.kill()


def test_a_false_alarm_goes_from_a_reading_to_a_click_and_its_like_stays_quiet_after_a_crash(cluster, browser):  # noqa: F811
    freezer, port, metrics = Freezer(cluster), free_port(), free_port()
    with webhook() as hook:
        up = "up", *flags(cluster), f"--console-port={port}", f"--metrics-port={metrics}"
        environment = os.environ | {"STREAM_DETECTOR_NOTIFY": f"severity=warning {hook.url}"}
        with killed_at_the_end(*up, env=environment):
            freezer.report(600)
            freezer.report(10, offset=8)
            (alarm,) = wait_for(lambda: hook.got)
            assert alarm["title"].startswith("[critical] Freezer: ")
            assert re.search(r"temp -(9|10)\S*, usually -1\d", alarm["message"])
            info = f'stream_detector_incident_info{{attribute="temp",cause="unknown",id="{alarm["message"][-16:]}"'
            wait_for(lambda: info in httpx.get(f"http://127.0.0.1:{metrics}/metrics", trust_env=False).text)
            with opened(browser, alarm["message"].splitlines()[-1], **PHONE) as page:
                expect(page.locator("h1")).to_have_text("1 critical incident is open")
                expect(page.locator("#charts figcaption")).to_contain_text("10 outliers marked")
                expect(page.locator("#facts")).to_contain_text("9 minutes · 10 outliers")
                page.get_by_role("button", name="False alarm").tap()
                expect(page.locator("#facts")).to_contain_text(re.compile("Ended.*false alarm"))
                expect(page.locator("#action-list")).to_contain_text("Resolved as false alarm: Freezer")
            wait_for(lambda: hook.got[1:])
            assert (hook.got[1]["title"][:7], listed(cluster, "incidents")) == ("[ended]", [])

        history_path(cluster, HistorySettings()).unlink()
        with running(*up, env=environment):
            for count, offset in (200, 0), (10, 8), (200, 0), (10, 25):
                freezer.report(count, offset)
            wait_for(lambda: any(re.search(r"temp [67]\S*, usually", each["message"]) for each in hook.got))
            alarms = [event for event in read_json(cluster, "alerts") if event["severity"] != "info"]
            assert sorted({event["first_row"] for event in alarms}) == [600, 1020]
            assert len({each["message"].splitlines()[-1] for each in hook.got}) == 2
            with opened(browser, alarm["message"].splitlines()[-1]) as page:  # From the rebuilt history.
                expect(page.locator("#charts figcaption")).to_contain_text("10 outliers marked")
                page.get_by_role("button", name="Set a rule").press("Enter")
                page.get_by_label("Never above").fill("-15")
                page.keyboard.press("Enter")
                expect(page.locator("#action-list")).to_contain_text("temp of Freezer: never above -15")
                page.get_by_role("button", name="Undo: Resolved").press("Enter")
                expect(page.locator("#action-list li")).to_have_count(1)
    outcomes = [each["outcome"] for each in listed(cluster, "incidents", "--since=2d", "--entity=freezer")]
    assert "false alarm" in outcomes
    near = command(cluster, "retire", "Frezer").stderr
    assert "no entity named Frezer has been seen; did you mean Freezer?" in near


@pytest.fixture
def idle(cluster):
    """A pipeline's topics, with no worker."""
    prepare_pipeline(cluster, PipelineSettings(), [], list, TopicSettings(), WorkerSettings())
    return cluster


def test_mutes_are_scheduled_listed_and_undone(idle):
    weekly = "mute", "--attribute=temp", "--from=2099-01-06T02:00", "--weekly"
    assert "shorter than a week" in command(idle, *weekly, "--for=7d", fails=True).output
    assert "02:00 until 2099-01-06 04:00:00 UTC, and again each Tuesday" in command(idle, *weekly, "--for=2h").output
    command(idle, "mute", "--attribute=TEMP", "--for=1h")
    first, second = listed(idle, "actions")
    command(idle, "undo", second["id"])
    assert listed(idle, "actions") == [first]
    assert "no action has the id" in command(idle, "undo", second["id"], fails=True).output
    command(idle, "mute", "--attribute=temp", "--for=0s")
    assert listed(idle, "actions") == []
    sent = codec.decode(read_values(idle, "records")[0], Mute)
    assert (sent.weekly, sent.until - sent.start) == (True, timedelta(hours=2))


def test_the_files_rules_are_sent_once_and_one_that_leaves_the_file_is_removed(idle, tmp_path):
    limit, code = '[[rules]]\nattribute = "temp"\nmax = -15\n', '[[rules]]\nattribute = "rh"\nmissing = [-1]\n'
    for text in limit + code, limit + code, code:
        (tmp_path / "settings.toml").write_text(text)
        command(idle, "rule", "-c", tmp_path / "settings.toml")
    assert [each["words"] for each in listed(idle, "actions")] == ["Rule for rh of every entity: no value if -1"]
    assert len(read_values(idle, "records")) == 3
    for name, left in ("other.toml", 1), ("settings.toml", 0):
        (tmp_path / name).write_text("")
        command(idle, "rule", "-c", tmp_path / name)
        assert len(listed(idle, "actions")) == left
    assert "above its max" in command(idle, "rule", "--attribute=x", "--min=2", "--max=1", fails=True).output


@pytest.mark.parametrize(("resolution", "words"), [("fixed", "not brought back"), ("normal", "stays usual")])
def test_undoing_says_what_it_cannot_take_back(idle, resolution, words):
    event = run(feed(np.append(normal(200), 500))).events[-1]
    put(idle, "alerts", [event])
    command(idle, "resolve", event["id"], f"--as={resolution}")
    assert words in command(idle, "undo", event["id"]).output


def test_an_intrusion_alert_is_corrected_and_its_like_muted(idle, tmp_path):
    run_command("detect", "examples/conn.log.gz", "-o", tmp_path / "out.csv", "--incidents", tmp_path / "alerts")
    alert = next(each for each in map(json.loads, (tmp_path / "alerts").open()) if "source" in each)
    put(idle, "alerts", [alert])
    assert listed(idle, "incidents", "--entity", alert["destination"]["address"]) == [alert]
    assert "no alert has the id" in command(idle, "resolve", "0123", "--as=fixed", fails=True).output
    command(idle, "resolve", alert["event"]["id"], "--as=false-alarm")
    command(idle, "undo", alert["event"]["id"])
    assert read_json(idle, "labelled") == [alert | {"class": name} for name in ("benign", alert["rule"]["name"])]
    mute, lift = (codec.decode(value, Mute) for value in read_values(idle, "records")[1:])
    assert (mute.entity, mute.until.timestamp() > time.time() > lift.until.timestamp()) == (alert["source"]["ip"], True)
