"""The Aviation Weather Center: 15 days of named airports' reports, and a file of every airport's latest."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime

from producers.noaa.poller import ALL, Poller, Reply, parse, table_of
from producers.noaa.position import REISSUE_SECONDS
from stream_detector.core.records import TIME
from stream_detector.formats.noaa.metar import MetarCsv, MetarJson

_HISTORY_SECONDS = 15 * 86_400
_LARGEST_REPLY = 400  # Reports. The service drops the rest without a word.
_GROUP_SIZE = 20


class MetarPoller(Poller):
    name = "metar"

    def _replies(self) -> Iterator[Reply | None]:
        if ALL in self._stations:
            yield self._attempt("all", self._latest)
            return
        recent = self._clock.now() - 2 * REISSUE_SECONDS
        current = [station for station in self._stations if self._since(station) > recent]
        alone = [station for station in self._stations if station not in current]
        for start in range(0, len(current), _GROUP_SIZE):
            group = current[start : start + _GROUP_SIZE]
            reply = self._attempt(",".join(group), self._reports)
            if reply is None and len(group) > 1:
                alone += group  # One station may be to blame.
            yield reply
        for station in alone:
            yield self._attempt(station, self._reports)

    def _since(self, station: str) -> float:
        return max(self._position.horizon(station) or 0, self._clock.now() - _HISTORY_SECONDS)

    def _latest(self, subject: str) -> Reply:
        with self._client.get("/data/cache/metars.cache.csv.gz", cache_key=subject) as body:
            return parse(MetarCsv, body, "metars.cache.csv.gz")

    def _reports(self, ids: str) -> Reply:
        since = min(map(self._since, ids.split(",")))
        end = self._clock.now()
        query = {"ids": ids, "format": "json", "hours": _hours(since, end)}
        with self._client.get("/api/data/metar", query, cache_key=ids) as body:
            reply = page = parse(MetarJson, body, f"metar:{ids}")
            while (oldest := _cut_off_at(page)) and since < oldest < end:
                end = oldest
                query |= {"hours": _hours(since, end), "date": f"{datetime.fromtimestamp(end, UTC):%Y-%m-%dT%H:%M:%SZ}"}
                with self._client.get("/api/data/metar", query) as earlier:
                    page = parse(MetarJson, earlier, f"metar:{ids}")
                reply = reply + page
        return reply


def _hours(since: float, end: float) -> str:
    return str(min(math.ceil((end - since) / 3600), _HISTORY_SECONDS // 3600))


def _cut_off_at(page: Reply) -> int | None:
    """The time of a full page's oldest report."""
    table = table_of(page)
    return int(table[TIME].dt.epoch("s")[0]) if table is not None and len(table) >= _LARGEST_REPLY else None
