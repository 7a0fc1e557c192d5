"""Inputs, clocks and the table that the speed benchmarks share."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

COMMAND = [Path(sys.executable).with_name("stream-detector")]


class Run(NamedTuple):
    seconds: float
    megabytes: float
    cpu_seconds: float


def records(count: int, width: int, shape: str = "mixed") -> np.ndarray:
    """Gaussian; or correlated, skewed and discrete, with outliers; or that with a level that never stops moving."""
    random = np.random.default_rng([count, width])
    values = random.normal(size=(count, width))
    if shape != "gaussian":
        values[:, 1::4] += 3 * values[:, :1]
        values[:, 2::4] = np.exp(values[:, 2::4])
        values[:, 3::4] = random.poisson(3, values[:, 3::4].shape)
        values[random.random(count) < 0.001, 0] += 12
    if shape == "drifting":
        values[:, 0] += random.normal(size=count).cumsum() / 20
    return values


def best_seconds(work: Callable[[], object], tries: int = 3) -> float:
    """Give the least CPU time, which other programs disturb less than they do the clock."""
    times = []
    for _ in range(tries):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def run(*command: object, one_core: bool = False) -> Run:
    """Time a whole process, and take its peak memory."""
    pinned = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))] if one_core else []
    # A child starts with its parent's peak, so a small process in between reports the real one.
    report = "import resource as r, subprocess as s, sys, time; t = time.perf_counter()\n"
    report += "s.run(sys.argv[1:], check=True, stdout=s.DEVNULL, stderr=s.DEVNULL)\n"
    report += "u = r.getrusage(r.RUSAGE_CHILDREN)\n"
    report += "print(time.perf_counter() - t, u.ru_maxrss / 1024, u.ru_utime + u.ru_stime)"
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # An installed package has its bytecode.
    figures = subprocess.check_output([sys.executable, "-c", report, *pinned, *map(str, command)], env=environment)
    return Run(*map(float, figures.split()))


def run_parts(*parts: Callable[[Path], None]) -> None:
    """Run the parts that the command line names, or else all, with a scratch folder."""
    by_name = {part.__name__: part for part in parts}

    @click.command()
    @click.argument("names", nargs=-1, type=click.Choice(list(by_name)))
    def main(names: tuple[str, ...]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name in names or by_name:
                by_name[name](Path(folder))

    main()


def heading(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def comparison(case: str, ours: float, peer: str, theirs: float) -> None:
    row(case, f"{ours:,.0f}", peer, f"{theirs:,.0f}", f"{ours / theirs:.1f}×")


def comparison_heading() -> None:
    heading("Through", "Records/s", "Beside", "Records/s", "Ratio")
