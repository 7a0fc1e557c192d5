"""Sums up the flagged flows that follow each other into one alert, so that a flood costs little for each flow."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_detector.alerts.story import Run, Sighting
from stream_detector.core.arrays import Bools, Ints
from stream_detector.core.columns import indices, is_present, whole_numbers
from stream_detector.feeds.flows.rules import GroupBy, Rule
from stream_detector.feeds.flows.window_sums import distinct_keys, joint_keys

_SHORTEST = 3  # Fewer flows are as quick one by one.
_SUMMED = ("flows", "sent", "received", "sent_packets", "received_packets")


class FlaggedBlock(NamedTuple):
    """The flagged flows between two readings of the clock."""

    runs: list[Run]
    others: list[int]


class FlaggedFlows(dict[int, Sighting]):
    """A table of sightings by index. Most flows of a run are never looked at, so each is fetched when it is."""

    def __init__(self, table: pl.DataFrame) -> None:
        self._table = table

    def __missing__(self, index: int) -> Sighting:
        return Sighting._make(self._table.row(index))

    def blocks(self, ends: list[int], rule_of: Callable[[str], Rule]) -> list[FlaggedBlock]:
        """Sort the flows into the blocks that end before these rows, and one more."""
        table, blocks = self._table, [FlaggedBlock([], []) for _ in range(len(ends) + 1)]
        if table.is_empty():
            return blocks
        block_of = np.searchsorted(ends, table["row"].to_numpy(), side="right")
        members, sizes = _runs_in(table, joint_keys(_keys(table, rule_of), block_of))
        if len(sizes):
            for block, run in zip(block_of[members[sizes.cumsum() - 1]], self._sum_up(members, sizes), strict=True):
                blocks[block].runs.append(run)
        others = np.delete(np.arange(len(table)), members)
        self._fetch(others)
        for block, index in zip(block_of[others].tolist(), others.tolist(), strict=True):
            blocks[block].others.append(index)
        return blocks

    def _fetch(self, some: Ints) -> None:
        at = indices(some)
        rows = zip(*(column[at].to_list() for column in self._table), strict=True)
        self.update(zip(some.tolist(), map(Sighting._make, rows), strict=True))

    def _sum_up(self, members: Ints, sizes: Ints) -> list[Run]:
        table, starts = self._table, sizes.cumsum() - sizes
        spans = list(map(slice, starts.tolist(), (starts + sizes).tolist()))

        def reduced(name: str, function: np.ufunc) -> list[float]:
            return list(function.reduceat(table[name].to_numpy()[members], starts).tolist())

        def times(name: str, function: np.ufunc) -> list[int | None]:
            found = function.reduceat(whole_numbers(table[name])[members], starts)
            return list(np.where(is_present(table[name])[members[starts]], found, None).tolist())  # type: ignore[call-overload]

        def greatest(name: str, function: np.ufunc, otherwise: int) -> Ints:
            values = table[name].to_numpy()[members]
            is_greatest = values == np.maximum.reduceat(values, starts).repeat(sizes)
            return np.asarray(function.reduceat(np.where(is_greatest, members, otherwise), starts))

        telling, worst = greatest("amount", np.maximum, -1), greatest("weight", np.minimum, len(table))
        self._fetch(telling)
        columns = (
            map(members.tolist().__getitem__, spans),
            map(self.__getitem__, telling.tolist()),
            worst.tolist(),
            *(reduced(name, np.maximum) for name in ("weight", "row")),
            times("since", np.minimum),
            times("end", np.maximum),
            times("since", np.maximum),
            times("end", np.minimum),
            *(reduced(name, np.add) for name in _SUMMED),
            *(
                map(table[name][indices(members)].to_list().__getitem__, spans)
                for name in ("source", "destination", "port")
            ),
        )
        return list(map(Run._make, zip(*columns, strict=True)))


def _keys(table: pl.DataFrame, rule_of: Callable[[str], Rule]) -> Ints:
    """Hash each flow's own `GroupKey`. These hashes are not stored, so polars' will do."""
    keys, of_rule = table["name"].hash().to_numpy().view(np.int64), dict[GroupBy, Bools]()
    for row in distinct_keys(keys)[0].tolist():
        group_by = rule_of(table["name"][row]).group_by
        of_rule[group_by] = of_rule.get(group_by, False) | (keys == keys[row])
    for field in ("source", "destination", "attribute"):
        if chosen := [flows for group_by, flows in of_rule.items() if field in group_by.value]:
            keys = joint_keys(keys, table[field].hash().to_numpy().view(np.int64) * np.logical_or.reduce(chosen))
    return keys


def _runs_in(table: pl.DataFrame, keys: Ints) -> tuple[Ints, Ints]:
    """Give the indices of the flows that are in runs, run by run, and the size of each run."""
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    sizes = np.diff(starts, append=len(order))
    is_timed = is_present(table["since"]) & is_present(table["end"])
    sorts = (2 * table["severity"].to_numpy() + is_timed)[order]
    is_run = (sizes >= _SHORTEST) & (np.minimum.reduceat(sorts, starts) == np.maximum.reduceat(sorts, starts))
    # With no destination, a flow's own key may be that of a crowd, which flows of other keys join in between.
    is_run &= not (is_present(table["source"]) & ~is_present(table["destination"])).any()
    return order[is_run.repeat(sizes)], sizes[is_run]
