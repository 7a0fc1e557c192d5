"""Reads any table with source and destination addresses as flows, by the names of its columns."""

from collections.abc import Iterator

import polars as pl

from stream_detector.core.errors import UserError
from stream_detector.core.records import ENTITY, TIME, Records
from stream_detector.feeds.flows import FLOWS
from stream_detector.feeds.flows.keys import IS_ICMP
from stream_detector.feeds.flows.record import CLASS, ONE_WAY, PROBE, SCHEMA, TCP_FLAGS
from stream_detector.feeds.flows.tcp import FLAG_LETTERS, state_of
from stream_detector.formats.base import LINE, LineBlock, Origin
from stream_detector.formats.flows.classes import benign_spelling, known_class
from stream_detector.formats.flows.columns import fields_among, plain
from stream_detector.formats.flows.connections import USUAL_WAIT, connection_records, port_number, protocol_name
from stream_detector.formats.times import parse_times
from stream_detector.formats.values import is_not, parse_numbers
from stream_detector.formats.zones import to_utc, zone_named

_ADDRESS = r"^(\d{1,3}(\.\d{1,3}){3}|[\dA-Fa-f]{0,4}(:[\dA-Fa-f]{0,4}){2,7}[.\d]*(%\w+)?)$"
_SIZES = ("source_bytes", "destination_bytes", "source_packets", "destination_packets")
_NUMBERS = ("duration", *_SIZES, "bytes", "packets", "both_bytes", "both_packets", "icmp_type", "icmp_code")
_PORTS = ("source_port", "destination_port")
_WORDS = (ENTITY, "destination", *_PORTS, "protocol", "service", "state", TCP_FLAGS, "flow_id")
_TIMES = (TIME, "logged", "end")
_ZEEK_STATES = ("S0", "S1", "S2", "S3", "SF", "REJ", "RSTO", "RSTR", "RSTOS0", "RSTRH", "SH", "SHR", "OTH")
_AWS_WAIT = 900.0  # Seconds. AWS sums up ten minutes at a time, in no order.
_NFDUMP = {"src4addr", "src6addr"}
_ESCAPE = "; to score its numbers as they are, give --feed table"
_PORT, _STATE = pl.col("destination_port"), pl.col("state")


def holds_flows(table: pl.DataFrame, origin: Origin) -> bool:
    """Say whether a table has addresses in a source and a destination column, and no other kind was asked for."""
    fields = fields_among(table.columns)
    if origin.settings.feed not in (None, FLOWS) and not _NFDUMP & set(map(plain, table.columns)):
        return False
    if origin.settings.format and not origin.settings.feed:
        return False
    return all(_hold_addresses(table, fields.get(end, [])) for end in (ENTITY, "destination"))


def flows_of(block: LineBlock, table: pl.DataFrame, origin: Origin) -> Iterator[Records]:
    """Make records of line numbers and columns of any type."""
    fields = fields_among(table.columns)
    if not fields.keys() & {TIME, "logged"}:
        raise UserError(f"this has source and destination addresses, but no time, which flows need{_ESCAPE}")
    if not fields.keys() & {"destination_port", "protocol"}:
        raise UserError(
            f"this has source and destination addresses, but no port or protocol, which flows need{_ESCAPE}"
        )
    for end in (ENTITY, "destination"):  # `source` may be a log's name, beside `src_ip`.
        fields[end] = sorted(
            fields.get(end, []), key=lambda name: len(plain(name)) < 2 or plain(name) in ("source", "destination")
        )
    wanted = (*_WORDS, *_NUMBERS, *_TIMES, *(name for name in ("label", PROBE) if name in fields), "log_status")
    flows = table.select(LINE, *(_text(table, fields.get(field, [])).alias(field) for field in wanted))
    # AWS writes a line for an interface that was idle, and Argus one on its own state.
    flows = flows.filter(
        ~pl.col("log_status").is_in(["NODATA", "SKIPDATA"]).fill_null(False), pl.col("protocol").ne_missing("man")
    )
    flows = _with_times(block, parse_numbers(block, flows, _NUMBERS), origin)
    for port in _PORTS:
        flows = block.reject(
            flows, pl.col(port).str.contains(r"^-?\d+$") & port_number(pl.col(port)).is_null(), is_not(port, "a port")
        )
    flows = _with_sizes(_with_ports(flows), wait=_AWS_WAIT if "log_status" in fields else USUAL_WAIT)
    kept, benign = [*SCHEMA, *[PROBE] * (PROBE in fields)], None
    if "label" in flows:
        flows = flows.with_columns(_class(pl.col("label")).alias(CLASS))
        benign = benign_spelling(flows[CLASS], "Normal" if "both_bytes" in fields else "Benign")
        kept += [CLASS] if flows[CLASS].count() else []
    yield connection_records(block, flows[[*kept, ONE_WAY, TCP_FLAGS, LINE]], origin, benign)


def _hold_addresses(table: pl.DataFrame, names: list[str]) -> bool:
    cells = (table[name].drop_nulls().head(20).cast(pl.String).str.strip_chars() for name in names)
    return any(each.str.contains(_ADDRESS).any() for each in cells)


def _text(table: pl.DataFrame, names: list[str]) -> pl.Expr:
    """Take the first of some columns that has a value, as text."""
    cells = [
        pl.col(name).cast(pl.String).str.strip_suffix(".0")
        if table[name].dtype.is_numeric()
        else pl.col(name).cast(pl.String).str.strip_chars()
        for name in names
    ]
    return pl.coalesce(
        *(pl.when(~cell.is_in(["", "-", "<none>"])).then(cell) for cell in cells), pl.lit(None, pl.String)
    )


def _with_times(block: LineBlock, flows: pl.DataFrame, origin: Origin) -> pl.DataFrame:
    # An exporter that sends no start has 0 there.
    flows = flows.with_columns(pl.col(_TIMES).replace("0", None)).with_columns(pl.coalesce(TIME, "logged"))
    day_first = {"dmy": True, "mdy": False}.get(origin.settings.date_order or "")
    start, end = parse_times(flows[TIME], day_first), parse_times(flows["end"], day_first)
    block.reject(flows, start.is_null(), is_not(TIME, "a time").fill_null("the time is missing"))
    seconds = pl.coalesce("duration", (end - start).dt.total_microseconds() / 1e6)
    flows = flows.with_columns(local=pl.col(TIME).str.contains(r":\d\d(\.\d+)?$")).with_columns(start, duration=seconds)
    flows, name = flows.drop_nulls(TIME), origin.settings.time_zone
    if name and (zone := zone_named(name, name)):  # nfdump and Argus print local times.
        utc = to_utc(flows[TIME], zone, lambda rows, *_: [False] * len(rows))
        return flows.with_columns(pl.when("local").then(utc).otherwise(TIME).alias(TIME))
    return flows


def _with_ports(flows: pl.DataFrame) -> pl.DataFrame:
    """Read the ports. ICMP's type and code have columns of their own, or are packed into a port."""
    is_argus = pl.col("source_port").str.starts_with("0x").fill_null(False)
    dotted = _PORT.str.extract_groups(r"^(\d+)\.(\d+)$").struct
    flows = flows.with_columns(
        port_number(pl.col(_PORTS)),
        protocol_name(pl.col("protocol")),
        is_argus=is_argus,
        icmp_type=pl.coalesce("icmp_type", dotted[0].cast(pl.Float64)).cast(pl.Int64, strict=False),
        icmp_code=pl.coalesce("icmp_code", dotted[1].cast(pl.Float64)).cast(pl.Int64, strict=False),
    )
    ours, packed = pl.col("source_port"), (pl.col("source_port").fill_null(0) == 0) & (_PORT > 0)
    kind = (
        pl.when("is_argus").then(ours % 256).when(packed).then(_PORT // 256).otherwise(pl.coalesce("icmp_type", ours))
    )
    code = (
        pl.when("is_argus").then(ours // 256).when(packed).then(_PORT % 256).otherwise(pl.coalesce("icmp_code", _PORT))
    )
    kind = pl.when(pl.col("log_status").is_null()).then(kind)  # AWS logs no type.
    return flows.with_columns(
        source_port=pl.when(IS_ICMP).then(kind).otherwise(ours),
        destination_port=pl.when(IS_ICMP).then(code).otherwise(_PORT),
    )


def _with_sizes(flows: pl.DataFrame, wait: float) -> pl.DataFrame:
    """Fill in each side's sizes and the state. A record that tells nothing of a reply is one half of a flow."""
    rest = pl.col("both_bytes") - pl.col("source_bytes")
    half = pl.when(rest == 0).then("both_packets").otherwise((pl.col("both_packets") / 2).ceil())
    flows = flows.with_columns(
        source_bytes=pl.coalesce("source_bytes", "bytes", "both_bytes"),
        source_packets=pl.coalesce("source_packets", "packets", half),
    ).with_columns(
        destination_bytes=pl.coalesce("destination_bytes", rest),
        destination_packets=pl.coalesce(
            "destination_packets",
            pl.col("both_packets") - pl.col("source_packets"),
            pl.when(pl.col("destination_bytes") == 0).then(0.0),
        ),
    )
    sent, answered = (_flags(_STATE.str.extract(r"^([A-Z]*)_([A-Z]*)$", side)) for side in (1, 2))  # As Argus has them.
    is_whole = (
        (pl.col("destination_bytes") > 0)
        | (pl.col("destination_packets") > 0)
        | _STATE.is_not_null()
        | pl.col("both_bytes").is_not_null()
    )
    state = (
        pl.when(_STATE.is_in(_ZEEK_STATES))
        .then(_STATE)
        .when(pl.col("destination_packets").is_null() & (pl.col("destination_bytes") > 0))
        .then(pl.lit("SF"))
        .otherwise(state_of(sent, answered))
    )
    flags = pl.coalesce(port_number(pl.col(TCP_FLAGS)), _flags(pl.col(TCP_FLAGS)))
    return flows.with_columns(
        pl.when(is_whole).then(None).otherwise(wait).alias(ONE_WAY),
        pl.when(flags > 0).then(flags).alias(TCP_FLAGS),
        state=pl.when(is_whole).then(state),
    )


def _flags(letters: pl.Expr) -> pl.Expr:
    bits = (letters.str.contains(letter, literal=True) * flag for letter, flag in FLAG_LETTERS.items())
    return pl.sum_horizontal(bits, ignore_nulls=False).cast(pl.Int64)


def _class(label: pl.Expr) -> pl.Expr:
    """Read a label. The Stratosphere Laboratory's are like `flow=From-Botnet-V42-TCP-Attempt`."""
    kind = label.str.extract("^flow=.*?(Botnet|Normal|Background|Malware)")
    return known_class(pl.coalesce(kind, label))
