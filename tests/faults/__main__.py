"""The long fault run: `python -m tests.faults`."""

import os
import shutil
import tempfile
import time
from pathlib import Path

import click

from stream_detector.bus.broker import free_port, local_cluster
from tests.faults.harness import plan, trial

_LENGTH = 5  # With short files, starting producers would take much of the machine.


@click.command()
@click.option("--faults", default=300, show_default=True)
@click.option("--brokers", default=(1, 3), multiple=True, show_default=True, help="Clusters, which share the faults.")
@click.option("--seed", default=1, show_default=True, help="Of the data and the faults. Their timing is the machine's.")
def main(faults, brokers, seed):
    """Kill, stall and move workers, producers and brokers under load, and check that no result changes."""
    folder, began, differences = Path(tempfile.mkdtemp(prefix="faults-")), time.monotonic(), []
    click.echo(f"Logs and data are in {folder}, and stay there if the run fails")
    mirror, planned = os.environ.get("STREAM_DETECTOR_MAVEN_REPOSITORY"), plan(faults, seed)
    for number, size in enumerate(brokers):
        click.echo(f"Brokers: {size}")
        with local_cluster(folder / str(number), [free_port() for _ in range(size)], repository=mirror) as nodes:
            counts, lines = trial(nodes, folder, planned[number :: len(brokers)], seed, say=click.echo, length=_LENGTH)
            nodes[0].kill()  # Its data is of no further use.
        click.echo("\n".join([*(f"{kind}: {count:,}" for kind, count in counts.items()), *lines]))
        differences += lines
    click.echo(f"{faults} faults, seed {seed}, {time.monotonic() - began:.0f} s: {len(differences)} differences")
    if differences:
        raise SystemExit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
