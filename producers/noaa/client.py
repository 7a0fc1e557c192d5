"""A well-behaved HTTP client for one public service."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from typing import NamedTuple
from urllib.parse import quote

import httpx

from stream_detector.core.errors import UserError

LARGEST_REPLY = 32 * 2**20

# In seconds.
REQUEST_GAP = 1.0
TIMEOUT = 20.0
LONGEST_DOWNLOAD = 120.0
FIRST_BACK_OFF = 5.0
LONGEST_BACK_OFF = 300.0
LONGEST_RETRY_AFTER = 86_400.0
LONGEST_CACHING = 600.0

_SLOW_DOWN = (httpx.codes.TOO_MANY_REQUESTS, httpx.codes.SERVICE_UNAVAILABLE)


class FetchError(Exception):
    """A request gave nothing usable."""


class Clock:
    """Unix time, which tests replace."""

    def now(self) -> float:
        return time.time()

    def sleep_until(self, moment: float) -> None:
        time.sleep(max(0.0, moment - self.now()))


class _Cached(NamedTuple):
    url: httpx.URL
    conditions: dict[str, str]
    expires: float


class Client:
    """An HTTP client for one host, which limits its rate and makes conditional requests."""

    def __init__(self, address: str, contact: str, clock: Clock) -> None:
        agent = f"stream-detector/{version('stream-detector')}"
        if contact:
            agent += f" ({quote(contact, safe='@:/+, ')})"
        self._http = httpx.Client(
            base_url=_web_address(address),
            headers={"User-Agent": agent},
            timeout=TIMEOUT,
            follow_redirects=True,
            max_redirects=3,
            event_hooks={"request": [self._wait_for_turn]},
        )
        self._clock = clock
        self._cached: dict[str, _Cached] = {}
        self.next_turn = 0.0
        self._back_off = FIRST_BACK_OFF

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def get(self, path: str, query: dict[str, str] | None = None, *, cache_key: str = "") -> Iterator[bytes]:
        """The reply's body, which is empty if nothing changed since the last request under the same key.

        A reply counts as had only when the block ends well, so one that was not used is fetched again.
        """
        request = self._http.build_request("GET", path, params=query)
        cached = self._cached.get(cache_key)
        if cached and cached.url == request.url:
            if self._clock.now() < cached.expires:
                yield b""
                return
            request.headers.update(cached.conditions)
        response, body = self._send(request)
        yield body
        if cache_key:
            conditions = _conditions(request, response)
            self._cached[cache_key] = _Cached(request.url, conditions, self._clock.now() + _lifetime(response))

    def _send(self, request: httpx.Request) -> tuple[httpx.Response, bytes]:
        try:
            response = self._http.send(request, stream=True)
            try:
                self._heed(response)
                return response, self._download(response)
            finally:
                response.close()
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise FetchError(str(error) or type(error).__name__) from error

    def _wait_for_turn(self, request: httpx.Request) -> None:
        """Runs before every request, redirected ones too."""
        home = self._http.base_url
        if (request.url.scheme, request.url.netloc) != (home.scheme, home.netloc):
            raise FetchError(f"refused a redirect to {request.url.scheme}://{request.url.netloc.decode()}")
        self._clock.sleep_until(self.next_turn)
        self.next_turn = self._clock.now() + REQUEST_GAP

    def _heed(self, response: httpx.Response) -> None:
        if response.is_success or response.status_code == httpx.codes.NOT_MODIFIED:
            self._back_off = FIRST_BACK_OFF
            return
        asked = self._retry_after(response)
        if asked or response.status_code in _SLOW_DOWN:
            self.next_turn = self._clock.now() + max(asked, self._back_off)
            self._back_off = min(2 * self._back_off, LONGEST_BACK_OFF)
        hint = "; the service may want --contact" if response.status_code == httpx.codes.FORBIDDEN else ""
        raise FetchError(f"HTTP {response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}{hint}")

    def _retry_after(self, response: httpx.Response) -> float:
        text = response.headers.get("Retry-After", "0")
        try:
            seconds = float(text) if text.isdigit() else parsedate_to_datetime(text).timestamp() - self._clock.now()
        except ValueError:
            return 0.0
        return min(seconds, LONGEST_RETRY_AFTER)

    def _download(self, response: httpx.Response) -> bytes:
        body, deadline = bytearray(), self._clock.now() + LONGEST_DOWNLOAD
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > LARGEST_REPLY or self._clock.now() > deadline:
                raise FetchError("the reply is too large or too slow")
        return bytes(body)


def _web_address(text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host:
            return url
    raise UserError(f"a service's address must be like https://host or http://host:port, not {text!r}")


def _conditions(request: httpx.Request, response: httpx.Response) -> dict[str, str]:
    """Make the next request's conditional headers. A 304 need not repeat the validators that still hold."""
    held = request.headers if response.status_code == httpx.codes.NOT_MODIFIED else httpx.Headers()
    validators = {"If-None-Match": "ETag", "If-Modified-Since": "Last-Modified"}
    found = {condition: response.headers.get(name, held.get(condition)) for condition, name in validators.items()}
    return {condition: value for condition, value in found.items() if value and value.isascii()}


def _lifetime(response: httpx.Response) -> float:
    """Seconds for which the service asks not to be asked again."""
    max_age = re.search(r"\bmax-age=([0-9]+)", response.headers.get("Cache-Control", ""))
    age = re.fullmatch("[0-9]+", response.headers.get("Age", ""))
    return min(float(max_age[1]) - (float(age[0]) if age else 0), LONGEST_CACHING) if max_age else 0.0
