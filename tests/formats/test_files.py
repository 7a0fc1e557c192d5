import gzip
import os
import threading
from queue import Queue

import numpy as np
import pytest

from stream_detector.core.errors import UserError
from stream_detector.formats import Origin, Reader, read_bytes, read_files
from stream_detector.formats.limits import MAX_COLUMNS, MAX_DOCUMENT_BYTES, MAX_LINE_BYTES, MAX_NESTING
from stream_detector.settings.reading import ReadSettings
from tests.formats.reading import read_content, read_paths

NUMBERS = ("a,b\n" + "".join(f"{n * 7919 % 10007},{n}\n" for n in range(30_000))).encode()


def ignore(_):
    pass


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no readable records"),
        (b"a,b\n", "holds no readable records"),
        (b"name,town\nAda,London\n", "no column of numbers"),
        (b"Dear reader,\nthis is a letter.\nYours\n", "unknown format"),
        (b"<html>\n<p>1, 2</p>\n</html>", "unknown format"),
        (bytes(range(256)) * 8, "binary file"),
        (b"PK\x03\x04", "damaged"),
        (b"\x1f\x8b" + b"x" * 50, "compressed data is damaged"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0)[:12], "compressed data is cut off"),
        (b'[{"a": 1}, {"a"', "JSON array is cut off"),
        (b'[{"a": 1}] [{"a": 2}]', "more follows"),
        (b"PAR1 and no more", "cannot be read"),
        (",".join(f"c{n}" for n in range(MAX_COLUMNS + 1)) + "\n" + "1," * MAX_COLUMNS + "1\n", "more than 2,048"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_file_is_named_with_the_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=f"^{tmp_path}/input: .*{message}"):
        read_content(tmp_path, content)


def test_a_missing_file_is_found_before_any_is_read(tmp_path):
    (tmp_path / "a").write_bytes(NUMBERS)
    with pytest.raises(UserError, match="b: no such file"):
        next(read_files([tmp_path / "a", tmp_path / "b"], ReadSettings(), ignore))


def test_a_cut_off_file_gives_its_whole_lines_and_spares_the_others(tmp_path):
    (tmp_path / "cut").write_bytes(gzip.compress(NUMBERS)[:-1000])
    (tmp_path / "whole").write_bytes(NUMBERS)
    batches = []
    with pytest.raises(UserError, match="cut: the compressed data is cut off"):
        batches.extend(read_files([tmp_path / "cut", tmp_path / "whole"], ReadSettings(), ignore))
    values = [value for records in batches for value in records.table["b"]]
    assert len(values) > 59_000
    assert values == [*range(len(values) - 30_000), *range(30_000)]


def test_lines_past_a_limit_are_rejected_and_the_rest_is_read(tmp_path):
    lines = [
        '{"a":1}',
        '{"a":"' + "x" * MAX_LINE_BYTES + '"}',
        '{"a":' * (MAX_NESTING + 1) + "1" + "}" * (MAX_NESTING + 1),
        '{"a":' + "[" * 100_000,
        '{"a":[' + "1," * MAX_COLUMNS + "1]}",
        '{"a":2}',
    ]
    read = read_content(tmp_path, "\n".join(lines))
    assert read.table["a"].to_list() == [1, 2]
    too_deep = "nested more than 32 deep"
    assert read.causes == {2: "longer than 1 MiB", 3: too_deep, 4: too_deep, 5: "more than 2,048 values"}


def test_a_decompression_bomb_is_refused(tmp_path):
    member = gzip.compress((b" " * 50_000 + b"\n") * 80)
    with pytest.raises(UserError, match="expands more than 500 times"):
        read_content(tmp_path, gzip.compress(b"a\n1\n") + member * 1000)


def test_a_line_without_end_is_refused(tmp_path):
    with pytest.raises(UserError, match="a line has not ended after 32 MiB"):
        read_content(tmp_path, b"a\n1\n" + b"1" * (MAX_DOCUMENT_BYTES + 1))


def test_progress_adds_up_to_the_size_on_disk(tmp_path):
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(NUMBERS))
    steps = []
    assert sum(map(len, read_files([path], ReadSettings(), ignore, steps.append))) == 30_000
    assert sum(steps) == path.stat().st_size


@pytest.mark.parametrize("lines", [[b"a,b\n1,2\n", b"3,4\n"], [b'{"a":1}\n', b'{"a":3}\n']])
def test_a_slow_pipe_gives_each_record_without_waiting_for_the_next(tmp_path, lines):
    os.mkfifo(path := tmp_path / "pipe")
    seen = Queue()
    threading.Thread(
        target=lambda: list(map(seen.put, read_files([path], ReadSettings(), ignore))), daemon=True
    ).start()
    with path.open("wb", buffering=0) as pipe:
        for line, value in zip(lines, [1, 3], strict=True):
            pipe.write(line)
            assert seen.get(timeout=20).table["a"].to_list() == [value]


@pytest.mark.parametrize(("files", "rows"), [(3, 80_000), (70, 10)])
def test_files_merge_by_time_and_then_by_their_order(tmp_path, files, rows):
    random, expected = np.random.default_rng(0), []
    for file in range(files):
        times = np.cumsum(random.integers(0, 3 + file, rows)).tolist()
        expected += [(time, file, row) for row, time in enumerate(times)]
        lines = (f"{file},{1_700_000_000 + time},{row}\n" for row, time in enumerate(times))
        (tmp_path / str(file)).write_text("station,time,a\n" + "".join(lines))
    read = read_paths(*(tmp_path / str(file) for file in range(files)))
    assert read.table.select("entity", "a").rows() == [(str(file), row) for _, file, row in sorted(expected)]
    assert len(read.notes) == 1


def test_merging_keeps_each_files_own_order_and_columns(tmp_path):
    (tmp_path / "a").write_text("time,a,b\n1,1,x\n5,2,x\n2,3,x\n")
    (tmp_path / "b").write_text("time,a,b\n3,4,9\n6,5,9\n")
    read = read_paths(tmp_path / "a", tmp_path / "b", time="time")
    assert read.table["a"].to_list() == [1, 4, 2, 3, 5]
    assert read.table["b"].to_list() == [None, 9, None, None, 9]
    assert read.table["b_input"].to_list() == ["x", None, "x", "x", None]


def test_different_kinds_of_feed_do_not_merge(tmp_path):
    (tmp_path / "a").write_text("a\n1\n")
    (tmp_path / "b").write_text("station,a\nx,1\n")
    with pytest.raises(UserError, match=r"different kinds of feed \(sensors, table\)"):
        read_paths(tmp_path / "a", tmp_path / "b")


def test_a_reader_resumes_in_the_middle_of_a_file():
    said = []
    (records,) = Reader(Origin("log", b"a;b\n1;2\n", ReadSettings(), said.append)).read(b"3;4,5\nbad\n", first_line=70)
    assert (records.table.rows(), said[-1].place) == ([(3, 4.5)], "log line 71")


@pytest.mark.parametrize("body", [b"", b"\n", b"[]", b"a,b\n"])
def test_a_reply_may_hold_nothing(body):
    assert list(read_bytes("reply", body, ReadSettings(), ignore)) == []
