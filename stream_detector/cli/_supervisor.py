"""Keeps child processes running, and leaves none behind."""

import logging
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import MappingProxyType

from stream_detector.core.children import ChildProcess
from stream_detector.core.errors import UserError

_MOST_DEATHS, _WITHIN_SECONDS = 5, 120
_STOP_SECONDS = 10

_log = logging.getLogger(__name__)


class _Child:
    def __init__(
        self, name: str, command: Sequence[str], environment: Mapping[str, str], descriptors: Sequence[int]
    ) -> None:
        self.name, self._command, self._environment, self._descriptors = name, command, environment, descriptors
        self.process: subprocess.Popen[bytes] | None = None
        self._deaths: list[float] = []
        self._last_line = ""

    def start(self, on_exit: Callable[["_Child"], None]) -> None:
        self._last_line = ""
        self.process = process = ChildProcess(
            self._command, env=self._environment, stderr=subprocess.PIPE, pass_fds=self._descriptors
        )

        def relay() -> None:
            for line in process.stderr or ():
                self._last_line = line.decode(errors="replace").rstrip()
                with suppress(OSError):
                    sys.stderr.write(self._last_line + "\n")
            process.wait()
            on_exit(self)

        threading.Thread(target=relay, daemon=True).start()

    def count_exit(self) -> None:
        """Log the exit, or raise if there have been too many of late."""
        code = self.process.returncode if self.process else 0
        cause = f"killed by signal {-code}" if code < 0 else f"exit status {code}"
        now = time.monotonic()
        self._deaths = [*(then for then in self._deaths if now - then < _WITHIN_SECONDS), now]
        if len(self._deaths) >= _MOST_DEATHS:
            error = self._last_line.removeprefix("Error: ") if code > 0 else ""
            raise UserError(f"{self.name} keeps dying: {error or cause}")
        _log.warning("%s has stopped (%s), and is restarting", self.name, cause)


def supervise(
    commands: Mapping[str, Sequence[str]],
    environment: Mapping[str, str],
    check: Callable[[], None],
    on_restart: Callable[[str], None] = lambda name: None,
    optional: Mapping[str, Sequence[int]] = MappingProxyType({}),
    is_wanted: Callable[[str], bool] = lambda name: True,
) -> None:
    """Run until interrupted, until a child keeps dying, or until `check`, called every second, raises.

    `optional` names the children that the others do not need, each with the descriptors that it inherits. One that
    keeps dying is tried again later. A child first starts when `is_wanted`, asked every second, says so.
    """
    children = [_Child(name, command, environment, optional.get(name, ())) for name, command in commands.items()]
    exits: queue.SimpleQueue[_Child] = queue.SimpleQueue()
    try:
        while True:
            for child in children:
                if not child.process and is_wanted(child.name):
                    child.start(exits.put)
            check()
            with suppress(queue.Empty):
                child = exits.get(timeout=1)
                try:
                    child.count_exit()
                except UserError as error:
                    if child.name not in optional:
                        raise
                    _log.error("%s. The rest goes on, and it is tried again in %d s", error, _WITHIN_SECONDS)
                    later = threading.Timer(_WITHIN_SECONDS, exits.put, [child])
                    later.daemon = True
                    later.start()
                    continue
                on_restart(child.name)
                child.start(exits.put)
    finally:
        _stop([child.process for child in children if child.process])


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    deadline = time.monotonic() + _STOP_SECONDS
    try:
        for process in processes:
            process.terminate()
        for process in processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(deadline - time.monotonic())
    finally:
        for process in processes:
            process.kill()
            process.wait()
