"""`up` stops its children with SIGTERM at any moment of their lives, and shows all that they say."""

import signal
import subprocess
import sys

import pytest

WHILE_STARTING = """
import signal, sys
from stream_detector.cli import main

main.get_command(None, sys.argv[1]).parse_args = lambda *_: signal.raise_signal(signal.SIGTERM)
main()
"""
WHILE_ENDING = """
import signal
from stream_detector.cli import main
from stream_detector.cli._service import until_stopped

def stopped_twice(**_):
    with until_stopped():
        signal.raise_signal(signal.SIGTERM)
    print("stopped", flush=True)
    signal.raise_signal(signal.SIGTERM)

main.get_command(None, "console").callback = stopped_twice
main(["console"])
"""


def outcome(script, *arguments):
    result = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=60)
    return result.returncode, result.stdout, result.stderr.strip()


@pytest.mark.parametrize("command", ["run", "console", "notify"])
def test_a_service_that_is_stopped_while_it_starts_says_nothing(command):
    assert outcome(WHILE_STARTING, command) == (-signal.SIGTERM, "", "")


def test_a_service_that_is_stopped_again_as_it_ends_says_nothing():
    assert outcome(WHILE_ENDING) == (-signal.SIGTERM, "stopped\n", "")


def test_a_command_that_is_stopped_before_its_work_is_done_says_so():
    assert outcome(WHILE_STARTING, "detect") == (1, "", "Aborted!")
