"""Makes flow records of one-way records: of a pair of them, or of one whose other half never came."""

import polars as pl

from stream_detector.core.records import ENTITY, TIME
from stream_detector.feeds.flows.keys import IS_ICMP
from stream_detector.feeds.flows.record import HALF_COLUMNS, ONE_WAY, TCP_FLAGS
from stream_detector.feeds.flows.services import NO_SERVICE, SERVICE_OF_PORT, WELL_KNOWN, WITH_PORTS
from stream_detector.feeds.flows.tcp import ACK, BARE_BYTES, FIN, RST, SYN, has, state_of

ECHO_REPLIES = {0: 8, 129: 128}  # To each one's request.
_FLAGS, _OURS, _THEIRS = pl.col(TCP_FLAGS), pl.col("source_port"), pl.col("destination_port")
_MOST_ATTEMPTS = 7  # Packets. A client sends no more to a host that does not answer.
_RESET_BYTES, _PAYLOAD_BYTES = 60, 100  # A reset is no larger than the first, and a packet past the second has data.
_TAKEN = (TIME, "duration", "service", "source_bytes", "source_packets", TCP_FLAGS)  # From the server's half.


def _is_servers(port: pl.Expr) -> pl.Expr:
    return (port < 1024) | port.is_in(list(WELL_KNOWN))


def _points(condition: pl.Expr) -> pl.Expr:
    return condition.cast(pl.Int8).fill_null(0)


# How sure it is that a half is the client's: by its flags, and else by its ports.
CLIENT_SIGNS = (
    pl.when(IS_ICMP)
    .then(-_points(_OURS.is_in(list(ECHO_REPLIES))))
    .otherwise(
        2 * _points((_FLAGS & (SYN | ACK) == SYN) & (pl.col("source_packets") <= _MOST_ATTEMPTS))
        - 2
        * _points(_FLAGS & (SYN | RST) == RST)
        * _points(pl.col("source_bytes") <= _RESET_BYTES * pl.col("source_packets"))
        + _points(_is_servers(_THEIRS))
        - _points(_is_servers(_OURS))
    )
    .alias("signs")
)


# A lone half that asked for a connection and no more. A reset in reply would make it no less of a probe.
IS_ATTEMPT = (
    (pl.col("protocol") == "tcp")
    & (pl.col("source_packets") <= _MOST_ATTEMPTS)
    & (_FLAGS & (SYN | ACK) == SYN).fill_null(pl.col("source_bytes") <= BARE_BYTES * pl.col("source_packets"))
).alias("attempt")


def _other(name: str) -> pl.Expr:
    return pl.col(f"other {name}")


def _end(time: pl.Expr, duration: pl.Expr) -> pl.Expr:
    return time.to_physical() + (duration * 1e6).fill_null(0)


def whole_flows(halves: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """Join each half with the other, if that row is not null. A pair's first is the client's, and whole flows pass."""
    table = halves.hstack(others.select(pl.col(_TAKEN).name.prefix("other ")))
    is_half, is_paired = pl.col(ONE_WAY).is_not_null(), _other(TIME).is_not_null()
    is_reply = is_half & ~is_paired & (CLIENT_SIGNS < 0)
    # A client that acknowledged something was answered, though that half is lost. How much it got is unknown.
    was_answered = (pl.col("protocol") == "tcp") & (
        has(_FLAGS, SYN) & has(_FLAGS, ACK)
        | (pl.col("source_packets") > _MOST_ATTEMPTS)
        & (pl.col("source_bytes") > _PAYLOAD_BYTES * pl.col("source_packets"))
    ).fill_null(False)
    nothing = pl.when(~was_answered).then(0.0)

    def swapped(name: str, other: str) -> pl.Expr:
        return pl.when(is_reply).then(other).otherwise(name).alias(name)

    def sizes(measure: str) -> tuple[pl.Expr, pl.Expr]:
        ours, theirs = f"source_{measure}", f"destination_{measure}"
        received = pl.when(is_paired).then(_other(ours)).when(is_reply).then(ours).when(is_half).then(nothing)
        return pl.when(is_reply).then(0.0).otherwise(ours).alias(ours), received.otherwise(theirs).alias(theirs)

    start = pl.min_horizontal(TIME, _other(TIME))
    end = pl.max_horizontal(_end(pl.col(TIME), pl.col("duration")), _end(_other(TIME), _other("duration")))
    inferred = pl.when(was_answered).then(_FLAGS & (SYN | FIN)).otherwise(0)
    table = table.with_columns(
        swapped(ENTITY, "destination"),
        swapped("destination", ENTITY),
        pl.when(IS_ICMP)
        .then(pl.when(is_reply).then(_OURS.replace(ECHO_REPLIES)).otherwise(_OURS))
        .otherwise(swapped("source_port", "destination_port"))
        .alias("source_port"),
        pl.when(IS_ICMP).then(_THEIRS).otherwise(swapped("destination_port", "source_port")).alias("destination_port"),
        *sizes("bytes"),
        *sizes("packets"),
        start,
        duration=pl.when(is_paired).then((end - start.to_physical()) / 1e6).otherwise("duration"),
        service=pl.coalesce("service", _other("service")),
        sent=pl.when(is_reply).then(0).otherwise(_FLAGS),
        answered=pl.when(is_paired).then(_other(TCP_FLAGS).fill_null(0)).otherwise(inferred),
        is_reply=is_reply,
    )
    state = pl.when("is_reply").then(pl.lit("OTH")).otherwise(state_of(pl.col("sent"), pl.col("answered")))
    usual = pl.when(pl.col("protocol").is_in(WITH_PORTS)).then(SERVICE_OF_PORT)
    table = table.with_columns(
        state=pl.coalesce("state", state), service=pl.coalesce("service", usual, pl.lit(NO_SERVICE))
    )
    return table[halves.columns].drop(HALF_COLUMNS)
