import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

import stream_detector
from stream_detector.core.kernels import kernel
from stream_detector.core.precompiling import precompiling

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


# A closure is never cached. It is kept: River's checks walk all objects, and fail on what a dropped kernel leaves.
uncached = (lambda one: kernel(lambda: one))(1)


def package_in(tmp_path):
    """Copy out the kernels' module, and give a function that runs a kernel with it."""
    ours, package = Path(stream_detector.__file__).parent, tmp_path / "stream_detector"
    (package / "core").mkdir(parents=True)
    shutil.copy(ours / "core" / "kernels.py", package / "core")
    for name, text in {"__init__": "", "caller": CALLER, "inner": INNER}.items():
        (package / f"{name}.py").write_text(text)

    def run(factor, **variables):
        with tempfile.NamedTemporaryFile("w", dir=tmp_path, delete=False) as file:
            file.write(f"FACTOR = {factor}\n")
        Path(file.name).replace(package / "constants.py")  # Whole, since another run may be reading it.
        command = [sys.executable, "-B", "-c", "from stream_detector.caller import result; print(result())"]
        environment = os.environ | {"PYTHONPATH": str(tmp_path)} | variables
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
        return int(done.stdout), "Compiling" in done.stderr

    return run


def test_a_kernel_is_cached_until_a_module_behind_it_changes(tmp_path):
    run = package_in(tmp_path)
    assert [run(3), run(3), run(5)] == [(6, True), (6, False), (10, True)]


def test_a_kernel_is_compiled_again_when_its_arguments_class_is_renamed(tmp_path):
    run = package_in(tmp_path)
    for name in ("Old", "New"):
        given = f"from collections import namedtuple\n{name} = namedtuple('{name}', 'value')\n"
        caller = f"{CALLER}\n{given}@kernel\ndef first(pair):\n    return pair.value\nfirst({name}(1))\n"
        (tmp_path / "stream_detector" / "caller.py").write_text(caller)
        assert run(3)[0] == 6


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    run, blocked = package_in(tmp_path), tmp_path / "stream_detector" / "__pycache__"
    blocked.touch()  # A file in the folder's place stops root too.
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert [run(3, **nowhere), run(3, **nowhere)] == [(6, True), (6, True)]


def test_processes_that_start_together_compile_a_kernel_once(tmp_path):
    run = package_in(tmp_path)
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(run, [3, 3])) == [(6, False), (6, True)]


def test_another_process_is_started_only_once_a_kernel_must_be_compiled(tmp_path, monkeypatch):
    (tmp_path / "later.py").write_text(
        f"import os, pathlib, time\npathlib.Path({str(tmp_path)!r}, f'{{os.getpid()}}.pid').touch()\ntime.sleep(99)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(pl, "thread_pool_size", lambda: 2)
    with precompiling("later"):
        assert uncached() == 1
        while not (started := list(tmp_path.glob("*.pid"))):
            time.sleep(0.01)
    with pytest.raises(ProcessLookupError):
        os.kill(int(started[0].stem), 0)
    monkeypatch.delattr(subprocess, "Popen")
    with precompiling("later"):
        assert uncached() == 1
