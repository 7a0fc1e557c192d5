"""Uses a second core for a first run's compiling: another process compiles the kernels that are needed later."""

import gc
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl
from numba.core import event


@contextmanager
def precompiling(module: str) -> Iterator[None]:
    """Run a module in another process as soon as any kernel must be compiled here, and end it with the block.

    The module is to call kernels on a little made-up input, the latest needed first. They then come from the cache.
    """
    starter = _Starter(module)
    try:
        with event.install_listener("numba:compile", starter):
            yield
    finally:
        if starter.has_frozen:
            gc.unfreeze()
        if starter.process:
            starter.process.terminate()
            starter.process.wait()


class _Starter(event.Listener):  # type: ignore[misc]
    def __init__(self, module: str) -> None:
        self._module = module
        self.process: subprocess.Popen[bytes] | None = None
        self.has_frozen = False

    def on_start(self, _: Any) -> None:
        if not self.process and pl.thread_pool_size() > 1:
            quiet = subprocess.DEVNULL  # Whatever goes wrong there, this process compiles what it lacks.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", self._module],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=quiet,
                stdout=quiet,
                stderr=quiet,
            )

    def on_end(self, _: Any) -> None:
        gc.freeze()  # Collecting the compiler's many objects would take a tenth of its time.
        self.has_frozen = True
