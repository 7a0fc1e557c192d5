"""Each format's rate on one core, from bytes on disk to records: `python -m benchmarks.formats`.

Tables are generated. NOAA and flow files are public ones, repeated to about the same number of records.
"""

import os

os.environ["POLARS_MAX_THREADS"] = "1"

import bz2
import gzip
import io
import json
import lzma
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import click
import fastavro
import numpy as np
import polars as pl
import zstandard

from stream_detector.core.records import Records
from stream_detector.core.schemas import Schema
from stream_detector.core.stage import Messages
from stream_detector.formats import read_files, read_messages
from stream_detector.formats.limits import MAX_DOCUMENT_BYTES
from stream_detector.settings.reading import ReadSettings
from tests.formats.reading import workbook, zipped

# A file, and the lines of its header.
PUBLIC_FILES = {
    "ISD": ("noaa/isd/725300-94846-2014.gz", 0),
    "ISD CSV": ("noaa/isd-csv/00702699999.csv.gz", 1),
    "ISD-Lite": ("noaa/isd-lite/725300-94846-2016.gz", 0),
    "GHCNh": ("noaa/ghcnh/GHCNh_USW00024135_por.psv", 1),
    "NDBC": ("noaa/ndbc-historical/42040h2017.txt.gz", 2),
    "METAR cache": ("noaa/metar/metars.cache-2025-01.csv.gz", 6),
    "Zeek TSV": ("network/zeek-tsv/iot23_34-1_conn.log.labeled.gz", 8),
    "Zeek JSON": ("network/zeek-json/slips_test9_conn.log.gz", 0),
    "Suricata EVE": ("network/suricata-eve/slips_test6_eve.json.gz", 0),
    "NSL-KDD": ("network/nsl-kdd/KDDTest+.txt.gz", 0),
    "CICFlowMeter": ("network/cicflowmeter/cicids2017_webattacks_sample.csv.gz", 1),
    "UNSW-NB15": ("network/unsw-nb15/UNSW_NB15_training-set.csv.gz", 1),
}
Case = tuple[str, Callable[[], Iterable[object]]]


def from_files(*paths: Path) -> Callable[[], Iterable[object]]:
    return partial(read_files, paths, ReadSettings(), lambda _: None)


def from_messages(values: list[bytes], poll: int, schemas: dict[int, Schema] | None = None) -> Iterator[object]:
    for start in range(0, len(values), poll):
        messages = Messages(values[start : start + poll], [""] * poll, schemas=schemas or {})
        yield from read_messages(messages, ReadSettings())


def generated(folder: Path, rows: int, attributes: int) -> Iterator[Case]:
    table = pl.DataFrame(np.random.default_rng(0).normal(50, 20, (rows, attributes)).round(4))
    row = pl.int_range(rows)
    sensors = table.select(
        pl.format("S{}", row % 100).alias("station"),
        pl.from_epoch(1_700_000_000 + row // 100 * 60).dt.to_string("%FT%TZ").alias("time"),
        pl.all(),
    )
    path = folder / "table"
    writers: dict[str, Callable[[Path], object]] = {
        "CSV": table.write_csv,
        "CSV, station and time": sensors.write_csv,
        "CSV, quoted": partial(sensors.write_csv, quote_style="non_numeric"),
        "CSV, decimal commas": partial(sensors.write_csv, separator=";", decimal_comma=True),
        "CSV, gzipped": lambda path: path.write_bytes(gzip.compress(sensors.write_csv().encode(), 1)),
        "JSON Lines": table.write_ndjson,
        "JSON Lines, station and time": sensors.write_ndjson,
        "JSON Lines, nested": sensors.select("station", "time", values=pl.struct(table.columns)).write_ndjson,
        "JSON array": sensors.write_json,
        "Parquet": sensors.write_parquet,
    }
    for name, write in writers.items():
        write(path)
        yield name, from_files(path)
    for (station,), readings in sensors.group_by("station"):
        readings.write_csv(folder / f"{station}.csv")
    yield "CSV, 100 files merged", from_files(*sorted(folder.glob("*.csv")))
    for name, source in {"Messages": table, "Messages, station and time": sensors}.items():
        values = source.write_ndjson().encode().splitlines()
        for poll in (5000, 500, 10):
            yield f"{name}, {poll:,} a poll", partial(from_messages, values[: poll * 200], poll)


def loggers(folder: Path, rows: int, attributes: int) -> Iterator[Case]:
    """The same readings of 100 stations, or of one, as loggers and databases write them."""
    names, row = [f"a{n}" for n in range(attributes)], pl.int_range(rows)
    table = pl.DataFrame(np.random.default_rng(0).normal(50, 20, (rows, attributes)).round(2), names).select(
        pl.format("S{}", row % 100).alias("station"), pl.from_epoch(1_700_000_000 + row * 60).alias("time"), pl.all()
    )
    time, number = pl.col("time").dt, pl.int_range(pl.len()).alias("n")
    spelt = table.with_columns(time.to_string("%FT%TZ"))
    long = spelt.head(rows // attributes).unpivot(index=["station", "time"], variable_name="metric")
    fields = pl.concat_str([pl.format(f"{name}={{}}", name) for name in names], separator=",")
    points = table.select(
        fields=pl.struct(names), name=pl.lit("air"), tags=pl.struct("station"), timestamp=time.epoch("s")
    )

    def body(*columns: pl.Expr | str, source: pl.DataFrame = table, **options: Any) -> str:
        return source.select(columns).write_csv(include_header=False, **options)

    header, blank = ",".join(names), "," * attributes
    texts: dict[str, Callable[[], str]] = {
        "Long CSV": long.sort("time").write_csv,
        "Long CSV, sorted on the way": long.write_csv,
        "CSV, zones beside the times": table.with_columns(time.to_string("%F %T CET")).write_csv,
        "CSV, a unit beside each number": spelt.with_columns(pl.col(names).cast(pl.String) + " °C").write_csv,
        "Line protocol": lambda: body(
            pl.format("air,station={} {} {}", "station", fields, time.epoch("ns")), quote_style="never"
        ),
        "Annotated CSV": lambda: (
            "#datatype,string,long,dateTime,double,string,string\n,result,table,_time,_value,_field,station\n"
            + body(
                pl.format(",,0,{},{},{},{}", "time", "value", "metric", "station"),
                source=long.sort("station", "metric"),
                quote_style="never",
            )
        ),
        "Telegraf's JSON": points.write_ndjson,
        "TOA5": lambda: (
            f'"TOA5","Ridge"\nTIMESTAMP,RECORD,{header}\nTS,RN{blank}\n,{blank}\n'
            + body(time.to_string("%F %T"), number, *names, quote_style="non_numeric")
        ),
        "HOBO": lambda: (
            f'"Plot Title: Cellar"\n"#","Date Time, GMT-07:00",{",".join(f"{n} (LGR S/N: 1)" for n in names)}\n'
            + body(number, time.to_string("%m/%d/%y %I:%M:%S %p"), *names)
        ),
        "Home Assistant": lambda: (
            "entity_id,state,last_changed,current_temperature,hvac_action\n"
            + body("station", names[0], time.to_string("%FT%T.000Z"))
        ),
        "RDB": lambda: (
            "\t".join(["agency_cd", "site_no", "datetime", "tz_cd", *names])
            + "\n5s\t15s\t20d\t6s"
            + "\t14n" * attributes
            + "\n"
            + body(
                pl.lit("USGS").alias("agency"),
                "station",
                time.to_string("%F %R"),
                pl.lit("EDT"),
                *names,
                separator="\t",
            )
        ),
    }
    packed: dict[str, Callable[[], bytes]] = {
        **{name: lambda text=text: text().encode() for name, text in texts.items()},
        "CSV, UTF-16": lambda: spelt.write_csv().encode("utf-16"),
        "CSV, Windows-1252": lambda: spelt.write_csv().replace("S", "Mühle ").encode("cp1252"),
        "CSV, bzip2": lambda: bz2.compress(spelt.write_csv().encode(), 1),
        "CSV, xz": lambda: lzma.compress(spelt.write_csv().encode(), preset=0),
        "CSV, zstd": lambda: zstandard.compress(spelt.write_csv().encode()),
        "CSV, zip": lambda: zipped({"a.csv": spelt.write_csv()}),
        "Workbook": lambda: workbook(Data=[table.columns, *table.head(rows // 10).iter_rows()]),
    }

    def stored(make: Callable[[], bytes]) -> Callable[[], Iterable[object]]:
        written = cache(lambda: (folder / "logger").write_bytes(make()))  # Only if the case is measured.
        return lambda: from_files(folder / "logger")() if written() else ()

    yield from ((name, stored(make)) for name, make in packed.items())
    few = rows // 3
    kinds = {"station": "string", "time": "string"} | dict.fromkeys(names, "double")
    schema = {"type": "record", "name": "R", "fields": [{"name": name, "type": kind} for name, kind in kinds.items()]}
    parsed, avro = fastavro.parse_schema(schema), []
    for reading in spelt.head(few).iter_rows(named=True):
        fastavro.schemaless_writer(payload := io.BytesIO(), parsed, reading)
        avro.append(b"\0\0\0\0\1" + payload.getvalue())
    plain = spelt.head(few).write_ndjson().encode().splitlines()
    fleet = ({"device": n % 100_000, "time": n, **{f"t{n % 1000}_{k}": 1.5 for k in range(4)}} for n in range(few // 2))
    messages = {
        "Avro": avro,
        "line protocol": texts["Line protocol"]().encode().splitlines()[:few],
        "Telegraf's JSON": points.head(few).write_ndjson().encode().splitlines(),
        "one shape": plain,
        "two names for the time": [line.replace(b'"time"', b'"ts"', n % 2) for n, line in enumerate(plain)],
        "a word for a number": [
            re.sub(rb'"a0":[^,}]*', b'"a0":"mains"', line) if n % 2 else line for n, line in enumerate(plain)
        ],
        "1,000 types of device": [json.dumps(each).encode() for each in fleet],
    }
    for name, values in messages.items():
        yield f"Messages, {name}", partial(from_messages, values, 5000, {1: Schema("AVRO", json.dumps(schema))})


def public(folder: Path, rows: int, data: Path) -> Iterator[Case]:
    for name, (file, header) in PUBLIC_FILES.items():
        content = (data / file).read_bytes()
        lines = (gzip.decompress(content) if file.endswith(".gz") else content).splitlines()
        body = b"\n".join(lines[header:]) + b"\n"
        path = folder / Path(file).name.removesuffix(".gz")
        copies = min(rows // len(lines), MAX_DOCUMENT_BYTES // len(body) - 2 if name == "METAR cache" else rows) + 1
        with path.open("wb") as repeated:
            repeated.writelines([line + b"\n" for line in lines[:header]] + [body] * copies)
        yield name, from_files(path)
        path.unlink()
    report = json.loads((data / "noaa/metar/metar-2026-a.json").read_bytes())[0]
    observation = json.loads((data / "noaa/nws/KLIT.json").read_bytes())
    documents = {
        "METAR JSON": [report] * 20_000,
        "NWS JSON": {"type": "FeatureCollection", "features": observation.get("features", [observation])[:1] * 5000},
    }
    for name, document in documents.items():
        (folder / "document").write_text(json.dumps(document))
        yield name, from_files(folder / "document")


def rate(read: Callable[[], Iterable[object]]) -> float:
    start = time.process_time()
    count = sum(len(batch) for batch in read() if isinstance(batch, Records))
    return count / (time.process_time() - start)


@click.command(help=__doc__)
@click.option("--rows", default=300_000, show_default=True)
@click.option("--attributes", default=10, show_default=True)
@click.option("--only", default="", help="Part of the names of the formats to measure.")
@click.option("--data", type=Path, default=Path("../shared/data"), show_default=True, help="The public files.")
def main(rows: int, attributes: int, only: str, data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        groups = [generated(Path(folder), rows, attributes), loggers(Path(folder), rows, attributes)]
        if data.is_dir():
            groups.append(public(Path(folder), rows, data))
        else:
            print(f"{data} is absent, so the NOAA and flow formats are left out.")
        for name, read in (case for group in groups for case in group if only in case[0]):
            print(f"{name:42}{max(rate(read), rate(read)):12,.0f} records/s")


if __name__ == "__main__":
    main()
