"""CICFlowMeter's CSV, as in CIC-IDS2017 and its successors. Every edition spells the header differently."""

import re

import polars as pl

from stream_detector.core.records import ENTITY, TIME
from stream_detector.formats.flows.connections import port_number, protocol_name
from stream_detector.formats.flows.measured import FlowColumns, MeasuredFlows, header_names
from stream_detector.formats.times import parse_times

_RENAMED = {
    **dict.fromkeys(("source_ip", "src_ip"), ENTITY),
    **dict.fromkeys(("destination_ip", "dst_ip"), "destination"),
    "src_port": "source_port",
    "dst_port": "destination_port",
    "timestamp": TIME,
}
_MEASURE = re.compile(r"fwd|bwd|ward|packet|pkt|flag|^flow_(?!id)|_flow_|^(active|idle|down_up|icmp|destination_port)")
_REPEATED = re.compile(r"[._]1$")  # The 2017 files have `Fwd Header Length` twice.
_CLASS_COLUMNS = ("label", "class", "attack_type", "attack")


class CicFlowMeter(MeasuredFlows):
    name = "cicflowmeter"
    hint = "iat"
    expected = "header with Flow Duration and Flow IAT Mean"

    @classmethod
    def layout_of(cls, cells: list[str]) -> FlowColumns | None:
        names = header_names(cells, _RENAMED)
        if not {"flow_duration", "flow_iat_mean"} <= set(names):
            return None
        return FlowColumns(
            names,
            numbers=[name for name in names if _MEASURE.search(name) and not _REPEATED.search(name)],
            words=["protocol"] if "protocol" in names else [],
            class_column=next((name for name in _CLASS_COLUMNS if name in names), None),
            benign_class="Benign" if "tot_fwd_pkts" in names else "BENIGN",
            is_header=True,
        )

    def tidy(self, table: pl.DataFrame) -> pl.DataFrame:
        if TIME in table:
            table = table.with_columns(parse_times(table[TIME], self.origin.settings.date_order != "mdy"))
        if name := self.layout.class_column:  # Most copies of the 2017 files have lost this dash.
            table = table.with_columns(pl.col(name).str.replace("\N{EN DASH}", "\N{REPLACEMENT CHARACTER}"))
        tidied = {"protocol": protocol_name, "source_port": port_number}
        return table.with_columns(tidy(pl.col(name)) for name, tidy in tidied.items() if name in table)
