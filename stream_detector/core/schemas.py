"""The schemas that messages name, in the manner of Confluent's schema registry."""

from typing import NamedTuple

SCHEMA_ID_BYTES = 5  # A zero, and the id.


class Schema(NamedTuple):
    """An entry of a schema registry. It never changes, so a replay finds the same."""

    type: str  # AVRO, JSON or PROTOBUF.
    text: str
    references: tuple["Schema", ...] = ()


def schema_id(payload: bytes | None) -> int | None:
    """Give the id of the schema that a key or value names, if it starts with one."""
    if payload and not payload[0] and len(payload) >= SCHEMA_ID_BYTES:
        return int.from_bytes(payload[1:SCHEMA_ID_BYTES])
    return None
