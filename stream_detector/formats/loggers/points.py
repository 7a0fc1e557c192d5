"""InfluxDB's points, however they are written. The tags name the entity, and an attribute is `measurement.field`."""

from collections.abc import Mapping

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
