"""Asks other processes for their reports."""

import functools
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import msgspec

from stream_detector.core.metrics.samples import MetricsReport
from stream_detector.metrics.server import REPORTS_PATH

if TYPE_CHECKING:
    import httpx

_SECONDS = 4  # Well within Prometheus's own ten, so that one hung stage does not hide the others.


def fetch_reports(urls: Iterable[str]) -> dict[str, list[MetricsReport] | None]:
    """Ask each address for its reports. One that does not answer as ours do gives None."""
    import httpx  # Here, so that workers and producers start without it.

    client = _client()

    def ask(url: str) -> tuple[str, list[MetricsReport] | None]:
        try:
            content = client.get(url + REPORTS_PATH).raise_for_status().content
            return url, msgspec.json.decode(content, type=list[MetricsReport])
        except (httpx.HTTPError, httpx.InvalidURL, ValueError):
            return url, None

    with ThreadPoolExecutor(32) as pool:
        return dict(pool.map(ask, urls))


@functools.cache
def _client() -> "httpx.Client":
    import httpx

    return httpx.Client(timeout=_SECONDS, trust_env=False)  # A proxy could not reach loopback.
