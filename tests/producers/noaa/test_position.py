import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from producers.noaa.position import REISSUE_SECONDS, PollPosition
from stream_detector.core import codec
from stream_detector.core.records import TIME_TYPE

SCHEMA = {"entity": pl.String, "time": TIME_TYPE, "air_temperature": pl.Float64, "pressure": pl.Float64}
value = st.sampled_from([None, 1.0])


def replies(span):
    time = st.sampled_from([span * quarter // 4 * 10**6 for quarter in range(5)])
    return st.lists(st.lists(st.tuples(st.sampled_from("AB"), time, value, value), min_size=1), min_size=1, max_size=6)


def cells(table):
    return table.unpivot(index=["entity", "time"]).drop_nulls().rows()


def send(replies):
    """The cells offered and the cells sent, with a restart after each reply."""
    position, offered, sent = PollPosition(), [], []
    for rows in replies:
        table = pl.DataFrame(rows, SCHEMA, orient="row").sort("time")
        offered += cells(table)
        sent += cells(position.admit(table, now=10**6))
        position = codec.decode(codec.encode(position), PollPosition)
    return offered, sent


@given(replies(REISSUE_SECONDS))
def test_every_recent_value_is_sent_exactly_once(replies):
    offered, sent = send(replies)
    assert sorted(sent) == sorted(set(offered))


@given(replies(3 * REISSUE_SECONDS))
def test_no_value_is_sent_twice_even_when_it_is_forgotten(replies):
    _, sent = send(replies + replies)
    assert len(sent) == len(set(sent))
