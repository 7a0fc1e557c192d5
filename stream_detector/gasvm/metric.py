"""Learns how far apart two values of a feature are.

146 and 147 bytes can be different attacks while 5,000 and 9,000 are the same download. A small random forest finds
the thresholds at which the class changes, and each feature's axis is stretched there and shrunk elsewhere.
"""

import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestClassifier

from stream_detector.core.arrays import Floats, Ints
from stream_detector.gasvm.cores import core_count
from stream_detector.gasvm.encoding import Feature, Number, commonest_values, signed_log
from stream_detector.gasvm.sample import draw_rows

_ROWS = 10_000
_TREES = 120
_STEPS = 255  # Positions are rounded to this many, which bounds a curve's knots.


def learn_metric(table: pl.DataFrame, classes: Ints, rng: np.random.Generator) -> tuple[list[Feature], Floats]:
    """Learn each column's encoding, and its weight in the distance."""
    rows, _ = draw_rows(_ROWS, np.bincount(classes)[classes].astype(np.float64) ** -0.75, rng)
    table, classes = table[rows], classes[rows]
    texts = {column.name: commonest_values(column) for column in table if not column.dtype.is_numeric()}
    raw = np.column_stack([texts[c.name].encode(c) if c.name in texts else signed_log(c) for c in table])
    columns, thresholds, gains = _splits(raw, classes, rng)
    gains = np.sqrt(gains)  # This root and the one below leave a say to splits that only a rare class needs.
    features = [
        texts.get(name) or _curve(name, raw[:, index], thresholds[columns == index], gains[columns == index])
        for index, name in enumerate(table.columns)
    ]
    return features, np.bincount(columns, gains, table.width).astype(np.float64) ** 0.3


def _splits(raw: Floats, classes: Ints, rng: np.random.Generator) -> tuple[Ints, Floats, Floats]:
    """Give the column, threshold and fall in impurity of every split in the forest."""
    forest = RandomForestClassifier(
        _TREES, max_features=0.2, n_jobs=core_count(), random_state=int(rng.integers(2**31))
    )
    forest.fit(raw, classes, sample_weight=np.bincount(classes)[classes] ** -0.9)
    splits = []
    for tree in (estimator.tree_ for estimator in forest.estimators_):
        impurity = tree.impurity * tree.weighted_n_node_samples
        gains = impurity - impurity[tree.children_left] - impurity[tree.children_right]
        inner = tree.children_left >= 0
        splits.append((tree.feature[inner], tree.threshold[inner], gains[inner].clip(min=0)))
    columns, thresholds, gains = map(np.concatenate, zip(*splits, strict=True))
    return columns, thresholds, gains


def _curve(name: str, values: Floats, thresholds: Floats, gains: Floats) -> Number:
    knots = np.unique(values)
    passed = np.bincount(np.searchsorted(knots, thresholds).clip(max=len(knots) - 1), gains, len(knots)).cumsum()
    positions = np.round(passed / (passed[-1] or 1) * _STEPS) / _STEPS
    bends = (np.diff(positions, prepend=-1) > 0) | (np.diff(positions, append=2) > 0)
    return Number(name, knots[bends], positions[bends])
