"""Makes reports through the command, and reads the data back out of them."""

import base64
import gzip
import json
import re

import numpy as np
import polars as pl
from click.testing import CliRunner

from producers.simulated_stations import SimulatedStations
from producers.simulated_traffic import simulate_traffic
from stream_detector.cli.detect import command

BLOB_CENTRES = np.array([[0, 0, 0], [12, 2, 0], [3, 14, 0]])


def detect(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


def make_report(folder, table, *options, name="input.parquet"):
    """Gives the page's path, and the results."""
    source, results, page = folder / name, folder / "results.parquet", folder / "report.html"
    (table.write_ndjson if name.endswith(".log") else table.write_parquet)(source)
    assert detect(source, "-o", results, "--report", page, *options).exit_code == 0
    return page, pl.read_parquet(results)


def data_of(page):
    packed = re.search(r'<script id="data"[^>]*>([^<]*)', page.read_text("utf-8"))[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def points_of(page):
    """Every point that the page holds, with its entity and attribute."""
    data = data_of(page)
    charts, width = data["charts"], len(data["attributes"])
    numbers, drawn = np.array(charts["series"])[:, :2].T
    entity, attribute = np.divmod(np.repeat(numbers, drawn), width)
    return pl.DataFrame(
        {
            "entity": pl.Series([each["name"] for each in data["entities"]]).gather(entity),
            "attribute": pl.Series([each[0] for each in data["attributes"]]).gather(attribute),
            "row": np.cumsum(charts["row"]),
            **{name: pl.Series(charts[name], dtype=pl.Float64) for name in ("value", "low", "high")},
            "mark": charts["mark"],
        }
    )


def text_of(page):
    data = data_of(page)
    return " ".join([data["headline"], data["subline"], *data["notices"], data["footer"]])


def stations(count=4, days=20):
    batches = SimulatedStations(stations=count, clean_days=8, fault_rate=0.2).batches(days)
    return pl.concat(records.table for records in batches)


def zeek_log(count=9000):
    flows = pl.concat(records.table for records in simulate_traffic(count))
    names = {
        "flow_id": "uid",
        "entity": "id.orig_h",
        "source_port": "id.orig_p",
        "destination": "id.resp_h",
        "destination_port": "id.resp_p",
        "protocol": "proto",
        "state": "conn_state",
        "duration": "duration",
    }
    return flows.select(pl.col("time").dt.epoch("ms").alias("ts") / 1000, **{new: old for old, new in names.items()})


def blobs(count=3000):
    """Three clusters, and a spike in `z` at row 2000."""
    random = np.random.default_rng(0)
    values = random.normal(size=(count, 3)) + BLOB_CENTRES[random.integers(3, size=count)]
    values[2000, 2] = 40
    return pl.DataFrame(values, schema=["x", "y", "z"])


def noise(rows, columns):
    return pl.DataFrame(np.random.default_rng(0).normal(size=(rows, columns)))
