"""How each stage stands, as Kafka itself sees it. This needs no worker to be running."""

import contextlib
from collections.abc import Iterable
from typing import Any, NamedTuple

from kafka.admin import OffsetSpec

from stream_detector.bus.agreement import agreed_layout, read_agreement
from stream_detector.bus.client import KafkaError, explained, open_admin
from stream_detector.bus.hanging import Hanging, find_hanging
from stream_detector.bus.layout import SETTINGS, Layout
from stream_detector.bus.topics import partition_count
from stream_detector.core.errors import UserError
from stream_detector.core.stage import StageSpec
from stream_detector.settings.cluster import ClusterSettings


class Standing(NamedTuple):
    workers: int
    lag: int  # Offsets on all its lanes.
    has_run: bool
    consumed: int = 0  # Offsets on all its lanes.


def read_hanging(cluster: ClusterSettings) -> list[Hanging]:
    with explained(cluster), open_admin(cluster) as admin, contextlib.suppress(KafkaError):
        return find_hanging(admin, cluster)
    return []


def read_standings(cluster: ClusterSettings, specs: Iterable[StageSpec]) -> dict[str, Standing]:
    with explained(cluster), open_admin(cluster) as admin:
        agreed = partition_count(admin, Layout(cluster).name(SETTINGS)) and read_agreement(cluster)
        if not agreed:
            raise UserError(f"there is no pipeline named {cluster.pipeline} at {cluster.servers}")
        layout, standings = agreed_layout(cluster, agreed), {}
        for spec in specs:
            group = layout.name(spec.name)
            inputs = [at.native for task in layout.tasks(spec) for at in layout.inputs(spec, task).values()]
            standings[spec.name] = _standing(admin, group, inputs)
        return standings


def read_group_standings(cluster: ClusterSettings, stages: Iterable[str]) -> dict[str, Standing]:
    """Read them without loading the stages' code. The lag leaves out lanes of which nothing was ever consumed."""
    with explained(cluster), open_admin(cluster) as admin:
        return {stage: _standing(admin, Layout(cluster).name(stage), []) for stage in stages}


def _standing(admin: Any, group: str, inputs: list[Any]) -> Standing:
    committed = admin.list_group_offsets(group)[group]
    inputs += committed.keys() - inputs  # A topic given with --input-topic.
    inputs = [at for at in inputs if at in committed or partition_count(admin, at.topic)]
    starts, ends = (
        admin.list_partition_offsets(dict.fromkeys(inputs, end)) for end in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
    )
    done = {at: max(starts[at].offset, committed[at].offset if at in committed else 0) for at in inputs}
    lag = sum(max(ends[at].offset - done[at], 0) for at in inputs)
    return Standing(len(admin.describe_groups([group])[group]["members"]), lag, bool(committed), sum(done.values()))
