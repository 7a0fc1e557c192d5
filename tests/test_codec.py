import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Struct

from stream_detector.core.arrays import Bools, Floats, Structured
from stream_detector.core.arrow_stream import write_table
from stream_detector.core.codec import DamagedError, decode, encode
from stream_detector.core.records import Attribute, Records, Tick
from stream_detector.core.state import Fields
from stream_detector.feeds.table import TABLE

RECORDS = Records(TABLE, pl.DataFrame({"a": [1.5, None], "note": ["x", "y"]}), (Attribute("a", "°C"),))


def test_records_come_back_whole():
    back = decode(encode(RECORDS), Records | Tick)
    assert back.table.equals(RECORDS.table)
    assert back.attributes == RECORDS.attributes


class Arrays(Struct):
    names: tuple[str, ...]
    values: Floats
    decided: Bools | None = None


def test_a_field_that_a_stored_array_lacks_starts_from_its_default():
    stored = Fields(flag=np.True_, mean=0.0, dropped=0, tails=(1.0, 2.0)).new((2, 3))
    stored["mean"] = np.arange(6).reshape(2, 3)
    rows = Fields(tails=(0.0, 0.0), added=7.0, mean=0.0).adopt(decode(encode(stored), Structured))
    assert (rows["tails"][1, 2].tolist(), rows["added"][1, 2], rows["mean"][1, 2]) == ([1, 2], 7, 5)


def test_an_array_whose_fields_are_not_numbers_is_refused():
    with pytest.raises(DamagedError, match="named fields of numbers"):
        decode(encode(([("pointer", "|O", ())], (1,), bytes(8))), Structured)


def test_arrays_come_back_whole_and_writable():
    values = np.arange(6.0).reshape(2, 3).T
    back = decode(encode(Arrays(("a", "b"), values, np.array([True, False, True]))), Arrays)
    np.testing.assert_array_equal(back.values, values)
    assert back.decided.tolist() == [True, False, True]
    assert back.values.flags.writeable


def test_an_array_of_another_type_is_refused():
    with pytest.raises(DamagedError, match="float64"):
        decode(encode(Arrays(("a",), np.zeros((1, 1), np.int64))), Arrays)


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
    return pl.DataFrame({"a": pl.Series(values * 2000, dtype=pl.Float64)})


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


@pytest.mark.parametrize(
    ("odd", "size"), [(255.0, 1), (256.0, 2), (None, 1), (2.0**16, 4), (-0.0, 4), (-1.0, 4), (0.5, 4)]
)
def test_counts_travel_as_small_integers_and_come_back_bit_for_bit(odd, size):
    table = pl.DataFrame({"count": [float(n % 7) for n in range(9999)] + [odd]})
    data = encode(table)
    assert len(data) // len(table) == size
    assert decode(data, pl.DataFrame)["count"].to_numpy().tobytes() == table["count"].to_numpy().tobytes()
