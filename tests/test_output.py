import csv
import io
from datetime import UTC, datetime

import polars as pl
import pytest

from stream_detector.core import output
from stream_detector.core.errors import UserError
from stream_detector.core.output import atomic_file, open_output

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
