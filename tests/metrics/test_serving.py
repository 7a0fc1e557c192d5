"""Ports, probes, the directory of processes, and the log's two forms."""

import json
import logging
import socket
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from stream_detector.cli import _service
from stream_detector.core.errors import UserError
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.samples import Counters, MetricsReport
from stream_detector.metrics import directory
from stream_detector.metrics.exposition import exposition
from stream_detector.metrics.intake import ProducerMeter
from stream_detector.metrics.publishing import PRODUCER, Host, publish
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.metrics import MetricsSettings
from tests.metrics.watching import get, scrape

CLUSTER = ClusterSettings("localhost:1", "p", sasl_username="me", sasl_password="hunter2")
ANY_PORT = MetricsSettings(metrics_port=0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(directory, "_folder", lambda: tmp_path)


def producer(settings=ANY_PORT, cluster=CLUSTER, guest=True, meter=None):
    return publish(meter or ProducerMeter({}), cluster, settings, PRODUCER, None, guest=guest)


def test_a_process_is_alive_before_it_is_ready():
    meter = ProducerMeter({})
    with producer(meter=meter) as url:
        assert [get(url + path).status_code for path in ("/healthz", "/readyz", "/x")] == [200, 503, 404]
        meter.ready = True
        assert get(f"{url}/readyz").status_code == 200


def test_a_port_that_was_asked_for_and_is_taken_is_an_error():
    with socket.create_server(("127.0.0.1", 0)) as other:
        settings = MetricsSettings(metrics_port=other.getsockname()[1])
        with pytest.raises(UserError, match=r"in use.*--metrics-port"), producer(settings, guest=False):
            pass


def test_up_shows_its_own_guests_once_and_a_missing_stage_and_no_secret(tmp_path):
    host = Host(ClusterSettings("127.0.0.1:1", "p"), [("ingest", "a")])
    elsewhere = ClusterSettings("localhost:2", "p")
    with host.serve(ANY_PORT) as url, producer(), producer(), producer(guest=False), producer(cluster=elsewhere):
        ready = [each.labels for each in scrape(url) if each.name == "stream_detector_ready"]
        assert sorted(labels["stage"] for labels in ready) == ["ingest", "producer", "producer", "up"]
        assert get(f"{url}/readyz").status_code == 503
        shown = [get(f"{url}/metrics").text, get(f"{url}/reports").text, *(p.read_text() for p in tmp_path.iterdir())]
        assert "hunter2" not in "".join(shown)
    assert not list(tmp_path.iterdir())


def test_what_a_killed_process_left_is_removed(tmp_path):
    script = """
import os, pathlib, sys
from stream_detector.metrics import directory
directory._folder = lambda: pathlib.Path(sys.argv[1])
with directory.listed(directory.Listing("p", frozenset(["127.0.0.1:1"]), "ingest", "a", "", True)):
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert len(list(tmp_path.iterdir())) == 1
    assert directory.listings(CLUSTER) == []
    assert not list(tmp_path.iterdir())


def test_a_records_text_cannot_forge_a_line_of_either_log():
    record = logging.makeLogRecord({"msg": "a\n\x1b[2Jb", "levelno": logging.WARNING, "levelname": "WARNING"})
    assert _service._Lines().format(record).endswith(r" warning: a\n\x1b[2Jb")
    line = _service._JsonLines({"stage": "ingest"}).format(record)
    assert line.isprintable()
    assert json.loads(line).items() >= {"level": "warning", "stage": "ingest", "message": record.msg}.items()


@given(
    st.text(st.characters(codec="utf-8") | st.sampled_from('"\\\n')), st.floats(allow_nan=False, allow_infinity=False)
)
def test_prometheus_own_parser_reads_back_what_is_served(text, value):
    counters = Counters()
    counters.add(catalogue.MISSING, value, text)
    counters.observe(catalogue.SCORES, [1] * len(catalogue.SCORES.buckets), 1, 0.1)
    reports = [MetricsReport("p", "ingest", name, True, list(counters.samples())) for name in (text, "other")]
    families = list(text_string_to_metric_families(exposition(reports).decode()))
    assert sorted(family.type for family in families) == ["counter", "gauge", "histogram"]
    for report in reports:
        identity = {"pipeline": "p", "stage": "ingest", "worker": report.worker}
        for sample in report.samples:
            assert (sample.name, sample.labels | identity, sample.value) in [
                each[:3] for f in families for each in f.samples
            ]
