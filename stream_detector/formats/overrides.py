"""The settings that apply to records of any format, after they are read."""

import polars as pl
from msgspec.structs import replace

from stream_detector.core.errors import UserError
from stream_detector.core.records import Records
from stream_detector.feeds.sensors import SENSORS
from stream_detector.feeds.table import TABLE
from stream_detector.formats.roles import attribute, is_among
from stream_detector.settings.reading import ReadSettings


def overruled(records: Records, settings: ReadSettings) -> Records:
    """Apply `--feed`, `--score` and the numbers of `--missing-value`. A flow's format has fixed all of those."""
    if records.feed not in (SENSORS, TABLE):
        return records
    if settings.feed and settings.feed != records.feed:
        if settings.feed not in (SENSORS, TABLE):
            raise UserError(f"this holds sensors' readings, not {settings.feed}")
        records = replace(records, feed=settings.feed)
    if settings.score_columns:
        scored = {each.name for each in records.attributes}
        numeric = (name for name, kind in records.table.schema.items() if kind == pl.Float64 and name not in scored)
        added = [attribute(name) for name in numeric if is_among(name, settings.score_columns)]
        added = [each for each in added if records.table[each.name].count()]
        records = replace(records, attributes=(*records.attributes, *added))
    if settings.missing_values:
        codes = pl.Series(settings.missing_values).str.replace(",", ".").cast(pl.Float64, strict=False).drop_nulls()
        value = pl.col(pl.Float64)
        records = replace(records, table=records.table.with_columns(pl.when(~value.is_in(codes.to_list())).then(value)))
    return records
