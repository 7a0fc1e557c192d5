"""The share of each kind of flow that is labelled outlier, and the windows' rate: `python -m benchmarks.flows`.

The labelled public log is scored as it is. The others get a simulated scan and flood in their last third.
"""

import os

os.environ["POLARS_MAX_THREADS"] = "1"

import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
import polars as pl

from consumers.specs import stage_specs
from producers.simulated_traffic import simulate_traffic, traffic_episode
from stream_detector.bus.driver import Driver
from stream_detector.core.records import TIME, Records
from stream_detector.core.stage import Labels
from stream_detector.feeds.flows.history import FlowHistory
from stream_detector.feeds.flows.record import CLASS, SCHEMA, flow_records
from stream_detector.formats import read_files
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings

LABELLED_LOG = "zeek-tsv/iot23_34-1_conn.log.labeled.gz"
OTHER_LOGS = ("suricata-eve/slips_test6_eve.json.gz", "zeek-json/slips_test9_conn.log.gz", "zeek-tsv/zat_conn.log.gz")


def joined(batches: Iterable[Records]) -> pl.DataFrame:
    return pl.concat(records.table for records in batches).rechunk()


def with_attacks(log: pl.DataFrame, seed: int) -> pl.DataFrame:
    log = log.select(*SCHEMA, pl.lit("the log's own").alias(CLASS))
    for kind, place in {"syn_flood": len(log) * 5 // 6, "port_scan": len(log) * 4 // 6}.items():
        attack = traffic_episode(2, seed=seed, attacks=(kind,)).table.filter(pl.col(CLASS) == kind)
        attack = attack.with_columns((pl.col(TIME) - pl.col(TIME).min() + log[TIME][place]).alias(TIME))
        log = pl.concat([log[:place], attack, log[place:]])
    return log


def cases(flows: int, seed: int, data: Path) -> Iterator[tuple[str, pl.DataFrame]]:
    yield "simulated", joined(simulate_traffic(flows, seed=seed))
    if not data.is_dir():
        print(f"{data} is absent, so the public logs are left out.")
        return
    for name in (LABELLED_LOG, *OTHER_LOGS):
        log = joined(read_files([data / "network" / name], ReadSettings(), print))
        yield name, log if name == LABELLED_LOG else with_attacks(log, seed)


def outlier_shares(table: pl.DataFrame) -> pl.DataFrame:
    pipeline = PipelineSettings(label_normal=True)
    specs = stage_specs(DetectorSettings(), ReadSettings(), pipeline, alerting=False)
    outputs = Driver(specs.values(), pipeline.groups).send(flow_records(table))
    judged = pl.concat(part.table for _, part in outputs if isinstance(part, Labels)).filter(
        pl.col("label") != "warming"
    )
    return judged.group_by(CLASS).agg(pl.len(), (pl.col("label") == "outlier").mean()).sort(CLASS)


@click.command(help=__doc__)
@click.option("--flows", default=200_000, show_default=True, help="Simulated flows.")
@click.option("--seed", default=100, show_default=True)
@click.option("--data", type=Path, default=Path("../shared/data"), show_default=True, help="The public files.")
def main(flows: int, seed: int, data: Path) -> None:
    for name, table in cases(flows, seed, data):
        print(name)
        for kind, count, share in outlier_shares(table).rows():
            print(f"  {kind:28}{count:10,}{share:9.2%}")
    records = flow_records(joined(simulate_traffic(flows, seed=seed)))
    start = time.process_time()
    FlowHistory().enrich(records)
    print(f"windows and features: {flows / (time.process_time() - start):,.0f} flows/s")


if __name__ == "__main__":
    main()
