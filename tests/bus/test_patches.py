"""A client that lacks something that we patch is refused in one line."""

import subprocess
import sys

import pytest

from stream_detector.bus.broker import free_port


@pytest.mark.parametrize(
    ("change", "missing"),
    [
        ("del kafka.net.KafkaTCPTransport", "kafka.net.KafkaTCPTransport"),
        (
            "kafka.producer.sender.Sender = type('Sender', (), {'_client': 0})",
            "kafka.producer.sender.Sender.await_ready",
        ),
    ],
)
def test_a_missing_target_is_named_in_one_line(change, missing):
    code = f"import kafka; {change}; from stream_detector.cli import main; main()"
    arguments = ["tail", "--bootstrap-servers", f"127.0.0.1:{free_port()}"]
    result = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=False)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert line.startswith("Error: kafka-python 3.")
    assert f"has no {missing};" in line
