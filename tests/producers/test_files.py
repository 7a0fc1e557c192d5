import itertools

import pytest

from producers.files import Files
from producers.simulation import simulation
from stream_detector.core.errors import UserError
from stream_detector.core.records import Records, Reject
from stream_detector.settings.reading import ReadSettings


def write(path, numbers):
    path.write_text("a,b\n" + "".join("1,2,3\n" if n is None else f"{n},0.5\n" for n in numbers))
    return path


def source(*paths):
    return Files(paths, ReadSettings(), lambda _: None, step_rows=3)


def contents(steps):
    items = [item for step in steps for item in step.items]
    rows = [row for item in items if isinstance(item, Records) for row in item.table.rows()]
    return rows, [item.place for item in items if isinstance(item, Reject)]


def finish(files):
    *_, last = files.steps(None)
    return {files.name: last.position}


def test_files_resume_after_any_step(tmp_path):
    path = write(tmp_path / "a.csv", [*range(5), None, *range(5), None])
    steps = list(source(path).steps(None))
    assert list(map(len, contents(steps))) == [10, 2]
    for done, step in enumerate(steps, 1):
        assert contents(steps[:done] + list(source(path).steps(step.position))) == contents(steps)


def test_a_finished_file_is_left_out_under_any_name_and_in_any_company(tmp_path):
    positions = finish(source(write(tmp_path / "a.csv", [1, 5])))
    copy, other = write(tmp_path / "copy.csv", [1, 5]), write(tmp_path / "b.csv", [7])
    assert not source(copy).drop_sent(positions)
    both = source(copy, other)
    assert both.drop_sent(positions)
    assert contents(both.steps(None))[0] == [(7, 0.5)]


@pytest.mark.parametrize(("now", "sent"), [([1, 5, 3], [3]), ([9, 5, 3], [9, 5, 3])])
def test_a_grown_file_sends_its_new_rows_and_a_replaced_one_all(tmp_path, now, sent):
    positions = finish(source(write(tmp_path / "a.csv", [1, 5])))
    files = source(write(tmp_path / "a.csv", now))
    assert files.drop_sent(positions)
    assert [row[0] for row in contents(files.steps(positions[files.name]))[0]] == sent


def test_a_file_half_sent_in_other_company_is_refused(tmp_path):
    first, second = write(tmp_path / "a.csv", [1, 5, 3, 8]), write(tmp_path / "b.csv", [7])
    positions = {source(first).name: next(source(first).steps(None)).position}
    with pytest.raises(UserError, match=r"part of .*a\.csv was already sent"):
        source(first, second).drop_sent(positions)


@pytest.mark.parametrize("argument", ["simulate:sensors:700", "simulate:flows:2500"])
def test_a_simulation_resumes_after_any_step(argument):
    simulated = simulation(argument, stations=12, step_rows=250)
    steps = list(simulated.steps(None))
    assert len(contents(steps)[0]) == int(argument.rpartition(":")[2])
    for done in (1, 2, len(steps) - 1, len(steps)):
        assert contents(itertools.chain(steps[:done], simulated.steps(steps[done - 1].position))) == contents(steps)
