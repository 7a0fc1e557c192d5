"""Turns the flagged flows of a batch into what alerts are made of, whichever columns their format has."""

import functools
import math

import numpy as np
import polars as pl

from stream_detector.alerts.mutes import Mutes, Subject
from stream_detector.alerts.story import Sighting
from stream_detector.core.arrays import Floats
from stream_detector.core.columns import indices, nulls, numbers, whole_numbers
from stream_detector.core.records import ENTITY, TIME
from stream_detector.feeds.flows.keys import IS_ICMP
from stream_detector.feeds.flows.record import DIRECTION

_LONGEST = 30 * 86_400e6  # Microseconds. A longer duration is a wrong one.
_LATEST = 253_370_764_800 * 10**6  # The year 9999.
_TEXTS = {"source": ENTITY, **{name: name for name in ("destination", "service", "protocol", "flow_id", DIRECTION)}}
_SIZES = {
    "sent": "source_bytes",
    "received": "destination_bytes",
    "sent_packets": "source_packets",
    "received_packets": "destination_packets",
}
_LARGEST = 2.0**45  # Sizes are whole and no greater, so that the total of a run is exact.
_HAS_PORTS = ~IS_ICMP.fill_null(False) & pl.col("port").is_between(0, 65_535)
_PORT = pl.when(_HAS_PORTS).then("port").cast(pl.Int64)


def flow_ends(table: pl.DataFrame) -> pl.Series:
    """Give the time of each flow's last packet, in microseconds. That is about when the probe logged it."""
    if TIME not in table:
        return nulls(len(table), pl.Int64)
    starts = table[TIME].to_physical()
    seconds = np.fmax(numbers(table["duration"]), 0) if "duration" in table else np.zeros(len(table))
    lengths = (np.minimum(seconds, _LONGEST / 1e6) * 1e6).astype(np.int64)
    return starts + pl.Series(np.minimum(lengths, _LATEST - whole_numbers(starts)))


def sightings(table: pl.DataFrame, ends: pl.Series, flagged: pl.DataFrame) -> pl.DataFrame:
    """Give a table with the fields of `Sighting`.

    `flagged` has some flows' `row`, `name`, `severity`, `reason` and `amount`, and may have more.
    """
    if flagged.is_empty():
        return flagged
    rows = indices(flagged["row"].to_numpy())

    def column(name: str, kind: type[pl.DataType]) -> pl.Series:
        return table[name][rows].cast(kind, strict=False) if name in table else nulls(len(rows), kind)

    def given(name: str, default: Floats) -> Floats:
        return np.where(np.isnan(own := numbers(flagged[name])), default, own) if name in flagged else default

    flows = (
        {"attribute": nulls(len(rows))}
        | flagged.to_dict()
        | {name: column(own, pl.String) for name, own in _TEXTS.items()}
    )
    flows |= {name: column(name, pl.Float64) for name in _SIZES.values()}
    ports = pl.DataFrame({"protocol": flows["protocol"], "port": column("destination_port", pl.Float64)})
    flows |= {"port": ports.select(_PORT).to_series(), "start": column(TIME, pl.Int64), "end": ends[rows]}
    flows["since"] = flagged["since"].fill_null(flows["start"]) if "since" in flagged else flows["start"]
    sizes = {name: np.fmax(numbers(flows[own]), 0) for name, own in _SIZES.items()}
    amounts = {name: given(name, size).clip(0, _LARGEST).round() for name, size in sizes.items()}
    amounts |= {"weight": given("weight", sizes["sent"]), "flows": given("flows", np.ones(len(rows))).astype(np.int64)}
    return pl.DataFrame({name: amounts[name] if name in amounts else flows[name] for name in Sighting._fields})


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
