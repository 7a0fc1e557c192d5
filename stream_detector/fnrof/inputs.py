"""What Python programs hand to the detector, as named columns of floats."""

import math
from collections.abc import Hashable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from stream_detector.core.arrays import Floats, as_floats
from stream_detector.fnrof.window import numbered_names


def named_numbers(record: Mapping[Hashable, Any]) -> dict[str, float]:
    return {str(key): _number(key, value) for key, value in record.items()}


def named_columns(table: Any) -> tuple[tuple[str, ...], Floats]:
    """Give the names and values of an array, or of a pandas or polars frame."""
    if hasattr(table, "columns"):
        names, values = tuple(map(str, table.columns)), np.empty((len(table.columns), len(table)))
        if len(set(names)) < len(names):
            raise ValueError(f"two columns are named {max(names, key=names.count)!r}")
        for row, name in zip(values, table.columns, strict=True):
            column = table[name].to_numpy()
            row[:] = column if column.dtype.kind in "biuf" else [_number(name, value) for value in column]
        return names, as_floats(values.T)
    records = as_floats(table)
    if records.ndim != 2:
        raise ValueError(f"expected one row a record and one column a feature, but the shape is {records.shape}")
    return numbered_names(records.shape[1]), records


def _number(name: Hashable, value: Any) -> float:
    if type(value) is float:  # The usual case, and far quicker to tell than any number.
        return value
    if isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64):
        return float(value)
    if value is None or type(value).__name__ == "NAType":  # By its name, so that pandas need not be there.
        return math.nan
    raise TypeError(f"the feature {name!r} holds a {type(value).__name__}, not a number; leave it out or encode it")
