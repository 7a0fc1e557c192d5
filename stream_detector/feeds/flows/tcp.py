"""Zeek's `conn_state`, as nearly as the flags that each side sent can tell it."""

import polars as pl

FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
BARE_BYTES = 74  # A packet with options and a link-layer header, but no payload.
FLAG_LETTERS = {"F": FIN, "S": SYN, "R": RST, "P": PSH, "A": ACK}


def has(flags: pl.Expr, flag: int) -> pl.Expr:
    return flags & flag != 0


def state_of(sent: pl.Expr, answered: pl.Expr) -> pl.Expr:
    """Give the state of a flow record. Where `sent` is null, the packets alone tell it."""
    protocol, accepted = pl.col("protocol").str.to_lowercase(), has(answered, SYN)
    replies, by_packets = pl.col("destination_packets"), (protocol == "tcp") & sent.is_null()
    # Bare replies, and no more than one packet beyond them: too few for a handshake and a request.
    is_reset = (pl.col("source_packets") <= replies + 1) & (pl.col("destination_bytes") <= BARE_BYTES * replies)
    is_reset &= (replies > 0) & (pl.col("source_bytes") <= BARE_BYTES * pl.col("source_packets"))
    first_that_holds = (
        ((protocol == "udp") & (replies > 0), "SF"),
        (protocol == "udp", "S0"),
        (by_packets & (replies == 0), "S0"),
        (by_packets & is_reset, "REJ"),
        (by_packets & (replies > 0), "SF"),
        (~has(sent, SYN).fill_null(False), "OTH"),
        (~accepted & has(answered, RST), "REJ"),
        (~accepted & has(sent, RST), "RSTOS0"),
        (~accepted & has(sent, FIN), "SH"),
        (~accepted, "S0"),
        (has(sent, FIN) & has(answered, FIN), "SF"),
        (has(sent, RST), "RSTO"),
        (has(answered, RST), "RSTR"),
        (has(sent, FIN), "S2"),
        (has(answered, FIN), "S3"),
    )
    return pl.coalesce(*(pl.when(holds).then(pl.lit(state)) for holds, state in first_that_holds), pl.lit("S1"))
