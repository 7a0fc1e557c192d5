import gzip
import hashlib
import itertools
import json
import os

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from producers.counted import CountedFiles, StoredBytes
from producers.files import FilesPosition
from producers.simulation import simulation
from stream_detector.core.errors import UserError
from stream_detector.core.records import Pause, Records
from tests.formats.noaa.samples import FILES, METAR_CSV, metar
from tests.formats.reading import zipped
from tests.producers.pipeline import Pipeline


def text(numbers):
    return "a,b\n" + "".join("1,2,3\n" if n is None else f"{n},0.25\n" for n in numbers)


def write(path, content):
    data = (content if isinstance(content, str) else text(content)).encode()
    path.write_bytes(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)
    return path


def values(start, end):
    return [n * 7 + 0.5 for n in range(start, end)]


def contents(items):
    """Each row, reject and pause, however they were cut into batches."""
    return [each for item in items for each in (item.table.rows() if isinstance(item, Records) else [item])]


def resumes_after_any_step(*paths):
    (whole := Pipeline()).produce(*paths)
    assert (contents(whole.items).count(Pause()), whole.items[-1]) == (1, Pause())
    assert not any(item.live for item in whole.items if isinstance(item, Records))
    (killed := Pipeline()).produce(*paths, steps=1)
    for _ in whole.items:
        killed.produce(*paths, steps=1)
    assert contents(killed.items) == contents(whole.items)
    return whole


def test_a_file_resumes_after_any_step(tmp_path):
    whole = resumes_after_any_step(write(tmp_path / "a.csv", [*range(5), None, *range(5), None]))
    assert len(contents(whole.items)) == 13


def test_files_whose_times_are_out_of_order_merge_alike_after_any_step(tmp_path):
    def log(name, days):
        return write(tmp_path / name, "time,a\n" + "".join(f"2024-01-{day:02},{day}.5\n" for day in days))

    resumes_after_any_step(log("a", [9, 1, 2, 3, 4, 5, 20]), log("b", [6, 7, 8, 10, 2, 11]))


@pytest.mark.parametrize("kind", FILES)
def test_every_noaa_format_resumes_after_any_step(tmp_path, kind):
    _, content, _ = FILES[kind]
    (path := tmp_path / "data").write_text(content if content.startswith(("[", "{")) else content * 3)
    whole, killed = Pipeline(), Pipeline()
    expected = whole.produce(path)
    assert [value for _ in range(len(expected) + 2) for value in killed.produce(path, steps=1, step_rows=1)] == expected
    assert expected


def test_a_log_of_replies_that_run_newest_first_resumes_and_grows(tmp_path):
    def replies(*hours):
        reports = [[metar(obsTime=1_700_000_000 + 3600 * hour, temp=hour) for hour in each] for each in hours]
        return write(tmp_path / "log", "".join(json.dumps(each) + "\n" for each in reports))

    pipeline = resumes_after_any_step(replies([8, 6, 4], [12, 10]))
    assert pipeline.produce(replies([8, 6, 4], [12, 10], [14, 5])) == [5, 14]


def test_parquet_and_json_arrays_resume_after_any_step(tmp_path):
    (table := pl.DataFrame({"a": values(0, 10)})).write_parquet(tmp_path / "parquet")
    table.write_json(tmp_path / "json")
    for name in ("parquet", "json"):
        assert len(contents(resumes_after_any_step(tmp_path / name).items)) == 11


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 4),
            st.lists(st.sampled_from(["a.csv", "b.csv", "c.csv.gz"]), min_size=1, max_size=2),
            st.sampled_from([None, 1, 2]),
        ),
        max_size=6,
    )
)
def test_each_line_goes_once_through_growth_copies_compression_and_kills(tmp_path_factory, runs):
    folder, pipeline, sent, length = tmp_path_factory.mktemp("files"), Pipeline(), [], 1
    for growth, names, steps in [*runs, (0, ["last.csv"], None)]:
        length += growth
        sent += pipeline.produce(*(write(folder / name, values(0, length)) for name in names), steps=steps)
    assert sent == values(0, length)


def test_a_file_and_its_grown_copy_in_one_command_go_once(tmp_path):
    paths = write(tmp_path / "old.csv", values(0, 4)), write(tmp_path / "new.csv.gz", values(0, 9))
    assert Pipeline().produce(*paths) == values(0, 9)


def test_a_half_sent_file_carries_on_in_other_company(tmp_path):
    first, second, pipeline = write(tmp_path / "a.csv", [1, 5, 3, 8]), write(tmp_path / "b.csv", [7]), Pipeline()
    assert pipeline.produce(first, steps=1) + pipeline.produce(first, second) == [1, 5, 3, 8, 7]


@pytest.mark.parametrize("steps", [None, 3])
def test_a_line_goes_once_though_later_lines_change_how_it_is_read(tmp_path, steps):
    def content(rows):
        return "a,b\n" + "".join(f"{n * 7},{'E17' if n % 4 == 1 else 0.5}\n" for n in range(rows))

    pipeline = Pipeline()
    sent = pipeline.produce(write(tmp_path / "a.csv", content(20)), steps=steps)
    sent += pipeline.produce(write(tmp_path / "a.csv", content(140)))
    assert pipeline.rejected
    assert sorted(sent + [int(raw.split(b",")[0]) for raw in pipeline.rejected]) == list(range(0, 980, 7))


def test_lines_that_were_all_rejected_are_sent_once_a_flag_makes_them_readable(tmp_path):
    path, pipeline = write(tmp_path / "a.csv", "station,who,a\n,x,1.5\n,y,2.5\n"), Pipeline()
    for _ in range(2):
        with pytest.raises(UserError, match="no readable records"):
            pipeline.produce(path)
    assert (len(pipeline.rejected), pipeline.produce(path, entity="who")) == (2, [1.5, 2.5])


@pytest.mark.parametrize("cut", ["10", "1013.2", ""])
def test_a_half_written_line_waits_and_goes_once_it_is_whole(tmp_path, cut):
    start, pipeline = "row,hpa\n1,1012.75\n2,1013.00\n3,", Pipeline()
    assert pipeline.produce(write(tmp_path / "log", start + cut)) == [1012.75, 1013]
    assert "seems unfinished" in str(pipeline.notes[0])
    assert pipeline.produce(write(tmp_path / "log", start + "1013.25\n")) == [1013.25]


def test_half_a_json_line_waits(tmp_path):
    content, pipeline = "".join(json.dumps({"a": n, "b": {"c": 1}}) + "\n" for n in (1, 5, 3)), Pipeline()
    assert pipeline.produce(write(tmp_path / "log", content[:-2])) == [1, 5]
    assert pipeline.produce(write(tmp_path / "log", content[:-1])) == [3]
    assert (pipeline.produce(write(tmp_path / "log", content)), pipeline.rejected) == ([], [])


@pytest.mark.skipif(not os.path.exists("/proc/self/fd"), reason="only Linux tells who has a file open")  # noqa: PTH110
def test_a_last_line_that_looks_whole_waits_only_while_its_writer_has_the_file_open(tmp_path):
    path, pipeline = write(tmp_path / "log", "row,a\n1,5\n2,17\n3,10"), Pipeline()
    with path.open("a"):
        assert pipeline.produce(path) == [5, 17]
    assert pipeline.produce(path) == [10]


def test_an_old_files_short_last_line_is_sent_and_again_only_if_it_grows(tmp_path):
    path, pipeline = write(tmp_path / "log", "row,a\n1,1012\n2,1013\n3,10"), Pipeline()
    os.utime(path, (0, 0))
    assert pipeline.produce(path) == [1012, 1013, 10]
    assert pipeline.produce(write(path, "row,a\n1,1012\n2,1013\n3,1014\n")) == [1014]


@pytest.mark.parametrize("rows", [3, 400])
@pytest.mark.parametrize(
    "edit",
    [
        lambda numbers: text([-1, *numbers[1:]]),
        lambda numbers: text([*numbers[:-1], -1]),
        lambda numbers: text([*numbers[len(numbers) // 2 :], -1]),
        lambda numbers: text(numbers[:-1]),
        lambda numbers: text(numbers).replace("\n", "\r\n"),
    ],
    ids=["first", "last", "rolled", "shortened", "crlf"],
)
def test_an_edited_file_is_refused_by_name_until_it_is_repeated(tmp_path, rows, edit):
    path, pipeline = write(tmp_path / "a.csv", values(0, rows)), Pipeline()
    pipeline.produce(path)
    with pytest.raises(UserError, match=r"a\.csv has been edited since it was sent; --repeat"):
        pipeline.produce(write(path, content := edit(values(0, rows))))
    assert len(pipeline.produce(path, repeat=True)) == content.count("\n") - 1
    assert pipeline.produce(write(path, content + "9999,1.25\n")) == [9999]


def test_an_edited_copy_is_refused_with_both_names(tmp_path):
    (pipeline := Pipeline()).produce(write(tmp_path / "a.csv", values(0, 400)))
    with pytest.raises(UserError, match=r"b\.csv is an edited or shorter copy of .*a\.csv"):
        pipeline.produce(write(tmp_path / "b.csv", [*values(0, 390), -1]))


def test_new_content_under_an_old_name_is_sent_and_the_old_content_stays_known(tmp_path):
    pipeline = Pipeline()
    for start in (0, 100):
        assert pipeline.produce(write(tmp_path / "log", values(start, start + 50))) == values(start, start + 50)
    assert pipeline.produce(write(tmp_path / "log.1.gz", values(0, 52))) == values(50, 52)


def counted(paths, records, rejects, finished):
    stored = [(path.as_uri(), path.read_bytes()) for path in paths]
    files = [StoredBytes(uri, len(data), hashlib.sha256(data).digest()) for uri, data in stored]
    return Pipeline({"files:old": FilesPosition([], CountedFiles(files, records, rejects, finished))})


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_a_count_from_version_1_carries_on_in_a_grown_file(tmp_path, name):
    path = write(tmp_path / name, [1, None, 5, 3, None, 8])
    half, done = counted([path], 2, 2, finished=False), counted([path], 4, 2, finished=True)
    with path.open("ab") as file:
        file.write((gzip.compress if name.endswith("gz") else bytes)(b"9,0.25\n4,4,4\n"))
    assert (half.produce(path), half.rejected) == ([3, 8, 9], [b"4,4,4"])
    assert (done.produce(path), done.rejected) == ([9], [b"4,4,4"])


def test_a_count_from_version_1_over_several_files_needs_them_all(tmp_path):
    paths = write(tmp_path / "a.csv", [1, 5]), write(tmp_path / "b.csv", [7, 2])
    with pytest.raises(UserError, match=r"part of .*a\.csv was already sent"):
        counted(paths, 3, 0, finished=False).produce(paths[0])
    assert counted(paths, 3, 0, finished=False).produce(*paths) == [2]


@pytest.mark.parametrize("argument", ["simulate:sensors:700", "simulate:flows:2500"])
def test_a_simulation_resumes_after_any_step(argument):
    def sent(steps):
        return contents(item for step in steps for item in step.items)

    simulated = simulation(argument, stations=12, step_rows=250)
    steps = list(simulated.steps(None))
    assert sent(steps).index(Pause()) == len(sent(steps)) - 1 == int(argument.rpartition(":")[2])
    for done in (1, 2, len(steps) - 1, len(steps)):
        assert sent(itertools.chain(steps[:done], simulated.steps(steps[done - 1].position))) == sent(steps)


def by_metric(hours):
    rows = (f"a,2024-01-01T{hour:02}:00,{metric},{base + hour}\n" for metric, base in hours for hour in range(12))
    return "station,time,metric,value\n" + "".join(rows)


def test_a_file_that_is_sorted_on_the_way_goes_once_though_it_is_cut_short_and_grows(tmp_path):
    pipeline, metrics = Pipeline(), [("x", 0), ("y", 100)]
    pipeline.produce(write(tmp_path / "a.csv", by_metric(metrics)), steps=2)
    for _ in range(3):
        pipeline.produce(write(tmp_path / "a.csv", by_metric([*metrics, ("z", 200)])))
    tables = [item.table.drop("entity", "time") for item in pipeline.items if hasattr(item, "table")]
    sent = [value for table in tables for row in table.rows() for value in row if value is not None]
    assert sent[:4] == [0, 100, 1, 101]
    assert sorted(sent) == [base + hour for base in (0, 100, 200) for hour in range(12)]


def test_a_folder_an_archive_and_another_encoding_hold_the_same_content(tmp_path):
    (folder := tmp_path / "logs").mkdir()
    texts, pipeline = {"a.csv": "a,b\n5,1\n3,1\n", "b.csv": "a,b\n8,1\n"}, Pipeline()
    write(folder / "a.csv", texts["a.csv"])
    assert pipeline.produce(folder) == [5, 3]
    (tmp_path / "all.zip").write_bytes(zipped(texts))
    assert pipeline.produce(tmp_path / "all.zip") == [8]
    (folder / "b.csv").write_bytes((texts["b.csv"] + "4,1\n").encode("utf-16"))
    assert pipeline.produce(folder) == [4]


def test_reports_that_are_sorted_go_once_though_the_run_is_cut_short(tmp_path):
    *head, line = METAR_CSV.splitlines(keepends=True)
    rows = [line.replace("T18:", f"T{hour:02}:").replace("-3.5", str(hour)) for hour in range(9, -1, -1)]
    path, pipeline = write(tmp_path / "metars.csv", "".join(head + rows)), Pipeline()
    assert pipeline.produce(path, steps=1) + pipeline.produce(path) == list(range(10))
