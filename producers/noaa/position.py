"""What a poller has sent: its position in a live service."""

import zlib

import polars as pl
from msgspec import Struct, field

from stream_detector.core.records import ENTITY, TIME, Reject
from stream_detector.formats.noaa.weather import MEASUREMENTS

REISSUE_SECONDS = 3 * 3600  # How far behind a station's newest observation a late or reissued one is still taken.
_REJECTS_REMEMBERED = 1000


class _Station(Struct, array_like=True):
    newest: int | None = None  # Unix seconds. A time in the future never counts, or it would shut out the true ones.
    sent: dict[int, int] = field(default_factory=dict)  # For each recent time, a bit for each measurement sent.


class PollPosition(Struct):
    """What was sent of each station lately, to tell new values from those that every reply repeats."""

    measurements: list[str] = field(default_factory=list)  # The meaning of each bit.
    stations: dict[str, _Station] = field(default_factory=dict)
    rejects: list[int] = field(default_factory=list)  # Checksums.

    def newest(self, station: str) -> int | None:
        """The time of the station's newest observation, if it has any."""
        return self.stations.get(station, _Station()).newest

    def horizon(self, station: str) -> int | None:
        """The time before which nothing more is taken from the station."""
        newest = self.newest(station)
        return None if newest is None else newest - REISSUE_SECONDS

    def admit(self, table: pl.DataFrame, now: float) -> pl.DataFrame:
        """Note and return what is unsent of a table that runs oldest first. A reissue keeps only its new values."""
        names = [name for name in MEASUREMENTS if name in table]
        self.measurements += [name for name in names if name not in self.measurements]
        bits = {name: 1 << self.measurements.index(name) for name in names}
        filled = pl.sum_horizontal(pl.col(name).is_not_null().cast(pl.Int64) * bit for name, bit in bits.items())
        rows = table.select(ENTITY, pl.col(TIME).dt.epoch("s"), filled).iter_rows()
        unsent = pl.Series([self._note(name, time, mask, now) for name, time, mask in rows], dtype=pl.Int64)
        for station in table[ENTITY].unique():
            self._forget_old(station)
        blanked = table.with_columns(pl.when(unsent & bit != 0).then(name) for name, bit in bits.items())
        return blanked.filter(unsent.is_not_null())

    def admit_reject(self, reject: Reject) -> bool:
        """Whether the bad line is new. It comes back in every reply until the service drops it."""
        checksum = zlib.crc32(reject.raw)
        if checksum in self.rejects:
            return False
        self.rejects = [*self.rejects, checksum][-_REJECTS_REMEMBERED:]
        return True

    def _note(self, name: str, time: int, filled: int, now: float) -> int | None:
        """The measurements to send, or None to send no record."""
        station = self.stations.setdefault(name, _Station())
        if station.newest is not None and time < station.newest - REISSUE_SECONDS:
            return None
        if time <= now and (station.newest is None or time > station.newest):
            station.newest = time
        before = station.sent.get(time)
        station.sent[time] = filled | (before or 0)
        if before is None:
            return filled  # Even with no values, a first report is a record.
        return (filled & ~before) or None

    def _forget_old(self, name: str) -> None:
        station, horizon = self.stations[name], self.horizon(name)
        station.sent = {time: sent for time, sent in station.sent.items() if horizon is None or time >= horizon}
