"""Files that are dated only by their names."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from stream_detector.core.errors import UserError
from stream_detector.formats import files
from tests.formats.reading import read_paths

MIDNIGHT = datetime(2024, 3, 14, tzinfo=UTC)
HOURS = [MIDNIGHT + timedelta(hours=hour) for hour in range(72)]


def write(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in (header, *rows)))
    return path


@pytest.mark.parametrize(
    "name", ["roof_%Y-%m-%d.csv", "%Y%m%d.csv", "%Y/%m/%d.csv", "%F/roof.csv", "roof %d.%m.%Y.csv"]
)
@pytest.mark.parametrize(("column", "clock"), [("time", "%H:%M:%S"), ("timestamp", "%I:%M %p"), ("hour", "%H")])
def test_daily_files_are_one_series(tmp_path, name, column, clock):
    for day in (HOURS[:24], HOURS[24:48]):
        write(tmp_path / day[0].strftime(name), f"{column},temp", (f"{time:{clock}},{time.hour}.5" for time in day))
    read = read_paths(tmp_path)
    assert (read.table["time"].to_list(), read.scored, read.rejects) == (HOURS[:48], ["temp"], [])
    assert "entity" not in read.table


@pytest.mark.parametrize("by_station", [False, True])
def test_a_file_that_runs_on_overnight(tmp_path, monkeypatch, by_station):
    monkeypatch.setattr(files, "BLOCK_BYTES", 2**16)
    times = [HOURS[18] + timedelta(seconds=30 * step) for step in range(5000)]
    rows = [(station, time) for time in times for station in "ab"]
    rows = sorted(rows) if by_station else rows
    path = write(tmp_path / "2024-03-14.csv", "station,time,temp", (f"{name},{time:%T},1.5" for name, time in rows))
    read = read_paths(path)
    assert len(read.batches) > 1
    assert read.table["entity", "time"].rows() == rows


def test_a_date_in_the_name_is_used_only_where_it_is_needed_and_clear(tmp_path):
    for header, pattern in ("when,time,x", "%F,%T,1"), ("x,year,month,day,hour", "1.5,%Y,%m,%d,%H"):
        dated = write(tmp_path / "2020-01-01.csv", header, (time.strftime(pattern) for time in HOURS))
        assert read_paths(dated).table["time"].to_list() == HOURS
    hours = np.random.default_rng(0).integers(24, size=100)
    assert read_paths(write(dated, "hour,x", (f"{hour},1" for hour in hours))).scored == ["hour", "x"]
    with pytest.raises(UserError, match="--date-order"):
        read_paths(write(tmp_path / "01-02-2024.csv", "time,x", (f"{time:%T},1" for time in HOURS[:24])))
