"""The files of flow exporters and collectors: Argus, nfdump, AWS VPC and goflow2."""

import re
from collections.abc import Iterable
from typing import ClassVar

import polars as pl

from stream_detector.core.errors import UserError
from stream_detector.core.records import Records
from stream_detector.formats.base import LINE, TEXT, Format, LineBlock, Origin
from stream_detector.formats.delimited import column_names, split_fields
from stream_detector.formats.flows.any_table import flows_of
from stream_detector.formats.flows.columns import JSON_ADDRESSES
from stream_detector.formats.flows.envelopes import has_entries
from stream_detector.formats.json_lines import json_tables

_SAMPLE_LINES = 5
_AWS_FIELDS = (
    "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action log-status"
)
_GOFLOW2 = r'"(?:time_flow_start_ns|time_flow_start|TimeFlowStart)"\s*:'


class _Delimited(Format):
    header: ClassVar[str]  # A pattern for its first line,
    footer: ClassVar[str] = "^$"  # and one for any others that are no flows.

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        if (header := self._find_header(origin)) is None:
            raise UserError(f"not {self.name}: its header is missing")
        self._separator = next((each for each in "\t,;|" if each in header), " ")
        self._names = column_names(header.strip().split(self._separator))

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        return cls._find_header(origin) is not None

    @classmethod
    def _find_header(cls, origin: Origin) -> str | None:
        return next(filter(re.compile(cls.header).search, origin.lines[:_SAMPLE_LINES]), None)

    def read(self, block: LineBlock) -> Iterable[Records]:
        lines = block.lines.filter(~pl.col(TEXT).str.contains(f"{self.header}|{self.footer}"))
        lines = lines.with_columns(pl.col(TEXT).str.strip_chars(" \r"))
        return flows_of(block, split_fields(block, lines, self._names, self._separator, quoted=False), self.origin)


class Binetflow(_Delimited):
    name = "binetflow"
    header = r"^\W*StartTime[,\t;|].*\bSrcAddr[,\t;|].*\bDstAddr[,\t;|]"


class Nfdump(_Delimited):
    name = "nfdump"
    header = r"^(?:ts,te,td,sa,da,|firstSeen,.*\bsrcAddr,)"
    footer = r"^(?:Summary|flows,bytes,.*|\d+(?:,\d+){5}|No matching flows)\s*$"


class AwsVpc(_Delimited):
    name = "aws-vpc"
    header = r"^(?:[a-z-]+ )*(?:srcaddr(?: [a-z-]+)* dstaddr|dstaddr(?: [a-z-]+)* srcaddr)(?: [a-z-]+)*\s*$"
    message_pattern = r"(?m:^2 (?:\d{12}|unknown) eni-\w+(?: \S+){10} (?:OK|NODATA|SKIPDATA)\s*$)"

    @classmethod
    def _find_header(cls, origin: Origin) -> str | None:
        """Find the header. CloudWatch gives the default fields with none."""
        is_default = any(re.search(cls.message_pattern, line) for line in origin.lines[:_SAMPLE_LINES])
        return super()._find_header(origin) or (_AWS_FIELDS if is_default else None)


class FlowJson(Format):
    """goflow2's JSON for NetFlow, IPFIX and sFlow, and any other objects with a source and a destination address."""

    name = "goflow2"
    message_hint = '(?i)"src|"source|"time_?flow'
    message_pattern = f"{_GOFLOW2}|{JSON_ADDRESSES}"

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        return has_entries(origin, _GOFLOW2)  # Other files are known by their columns, once they are tables.

    def read(self, block: LineBlock) -> Iterable[Records]:
        for table in json_tables(block, as_text=lambda name: name.endswith("_ns")):
            try:
                yield from flows_of(block, table, self.origin)
            except UserError as error:
                block.rejects.update(dict.fromkeys(table[LINE], str(error)))
