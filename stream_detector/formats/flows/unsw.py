"""UNSW-NB15: the partitioned files, which have a header, and the four raw ones, which do not."""

import re

import polars as pl

from stream_detector.core.records import ENTITY, TIME
from stream_detector.formats.flows.connections import port_number
from stream_detector.formats.flows.measured import FlowColumns, MeasuredFlows, header_names
from stream_detector.formats.times import parse_times

_RAW = (
    *(ENTITY, "source_port", "destination", "destination_port", "proto", "state", "dur", "sbytes", "dbytes", "sttl"),
    *("dttl", "sloss", "dloss", "service", "sload", "dload", "spkts", "dpkts", "swin", "dwin", "stcpb", "dtcpb"),
    *("smean", "dmean", "trans_depth", "response_body_len", "sjit", "djit", TIME, "ltime", "sinpkt", "dinpkt"),
    *("tcprtt", "synack", "ackdat", "is_sm_ips_ports", "ct_state_ttl", "ct_flw_http_mthd", "is_ftp_login"),
    *("ct_ftp_cmd", "ct_srv_src", "ct_srv_dst", "ct_dst_ltm", "ct_src_ltm", "ct_src_dport_ltm", "ct_dst_sport_ltm"),
    *("ct_dst_src_ltm", "attack_cat", "label"),
)
# The raw files' documented names, which copies use for a header.
_RENAMED = {
    "srcip": ENTITY, "sport": "source_port", "dstip": "destination", "dsport": "destination_port", "stime": TIME,
    "smeansz": "smean", "dmeansz": "dmean", "res_bdy_len": "response_body_len",
    "sintpkt": "sinpkt", "dintpkt": "dinpkt",
}  # fmt: skip
_WORDS = ("proto", "state", "service")
_NUMBERS = {*_RAW[4:-2], "rate"} - {*_WORDS, TIME, "ltime"}
_ADDRESS = re.compile(r"\d+(\.\d+){3}")


class UnswNb15(MeasuredFlows):
    name = "unsw-nb15"
    hint = r"sbytes|^\W*\d+\.\d+\.\d+\."
    expected = "header with dur, sbytes and ct_srv_src, nor a raw row of 49 fields"

    @classmethod
    def layout_of(cls, cells: list[str]) -> FlowColumns | None:
        is_row = len(cells) == len(_RAW) and _ADDRESS.fullmatch(cells[0]) and _ADDRESS.fullmatch(cells[2])
        names = list(_RAW) if is_row else header_names(cells, _RENAMED)
        if not {"dur", "sbytes", "ct_srv_src"} <= set(names):
            return None
        return FlowColumns(
            names,
            numbers=[name for name in names if name in _NUMBERS],
            words=[name for name in names if name in _WORDS],
            class_column=next((name for name in ("attack_cat", "label") if name in names), None),
            benign_class="Normal" if "attack_cat" in names else "0",
            is_header=not is_row,
        )

    def tidy(self, table: pl.DataFrame) -> pl.DataFrame:
        if TIME in table:
            table = table.with_columns(parse_times(table[TIME]))
        if "attack_cat" in table and "label" in table:  # The raw files give normal rows no category.
            table = table.with_columns(pl.coalesce("attack_cat", pl.when(label="0").then(pl.lit("Normal"))))
        return table.with_columns(port_number(pl.col("^(source|destination)_port$")))
