"""The kinds of feed."""

import polars as pl

from stream_detector.core.records import ENTITY, Records


class _Keys:
    def __init__(self, name: str) -> None:
        self._name = name

    def shard_keys(self, records: Records) -> pl.Series | None:
        return records.table[ENTITY].fill_null("") if self._name == "sensors" and ENTITY in records.table else None


def feed_named(name: str) -> _Keys:
    return _Keys(name)
