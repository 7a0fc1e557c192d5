"""The shape of a pipeline. None of these changes a label."""

from typing import Annotated

from msgspec import Meta, Struct

from stream_detector.settings import setting

MOST_GROUPS = 24
_USUAL_GROUPS = 4


class PipelineSettings(Struct, frozen=True):
    """Fixed when the pipeline's topics are created."""

    shards: Annotated[int, setting("Partitions of the input, each with a model of its own.", ge=1, le=4096)] = 1
    groups: Annotated[
        Annotated[int, Meta(ge=1, le=MOST_GROUPS)] | None,
        setting(
            "Groups of attribute subsets: the most mappers a shard uses.  "
            f"[default: the pipeline's; for a new one, what `up` needs or else {_USUAL_GROUPS}]",
            metavar="N",
        ),
    ] = None
    label_normal: Annotated[bool, setting("Also send normal and warming records to the labels topic.")] = False
    no_console: Annotated[bool, setting("Serve no console, and send none the readings for its charts.")] = False

    @property
    def group_count(self) -> int:
        return self.groups or _USUAL_GROUPS
