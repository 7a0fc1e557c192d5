"""All that is known of a flow from the flows before it: its direction, its traffic windows and its behaviours."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct, field
from msgspec.structs import replace

from stream_detector.alerts.intrusion import Severity
from stream_detector.core.arrays import Floats, Ints, Structured
from stream_detector.core.columns import indices
from stream_detector.core.records import Attribute, Records
from stream_detector.feeds.flows import FLOWS
from stream_detector.feeds.flows.behaviours import BEHAVIOURS
from stream_detector.feeds.flows.behaviours.base import FINDING, LOW
from stream_detector.feeds.flows.behaviours.flows import CHANNELS, DESTINATIONS, add_history, behaviour_flows
from stream_detector.feeds.flows.completion import ANSWERS, complete
from stream_detector.feeds.flows.directions import DIRECTION_NAMES, NETWORKS, Direction, Directions
from stream_detector.feeds.flows.episodes import StoredTable, store
from stream_detector.feeds.flows.keys import FlowKeys
from stream_detector.feeds.flows.pairing import Pairing
from stream_detector.feeds.flows.record import BEHAVIOUR, DIRECTION, IS_COUNTED, LOCAL_COLUMNS, PART, SCHEMA, counted
from stream_detector.feeds.flows.traffic import TrafficState, TrafficWindows

_TABLES = {"networks": NETWORKS, "channels": CHANNELS, "destinations": DESTINATIONS, "answers": ANSWERS}
_TABLES |= {behaviour.rule.name: behaviour.table for behaviour in BEHAVIOURS}
_NAMES = pl.Series(BEHAVIOUR, [None, *(behaviour.rule.name for behaviour in BEHAVIOURS)], pl.String)


class Findings(Struct, frozen=True):
    """The flows of a batch that show a behaviour."""

    rows: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    found: Structured = field(default_factory=lambda: FINDING.new(0))

    def fit(self, records: int) -> bool:
        """Say whether these could be the findings of so many records."""
        rows, found = self.rows, self.found
        if found.dtype != FINDING.dtype or not rows.shape == found.shape == (rows.size,):
            return False
        indices = (rows >= 0) & (rows < records) & (found["behaviour"] >= 0) & (found["behaviour"] < len(BEHAVIOURS))
        return bool((indices & np.isin(found["severity"], list(Severity))).all() and np.isfinite(found["untold"]).all())


class Enriched(NamedTuple):
    records: Records
    directions: Ints
    findings: Findings
    text_keys: Mapping[str, Ints] = {}  # Of some columns.


class HistoryState(Struct, frozen=True):
    traffic: TrafficState = field(default_factory=TrafficState)
    tables: dict[str, StoredTable] = field(default_factory=dict)
    pairing: Pairing = field(default_factory=Pairing)


class FlowHistory:
    """Adds attributes to flows, the same however they are batched."""

    def __init__(self, home_networks: Sequence[str] = ()) -> None:
        self._directions = Directions(home_networks)
        self.restore(HistoryState())

    def enrich(self, records: Records) -> Records:
        """Give each flow once, with its attributes."""
        return counted(self.observe(records).records)

    def observe(self, records: Records) -> Enriched:
        """Give a row for each record. Other feeds' records, and those that have the attributes, pass through."""
        table, tables = records.table, self._tables
        if records.feed != FLOWS or not set(SCHEMA) <= set(table.columns) or "flows_to_host_2s" in table.columns:
            return Enriched(records, np.full(len(table), Direction.UNKNOWN.value), Findings())
        table = complete(records, self._pairing, tables["answers"]).table
        keys = FlowKeys(table)
        route = self._directions.route(table, keys, tables["networks"])
        flows, texts, rows = behaviour_flows(keys, route), keys.texts, None
        if PART in table:
            rows = np.flatnonzero(table.select(IS_COUNTED).to_series())
            flows, keys = flows[rows], FlowKeys(table[rows])
        add_history(flows, tables["channels"], tables["destinations"])
        measures, findings = self._watch(flows)
        added = {Attribute(name): values for name, values in self._windows.measure(keys).items()} | measures
        added |= {Attribute("destination_users"): flows["users"], Attribute("service_pairs"): flows["pairs"]}
        columns = [pl.Series(each.name, np.ascontiguousarray(values, np.float64)) for each, values in added.items()]
        if rows is not None:
            columns = [column.clear(len(table)).scatter(rows, column) for column in columns]
            findings = Findings(rows[findings.rows], findings.found)
        names = np.zeros(len(table), np.int64)
        names[findings.rows] = 1 + findings.found["behaviour"]
        columns += DIRECTION_NAMES[indices(route.direction)], _NAMES[indices(names)]
        by_name = {column.name: column for column in (*table, *columns) if column.name not in LOCAL_COLUMNS}
        table, attributes = pl.DataFrame(list(by_name.values())), (*records.attributes, *added, Attribute(DIRECTION))
        return Enriched(replace(records, table=table, attributes=attributes), route.direction, findings, texts)

    def snapshot(self) -> HistoryState:
        tables = {name: store(table) for name, table in self._tables.items()}
        return HistoryState(self._windows.snapshot(), tables, self._pairing)

    def restore(self, state: HistoryState) -> None:
        self._windows, self._pairing = TrafficWindows(state.traffic), state.pairing
        self._tables = {name: spec.new(state.tables.get(name)) for name, spec in _TABLES.items()}

    def _watch(self, flows: Structured) -> tuple[dict[Attribute, Floats], Findings]:
        measures, found = np.zeros((len(BEHAVIOURS), len(flows))), np.zeros(len(flows), FINDING.dtype)
        unnamed = np.zeros(len(flows), np.int64)  # How many behaviours have passed each flow by.
        for behaviour, measure in zip(BEHAVIOURS, measures, strict=True):
            behaviour.observe(flows, self._tables[behaviour.rule.name], measure, found)
            unnamed += found["severity"] == 0
        found["behaviour"], found["decisive"] = unnamed, flows["inbound"] | (found["severity"] > LOW)
        rows, attributes = np.flatnonzero(found["severity"]), (behaviour.measure for behaviour in BEHAVIOURS)
        return dict(zip(attributes, measures.round(), strict=True)), Findings(rows, found.take(rows))
