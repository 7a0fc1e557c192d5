"""Changes what an entity's series have learned, when an operator has resolved an incident of theirs."""

import math

from stream_detector.alerts.actions import Resolution, Resolve
from stream_detector.core.kernels import kernel
from stream_detector.feeds.sensors import judging
from stream_detector.feeds.sensors.membership import Tables
from stream_detector.feeds.sensors.store import SensorStore

_LONG_ENOUGH = 1e9  # Readings at a new level, for any series to adopt it.


def learn_from(store: SensorStore, resolve: Resolve) -> None:
    """Have a fixed sensor learned afresh, and a level that is called normal adopted at the next reading."""
    if resolve.undo or resolve.resolution is Resolution.FALSE_ALARM or resolve.entity not in store.entities.names:
        return
    tables, named = store.tables(), {symptom.attribute for symptom in resolve.symptoms}
    pool, index = tables.pools.series, int(tables.entities["first"][store.entities.names.index(resolve.entity)])
    while index:
        name = store.attributes.names[pool["attribute"][index]] or ""
        if name.rstrip("\0") in named:
            if resolve.resolution is Resolution.FIXED:
                _learn_afresh(tables, index)
            else:
                _adopt(tables, index)
        index = int(pool["next"][index])


def _learn_afresh(tables: Tables, index: int) -> None:
    """Keep only the level from before the fault. A repair may be slow to show, and the return to it is no fault."""
    pool = tables.pools.series
    names = ["level", "spread"] if math.isnan(pool["former_level"][index]) else ["former_level", "former_spread"]
    before = [pool[name][index] for name in names]
    _restart(tables, index)
    pool["former_level"][index], pool["former_spread"][index] = before


def _adopt(tables: Tables, index: int) -> None:
    pool = tables.pools.series
    if pool["away"][index]:
        pool["away"][index] = pool["held"][index] = _LONG_ENOUGH
    if (block := pool["blocks"][index, judging.NEIGHBOURS]) and tables.pools.neighbours["away"][block]:
        tables.pools.neighbours["away"][block] = _LONG_ENOUGH


@kernel
def _restart(tables: Tables, index: int) -> None:
    judging.restart(tables.pools, tables.usage[0], tables.pools.series[index], index)
