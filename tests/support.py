"""Helpers that tests of every part share."""

import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "stream_detector"]
PUBLIC_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

needs_public_data = pytest.mark.skipif(not PUBLIC_DATA.is_dir(), reason="the public data in ../shared/data is absent")

# A reason compares its value with a usual range, with neighbours or with another attribute.
WITH_A_REFERENCE = r"usually \S+ to \S+|what its \d neighbours suggest|which is \S+ (above|below) \w+"


def run_command(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options)
