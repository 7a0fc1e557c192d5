"""The contract between a stage and whatever drives it: the Kafka runner or the in-process driver."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

import polars as pl
from msgspec import Struct

from stream_detector.core.records import Reject
from stream_detector.core.schemas import Schema


class Topic(StrEnum):
    """A pipeline's topics, by role."""

    RECORDS = "records"
    SUBSETS = "subsets"  # Ingest to the mappers, one lane a group.
    SCORES = "scores"  # The mappers to the reducer, one lane a group.
    CONTEXT = "context"  # Ingest to the reducer: the records themselves.
    FLOWS = "flows"  # Ingest to the classifier.
    READINGS = "readings"  # The reducer to the console: values with their usual ranges.
    LABELS = "labels"
    ALERTS = "alerts"
    REJECTED = "rejected"
    LABELLED = "labelled"
    MODELS = "models"
    ACTIONS = "actions"  # The list of what operators have put in force.
    NOTES = "notes"  # Not on Kafka: these go to the log and to `status`.


class Lane(NamedTuple):
    """An ordered stream of frames within one shard."""

    topic: Topic
    group: int = 0


class Task(NamedTuple):
    """The share of the work that one instance of a stage does."""

    shard: int = 0
    group: int = 0  # Only mappers have more than one.
    epoch: int = 0  # Grows each time that the task's state was lost and a new warm-up began.


class Messages(NamedTuple):
    """Consecutive messages from another client, which are not our frames."""

    values: list[bytes]
    places: Sequence[str]
    keys: Sequence[bytes | None] = ()
    timestamps: Sequence[int] = ()  # In milliseconds of Unix time.
    schemas: Mapping[int, Schema] = {}  # Those that the messages name, by their ids in a schema registry.

    def part(self, start: int, end: int | None) -> "Messages":
        span = slice(start, end)
        return Messages(self.values[span], self.places[span], self.keys[span], self.timestamps[span], self.schemas)


class Labels(NamedTuple):
    """Scored records. On Kafka, each row is one JSON message."""

    table: pl.DataFrame
    judgement: Any = None  # The whole batch's, normal records too, for metrics and the report. It is not sent.


class Alert(Struct, frozen=True):
    """Something that people are told of. Each type in `stream_detector.alerts` is a subclass."""

    id: str  # The same on every message about one incident or attack. It is the key on Kafka.

    def message(self) -> dict[str, Any]:
        """Give the JSON object that is sent."""
        raise NotImplementedError


class Routed(NamedTuple):
    """A frame for another shard than the task's own."""

    frame: Struct
    shard: int | None = None  # None sends it to every shard.


class Output(NamedTuple):
    """A payload bound for a lane of the task's own shard. A struct other than `Reject` and `StageNote` is a frame."""

    lane: Lane
    payload: Struct | Labels | Alert | Reject | Routed


class Remains(NamedTuple):
    """What is left of a task whose state was lost. What cannot be read is None."""

    durable: Any
    state: Any  # Of the last snapshot, which may be older.
    alerts: Iterable[bytes]  # Fetches the messages on the alerts topic, of every shard and stage, oldest first.
    time: datetime  # Now.


class Stage(Protocol):
    """Frames in, frames out. State and output are a pure function of the frames, however they are cut."""

    @property
    def awaits(self) -> Lane:
        """The lane to read next. The others wait, so a join buffers one frame a lane at most."""

    def process(self, frame: Any) -> Iterable[Output]:
        """Take the next frame of the awaited lane. An unusable one raises `UserError` before any state changes."""

    def snapshot(self) -> Any:
        """Give the whole state, as a struct that is valid until the next frame."""

    def restore(self, state: Any) -> None:
        """Continue from a snapshot."""

    def reconfigure(self) -> bool:
        """Change from the settings that were restored to its own, and say whether any differ.

        The runner calls it once the replay is over, so that a replay runs under the settings that it first ran under.
        """
        return False

    def due(self, now: datetime) -> bool:
        """Say whether to call `tick`.

        The Kafka runner asks after each poll, and so about once a second at least. The tick then waits for all the
        input that had reached Kafka by `now`, so a backlog or an open transaction holds the clock back.
        """
        return False

    def tick(self, now: datetime) -> Iterable[Output]:
        """Do scheduled work. No replay repeats it, so the runner takes a snapshot after it if it changes the state."""
        return ()

    def durable(self) -> Struct | None:
        """Give a small frozen value that outlives lost state. It is stored whenever another object is returned."""
        return None

    def salvage(self, remains: Remains) -> Iterable[Output]:
        """Take over what is left of a task whose state was lost. A new stage is asked once, before any frame."""
        return ()


@dataclass(frozen=True)
class StageSpec:
    """All that a driver needs to know of a stage."""

    name: str
    reads: tuple[Topic, ...]
    frame_type: Any  # A tagged struct, or a union of them.
    state_type: Any
    build: Callable[[Task], Stage]
    sharded: bool = True  # Whether it has a task for each shard, or one for the whole pipeline.
    grouped: bool = False  # Whether each shard has a task for each group of attribute subsets.
    durable_type: Any = None  # Of what `Stage.durable` gives, if anything.
    through_rewarm: Callable[[Any], Any] | None = (
        None  # Gives what a warm-up that was asked for keeps of it, if not all.
    )
    tick_changes_state: bool = True  # Whether a tick changes what `Stage.snapshot` gives.
    once: bool = False  # Whether its worker stops when it has caught up, and no scheduled work is due.
    takes_messages: bool = False  # Whether other clients may write to its input.
    watches: Topic | None = None  # A one-partition topic whose every frame goes to every task, whenever it comes.
    check: Callable[[Any], None] = lambda frame: None  # Raises `UserError` for a decoded frame that is unsafe to use.
    join: Callable[[list[Any]], Any] | None = None  # Makes one frame of several that are waiting, or gives None.
    # Looks up, for the runner, the schemas that keys and values name. It gives None while they must be waited for.
    schemas: Callable[[Iterable[bytes | None]], Mapping[int, Schema] | None] | None = None
