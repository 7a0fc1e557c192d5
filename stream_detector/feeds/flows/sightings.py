"""Turns the flagged flows of a batch into what alerts are made of, whichever columns their format has."""

from collections.abc import Iterator

import polars as pl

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
# For the fields of a sighting that the flagged flows do not bring.
_DEFAULTS = {
    "attribute": pl.lit(None),
    "port": pl.when(_HAS_PORTS).then("destination_port").cast(pl.Int64),
    "weight": pl.col("source_bytes").fill_null(0),
    "since": pl.col("start"),
    "flows": pl.lit(1),
    **{
        name: pl.col(column).fill_null(0).clip(0, 1e15)
        for name, column in zip(Sighting._fields[-4:], _NUMBERS[1:], strict=True)
    },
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


def sightings(table: pl.DataFrame, ends: pl.Series, flagged: pl.DataFrame) -> Iterator[Sighting]:
    """Describe some flows. `flagged` has their `row`, `name`, `severity`, `reason` and `amount`, and may have more."""
    if flagged.is_empty():
        return iter(())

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

    def filled(name: str) -> pl.Expr:
        if name not in _DEFAULTS:
            return pl.col(name)
        return (pl.coalesce(name, _DEFAULTS[name]) if name in flagged else _DEFAULTS[name]).alias(name)

    return map(
        Sighting._make, zip(*(each.to_list() for each in flows.select(map(filled, Sighting._fields))), strict=True)
    )
