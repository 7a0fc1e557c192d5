"""Serves reports over HTTP: to Prometheus, to probes, and as JSON to `up` and `status`."""

import contextlib
import errno
import gzip
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator, Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

import msgspec

from stream_detector.core.errors import UserError
from stream_detector.core.metrics.samples import MetricsReport
from stream_detector.metrics.exposition import CONTENT_TYPE, exposition
from stream_detector.metrics.health import Readiness
from stream_detector.settings.metrics import METRICS_PORT

REPORTS_PATH = "/reports"
_DEFAULT_PORTS = (*range(METRICS_PORT, METRICS_PORT + 10), 0)
_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, host: str, port: int, handler: type[socketserver.BaseRequestHandler]) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), handler)


@contextlib.contextmanager
def serve(
    host: str,
    port: int | None,
    reports: Callable[[], Sequence[MetricsReport]],
    alive: Callable[[], bool],
    readiness: Callable[[], Readiness],
) -> Iterator[str]:
    """Give the URL that reaches it from this machine. With no port, take the first free one of the defaults."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 30

        def log_message(self, *_: object) -> None:
            pass

        def handle(self) -> None:
            with contextlib.suppress(ConnectionError):  # The client has given up.
                super().handle()

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._answer(HTTPStatus.OK, exposition(reports()), CONTENT_TYPE)
            elif path == REPORTS_PATH:
                self._answer(HTTPStatus.OK, msgspec.json.encode(reports()), "application/json")
            elif path in ("/healthz", "/readyz"):
                well, reasons = readiness() if path == "/readyz" else Readiness(alive(), [])
                body = "".join(f"{line}\n" for line in ("yes" if well else "no", *reasons))
                self._answer(HTTPStatus.OK if well else HTTPStatus.SERVICE_UNAVAILABLE, body.encode())
            else:
                self._answer(HTTPStatus.NOT_FOUND, b"Try /metrics, /healthz or /readyz\n")

        def _answer(self, status: HTTPStatus, body: bytes, content_type: str = "text/plain") -> None:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            if content_type == CONTENT_TYPE and "gzip" in self.headers.get("Accept-Encoding", ""):
                body = gzip.compress(body, 1)
                self.send_header("Content-Encoding", "gzip")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with _bind(host, port, Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            address, port = server.socket.getsockname()[:2]
            address = _ANY_ADDRESS.get(address, address)
            yield f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        finally:
            with contextlib.suppress(OSError):
                server.socket.shutdown(socket.SHUT_RDWR)  # Wakes the loop, which would sleep for half a second.
            server.shutdown()


def _bind(host: str, port: int | None, handler: type[socketserver.BaseRequestHandler]) -> _Server:
    ports = list(_DEFAULT_PORTS if port is None else [port])
    while True:
        try:
            return _Server(host, candidate := ports.pop(0), handler)
        except (OSError, OverflowError, TypeError) as error:
            if not ports or getattr(error, "errno", None) != errno.EADDRINUSE:
                cause = getattr(error, "strerror", None) or error
                raise UserError(
                    f"cannot serve metrics on {host}:{candidate} ({cause}); see --metrics-host and --metrics-port"
                ) from error
