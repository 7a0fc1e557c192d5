"""The shape of a pipeline. None of these changes a label."""

from typing import Annotated

from msgspec import Struct

from stream_detector.settings import setting


class PipelineSettings(Struct, frozen=True):
    """Fixed when the pipeline's topics are created."""

    shards: Annotated[int, setting("Partitions of the input, each with a model of its own.", ge=1, le=4096)] = 1
    groups: Annotated[int, setting("Groups of attribute subsets: the most mappers a shard uses.", ge=1, le=24)] = 4
    label_normal: Annotated[bool, setting("Also send normal and warming records to the labels topic.")] = False
    no_console: Annotated[bool, setting("Serve no console, and send none the readings for its charts.")] = False
