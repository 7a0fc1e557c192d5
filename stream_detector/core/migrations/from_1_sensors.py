"""From format version 1 to 2: what ingest knew of sensors, and what it had found in a batch.

Version 1 kept a series for every entity and attribute, and a finding for every record and attribute.
"""

from typing import Any

import numpy as np

Plain = dict[str, Any]

_NUMBERS = (
    "readings moves tiny_moves time interval value anchor anchor_time anchor_cycle trend quick_mean error recent_error "
    "level level_age spread above below drift away set_aside excursions offset offset_age run usual_run usual_rest "
    "least greatest"
)
_PEERS = 10
_ARRAYS = [("tails", "f8", 2), ("cycle", "f8", 4), ("weights", "f8", 3), ("peers", "f8", _PEERS)]
_SERIES = np.dtype([*((name, "f8") for name in _NUMBERS.split()), *_ARRAYS])
_POOLS = 8
_USUAL_Z = 5.0


def state(stored: Plain) -> Plain:
    """Keep the series that had begun, in a list for each entity. The entities are in order, the longest idle first."""
    _, shape, raw = stored["tracks"]
    names, slots = stored["names"], [slot for _, slot in stored["slots"]]
    grid = np.frombuffer(raw, _SERIES).reshape(shape[:-1])[slots, : len(names)]
    begun = grid["readings"] > 0
    _follow_peers(grid, begun)
    entity, attribute = np.nonzero(begun)
    counts, rows, series = begun.sum(axis=1), np.arange(len(slots) + 1), grid[begun]
    following = np.where(np.diff(entity, append=-1) == 0, np.arange(len(series)) + 2, 0)
    fields = {name: series[name] for name in _SERIES.names or ()} | {"attribute": attribute + 1, "next": following}
    entities = {
        "alive": rows > 0,
        "older": np.roll(rows, 1),
        "newer": np.roll(rows, -1),
        "first": _with_row_0(np.where(counts > 0, counts.cumsum() - counts + 1, 0)),
        "empty": np.full(len(rows), -1),
    }
    used = np.zeros((1, _POOLS), np.int64)
    used[0, 0] = len(series)
    return {
        "usage": _structured(
            rows=used + 1, used=used, entities=np.array([len(slots)]), evicted=np.array([stored["evicted"]])
        ),
        "entity_names": [None, *(name for name, _ in stored["slots"])],
        "entities": _structured(**entities),
        "attribute_names": [None, *names],
        "attributes": _structured(series=_with_row_0(begun.sum(axis=0))),
        "pools": {"series": _structured(**{name: _with_row_0(column) for name, column in fields.items()})},
    }


def findings(stored: Plain, decided: list[Any]) -> Plain:
    z_score, low, high, size, kind = (
        np.frombuffer(stored[name][2]).reshape(stored[name][1])
        for name in ("strangeness", "low", "high", "size", "kind")
    )
    greatest, (columns, records) = np.fmax.reduce(z_score, axis=0, initial=np.nan), z_score.shape
    cells = column, record = np.nonzero(z_score > _USUAL_Z)
    return {
        "names": stored["names"],
        "summaries": _structured(
            z_score=greatest,
            score=np.log1p(greatest) / 4,  # Roughly on today's scale.
            readings=np.isfinite(z_score).sum(axis=0),
            decided=np.frombuffer(decided[2], np.bool_),
        ),
        "faults": _structured(
            record=record,
            column=column,
            kind=np.nan_to_num(kind[cells]),
            z_score=z_score[cells],
            low=low[cells],
            high=high[cells],
            size=size[cells],
        ),
        "ranges": np.stack([low.ravel(), high.ravel()]),
        "records": np.tile(np.arange(records, dtype=np.int32), columns),
        "column_starts": np.arange(columns + 1) * records,
    }


def _follow_peers(grid: Any, begun: Any) -> None:
    """Move the weights of each series' peers from the attributes' places to the places of the entity's own series."""
    for pattern in np.unique(begun, axis=0):
        if pattern.all():
            continue
        entities, kept = np.flatnonzero((begun == pattern).all(axis=1)), np.flatnonzero(pattern)
        for place, column in enumerate(kept):
            peers = kept[place - place % _PEERS :][:_PEERS]
            weights = np.zeros((len(entities), _PEERS))
            weights[:, : len(peers)] = grid["peers"][entities, column][:, peers % _PEERS]
            weights[:, : len(peers)] *= peers // _PEERS == column // _PEERS
            grid["peers"][entities, column] = weights


def _with_row_0(column: Any) -> Any:
    return np.concatenate([np.zeros((1, *column.shape[1:]), column.dtype), column])


def _structured(**columns: Any) -> Any:
    fields = np.dtype([(name, each.dtype, each.shape[1:]) for name, each in columns.items()], align=True)
    rows = np.zeros(len(next(iter(columns.values()))), fields)
    for name, column in columns.items():
        rows[name] = column
    return rows
