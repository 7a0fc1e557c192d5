import os
import shutil
import subprocess
import sys
from pathlib import Path

import stream_detector

CALLER = """
from stream_detector.core.kernels import kernel
from stream_detector.inner import scaled

@kernel
def result():
    return scaled(2)
"""
INNER = """
from stream_detector.constants import FACTOR
from stream_detector.core.kernels import kernel

@kernel
def scaled(value):
    return FACTOR * value
"""


def package_in(tmp_path):
    """Copy out the kernels' module, and give a function that runs a kernel with it."""
    ours, package = Path(stream_detector.__file__).parent, tmp_path / "stream_detector"
    (package / "core").mkdir(parents=True)
    shutil.copy(ours / "core" / "kernels.py", package / "core")
    for name, text in {"__init__": "", "caller": CALLER, "inner": INNER}.items():
        (package / f"{name}.py").write_text(text)

    def run(factor, **variables):
        (package / "constants.py").write_text(f"FACTOR = {factor}\n")
        command = [sys.executable, "-B", "-c", "from stream_detector.caller import result; print(result())"]
        environment = os.environ | {"PYTHONPATH": str(tmp_path)} | variables
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
        return int(done.stdout), "Compiling" in done.stderr

    return run


def test_a_kernel_is_cached_until_a_module_behind_it_changes(tmp_path):
    run = package_in(tmp_path)
    assert [run(3), run(3), run(5)] == [(6, True), (6, False), (10, True)]


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    run, blocked = package_in(tmp_path), tmp_path / "stream_detector" / "__pycache__"
    blocked.touch()  # A file in the folder's place stops root too.
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert [run(3, **nowhere), run(3, **nowhere)] == [(6, True), (6, True)]
