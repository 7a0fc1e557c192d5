"""Where the schemas of Avro and JSON Schema messages are kept."""

from typing import Annotated

from msgspec import Struct

from stream_detector.settings import setting


class RegistrySettings(Struct, frozen=True):
    schema_registry: Annotated[
        str | None, setting("Address of a Confluent-style schema registry, to read Avro.", metavar="URL")
    ] = None
    schema_registry_auth: Annotated[str | None, setting("The registry's USER:PASSWORD.", secret=True)] = None
