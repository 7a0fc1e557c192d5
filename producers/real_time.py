"""The simulators at the pace of the clock, after some history."""

import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

import polars as pl
from msgspec.structs import replace

from producers.simulated_stations import SimulatedStations
from producers.simulated_traffic import EPISODE_SECONDS, simulate_traffic
from stream_detector.core.records import TIME, Records

_HOUR = timedelta(seconds=10)  # What a simulated hour takes, so that faults come and go while one watches.
_PAST_FAULTS, _PAST_EPISODES = 5, 7


def live_stations() -> Iterator[Records]:
    stations = SimulatedStations(fault_rate=0.12)
    # The history ends within a fault, so that there is something to see at once.
    fault = next(each for each in stations.faults(100)[_PAST_FAULTS:] if each.kind == "offset")
    start = datetime.now(UTC).replace(microsecond=0) - ((fault.start - stations.start) / timedelta(hours=1) + 4) * _HOUR
    times = pl.lit(start) + (pl.col(TIME) - stations.start).dt.total_hours() * _HOUR
    return _paced(replace(day, table=day.table.with_columns(times.alias(TIME))) for day in stations.batches())


def live_traffic() -> Iterator[Records]:
    return _paced(simulate_traffic(start=datetime.now(UTC) - timedelta(seconds=_PAST_EPISODES * EPISODE_SECONDS)))


def _paced(batches: Iterable[Records]) -> Iterator[Records]:
    """Hold each record back until its time has come."""
    for batch in batches:
        waiting = batch.table
        while len(waiting):
            due = waiting[TIME] <= datetime.now(UTC)
            if due.any():
                yield replace(batch, table=waiting.filter(due), live=True)
            if len(waiting := waiting.filter(~due)):
                time.sleep(1)
