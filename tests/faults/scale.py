"""The same results from any number of workers: `python -m tests.faults.scale`."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

import click
from kafka.errors import RetriableError

from stream_detector.bus.broker import free_port, local_cluster
from stream_detector.bus.client import open_admin
from stream_detector.settings.cluster import ClusterSettings
from tests.faults.rig import PATIENCE, STAGES, Pipeline
from tests.kafka_support import wait_for

SHARDS = 8


def results_of(address, folder, feed, workers):
    pipeline = Pipeline(ClusterSettings(address, f"{feed}-{workers}"), feed, folder, shards=SHARDS, session_seconds=15)
    stages = [stage for stage in STAGES[feed] if stage != "trainer"]  # It has one task.
    with pipeline.running():
        services = [pipeline.services[stage] for stage in stages]
        services += [pipeline.add_worker(stage) for stage in stages for _ in range(workers - 1)]
        with open_admin(pipeline.cluster) as admin:

            def settled():
                with suppress(RetriableError):  # A new broker has no coordinator yet.
                    groups = admin.describe_groups([pipeline.layout.name(stage) for stage in stages]).values()
                    return all((group["group_state"], len(group["members"])) == ("Stable", workers) for group in groups)

            wait_for(settled, PATIENCE)
        before = [service.trap.commits for service in services]
        pipeline.produce(files=SHARDS)
        results = pipeline.finish()
    assert all(service.trap.commits > commits for service, commits in zip(services, before, strict=True)), (
        "a worker was idle"
    )
    return results


@click.command()
@click.argument("workers", nargs=-1, type=click.IntRange(2, SHARDS))
def main(workers):
    """Compare one process with 2, 4 and 8 workers a stage, or with the numbers given, over 8 shards."""
    failed, mirror = False, os.environ.get("STREAM_DETECTOR_MAVEN_REPOSITORY")
    with tempfile.TemporaryDirectory() as name, local_cluster(Path(name), [free_port()], repository=mirror) as (node,):
        for feed in STAGES:
            for count in workers or (2, 4, 8):
                counts, differences = results_of(node.address, Path(name), feed, count)
                click.echo(f"{feed}, {count} workers a stage: {differences or 'the same'} in {dict(counts)}")
                failed |= bool(differences)
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
