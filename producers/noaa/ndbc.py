"""The National Data Buoy Center: a file of 45 days for each station, and one of every station's latest report."""

from collections.abc import Iterator
from urllib.parse import quote

import polars as pl

from producers.noaa.poller import ALL, Poller, Reply, parse, table_of
from stream_detector.core.records import ENTITY, TIME, Records, Reject
from stream_detector.formats.noaa.ndbc import Ndbc
from stream_detector.formats.noaa.weather import COORDINATES, observations

_LONGEST_STEP = 90 * 60  # Most stations report hourly or more often, so a longer step skips a report.


class NdbcPoller(Poller):
    name = "ndbc"
    _locations = pl.DataFrame(schema={ENTITY: pl.String} | dict.fromkeys(COORDINATES, pl.Float64))

    def _replies(self) -> Iterator[Reply | None]:
        if ALL in self._stations:
            yield from self._all_stations()
            return
        if not set(self._stations) <= set(self._locations[ENTITY]):
            self._attempt("latest_obs", self._latest)
        for station in self._stations:
            yield self._attempt(station, self._history)

    def _all_stations(self) -> Iterator[Reply | None]:
        """Fetch the latest reports. A station that is new, or that has skipped one, gets its history first."""
        reply = self._attempt("latest_obs", self._latest) or []
        yield [item for item in reply if isinstance(item, Reject)]
        if (latest := table_of(reply)) is None:
            return
        times = latest.select(ENTITY, pl.col(TIME).dt.epoch("s")).iter_rows()
        behind = [station for station, time in times if time - (self._position.newest(station) or 0) > _LONGEST_STEP]
        yield [observations(latest.filter(~pl.col(ENTITY).is_in(behind)))]
        for station in behind:
            yield self._attempt(station, self._history)
            yield [observations(latest.filter(pl.col(ENTITY) == station))]

    def _latest(self, subject: str) -> Reply:
        with self._client.get("/data/latest_obs/latest_obs.txt", cache_key=subject) as body:
            reply = parse(Ndbc, body, "latest_obs.txt")
        if (latest := table_of(reply)) is not None:
            known = pl.concat([self._locations, latest.select(ENTITY, *COORDINATES)])
            self._locations = known.unique(ENTITY, keep="last")
        return reply

    def _history(self, station: str) -> Reply:
        name = f"{quote(station, safe='')}.txt"
        with self._client.get(f"/data/realtime2/{name}", cache_key=station) as body:
            return [self._located(station, item) for item in parse(Ndbc, body, name)]

    def _located(self, station: str, item: Records | Reject) -> Records | Reject:
        """Add the station's id and coordinates, which its own file lacks."""
        if isinstance(item, Reject):
            return item
        table = item.table.with_columns(pl.lit(station).alias(ENTITY))
        return observations(table.join(self._locations, ENTITY, "left", maintain_order="left"))
