"""The table of results: each record as it was read, and what the detector made of it."""

import numpy as np
import polars as pl

from stream_detector.core.arrays import Floats
from stream_detector.core.columns import indices
from stream_detector.core.records import INPUT_SUFFIX, Records, own_name
from stream_detector.fnrof.approximations import Label, Verdicts

RESULT_COLUMNS = ("row", "shard", "score", "lower", "upper", "label", "cluster", "reason")
_LABELS = pl.Series("label", [label.name.lower() for label in Label])


def label_table(
    first_row: int, records: Records, verdicts: Verdicts, reasons: pl.Series, ranges: dict[str, Floats]
) -> pl.DataFrame:
    """Make the results of a batch. `ranges` has the usual low and high values of some attributes, as two rows."""
    usual = {
        f"{name}_usual_{end}": row
        for name, rows in ranges.items()
        for end, row in zip(("low", "high"), rows, strict=True)
    }
    numbers = {"score": verdicts.score, "lower": verdicts.lower, "upper": verdicts.upper}
    ours = {*RESULT_COLUMNS, *usual}
    return pl.DataFrame(
        [
            pl.Series("row", np.arange(first_row, first_row + len(records))),
            *(column.alias(_own_name(column.name, ours, records)) for column in records.table),
            *(pl.Series(name, values, nan_to_null=True) for name, values in numbers.items()),
            _LABELS[indices(verdicts.label)],
            pl.Series("cluster", verdicts.cluster).set(pl.Series(verdicts.cluster < 0), None),
            reasons.alias("reason"),
            *(pl.Series(name, values, nan_to_null=True) for name, values in usual.items()),
        ]
    )


def _own_name(name: str, ours: set[str], records: Records) -> str:
    own = given = own_name(name)
    while own in ours or (own != given and own in records.table):
        own += INPUT_SUFFIX
    return own + name[len(given) :]
