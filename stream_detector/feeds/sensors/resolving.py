"""Changes what an entity's series have learned, when an operator has resolved an incident of theirs."""

import math

from stream_detector.alerts.actions import Resolution, Resolve, Symptom
from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import kernel
from stream_detector.feeds.sensors import judging
from stream_detector.feeds.sensors.membership import Tables
from stream_detector.feeds.sensors.store import SensorStore

_JUMPS = {kind.words for kind in (FaultKind.JUMP, FaultKind.SPIKE, FaultKind.OFFSET)}
_LONG_ENOUGH = 1e9  # Readings at a new level, for any series to adopt it.


def learn_from(store: SensorStore, resolve: Resolve) -> None:
    """Have a fixed sensor learned afresh, and a level that is called normal adopted at the next reading."""
    if resolve.undo or resolve.resolution is Resolution.FALSE_ALARM or resolve.entity not in store.entities.names:
        return
    tables, named = store.tables(), {symptom.attribute: symptom for symptom in resolve.symptoms}
    pool, index = tables.pools.series, int(tables.entities["first"][store.entities.names.index(resolve.entity)])
    while index:
        name = store.attributes.names[pool["attribute"][index]] or ""
        if symptom := named.get(name.rstrip("\0")):
            if resolve.resolution is Resolution.NORMAL:
                _adopt(tables, index)
            elif not _has_jumped_back(pool[index], symptom):
                _learn_afresh(tables, index)
        index = int(pool["next"][index])


def _has_jumped_back(series: Row, symptom: Symptom) -> bool:
    """Say whether a jump is over and was never learned. A new warm-up would then only hide its next time."""
    if symptom.kind not in _JUMPS or symptom.usual_low is None or symptom.usual_high is None:
        return False
    return bool(math.isnan(series["former_level"]) and symptom.usual_low <= series["value"] <= symptom.usual_high)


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
