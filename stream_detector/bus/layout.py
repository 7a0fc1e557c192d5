"""Where everything is on Kafka: the names of topics and groups, and the partition of each lane."""

from dataclasses import dataclass

from stream_detector.bus.client import Partition
from stream_detector.core.stage import Lane, StageSpec, Task, Topic
from stream_detector.settings.cluster import ClusterSettings

SNAPSHOTS, SETTINGS = "snapshots", "settings"
POSITIONS = "places"  # Of the sources. Existing pipelines have the topic under this name.
BETWEEN_STAGES = (Topic.SUBSETS, Topic.SCORES, Topic.CONTEXT, Topic.FLOWS, Topic.READINGS)


@dataclass(frozen=True)
class Layout:
    cluster: ClusterSettings
    shards: int = 1
    groups: int = 1
    revision: int = 0  # Of the settings. State from another revision is never restored.

    def name(self, suffix: str) -> str:
        """Give the name of a topic, a stage's consumer group or a transactional id."""
        if suffix == Topic.RECORDS and self.cluster.input_topic:
            return self.cluster.input_topic
        return f"{self.cluster.pipeline}.{suffix}"

    def partition(self, lane: Lane, shard: int = 0) -> Partition:
        if lane.topic is Topic.SUBSETS:  # One topic, so that the mappers share out the groups.
            return Partition(self.name(lane.topic), shard * self.groups + lane.group)
        if lane.topic is Topic.SCORES:  # A topic a group, so that one reducer gets all of a shard.
            return Partition(self.name(f"{lane.topic}-{lane.group}"), shard)
        by_shard = lane.topic is Topic.RECORDS or lane.topic in BETWEEN_STAGES
        return Partition(self.name(lane.topic), shard if by_shard else 0)

    def tasks(self, spec: StageSpec) -> list[Task]:
        shards = self.shards if spec.sharded else 1
        groups = self.groups if spec.grouped else 1
        return [Task(shard, group) for shard in range(shards) for group in range(groups)]

    def inputs(self, spec: StageSpec, task: Task) -> dict[Lane, Partition]:
        """Give the lanes whose offsets the task commits."""
        groups = {Topic.SUBSETS: [task.group], Topic.SCORES: list(range(self.groups))}
        lanes = [Lane(topic, group) for topic in spec.reads for group in groups.get(topic, [0])]
        return {lane: self.partition(lane, task.shard) for lane in lanes}

    def watched(self, spec: StageSpec) -> dict[Lane, Partition]:
        return {Lane(spec.watches): self.partition(Lane(spec.watches))} if spec.watches else {}
