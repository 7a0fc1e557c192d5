"""Long tables, whose rows each hold one metric's value."""

from collections.abc import Iterator
from functools import reduce

import numpy as np
import polars as pl

from stream_detector.core.records import POSITION, WORDS_SUFFIX, Records
from stream_detector.formats.assembly import METRIC, TEXT_SUFFIX, VALUE, Plan, free_name
from stream_detector.formats.delimited import column_name
from stream_detector.formats.roles import attribute, is_among, position_named
from stream_detector.formats.sparse import Cells, spread
from stream_detector.formats.states import with_states

_OWN = " own "  # Before the name of a column that is set aside.


def widened(records: Records, plan: Plan) -> Iterator[Records]:
    """Give each metric a column, in which only its own rows have values. Then any table gets its states."""
    table = records.table
    if METRIC not in table or table.is_empty():
        yield with_states(records, plan)
        return
    metrics = table[METRIC].unique(maintain_order=True)
    codes = table[METRIC].replace_strict(metrics, np.arange(len(metrics))).to_numpy()
    words = table.get_column(VALUE + WORDS_SUFFIX, default=pl.repeat(None, len(table), dtype=pl.String, eager=True))
    base = table.drop(METRIC, VALUE, VALUE + WORDS_SUFFIX, strict=False)
    names = [_metric_name(given, plan) for given in metrics]
    scored = {
        name: attribute(name, plan.units.get(given))
        for name, given in zip(names, metrics, strict=True)
        if not is_among(given, plan.settings.ignore) and (name not in POSITION or _is_wanted(given, plan))
    }
    names += [name + TEXT_SUFFIX for name in names]
    rows, worded = np.arange(len(table)), words.is_not_null().to_numpy()
    parts = [
        Cells(rows[~worded], codes[~worded], table[VALUE].filter(~worded)),
        Cells(rows[worded], codes[worded] + len(metrics), words.filter(worded)),
    ]
    # Two metrics may come to one name, and a row may have a column of its own under another row's metric.
    distinct = {name: index for index, name in enumerate(dict.fromkeys(names))}
    indexes = np.array([distinct[name] for name in names])
    parts = [part._replace(columns=indexes[part.columns]) for part in parts]
    scored = {each.name: each for each in records.attributes} | scored
    own = [name for name in base.columns if name in distinct]
    for part in spread(base.rename({name: _OWN + name for name in own}), list(distinct), parts):
        part = reduce(_with_own_values, own, part)
        numeric = tuple(scored[c.name] for c in part if c.name in scored and c.dtype == pl.Float64)
        yield with_states(Records(plan.feed, part, numeric), plan)


def _metric_name(given: str, plan: Plan) -> str:
    return free_name((not _is_wanted(given, plan) and position_named(given)) or column_name(given), ())


def _is_wanted(name: str, plan: Plan) -> bool:
    return is_among(name, plan.settings.score_columns)


def _with_own_values(table: pl.DataFrame, name: str) -> pl.DataFrame:
    own = table[_OWN + name]
    if name not in table:
        return table.rename({own.name: name})
    if own.dtype == table[name].dtype:
        return table.with_columns(pl.coalesce(name, own.name)).drop(own.name)
    numbers, words = (own.name, name) if own.dtype == pl.Float64 else (name, own.name)
    return table.drop(name + WORDS_SUFFIX, strict=False).rename({numbers: name, words: name + WORDS_SUFFIX})
