"""What the long-running commands share: a log, a clean stop, and the local broker."""

import json
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from stream_detector.cli._terminal import printable
from stream_detector.settings.cluster import BrokerSettings

if TYPE_CHECKING:
    from stream_detector.bus.broker import Node


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """Format a record so that its text can neither drive the terminal nor forge a line."""
        trace = self.formatException(record.exc_info).splitlines() if record.exc_info else []
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        line = f"{self.formatTime(record, '%H:%M:%S')} {level}{record.getMessage()}"
        return "\n    ".join(map(printable, [line, *trace]))


class _JsonLines(logging.Formatter):
    def __init__(self, context: dict[str, str]) -> None:
        super().__init__()
        self._context = context

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {"time": time, "level": record.levelname.lower(), **self._context, "message": record.getMessage()}
        return json.dumps(fields | ({"trace": self.formatException(record.exc_info)} if record.exc_info else {}))


def logs_json(log_format: str) -> bool:
    return log_format == "json" or (log_format == "auto" and not sys.stderr.isatty())


def start_logging(log_format: str = "auto", **context: str) -> None:
    """Log to standard error, as text or JSON. `context` goes into every JSON line."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines(context) if logs_json(log_format) else _Lines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    logging.getLogger("stream_detector").setLevel(logging.INFO)


@contextmanager
def until_stopped(log_format: str = "auto", **context: str) -> Iterator[None]:
    """Start the log, and treat Ctrl-C and SIGTERM as the normal end of the command."""
    start_logging(log_format, **context)
    earlier = signal.getsignal(signal.SIGTERM)
    with suppress(KeyboardInterrupt):
        try:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            yield
        finally:
            signal.signal(signal.SIGTERM, earlier)


@contextmanager
def local_broker(settings: BrokerSettings) -> Iterator["Node"]:
    import platformdirs

    from stream_detector.bus.broker import local_cluster

    folder = Path(settings.data_dir or platformdirs.user_data_path("stream-detector") / "broker").expanduser()
    with local_cluster(folder, [settings.port], repository=settings.maven_repository) as (node,):
        logging.getLogger(__name__).info("Kafka is ready at %s, with its data in %s", node.address, folder)
        yield node
