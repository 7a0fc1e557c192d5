"""Real messages, to servers on loopback."""

import json
import os
import time
from pathlib import Path

import pytest
from apprise.plugins import pagerduty
from click.testing import CliRunner

from stream_detector.alerts.messages import read_alert
from stream_detector.bus.agreement import prepare_pipeline
from stream_detector.cli.notify import command
from stream_detector.core.errors import UserError
from stream_detector.notifier.destinations import Destination
from stream_detector.notifier.wording import about_one
from stream_detector.settings.cluster import TopicSettings, WorkerSettings
from stream_detector.settings.pipeline import PipelineSettings
from tests.kafka_support import flags, put, running, wait_for
from tests.notifier.servers import SECRET, incident, mail_server, webhook
from tests.support import run_command


def notification(message):
    return about_one(read_alert(json.dumps(message).encode()), "http://console.example")


def test_a_mail_tells_all_that_is_needed_and_a_name_stays_text():
    name = "<b>Freezer</b>\r\nBcc: other@example.org"
    with mail_server() as inbox:
        Destination(1, inbox.url).send(notification(incident(7, name, cause="sensor")))
    (mail,) = inbox
    assert mail["Subject"] == "[critical] <b>Freezer</b> Bcc: other@example.org: offset in temp"
    assert (mail["Bcc"], mail.get_content_type()) == (None, "text/plain")
    for words in "-2.5 °C, usually -19 to -17", "Cause: this sensor", "http://console.example/#alert=0000000000000007":
        assert words in mail.get_content()


def test_markup_is_escaped_for_a_service_that_reads_it():
    message = notification(incident(7, reason="<a href=x>[click](x)</a>"))
    with webhook() as hook:
        for form in "html", "markdown":
            Destination(1, f"{hook.url}?format={form}").send(message)
    assert "<a" not in hook.got[0]["message"]
    assert r"\[click\]" in hook.got[1]["message"]


def test_an_end_resolves_its_page(monkeypatch):
    with webhook() as hook:
        for region in list(pagerduty.PAGERDUTY_API_LOOKUP):
            monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, region, f"http://127.0.0.1:{hook.server_port}")
        destination = Destination(1, "pagerduty://key@token")
        for message in incident(1), incident(1, outcome="recovered"):
            destination.send(notification(message))
    assert [each["event_action"] for each in hook.got] == ["trigger", "resolve"]
    assert hook.got[0]["dedup_key"] == hook.got[1]["dedup_key"]


def test_the_alerts_of_a_real_run_on_flows_can_be_told(tmp_path):
    log = Path(__file__).parents[2] / "examples" / "conn.log.gz"
    run_command("detect", log, "-o", tmp_path / "out.csv", "--incidents", tmp_path / "alerts.jsonl")
    lines = (tmp_path / "alerts.jsonl").read_bytes().splitlines()
    assert lines
    for line in lines:
        alert, message = read_alert(line), json.loads(line)
        assert alert.severity == {21: "low", 47: "medium", 73: "high"}[message["event"]["severity"]]
        assert message["event"]["id"] in about_one(alert, None).body


def test_the_test_message_says_which_destination_failed_but_not_its_url(tmp_path):
    with webhook() as good, webhook() as bad:
        bad.status = 403
        (tmp_path / "urls").write_text(f"\ufeff# On call\r\n{good.url}\r\n\r\nentity='Heron Key' {bad.url}\r\n")
        done = run_command("notify", "--test", "--notify-file", tmp_path / "urls")
    assert [each["title"] for each in good.got] == ["Test from stream-detector"]
    assert (done.returncode, "2 (JSON) failed: it answered 403" in done.stderr) == (1, True)
    assert SECRET not in done.stderr + done.stdout


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "nobody to tell"),
        (SECRET, "destination 1 is not a URL"),
        (f"nosuch://{SECRET}", "destination 1 is not a URL"),
        (f"severity={SECRET} json://127.0.0.1/{SECRET}", "severity=info"),
        (f"entity='a json://127.0.0.1/{SECRET}", "quotation mark"),
    ],
)
def test_a_bad_destination_is_refused_without_being_shown(line, words):
    done = CliRunner().invoke(command, ["--test"], env={"STREAM_DETECTOR_NOTIFY": line})
    assert isinstance(done.exception, UserError)
    assert words in str(done.exception)
    assert SECRET not in done.output + str(done.exception)


def test_a_destination_that_is_down_delays_no_other_and_loses_nothing_in_a_crash(cluster):
    prepare_pipeline(cluster, PipelineSettings(), [], list, TopicSettings(), WorkerSettings())
    put(cluster, "alerts", [b"not an alert", incident(1, "Backfill", at=time.time() - 3 * 86_400), incident(2)])
    with webhook() as good, webhook() as flaky:
        flaky.status = 500
        environment = os.environ | {"STREAM_DETECTOR_NOTIFY": f"{flaky.url}\n{good.url}"}
        with running("notify", *flags(cluster), env=environment) as notifier:
            wait_for(lambda: good.got and len(flaky.refused) > 1)
            assert SECRET not in notifier.said() + " ".join(notifier.cmdline())
            notifier.kill()
        put(cluster, "alerts", [incident(2, outcome="recovered")])
        flaky.status = 200
        with running("notify", *flags(cluster), env=environment):
            wait_for(lambda: flaky.got and good.got[1:])
    assert [each["title"] for each in good.got] == [f"[{s}] Freezer: offset in temp" for s in ("critical", "ended")]
    assert [each["title"] for each in flaky.got] == ["[ended] Freezer: offset in temp"]
