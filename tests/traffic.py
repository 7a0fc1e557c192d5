"""Simulated flows, and one small model of them that many tests share."""

import json
from functools import cache
from pathlib import Path

import jsonschema
import polars as pl
from msgspec.structs import replace

from producers.simulated_traffic import QUIET_EPISODES, traffic_episode
from stream_detector.core import codec
from stream_detector.feeds.flows.history import FlowHistory
from stream_detector.gasvm.reservoir import CLASS, labelled_rows
from stream_detector.gasvm.training import train
from stream_detector.settings.training import TrainingSettings

KNOWN = ("port_scan", "syn_flood")
NO_SEARCH = TrainingSettings(generations=0)
ALERT_SCHEMA = jsonschema.Draft202012Validator(
    json.loads((Path(__file__).parents[1] / "schemas" / "ids-alert.json").read_text()),
    format_checker=jsonschema.FormatChecker(),
)


def traffic(attacks=KNOWN, seed=0, **options):
    """One episode of each attack, as one batch, with two thirds of the benign flows left out."""
    episodes = [traffic_episode(QUIET_EPISODES + n, seed=seed, attacks=attacks, **options) for n in range(len(attacks))]
    table = pl.concat(episode.table for episode in episodes)
    return replace(episodes[0], table=table.filter((pl.col("class") != "benign") | (pl.int_range(pl.len()) % 3 == 0)))


def enriched(attacks=KNOWN, seed=0):
    return FlowHistory().enrich(traffic(attacks, seed))


def sliced(records, start, end):
    return replace(records, table=records.table[start:end])


@cache
def model_file(attacks=KNOWN):
    rows = labelled_rows(enriched(attacks), "class")
    return codec.encode(train(rows.drop(CLASS), rows[CLASS], NO_SEARCH))


def as_zeek(records):
    """Zeek's JSON, one object a flow."""
    names = {"entity": "id.orig_h", "source_port": "id.orig_p", "destination": "id.resp_h", "protocol": "proto"}
    names |= {"destination_port": "id.resp_p", "state": "conn_state", "flow_id": "uid", "time": "ts"}
    names |= {"source_bytes": "orig_ip_bytes", "destination_bytes": "resp_ip_bytes", "class": "label"}
    names |= {"source_packets": "orig_pkts", "destination_packets": "resp_pkts"}
    counts = pl.col("^.*_(bytes|packets)$").cast(pl.Int64)
    return records.table.with_columns(counts, pl.col("time").dt.epoch() / 1e6).rename(names)
