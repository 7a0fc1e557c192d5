"""Child processes that end with this one, even if it is killed."""

import signal
import subprocess
from collections.abc import Sequence
from typing import Any

# Its input ends when this process does, however that comes about. Ctrl-C reaches the whole process group.
_WATCHDOG = 'trap "" INT; read -r line || kill "$0"'


def _ignore_interrupts() -> None:
    """Leave Ctrl-C to the parent. It reaches the whole process group, and children must stop in order."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


class ChildProcess(subprocess.Popen[bytes]):
    """A process that gets SIGTERM if this one ends before it has waited for it."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        super().__init__(command, stdin=subprocess.DEVNULL, preexec_fn=_ignore_interrupts, **options)
        quiet = subprocess.DEVNULL
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, str(self.pid)], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet
        )

    def wait(self, timeout: float | None = None) -> int:
        code = super().wait(timeout)
        with self._watchdog:
            self._watchdog.kill()
        return code
