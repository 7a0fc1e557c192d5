"""What sources hand to a pipeline: batches of records, clock ticks and mutes."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

ENTITY = "entity"
TIME = "time"
TIME_TYPE = pl.Datetime("us", "UTC")
INPUT_SUFFIX = "_input"  # Added to an input column that is named like one of ours.
LATITUDE, LONGITUDE, ELEVATION = POSITION = ("latitude", "longitude", "elevation")  # Float64: degrees, and metres.
QUALITY_SUFFIX = "_quality"  # After an attribute's name, for the flag that its provider gave each value.
WORDS_SUFFIX = " "  # Marks the words that some messages have where others of the batch have numbers. See `own_name`.
_MOST_JOINED = 2**17  # Records.


class Attribute(Struct, frozen=True, omit_defaults=True):
    """A column that is scored: Float64, or String for a flow's text fields."""

    name: str
    unit: str = ""
    limits: tuple[float, float] | None = None  # Physically possible values, where the format tells.
    circular: bool = False  # Degrees that wrap at 360.


class Records(Struct, frozen=True, tag="records"):
    """Consecutive records of one feed.

    The table starts with `entity` (String) and `time` (TIME_TYPE) where the source has them. Columns that are not
    attributes are carried to the output unscored. A missing value is null, never NaN or infinite. A later batch may
    have other columns.
    """

    feed: str  # The kind's name in `feeds.registry`.
    table: pl.DataFrame
    attributes: tuple[Attribute, ...]
    class_column: str | None = None  # Where a labelled flow format keeps its class,
    benign_class: str | None = None  # and how it spells harmless traffic.
    live: bool = False  # Whether more is expected: from a client, a followed log or a polled service, but not a file.

    def __len__(self) -> int:
        return self.table.height

    def numeric_attributes(self) -> list[str]:
        schema = self.table.schema  # It is built anew at each use.
        return [attribute.name for attribute in self.attributes if schema[attribute.name] != pl.String]

    def count_empty(self) -> int:
        """Count the records that have no value to score."""
        filled = np.zeros(len(self), np.bool_)
        for attribute in self.attributes:
            if not (column := self.table[attribute.name]).has_nulls():
                return 0
            filled |= column.is_not_null().to_numpy()
        return len(self) - int(filled.sum())


class Tick(Struct, frozen=True, tag="tick"):
    """The pipeline's clock, which only ingest sets. All that had reached Kafka by this time comes before it."""

    time: datetime


class Pause(Struct, frozen=True, tag="pause"):
    """Says that a source has nothing more for now, so that what waits for later records is sent."""


class Mute(Struct, frozen=True, tag="mute"):
    """Silences the alerts that match every given field. Learning and labels go on."""

    until: datetime
    entity: str | None = None
    attribute: str | None = None
    network: str | None = None  # A range of sources.
    attack_class: str | None = None  # Or a behaviour.
    destination: str | None = None  # An address or a range.
    port: int | None = None
    service: str | None = None
    start: datetime | None = None
    weekly: bool = False  # Whether the time from the start to the end comes again each week.


class Carried(Struct, frozen=True):
    """The kind of feed that a shard has settled on."""

    feed: str


class Reject(Struct, frozen=True):
    """A line or message that could not be read."""

    place: str
    cause: str
    raw: bytes


class StageNote(Struct, frozen=True):
    """Something that a stage tells its operator, though no record was rejected. Each subject is told once."""

    subject: str
    text: str


def own_name(column: str) -> str:
    """Give the name that a column had in its messages. No input's name ends in a space, since all are stripped."""
    return column.removesuffix(WORDS_SUFFIX)


def joined(frames: Sequence[Records | Tick | Mute]) -> Records | None:
    """Join batches of one kind, since much of a stage's work is for each batch, whatever its size."""
    batches = [frame for frame in frames if isinstance(frame, Records)]
    kinds = {(b.feed, b.attributes, b.class_column, b.benign_class, b.live, *b.table.schema.items()) for b in batches}
    if len(batches) < len(frames) or len(kinds) > 1 or sum(map(len, batches)) > _MOST_JOINED:
        return None
    return replace(batches[0], table=pl.concat([batch.table for batch in batches], rechunk=True))
