"""What is remembered of entities, and which of their outliers become incidents."""

from typing import Annotated

from msgspec import Struct

from stream_detector.settings import setting


class AlertSettings(Struct, frozen=True):
    """Every worker of a pipeline must agree on these, unless they are changeable."""

    max_entities: Annotated[
        int, setting("Entities that a shard remembers. The longest idle gives way to a new one.", ge=1, le=10**8)
    ] = 100_000
    rises_only: Annotated[
        tuple[str, ...],
        setting("Attribute whose drops open no incident. Repeatable.", metavar="ATTRIBUTE", changeable=True),
    ] = ()
    drops_only: Annotated[
        tuple[str, ...],
        setting("Attribute whose rises open no incident. Repeatable.", metavar="ATTRIBUTE", changeable=True),
    ] = ()
    usual_ranges: Annotated[
        bool, setting("Add each attribute's usual range to the results, as two columns.", changeable=True)
    ] = False
