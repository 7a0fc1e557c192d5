import csv
import io
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_detector.core import output
from stream_detector.core.csv_rows import ISO_8601, write_rows
from stream_detector.core.errors import UserError
from stream_detector.core.output import atomic_file, open_output
from stream_detector.core.spelling import TIMES

READERS = {
    ".csv": pl.read_csv,
    ".jsonl": lambda path: pl.read_ndjson(path, schema={"a": pl.String, "b": pl.String, "late": pl.Float64}),
    ".parquet": pl.read_parquet,
}


def write_all(path, *tables, inputs=()):
    with open_output(path, inputs) as write:
        for table in tables:
            write(pl.DataFrame(table))


@pytest.mark.parametrize("suffix", READERS)
def test_columns_may_come_go_and_change_type(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(output, "_PART_BYTES", 10)
    path = tmp_path / f"out{suffix}"
    write_all(path, {"a": [1.5], "b": ["x,y"]}, {"late": [2.5], "a": ["word"]}, {"b": ["z"]})
    expected = {"a": ["1.5", "word", None], "b": ["x,y", None, "z"], "late": [None, 2.5, None]}
    assert READERS[suffix](path).to_dict(as_series=False) == expected
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", READERS)
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, suffix):
    (path := tmp_path / f"out{suffix}").write_text("old")

    def fail():
        with open_output(path) as write:
            write(pl.DataFrame({"a": [1]}))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_an_input_is_never_overwritten_under_any_name(tmp_path, link):
    (source := tmp_path / "in.csv").write_text("data")
    getattr(alias := tmp_path / "out.csv", link)(source)
    with pytest.raises(UserError, match="also an input"):
        write_all(alias, inputs=[source])
    assert source.read_text() == "data"


@pytest.mark.parametrize(("name", "message"), [("out.txt", "must end in"), ("none/out.csv", "cannot write")])
def test_a_bad_path_is_refused_at_once(tmp_path, name, message):
    with pytest.raises(UserError, match=message):
        write_all(tmp_path / name)


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "model").touch(0o600)
    with atomic_file(path) as file:
        file.write(b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


def test_text_stays_text_in_a_spreadsheet_and_on_a_terminal(capsysbinary):
    written = {
        "=1+1": "'=1+1",
        "\t@SUM(A1)": "' @SUM(A1)",
        "-2+3": "'-2+3",
        "a;=cmd|x": "a;'=cmd|x",
        "\x1b[2J\nnext": "\ufffd[2J next",
        "-1.5": "-1.5",
        "-": "-",
    }
    write_all(None, {"=name": list(written), "number": -2.5})
    rows = list(csv.reader(io.StringIO(capsysbinary.readouterr().out.decode())))
    assert rows == [["'=name", "number"], *([text, "-2.5"] for text in written.values())]


def test_standard_output_names_a_column_that_came_too_late(capsysbinary, caplog):
    write_all(None, {"a": [1]}, {"a": [2], "late": [3]})
    assert capsysbinary.readouterr().out == b"a\n1\n2\n"
    assert "'late' came after the header" in caplog.text


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_times_are_iso_8601_in_utc(tmp_path, suffix):
    times = [datetime(2024, 1, 2, 3, 4, 5, micro, tzinfo=UTC) for micro in (0, 250_000)]
    write_all(path := tmp_path / f"out{suffix}", {"time": times})
    assert "2024-01-02T03:04:05Z" in path.read_text()
    assert "2024-01-02T03:04:05.250Z" in path.read_text()


def by_polars(columns):
    table = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
    return table.write_csv(include_header=False, datetime_format=ISO_8601).encode()


def by_us(columns):
    write_rows(file := io.BytesIO(), columns)
    return file.getvalue()


def test_numbers_and_times_are_spelt_as_polars_spells_them():
    random, count = np.random.default_rng(0), 60_000
    words = random.integers(-(2**63), 2**63, count)
    edges = np.concatenate([2.0 ** np.arange(-1074, 1024), [float(f"1e{power}") for power in range(-323, 309)]])
    edges = np.concatenate([edges, np.nextafter(edges, 0), -np.nextafter(edges, np.inf), [-0.0, np.inf, -np.inf]])
    times = random.integers(TIMES.start, TIMES.stop, count) // (unit := 1000 ** random.integers(3, size=count)) * unit
    numbers = [
        words.view(np.float64),
        np.resize(edges, count),
        random.integers(-9999, 9999, count) / 10.0 ** random.integers(-14, 12, count),
        np.append(words[2:] >> random.integers(64, size=count - 2), [-(2**63), 2**63 - 1]),
    ]
    columns = [*map(pl.Series, numbers), *(pl.Series(each).cast(pl.Datetime("us")) for each in (times, 2 * times))]
    assert by_us(columns).split(b"\n") == by_polars(columns).split(b"\n")


_CELLS = {
    pl.String: st.text('a1.:-," é', max_size=40).filter(lambda text: not text.lstrip().startswith("-")),
    pl.Float64: st.floats(),
    pl.Float32: st.floats(width=32),
    pl.Int64: st.integers(-5, 5),
    pl.Boolean: st.booleans(),
    pl.Null: st.none(),
}


@given(st.data(), st.lists(st.sampled_from(list(_CELLS)), min_size=1, max_size=5), st.integers(0, 6))
def test_rows_are_written_as_polars_writes_them(data, kinds, rows):
    cells = (data.draw(st.lists(st.none() | _CELLS[kind], min_size=rows, max_size=rows)) for kind in kinds)
    columns = [pl.Series(values, dtype=kind) for values, kind in zip(cells, kinds, strict=True)]
    assert by_us(columns) == by_polars(columns)


def test_a_cell_may_be_longer_than_the_buffers():
    columns = [pl.Series(["a", "b" * 3_000_000, None, "c"]), pl.Series([1.5, None, 2, 3])]
    assert by_us(columns) == by_polars(columns)


@pytest.mark.parametrize("cells", [["-A1", "b"], ["a", None, "-A1"], [None, "-A1", None]])
def test_a_formula_among_plain_words_is_made_text(cells):
    assert b"'-A1\n" in by_us([pl.Series(cells)])
