"""Pairs a stored file's one-way records as it is read. Its later lines are at hand, so nothing waits."""

from collections.abc import Callable, Iterator
from itertools import chain

from msgspec.structs import replace

from stream_detector.core.errors import UserError
from stream_detector.core.records import Records
from stream_detector.feeds.flows import FLOWS
from stream_detector.feeds.flows.pairing import Pairing
from stream_detector.feeds.flows.record import ONE_WAY
from stream_detector.formats.base import LINE
from stream_detector.formats.numbering import numbered


def paired(
    batches: Iterator[Records], after_line: int | None = None, is_in_order: Callable[[], bool] = lambda: True
) -> Iterator[Records]:
    """Pair the records from the first half on. With a line, pair only those after it, and number the flows."""
    for records in batches:
        table = records.table
        if records.feed != FLOWS or ONE_WAY not in table or not is_in_order():
            yield records
            continue
        is_half = table[ONE_WAY].is_not_null()
        if after_line is not None:
            is_half &= table[LINE] > after_line
        if not is_half.any():
            yield records
            continue
        if first := is_half.arg_true()[0]:
            yield replace(records, table=table[:first])
        flows = filter(len, _whole(chain([replace(records, table=table[first:])], batches)))
        if after_line is None:
            yield from flows
        else:
            yield from numbered(flows, table[first, LINE] - 1)


def _whole(batches: Iterator[Records]) -> Iterator[Records]:
    """Give whole flows, and last the halves whose others may come when the file has grown."""
    pairing, failure = Pairing(), None
    try:
        yield from map(pairing.pair, batches)
    except UserError as error:
        failure = error
    if pairing.waiting:
        yield pairing.waiting
    if failure:
        raise failure
