"""A worker's membership of its stage's consumer group, which assigns the tasks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from kafka import ConsumerRebalanceListener
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment
from kafka.structs import MemberState

from stream_detector.bus import patches
from stream_detector.bus.client import WAIT_SECONDS, Fetched, Partition, open_consumer
from stream_detector.bus.layout import Layout
from stream_detector.core.stage import Lane, StageSpec, Task

_WAIT_MS = WAIT_SECONDS * 1000
_LONG_FETCH_MS, _SHORT_FETCH_MS = 2000, 50
_JOINING_MS = 250


class Member:
    """The few things that a worker asks of its consumer."""

    def __init__(self, consumer: Any, layout: Layout, spec: StageSpec) -> None:
        self._consumer, self._layout, self._spec = consumer, layout, spec
        self._listener = _Listener(consumer)
        self._paused: set[Partition] = set()
        self.identity: Any = None  # To commit with; None while outside the group.
        lanes = layout.inputs(spec, Task()) | layout.watched(spec)
        consumer.subscribe(sorted({partition.topic for partition in lanes.values()}), listener=self._listener)

    def poll(self, seconds: float) -> dict[Partition, list[Fetched]]:
        # A join that ends between two polls is thrown away, so the caller must come straight back while joining.
        fetched = self._consumer.poll(seconds * 1000 if self.identity else _JOINING_MS)
        # A fetch that waits on quiet lanes holds up any that it left out, as paused or not yet drained.
        fetch_ms = _SHORT_FETCH_MS if fetched or self._paused else _LONG_FETCH_MS
        patches.set_fetch_wait(self._consumer, fetch_ms)
        # An evicted member's blank identity would pass the broker's fence, so commits use this copy.
        identity = self._consumer.group_metadata()
        stable = identity.state == MemberState.STABLE and identity.generation_id >= 0 and not self._listener.revoked
        self.identity = identity if stable else None
        # A member whose name another has taken stops its heartbeat, and would then spin outside its group for ever.
        if not stable or not patches.has_heartbeat(self._consumer):
            # If new metadata caused the rejoin and it outlasts a poll, the client forgets it and stays silent for ever.
            patches.request_rejoin(self._consumer)
        return {Partition(*native): messages for native, messages in fetched.items()}

    @property
    def is_fetching(self) -> bool:
        """Whether a fetch is under way, as it is after a poll that gave what had been fetched before."""
        return patches.is_fetching(self._consumer)

    @property
    def must_rejoin(self) -> bool:
        """Whether the next poll will take part in a rebalance."""
        return patches.needs_rejoin(self._consumer)

    def fetch_ahead(self) -> None:
        patches.fetch_ahead(self._consumer)

    def new_share(self) -> list[Task] | None:
        """Give this member's tasks, once after each rebalance. Their partitions are paused, and need a `seek`."""
        if not self._listener.assigned:
            return None
        self._listener.assigned = False
        self._paused = {Partition(*native) for native in self._consumer.assignment()}
        tasks = self._layout.tasks(self._spec)
        return [task for task in tasks if self._paused >= set(self._layout.inputs(self._spec, task).values())]

    def committed(self, lanes: Mapping[Lane, Partition]) -> dict[Lane, Any]:
        """Read the group's offsets, once any transaction that is about to move them has ended."""
        return {lane: self._consumer.committed(at.native, True, _WAIT_MS) for lane, at in lanes.items()}

    def held(self, lanes: Mapping[Lane, Partition]) -> dict[Lane, range]:
        natives = [partition.native for partition in lanes.values()]
        starts, ends = self._consumer.beginning_offsets(natives), self._consumer.end_offsets(natives)
        return {lane: range(starts[at.native], ends[at.native]) for lane, at in lanes.items()}

    def topic_ids(self, lanes: Mapping[Lane, Partition]) -> list[str]:
        """Give the id of each lane's topic. One that is deleted and made again has a new id."""
        return [patches.topic_id(self._consumer, partition.topic) for partition in lanes.values()]

    def partition_count(self, topic: str) -> int:
        return len(self._consumer.partitions_for_topic(topic))

    def seek(self, partition: Partition, offset: int) -> None:
        self._consumer.seek(partition.native, offset)

    def position(self, partition: Partition) -> int:
        """Give the next offset to fetch, which is past any markers and aborted messages. Zero if not known."""
        return int(self._consumer.position(partition.native, timeout_ms=0) or 0)

    def end(self, partition: Partition) -> int:
        return int(self._consumer.highwater(partition.native) or 0)

    def pause_only(self, partitions: set[Partition]) -> None:
        self._consumer.pause(*(partition.native for partition in partitions - self._paused))
        self._consumer.resume(*(partition.native for partition in self._paused - partitions))
        self._paused = partitions


@contextmanager
def join(layout: Layout, spec: StageSpec, name: str | None, session_seconds: float) -> Iterator[Member]:
    """Join a stage's group. A named worker replaces its predecessor at once; others wait for it to time out."""
    with open_consumer(
        layout.cluster,
        group_id=layout.name(spec.name),
        group_instance_id=name,
        partition_assignment_strategy=[_Assignor(layout, spec)],
        session_timeout_ms=round(session_seconds * 1000),
        heartbeat_interval_ms=round(min(session_seconds / 3, 3) * 1000),
        max_poll_interval_ms=900_000,  # Training a model takes minutes.
        fetch_max_wait_ms=_LONG_FETCH_MS,
        metadata_max_age_ms=30_000,
    ) as consumer:
        patches.read_at_once(consumer)
        yield Member(consumer, layout, spec)


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    """Notes each rebalance. It runs on the client's own thread, where nothing may block."""

    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self.revoked = True
        self.assigned = False

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.revoked = True

    def on_partitions_lost(self, lost: Any) -> None:
        self.revoked = True

    def on_partitions_assigned(self, assigned: Any) -> None:
        self._consumer.pause(*assigned)
        for partition in assigned:
            self._consumer.seek(partition, 0)  # Or the poll would look for an offset, and fail if there is none.
        self.revoked, self.assigned = False, True


class _Assignor(RangePartitionAssignor):  # type: ignore[misc]
    """Assigns ranges of whole tasks, and the watched lane to all. The client's own can leave members out."""

    name = "stream-detector-tasks"

    def __init__(self, layout: Layout, spec: StageSpec) -> None:
        self._layout, self._spec = layout, spec

    def assign(self, cluster: Any, members: Sequence[Any]) -> dict[str, Any]:
        tasks = self._layout.tasks(self._spec)
        ordered = sorted(members, key=lambda member: (member.group_instance_id or "", member.member_id))
        return {
            member.member_id: self._assignment(
                tasks[len(tasks) * n // len(members) : len(tasks) * (n + 1) // len(members)]
            )
            for n, member in enumerate(ordered)
        }

    def _assignment(self, tasks: list[Task]) -> Any:
        topics: dict[str, set[int]] = {}
        for task in tasks:
            for topic, number in (self._layout.inputs(self._spec, task) | self._layout.watched(self._spec)).values():
                topics.setdefault(topic, set()).add(number)
        return ConsumerProtocolAssignment(self.version, [(t, sorted(numbers)) for t, numbers in topics.items()], b"")
