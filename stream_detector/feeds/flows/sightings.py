"""Turns the flagged flows of a batch into what alerts are made of, whichever columns their format has."""

import functools
import math

import polars as pl

from stream_detector.alerts.mutes import Mutes, Subject
from stream_detector.alerts.story import Sighting
from stream_detector.core.records import ENTITY, TIME
from stream_detector.feeds.flows.record import DIRECTION

_LONGEST = 30 * 86_400e6  # Microseconds. A longer duration is a wrong one.
_LATEST = 253_370_764_800 * 10**6  # The year 9999.
_TEXTS = {"source": ENTITY, **{name: name for name in ("destination", "service", "protocol", "flow_id", DIRECTION)}}
_NUMBERS = ("destination_port", "source_bytes", "destination_bytes", "source_packets", "destination_packets")
_HAS_PORTS = ~pl.col("protocol").str.ends_with("icmp").fill_null(False) & pl.col("destination_port").is_between(
    0, 65_535
)
_SIZES = Sighting._fields[-4:]
_LARGEST = 2.0**45  # Sizes are whole and no greater, so that the total of a run is exact.
# For the fields of a sighting that the flagged flows do not bring.
_DEFAULTS = {
    "attribute": pl.lit(None, pl.String),
    "port": pl.when(_HAS_PORTS).then("destination_port").cast(pl.Int64),
    "weight": pl.col("source_bytes").fill_null(0),
    "since": pl.col("start"),
    "flows": pl.lit(1, pl.Int64),
    **{name: pl.col(column).fill_null(0) for name, column in zip(_SIZES, _NUMBERS[1:], strict=True)},
}


def flow_ends(table: pl.DataFrame) -> pl.Series:
    """Give the time of each flow's last packet, in microseconds. That is about when the probe logged it."""
    if TIME not in table:
        return pl.Series("end", dtype=pl.Int64).clear(len(table))
    ends = table[TIME].to_physical()
    if "duration" in table:
        seconds = table["duration"].cast(pl.Float64, strict=False).fill_null(0).to_numpy()
        ends += pl.Series((seconds.clip(0, _LONGEST / 1e6) * 1e6).astype("int64"))
    return ends.alias("end") if (ends < _LATEST).all() else ends.clip(upper_bound=_LATEST).alias("end")


def sightings(table: pl.DataFrame, ends: pl.Series, flagged: pl.DataFrame) -> pl.DataFrame:
    """Give a table with the fields of `Sighting`.

    `flagged` has some flows' `row`, `name`, `severity`, `reason` and `amount`, and may have more.
    """
    if flagged.is_empty():
        return flagged

    def column(name: str, kind: type[pl.DataType], alias: str) -> pl.Series:
        if name not in table:
            return pl.Series(alias, dtype=kind).clear(len(flagged))
        return table[name].gather(flagged["row"]).cast(kind, strict=False).alias(alias)

    flows = flagged.hstack(
        [
            *(column(name, pl.String, alias) for alias, name in _TEXTS.items()),
            *(column(name, pl.Float64, name) for name in _NUMBERS),
            column(TIME, pl.Int64, "start"),
            ends.gather(flagged["row"]),
        ]
    )
    return flows.select(_filled(name, name in flagged) for name in Sighting._fields)


def unmuted(flows: pl.DataFrame, mutes: Mutes) -> pl.DataFrame:
    """Drop the sightings that a mute covers."""
    if not mutes or flows.is_empty():
        return flows
    concerned = functools.cache(lambda names: mutes.concern(Subject._make(names)))
    subjects = flows["source", "attribute", "name", "destination", "port", "service"].iter_rows()
    muted = [
        concerned(names) and mutes.cover(Subject._make(names), math.nan if start is None else start)
        for names, start in zip(subjects, flows["start"].to_list(), strict=True)
    ]
    return flows.filter(~pl.Series(muted))


@functools.cache
def _filled(name: str, is_given: bool) -> pl.Expr:
    if name not in _DEFAULTS:
        return pl.col(name)
    value = pl.coalesce(name, _DEFAULTS[name]) if is_given else _DEFAULTS[name]
    return (value.clip(0, _LARGEST).round() if name in _SIZES else value).alias(name)
