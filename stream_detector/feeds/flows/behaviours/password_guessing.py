"""One source makes many short, small sessions to a service that asks for a password."""

import polars as pl

from stream_detector.alerts.techniques import BRUTE_FORCE
from stream_detector.core.arrays import Floats, Structured
from stream_detector.core.kernels import kernel
from stream_detector.core.records import Attribute
from stream_detector.feeds.flows.behaviours.base import (
    HIGH,
    LOW,
    SPAN,
    TARGET,
    TOTALS,
    Behaviour,
    report,
    scan_severity,
    tally,
    whole,
)
from stream_detector.feeds.flows.episodes import (
    ABSENT,
    HOUR,
    LONG_GAP,
    MINUTE,
    EpisodeTable,
    TableSpec,
    faded_sum,
    join,
    look_up,
)
from stream_detector.feeds.flows.rules import GroupBy, Rule

# A failed login is a key exchange and a few tries, and servers cut it off after two minutes.
_FEWEST_PACKETS, _MOST_BYTES, _LONGEST = 5, 16_000, 130.0
_WORKING_BYTES = 100_000  # A session that moved so much did get in.
# Scripts and monitors log in every few minutes, so only a quick run is sure. A slow one counts for shells alone.
_QUICK, _QUICK_MEMORY = 30, 3 * MINUTE
_SLOW, _SLOW_FROM_INSIDE, _SLOW_MEMORY = 20, 30, 6 * HOUR


@kernel
def _observe(flows: Structured, table: EpisodeTable, measures: Floats, findings: Structured) -> None:
    for row, flow in enumerate(flows):
        # Programs open files, databases and mailboxes all day on their own network.
        if not (flow.shell or (flow.login and not flow.internal)) or not flow.tcp or flow.unanswered or flow.probe:
            continue
        size = flow.sent + flow.received
        if size <= _MOST_BYTES and flow.duration <= _LONGEST and not 0 < flow.sent_packets < _FEWEST_PACKETS:
            run = join(table, flow.channel, flow.time, flow.from_inside)
            tally(run, flow)
            run.quick = faded_sum(run.quick, 1.0, run, _QUICK_MEMORY)
            measures[row] = run.slow = faded_sum(run.slow, 1.0, run, _SLOW_MEMORY)
            if run.quick >= _QUICK:
                report(findings[row], run, scan_severity(flow), run.flows)
            elif flow.shell and run.slow >= (_SLOW if flow.inbound else _SLOW_FROM_INSIDE):
                report(findings[row], run, LOW, run.flows)
        elif size >= _WORKING_BYTES:
            slot = look_up(table, flow.channel, flow.time, flow.from_inside)
            if slot == ABSENT:
                continue
            run = table.rows[slot]
            guessed = run.quick >= _QUICK or (flow.shell and flow.inbound and run.slow >= _SLOW)
            if guessed and not run.sessions and report(findings[row], run, HIGH, run.flows):
                findings[row].detail = size
            run.sessions, run.quick, run.slow = run.sessions + 1, 0.0, 0.0  # It knows a password.


_GOT_IN = pl.format(", then a session of {} kB: it may have got in", whole(pl.col("detail") / 1000))
PASSWORD_GUESSING = Behaviour(
    Rule("password_guessing", GroupBy.SOURCE, LONG_GAP, BRUTE_FORCE),
    Attribute("login_attempts"),
    TableSpec(2**13, LONG_GAP, **TOTALS, quick=0.0, slow=0.0, sessions=0.0),
    _observe,
    pl.format("made {} short {} sessions to {} in {}", whole("amount"), "service", TARGET, SPAN)
    + pl.when(pl.col("detail") > 0).then(_GOT_IN).otherwise(pl.lit("")),
)
