"""A whole pipeline on the local broker: `python -m benchmarks.pipeline [PART]...`. Needs Linux."""

import math
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import numpy as np
import polars as pl
from msgspec.json import encode

from benchmarks.kafka_peers import Peer, flow_peer, peer_rate, sensor_peer, table_peer
from benchmarks.running import Broker, Pipeline, running
from benchmarks.timing import heading, records, row
from producers.simulated_stations import ATTRIBUTES, SimulatedStations
from producers.simulated_traffic import ATTACKS, simulate_traffic
from stream_detector.bus.broker import free_port, local_cluster
from tests.traffic import as_zeek, model_file, traffic

WIDTH, STATIONS = 10, 200
NAMES = [f"x{column}" for column in range(WIDTH)]
WARM_UP = 25_000  # Messages, which the peer reads too.
SENSOR_WARM_UP = 300 * STATIONS  # River's trees score nothing in their first 250 records.


def table(count: int, decimals: int = 4) -> pl.DataFrame:
    values = records(count, WIDTH).round(decimals)
    values[-1] = 1e6
    return pl.DataFrame(values, NAMES)


def as_lines(rows: pl.DataFrame) -> list[bytes]:
    return rows.write_ndjson().encode().splitlines()


def station_lines(count: int) -> list[bytes]:
    days = SimulatedStations(STATIONS).batches(count // (24 * STATIONS) + 1)
    rows = pl.concat(day.table for day in days).head(count).rename({"entity": "station"})
    return as_lines(rows.with_columns(pl.col("time").dt.to_string("%FT%TZ")))


@contextmanager
def warm(broker: Broker, lines: list[bytes] | None = None) -> Iterator[Pipeline]:
    with running(broker) as pipeline:
        pipeline.send(lines or as_lines(table(WARM_UP)))
        pipeline.finish()
        yield pipeline


@contextmanager
def timed(case: str, pipeline: Pipeline, count: int, peers: dict[str, Peer], untimed: int = 500) -> Iterator[None]:
    """Time a block, and the pipeline until it has caught up. Then time the peers on the same topic."""
    cpu, written, began = pipeline.cpu_seconds(), pipeline.bytes_written(), time.perf_counter()
    yield
    pipeline.finish()
    rate, size = count / (time.perf_counter() - began), (pipeline.bytes_written() - written) / count
    costs = {name: (now - cpu[name]) / count * 1e6 for name, now in pipeline.cpu_seconds().items() if name != "up"}
    address, topic = pipeline.broker.address, f"{pipeline.name}.records"
    rates = {name: peer_rate(peer, address, topic, untimed) for name, peer in peers.items()}
    beside = "".join(f", {rate / theirs:.1f}× the {theirs:,.0f} of {name}" for name, theirs in rates.items())
    spent = ", ".join(f"{name} {cost:.1f}" for name, cost in costs.items() if cost)
    row(case, f"{rate:,.0f} records/s{beside}; µs of CPU: {spent}; {size:,.0f} bytes written")


def time_messages(case: str, pipeline: Pipeline, lines: list[bytes], peers: dict[str, Peer], untimed: int) -> None:
    with pipeline.held_up():
        pipeline.send(lines)
    with timed(case, pipeline, len(lines), peers, untimed):
        pass


def messages(broker: Broker, scale: float) -> None:
    with warm(broker) as pipeline:
        lines = as_lines(table(int(1_000_000 * scale)))
        time_messages("A table's JSON messages", pipeline, lines, {"the peer": table_peer()}, 500)


def sensors(broker: Broker, scale: float) -> None:
    lines, names = station_lines(SENSOR_WARM_UP + int(600_000 * scale)), [each.name for each in ATTRIBUTES]
    peers = {"the peer": sensor_peer(names, 8), "one without shingles": sensor_peer(names, 1)}
    with warm(broker, lines[:SENSOR_WARM_UP]) as pipeline:
        time_messages(f"JSON messages of {STATIONS} stations", pipeline, lines[SENSOR_WARM_UP:], peers, SENSOR_WARM_UP)


def fleet(broker: Broker, scale: float) -> None:
    devices, random = np.random.default_rng(0).permutation(100_000).tolist(), np.random.default_rng(1)

    def turn(minute: int, types: int) -> list[bytes]:
        time, values = 1_700_000_000 + 60 * minute, random.normal(50, 2, (len(devices), 4)).round(2).tolist()
        own = (
            {f"{name}{device % types}": x for name, x in zip("abcd", row, strict=True)}
            for device, row in zip(devices, values, strict=True)
        )
        return [encode({"device": device, "time": time, **each}) for device, each in zip(devices, own, strict=True)]

    for types in (1, 1000):
        with warm(broker, turn(0, types)) as pipeline:
            lines = [line for minute in range(1, 1 + math.ceil(5 * scale)) for line in turn(minute, types)]
            time_messages(
                f"JSON messages of 100,000 devices, {types:,} type{'s' * (types > 1)}", pipeline, lines, {}, 0
            )
            row("Ingest's memory then", f"{pipeline.processes()['ingest'].memory_info().rss / 1e6:,.0f} MB")


def flows(broker: Broker, scale: float) -> None:
    logs = (as_zeek(each).drop("label") for each in simulate_traffic(WARM_UP + int(400_000 * scale), seed=100))
    lines, peer = as_lines(pl.concat(logs)), flow_peer(as_zeek(traffic(ATTACKS)).to_dicts())
    (model := broker.folder / "office.model").write_bytes(model_file(tuple(ATTACKS)))
    with running(broker) as pipeline:
        pipeline.command("models", "publish", model)
        while "classifier" not in pipeline.processes():
            time.sleep(0.5)
        pipeline.send(lines[:WARM_UP])
        pipeline.finish()
        time_messages("Zeek's JSON messages, with a model", pipeline, lines[WARM_UP:], {"the peer": peer}, 500)


def batches(broker: Broker, scale: float) -> None:
    count, file = int(5_000_000 * scale), broker.folder / "table.csv"
    with warm(broker) as pipeline:
        for numbers, decimals in ("4 decimals", 4), ("full precision", 15):
            table(count, decimals).write_csv(file)
            with timed(f"`produce` reading a CSV beside them, {numbers}", pipeline, count, {"the peer": table_peer()}):
                pipeline.command("produce", file, "--repeat")


def latency(broker: Broker, scale: float) -> None:
    step, sent_at, lines = 100, [], as_lines(table(int(40 * scale) * 10_000))

    def load() -> None:
        began = time.perf_counter() + 1
        for start in range(0, len(lines), step):
            time.sleep(max(0, began + start / 10_000 - time.perf_counter()))
            sent_at.append(time.perf_counter())
            pipeline.send(lines[start : start + step])

    with warm(broker) as pipeline:
        threading.Thread(target=load).start()
        labels = pipeline.labels_until(WARM_UP + len(lines))
        delays = [time.perf_counter() - sent_at[(label["row"] - WARM_UP) // step] for label in labels]
    median, worst = np.percentile(delays, [50, 99]) * 1000
    row("Send to committed label, at 10,000 records/s", f"median {median:.0f} ms, 99th percentile {worst:.0f} ms")


def restart(broker: Broker, scale: float) -> None:
    with warm(broker) as pipeline:
        for name in ("ingest", "mapper", "reducer"):
            pipeline.send(as_lines(table(int(200_000 * scale))))
            pipeline.finish()
            pipeline.processes()[name].kill()
            began = time.perf_counter()
            pipeline.send(as_lines(table(10)))
            list(pipeline.labels_until(pipeline.sent))
            row(f"SIGKILL of the {name} to the next label", f"{time.perf_counter() - began:.1f} s")


def idle(broker: Broker, scale: float) -> None:
    """Memory is the proportional set size, which counts a shared library once."""
    with warm(broker, station_lines(SENSOR_WARM_UP)) as pipeline:
        time.sleep(10)
        before, seconds = pipeline.cpu_seconds(), 30 * scale
        time.sleep(seconds)
        shares = {name: (now - before[name]) / seconds for name, now in pipeline.cpu_seconds().items()}
        in_broker = shares.pop("broker")
        row("Idle, as a share of a core", f"{sum(shares.values()):.1%} in `up`, {in_broker:.1%} in the broker")
        sizes = {name: each.memory_full_info() for name, each in pipeline.processes(broker_too=True).items()}
        total, resident = (sum(getattr(each, kind) for each in sizes.values()) / 1e6 for kind in ("pss", "rss"))
        parts = ", ".join(f"{name} {each.pss / 1e6:.0f}" for name, each in sizes.items())
        row(f"Memory for {STATIONS} stations", f"{total:,.0f} MB ({parts}); {resident:,.0f} as the sum of RSS")


PARTS = {part.__name__: part for part in (messages, sensors, fleet, flows, batches, latency, restart, idle)}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--scale", default=1.0, help="Multiplies the sizes and durations.")
@click.option(
    "--beside", type=click.Path(exists=True, path_type=Path), help="A checkout of another version to time too."
)
def main(parts: tuple[str, ...], scale: float, beside: Path | None) -> None:
    heading("Kafka", "Measured")
    for name in parts or PARTS:
        for code in [None, beside] if beside else [None]:
            if code:
                row(f"The same by {code.name}", "")
            with tempfile.TemporaryDirectory() as folder, local_cluster(Path(folder), [free_port()]) as (node,):
                PARTS[name](Broker(node.address, Path(folder), code and code.absolute()), scale)


if __name__ == "__main__":
    main()
