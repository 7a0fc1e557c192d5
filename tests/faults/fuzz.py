"""Changes frames, snapshots and models under a good checksum: `python -m tests.faults.fuzz`.

Frames and models are given to the stages, and snapshots are only decoded.
As a command it has numba check every index, which takes a minute of compiling.
"""

import contextlib
import io
import os
import random
import resource
import sys
import tempfile
import warnings
from collections import Counter

import click
import msgspec
import numpy as np
import polars as pl

from stream_detector.core import codec
from stream_detector.core.errors import UserError

_NUMBERS = [0, -1, 1, 2, 511, 512, 10**6, 2**31, 2**62 - 1, -(2**63), 2**63 - 1]
_FLOATS = [0.0, -1.0, 1e-320, 1e38, -1e308, float("inf"), float("nan")]
_HEADER = len(codec.encode(None)) - 1


def mutated(data, rng):
    """One value is changed, at any depth."""
    holder = [msgspec.msgpack.decode(data[_HEADER:], ext_hook=lambda _, large: bytes(large))]
    parent, key = rng.choice(list(_places(holder)))
    parent[key] = _changed(parent[key], rng)
    return codec.encode(holder[0])


def _places(parent):
    for key, value in parent.items() if isinstance(parent, dict) else list(enumerate(parent))[:4]:
        yield from [(parent, key)] * (20 if _is_table(value) else 4 if _is_array(value) else 1)
        if isinstance(value, dict | list) and not _is_array(value):
            yield from _places(value)


def _is_array(value):
    return isinstance(value, list) and [*map(type, value)] == [str, list, bytes]


def _is_table(value):
    return isinstance(value, bytes) and value.startswith(b"\xff\xff\xff\xff")


def _changed(value, rng):
    if _is_array(value):
        return _changed_array(np.frombuffer(value[2], value[0]).reshape(value[1]).copy(), rng)
    if isinstance(value, bytes) and value.startswith(codec.MAGIC):
        return mutated(value, rng)
    if _is_table(value) and rng.random() < 0.5:
        return _changed_table(pl.read_ipc_stream(io.BytesIO(value)), rng)
    if isinstance(value, bytes) and value:
        index = rng.randrange(min(len(value), rng.choice([400, 3000, len(value)])))
        return value[:index] + bytes([rng.choice([0, 1, 127, 255, rng.randrange(256)])]) + value[index + 1 :]
    if isinstance(value, list):
        return rng.choice([[], value[1:], value[::-1], value + value[:1], value * 2])
    if isinstance(value, bool | str):
        return rng.choice([None, not value, "", "entity", "a", "flows", "sensors", "table"])
    return rng.choice([None, *(_FLOATS if isinstance(value, float) else _NUMBERS)])


def _changed_array(array, rng):
    if array.size and rng.random() < 0.4:
        where = rng.choice([slice(None), rng.randrange(array.size)])
        array.reshape(-1)[where] = np.array(rng.choice(_FLOATS if array.dtype.kind == "f" else _NUMBERS)).astype(
            array.dtype
        )
        return array
    shapes = [array[:0], array[1:], array[..., :1], array[..., 1:], array.T, array.ravel(), array[None]]
    longer = [np.repeat(array, 50, axis) for axis in (0, -1) if array.size < 50_000]
    return rng.choice([*shapes, *longer, np.zeros((0, 2**40), array.dtype)])


def _changed_table(table, rng):
    name, kinds = rng.choice(table.columns), [pl.String, pl.Int8, pl.Float32, pl.Binary, pl.Null, pl.Date, pl.Boolean]
    kind = table.schema[name]
    column = rng.choice(
        [
            pl.lit(None, rng.choice([kind, *kinds])),
            pl.lit(rng.choice(_FLOATS if kind.is_float() else _NUMBERS)).cast(kind, strict=False),
            pl.concat_list(name),
        ]
    )
    return rng.choice([table.drop(name), table[:0], table[1:], *[table.with_columns(column.alias(name))] * 6])


def fuzz(samples, rounds, seed, say=lambda case: None):
    """Count how each case ends. Whatever a stage accepts must leave it a state that can be stored and restored."""
    from stream_detector.bus.recovery import Snapshot
    from tests.stored.samples import SPECS, STAGES, frames_of, restored, take

    targets, ends = [(feed, name) for feed, names in STAGES.items() for name in names], Counter()
    for number in range(rounds):
        rng = random.Random(f"{seed}/{number}")
        feed, name = rng.choice(targets)
        frames, snapshot = frames_of(samples, feed, name), samples[f"{feed}-{name}-snapshot"]
        if name in ("classifier", "trainer"):
            frames = [samples["publication"], *frames]
        say(f"{seed}/{number} {feed} {name}")
        with warnings.catch_warnings(action="ignore"):
            frames[index] = mutated(frames[index := rng.randrange(len(frames))], rng)
            with contextlib.suppress(codec.DamagedError):  # Only decoded: a snapshot's shapes are trusted.
                codec.decode(mutated(snapshot, rng), Snapshot[SPECS[name].state_type])
            stage = restored(name, snapshot)
            try:
                for frame in frames:
                    take(name, stage, frame)
            except UserError:
                ends["refused"] += 1
            except (Exception, pl.exceptions.PanicException) as error:
                unsafe = isinstance(error, MemoryError | OSError) or str(error) == "index is out of bounds"
                ends[f"{'UNSAFE' if unsafe else 'quarantined'}: {feed} {name}: {error!r:.80}"] += 1
            else:
                ends["accepted"] += 1
                restored(name, codec.encode(Snapshot([], 0, stage.snapshot())))
    return ends


@click.command()
@click.option("--rounds", default=5000, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--verbose", is_flag=True, help="Name each case first, to find one that kills the process.")
def main(rounds, seed, verbose):
    cache = f"{tempfile.gettempdir()}/stream-detector-checked-{os.getuid()}"
    os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=cache, RUST_BACKTRACE="0")
    resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
    from tests.stored.samples import make_samples

    ends = fuzz(make_samples(), rounds, seed, click.echo if verbose else lambda case: None)
    click.echo("\n".join(f"{count:6} {end}" for end, count in sorted(ends.items())))
    sys.exit(any(end.startswith("UNSAFE") for end in ends))


if __name__ == "__main__":
    main()
