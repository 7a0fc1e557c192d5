"""InfluxDB's points, however they are written. The tags name the entity, and an attribute is `measurement.field`."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from stream_detector.core.arrays import Ints
from stream_detector.core.records import ENTITY
from stream_detector.formats.roles import is_among, position_named
from stream_detector.formats.table import Known
from stream_detector.settings.reading import ReadSettings

TIMESTAMP = "timestamp"
KNOWN = Known(decimal=".", is_ordered=False, entity_from="from the tags")


def tag_columns(measurement: str, tags: Mapping[str, object], settings: ReadSettings) -> dict[str, str]:
    """Give the columns that a point's tags make: the entity or those that `--entity` names, and a position."""
    texts = {key: str(value) for key, value in sorted(tags.items()) if value not in (None, "")}
    columns = {key: value for key, value in texts.items() if position_named(key)}
    if settings.entity:
        return columns | {key: value for key, value in texts.items() if is_among(key, settings.entity)}
    if settings.key_as_entity:
        return columns
    return {ENTITY: "/".join(value for key, value in texts.items() if key not in columns) or measurement, **columns}


def tagged(measurements: pl.Series, tags: pl.DataFrame, settings: ReadSettings) -> list[pl.Series]:
    """Give `tag_columns` for a table, working them out once for each series."""
    keys = pl.DataFrame([measurements.alias(" measurement"), *tags])
    _, series = coded(keys.select(pl.concat_str(pl.all().fill_null(""), separator="\0")).to_series())
    firsts, names = keys[np.unique(series, return_index=True)[1]].rows(), tuple(tags.columns)
    named = [_series_columns(names, key, settings) for key in firsts]
    return [column.gather(series) for column in pl.DataFrame(named, infer_schema_length=None)]


@lru_cache(2**14)
def _series_columns(tags: tuple[str, ...], key: tuple[Any, ...], settings: ReadSettings) -> dict[str, str]:
    return tag_columns(key[0] or "series", dict(zip(tags, key[1:], strict=True)), settings)


def coded(values: pl.Series) -> tuple[list[Any], Ints]:
    """Give the distinct values in order, and the index of each value among them."""
    distinct = values.unique(maintain_order=True)
    if len(distinct) == 1:
        return distinct.to_list(), np.zeros(len(values), np.int64)
    return distinct.to_list(), values.replace_strict(distinct, np.arange(len(distinct))).to_numpy()
