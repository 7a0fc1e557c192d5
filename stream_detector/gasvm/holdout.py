"""Chooses the rows that masks and settings are judged on."""

import numpy as np
import polars as pl

from stream_detector.core.arrays import Bools, Floats, Ints

SHARE = 0.25


def positions(classes: Ints, order: pl.DataFrame | None, rng: np.random.Generator) -> Floats:
    """Line up each class's rows by the columns of `order`, or at random, and give each row's position from 0 to 1.

    Flows are lined up by their pair of hosts and then by time. A stretch of the line is then some whole hosts, or a
    stretch of one pair's time, and has few near twins in the rest, as random rows would.
    """
    keys = [rng.random(len(classes))]
    if order is not None:
        keys += [column.rank("dense").fill_null(0).to_numpy() for column in reversed(order.get_columns())]
    ranked = np.lexsort((*keys, classes))
    turns = np.arange(len(classes)) - np.searchsorted(classes[ranked], classes[ranked])
    result = np.empty(len(classes))
    result[ranked] = turns / np.bincount(classes)[classes[ranked]]
    return result


def stretch(positions: Floats, start: float) -> Bools:
    """Choose a quarter of each class as one stretch of its line. From a `start` of 0, that is rounded down."""
    return np.asarray((positions + start) % 1 >= 1 - SHARE)
