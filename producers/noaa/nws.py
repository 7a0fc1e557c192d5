"""The National Weather Service's API: a few days of each station's observations, in pages, newest first."""

import logging
from collections.abc import Iterator
from datetime import UTC, datetime

import httpx
import msgspec

from producers.noaa.client import FetchError
from producers.noaa.poller import Poller, Reply, parse, table_of
from stream_detector.formats.noaa.nws import Nws

_PAGE_SIZE = 500
_MOST_PAGES = 50
_TRIES_FOR_WHOLE_HISTORY = 3

_log = logging.getLogger(__name__)


class _Pagination(msgspec.Struct):
    next: str | None = None


class _Page(msgspec.Struct):
    pagination: _Pagination | None = None


class NwsPoller(Poller):
    name = "nws"

    def _replies(self) -> Iterator[Reply | None]:
        for station in self._stations:
            yield self._attempt(station, self._observations)

    def _observations(self, station: str) -> Reply:
        path, query = f"/stations/{station}/observations", {"limit": str(_PAGE_SIZE)}
        if (horizon := self._position.horizon(station)) is not None:
            query["start"] = f"{datetime.fromtimestamp(horizon, UTC):%Y-%m-%dT%H:%M:%SZ}"
        with self._client.get(path, query, cache_key=station) as body:
            reply = parse(Nws, body, f"nws:{station}")
            try:
                for page in self._later_pages(path, query, body, reply):
                    reply += page
            except FetchError as error:
                # Once the newest page is sent, the older ones are too late. But they must not hold it up for ever.
                if self._failures(station) + 1 < _TRIES_FOR_WHOLE_HISTORY:
                    raise
                _log.warning("nws:%s: %s; going on without the older pages", station, error)
        return reply

    def _later_pages(self, path: str, query: dict[str, str], body: bytes, page: Reply) -> Iterator[Reply]:
        """Only a link's query is used, so paging cannot lead to another host."""
        followed = set()
        while table_of(page) is not None and (cursor := _next_query(body)) and cursor not in followed:
            followed.add(cursor)
            if len(followed) > _MOST_PAGES:
                return
            with self._client.get(path, query | dict(cursor)) as body:
                page = parse(Nws, body, f"nws:{path}")
            yield page


def _next_query(body: bytes) -> httpx.QueryParams | None:
    try:
        pagination = msgspec.json.decode(body, type=_Page).pagination
        return httpx.URL(pagination.next).params if pagination and pagination.next else None
    except (msgspec.DecodeError, httpx.InvalidURL) as error:
        raise FetchError(f"unreadable link to the next page: {error}") from error
