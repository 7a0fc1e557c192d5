import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_detector.core.arrow_stream import write_table
from stream_detector.core.codec import DamagedError, decode, encode
from stream_detector.core.records import Attribute, Records, Tick
from stream_detector.feeds.base import Featured
from stream_detector.feeds.table import TABLE

RECORDS = Records(TABLE, pl.DataFrame({"a": [1.5, None], "note": ["x", "y"]}), (Attribute("a", "°C"),))


def test_records_come_back_whole():
    back = decode(encode(RECORDS), Records | Tick)
    assert back.table.equals(RECORDS.table)
    assert back.attributes == RECORDS.attributes


def test_arrays_come_back_whole_and_writable():
    values = np.arange(6.0).reshape(2, 3).T
    back = decode(encode(Featured(("a", "b"), values, np.array([True, False, True]))), Featured)
    np.testing.assert_array_equal(back.values, values)
    assert back.decided.tolist() == [True, False, True]
    assert back.values.flags.writeable


def test_an_array_of_another_type_is_refused():
    with pytest.raises(DamagedError, match="float64"):
        decode(encode(Featured(("a",), np.zeros((1, 1), np.int64))), Featured)


@given(st.data())
def test_any_changed_byte_is_noticed(data):
    damaged = bytearray(encode(RECORDS))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= data.draw(st.integers(1, 255))
    with pytest.raises(DamagedError):
        decode(bytes(damaged), Records)


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (pl.DataFrame({"a": [0.0] * 100_000}), {"compression": "zstd"}, "compressed"),
        (pl.DataFrame({"a": ["a long text, shared by views"] * 9}), {"compat_level": None}, "compressed"),
        (pl.DataFrame({"a": pl.Series(["x"], dtype=pl.Categorical)}), {}, "dictionary"),
        (pl.select(a=pl.repeat(None, 10**7)), {}, "claims more than it holds"),
    ],
)
def test_a_table_that_could_outgrow_its_bytes_is_refused(table, options, cause):
    stream = table.write_ipc_stream(None, **{"compat_level": pl.CompatLevel.oldest()} | options).getvalue()
    with pytest.raises(DamagedError, match=cause):
        decode(encode((stream, {})), pl.DataFrame)


@pytest.mark.parametrize("table", [pl.DataFrame(), RECORDS.table[:0], pl.concat([RECORDS.table] * 2, rechunk=False)])
def test_empty_and_chunked_tables_come_back(table):
    assert decode(encode(table), pl.DataFrame).equals(table)


def repeated(values):
    return pl.DataFrame({"a": pl.Series(values * 500, dtype=pl.Float64)})


@given(
    st.lists(st.none() | st.floats() | st.floats(-900, 900).map(lambda value: round(value, 3)), min_size=1, max_size=5)
)
def test_every_bit_of_a_number_comes_back(values):
    back = decode(encode(repeated(values)), pl.DataFrame)["a"]
    assert [repr(value) for value in back[: len(values)]] == [repr(value) for value in values]


def test_measurements_take_half_the_bytes():
    measured, computed = (len(encode(repeated([-0.0, 1013.25, None, last]))) for last in (21.7, 1 / 3))
    assert measured < 0.55 * computed


@pytest.mark.parametrize("decimals", [{"a": 2}, {"absent": 2}, {"narrow": 400}, {"narrow": "2"}])
def test_decimals_that_fit_no_column_are_refused(decimals):
    stream = write_table(pl.DataFrame({"a": ["text"], "narrow": pl.Series([1.5], dtype=pl.Float32)}))
    with pytest.raises(DamagedError):
        decode(encode((stream, decimals)), pl.DataFrame)
