"""How input is read."""

import codecs
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import force_setattr

from stream_detector.core.errors import UserError
from stream_detector.settings import setting

_Names = tuple[str, ...]


class ReadSettings(Struct, frozen=True, cache_hash=True):
    """Overrides for what is otherwise recognised from content and column names."""

    format: Annotated[str | None, setting("Input format, if not to be recognised from content.", metavar="NAME")] = None
    feed: Annotated[
        Literal["sensors", "flows", "table"] | None, setting("Kind of feed, if not to be told from the columns.")
    ] = None
    entity: Annotated[_Names, setting("Column that names the sensor or station. Repeatable.", metavar="COLUMN")] = ()
    file_as_entity: Annotated[bool, setting("Name the sensor after its file, unless a column names it.")] = False
    key_as_entity: Annotated[bool, setting("Take a Kafka message's key as its entity.")] = False
    time: Annotated[str | None, setting("Column that holds the time.", metavar="COLUMN")] = None
    timestamp_as_time: Annotated[bool, setting("Take a Kafka message's timestamp as its time.")] = False
    time_format: Annotated[
        str | None, setting("How times are spelt: unix, or a pattern such as %y%m%d.", metavar="PATTERN")
    ] = None
    time_zone: Annotated[
        str | None, setting("Zone of the times that name none, such as Europe/Berlin.  [default: UTC]", metavar="ZONE")
    ] = None
    metric: Annotated[
        str | None, setting("Column of a long table that says what each row measures.", metavar="COLUMN")
    ] = None
    value: Annotated[str | None, setting("Column of a long table that holds the readings.", metavar="COLUMN")] = None
    ignore: Annotated[_Names, setting("Column to carry but not score. Repeatable.", metavar="COLUMN")] = ()
    score_columns: Annotated[
        _Names, setting("Column to score, whatever its name. Repeatable.", flag="--score", metavar="COLUMN")
    ] = ()
    missing_values: Annotated[
        _Names, setting("Number or word that stands for no reading. Repeatable.", flag="--missing-value")
    ] = ()
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, setting("How to read a date such as 01/02/2024.", metavar="dmy|mdy")
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None, setting("How to read a number such as 1,234.", metavar="point|comma")
    ] = None
    encoding: Annotated[str | None, setting("Text encoding, if not to be recognised from content.", metavar="NAME")] = (
        None
    )

    def __post_init__(self) -> None:
        given: object = self.entity
        if not isinstance(given, tuple):
            force_setattr(self, "entity", (given,) if given else ())
        if self.time_format and self.time_format != "unix" and "%" not in self.time_format:
            raise UserError(f"--time-format is unix, or a pattern such as %y%m%d, but not {self.time_format}")
        try:
            ZoneInfo(self.time_zone or "UTC")
        except (KeyError, ValueError, OSError):
            raise UserError(f"no time zone is named {self.time_zone}; give one such as Europe/Berlin") from None
        try:
            codecs.encode("", self.encoding or "utf-8").decode(self.encoding or "utf-8")
        except (LookupError, TypeError, AttributeError):
            raise UserError(f"no text encoding is named {self.encoding}; give one such as cp1250") from None
