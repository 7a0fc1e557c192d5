"""Intrusion detection on real and on simulated traffic, and its speed: `python -m benchmarks.flows [PART...]`.

The captures' attacks are model-labelled, from their publishers' notes and labels.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import click
import polars as pl
from msgspec.structs import replace

from benchmarks.timing import COMMAND, Run, heading, row, run
from consumers.specs import stage_specs
from producers.simulated_traffic import simulate_traffic
from stream_detector.bus.driver import Driver
from stream_detector.core import codec
from stream_detector.core.records import ENTITY, TIME, Records
from stream_detector.core.stage import Labels
from stream_detector.feeds.flows.classifying import ModelFit, with_behaviours
from stream_detector.feeds.flows.history import FlowHistory
from stream_detector.feeds.flows.record import CLASS, SCHEMA, flow_records
from stream_detector.formats import read_files
from stream_detector.gasvm import reservoir
from stream_detector.gasvm.model import ATTACK, Classifier
from stream_detector.gasvm.training import train
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings
from stream_detector.settings.training import TrainingSettings

DESKTOP, OTHER_DESKTOP = (f"captures/normal-{number}.log.labeled.gz" for number in (42, 43))
IOT, SERVER = "zeek-tsv/iot23_34-1_conn.log.labeled.gz", "captures/server-04-19.log.gz"
OTHER_SERVER = "captures/server-04-20.log.gz"
_TRIAGED = 47


class Attack(NamedTuple):
    name: str
    host: str  # The one that an alert of it must list.


CAPTURES = {
    "captures/njrat.log.gz": [Attack("beacon", "41.108.179.197")],
    "captures/android-rat.log.gz": [Attack("exfiltration", "147.32.83.234")],
    "captures/nmap.log.gz": [Attack("port_scan", "172.16.1.11"), Attack("host_sweep", "172.16.1.11")],
    "captures/vertical-scan.log.gz": [Attack("port_scan", "45.33.32.156")],
    "suricata-eve/slips_test6_eve.json.gz": [Attack("port_scan", "192.168.1.132")],
    IOT: [
        Attack("beacon", "185.244.25.235"),
        *(Attack("flood", victim) for victim in ("123.59.209.185", "71.61.66.148", "74.91.117.248")),
    ],
    DESKTOP: [],
    OTHER_DESKTOP: [],
    SERVER: [],
    OTHER_SERVER: [],
    "argus/slips_test11.binetflow.gz": [Attack("port_scan", "14.1.11.113")],
    "argus/slips_test2.binetflow.gz": [],
    "zeek-json/slips_test9_conn.log.gz": [],
    "zeek-tsv/zat_conn.log.gz": [],
}


def captures(data: Path) -> None:
    heading("Capture", "Flows", "Known attacks named", "Other alerts of 47 or more", "Alerts of 21", "Messages")
    for name, attacks in CAPTURES.items():
        labels, messages = _detect(data / name)
        alerts = list({message["event"]["id"]: message for message in messages}.values())
        named = sum(any(_tells_of(alert, attack) for alert in alerts) for attack in attacks)
        grave = [alert for alert in alerts if alert["event"]["severity"] >= _TRIAGED]
        others = Counter(each["rule"]["name"] for each in grave if not any(_tells_of(each, one) for one in attacks))
        listed = ", ".join(f"{count} {kind}" for kind, count in others.items()) or 0
        known = f"{named} of {len(attacks)}" if attacks else ""
        row(Path(name).name, f"{len(labels):,}", known, listed, len(alerts) - len(grave), len(messages))
        if CLASS in labels:
            share = (labels.filter(pl.col(CLASS) == "Benign")["label"] == "outlier").sum()
            print(f"{share} of {(labels[CLASS] == 'Benign').sum():,} benign flows are outliers", file=sys.stderr)


def transfer(data: Path) -> None:
    """Train on one capture and classify another. The forest gets the same attributes."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.metrics import balanced_accuracy_score

    logs = {name: FlowHistory().enrich(_read(data / name)) for name in (DESKTOP, OTHER_DESKTOP, IOT)}
    names = [attribute.name for attribute in logs[IOT].attributes]
    together = pl.concat(log.table[names].with_columns(log=pl.lit(name)) for name, log in logs.items())
    numbers = together.to_dummies(pl.selectors.string() - pl.selectors.by_name("log")).fill_null(-1)
    known = {name: log.table[CLASS].is_not_null() for name, log in logs.items()}
    values = {name: numbers.filter(log=name).drop("log").filter(known[name]).to_numpy() for name in logs}
    heading("Trained on", "Applied to", "`classify`", "The SVM alone", "Forest", "Unfamiliar", "Wrong and sure")
    for taught in DESKTOP, IOT:
        rows = reservoir.labelled_rows(logs[taught], CLASS)
        labels = rows[reservoir.CLASS]
        model = Classifier(codec.encode(train(rows.drop(reservoir.CLASS), labels, TrainingSettings())))
        forest = RandomForestClassifier(random_state=0).fit(values[taught], labels)
        for name in (name for name in logs if name != taught):
            table, alone = logs[name].table, ModelFit().classify(model, logs[name].table)
            results, truth = (
                with_behaviours(model, table, alone).filter(known[name]),
                table[CLASS].drop_nulls() != "Benign",
            )
            called = results["verdict"] == ATTACK, alone["verdict"].filter(known[name]) == ATTACK
            scores = (
                balanced_accuracy_score(truth, each) for each in (*called, forest.predict(values[name]) != "Benign")
            )
            sure = ((called[0] != truth) & (results["confidence"] > 0.95)).sum() / len(truth)
            shares = f"{alone['unfamiliar'].sum() / len(alone):.0%}", f"{sure:.1%}"
            row(Path(taught).name, Path(name).name, *(f"{score:.2f}" for score in scores), *shares)


def simulated(data: Path) -> None:
    heading("Simulated flows", "Count", "Labelled outlier")
    for kind, count, share in outlier_shares(_simulated(200_000)).rows():
        row(kind, f"{count:,}", f"{share:.2%}")


def speed(data: Path) -> None:
    """Time whole processes. River's script is timed on the start of each log, and carried forward at its own rate."""
    days = [_read(data / name).table[list(SCHEMA)] for name in (SERVER, DESKTOP, OTHER_DESKTOP, IOT)]
    days = [day.with_columns(pl.col(TIME) - pl.col(TIME).min() + days[0][TIME].min()) for day in days]
    real = pl.concat(day.with_columns(pl.col(TIME) + pl.duration(days=number)) for number, day in enumerate(days * 15))
    logs = {"one real day": _read(data / OTHER_SERVER).table, "real captures, repeated": real}
    heading("`detect --incidents`, flows/s", "By the clock", "River", "Ratio", "By CPU, one core", "River", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        log, out = Path(folder, "conn.log"), Path(folder, "out.csv")
        detect = *COMMAND, "detect", log, "-o", out, "--incidents", Path(folder, "alerts")

        def river(table: pl.DataFrame) -> Run:
            write_zeek(table, log)
            return run(sys.executable, "-m", "benchmarks.peers", "river-zeek", log, out)

        start = min(river(real.head(1)) for _ in range(2))
        for name, table in (logs | {"simulated": _simulated(1_000_000)}).items():
            peer, cells = river(some := table.head(200_000)), list[str]()
            write_zeek(table, log)
            for one_core, seconds in (False, attrgetter("seconds")), (True, attrgetter("cpu_seconds")):
                ours = min(seconds(run(*detect, one_core=one_core)) for _ in range(2))
                theirs = seconds(start) + (seconds(peer) - seconds(start)) * len(table) / len(some)
                cells += f"{len(table) / ours:,.0f}", f"{len(table) / theirs:,.0f}", f"{theirs / ours:.1f}×"
            row(f"{len(table):,} flows, {name}", *cells)


def outlier_shares(table: pl.DataFrame) -> pl.DataFrame:
    pipeline = PipelineSettings(label_normal=True)
    specs = stage_specs(DetectorSettings(), ReadSettings(), pipeline, alerting=False)
    outputs = Driver(specs.values(), pipeline.group_count).send(flow_records(table))
    labels = pl.concat(part.table for _, part in outputs if isinstance(part, Labels))
    judged = labels.filter(pl.col("label") != "warming")
    return judged.group_by(CLASS).agg(pl.len(), (pl.col("label") == "outlier").mean()).sort(CLASS)


def write_zeek(table: pl.DataFrame, path: Path) -> None:
    fields = {
        "ts": pl.col(TIME).dt.epoch("us") / 1e6, "uid": "flow_id", "id.orig_h": ENTITY, "id.orig_p": "source_port",
        "id.resp_h": "destination", "id.resp_p": "destination_port", "proto": "protocol", "service": "service",
        "duration": "duration", "conn_state": "state", "orig_pkts": "source_packets", "orig_ip_bytes": "source_bytes",
        "resp_pkts": "destination_packets", "resp_ip_bytes": "destination_bytes",
    }  # fmt: skip
    rows = table.with_columns(pl.col("^.*_(bytes|packets)$").cast(pl.Int64)).select(**fields)
    path.write_text("#fields\t" + rows.write_csv(separator="\t", null_value="-", float_precision=6))


def _read(path: Path) -> Records:
    batches = list(read_files([path], ReadSettings(), print))
    return replace(batches[0], table=pl.concat(records.table for records in batches))


def _simulated(flows: int) -> pl.DataFrame:
    return pl.concat(records.table for records in simulate_traffic(flows, seed=100)).rechunk()


def _detect(path: Path) -> tuple[pl.DataFrame, list[dict[str, Any]]]:
    with tempfile.TemporaryDirectory() as folder:
        labels, alerts = Path(folder, "labels.parquet"), Path(folder, "alerts")
        subprocess.run([*COMMAND, "detect", path, "-o", labels, "--incidents", alerts], check=True, capture_output=True)
        return pl.read_parquet(labels), list(map(json.loads, alerts.read_text().splitlines()))


def _tells_of(alert: dict[str, Any], attack: Attack) -> bool:
    return alert["rule"]["name"] == attack.name and attack.host in alert["related"]["ip"]


PARTS = {part.__name__: part for part in (captures, transfer, simulated, speed)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--data", type=Path, default=Path("../shared/data"), show_default=True, help="The public files.")
def main(parts: tuple[str, ...], data: Path) -> None:
    for name in parts or PARTS:
        PARTS[name](data / "network")


if __name__ == "__main__":
    main()
