import html
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import stream_detector
from stream_detector.core.errors import UserError
from tests.web.pages import data_of

HOURS = pd.date_range("2024-03-14", periods=300, freq="h", tz="UTC")
FRAME = pd.DataFrame({"temp": (12 + np.random.default_rng(0).normal(0, 0.2, 300)).round(2), "note": "<b>"}, HOURS)
FRAME.iloc[280, 0] += 15


def command(*arguments):
    run = [sys.executable, "-m", "stream_detector", "detect", *map(str, arguments)]
    return subprocess.run(run, capture_output=True, text=True, check=True)


def test_frames_and_paths_give_the_commands_results(tmp_path):
    FRAME.to_csv(path := tmp_path / "in.csv", index_label="time")
    said = command(path, "-o", tmp_path / "out.parquet", "--incidents", tmp_path / "events").stderr
    labels = pl.read_parquet(tmp_path / "out.parquet")
    events = [json.loads(line) for line in (tmp_path / "events").read_text().splitlines()]
    assert labels.filter(label="outlier")["time"].to_list() == [HOURS[280]]
    assert events
    for data in (str(path), [path], pl.read_csv(path, try_parse_dates=True)):
        results = stream_detector.detect(data)
        assert results.labels.equals(labels)
        assert results.incidents == events
    assert stream_detector.detect(path).notes == [line for line in said.splitlines() if "Compiling" not in line]
    results = stream_detector.detect(FRAME)
    assert results.labels["reason"].dropna().tolist() == labels["reason"].drop_nulls().to_list()
    assert (results.labels["time"].tolist(), results.incidents) == (HOURS.tolist(), events)


def test_pandas_types_indexes_and_settings():
    local = FRAME.tz_convert("Asia/Tokyo").tz_localize(None).assign(unit=pd.array([7] * 300, "Int64"), on=True)
    local.loc[local.index[3], "temp"] = -127
    frame = local.astype({"temp": "Float64", "note": "category"}).set_index("unit", append=True)
    labels = stream_detector.detect(frame, entity="unit", time_zone="Asia/Tokyo", missing_values=[-127]).labels
    assert labels.loc[0, ["entity", "time", "note", "on"]].tolist() == ["7", HOURS[0], "<b>", "true"]
    assert labels["temp"].isna().tolist() == [row == 3 for row in range(300)]
    assert stream_detector.detect(FRAME["temp"]).labels["label"][280] == "outlier"


def test_the_report_shows_in_a_notebook(tmp_path):
    results = stream_detector.detect(FRAME)
    results.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert data_of(tmp_path / "report.html")["subline"].startswith("1 outlier in 300")
    assert html.unescape(results._repr_html_().split('srcdoc="')[1].removesuffix('"></iframe>')) == page


@pytest.mark.parametrize(
    ("data", "settings", "error", "message"),
    [
        (FRAME, {"timezone": "UTC"}, TypeError, "did you mean time_zone"),
        (FRAME, {"feed": "sensor"}, UserError, "bad value 'sensor' for feed"),
        (FRAME, {"score": "note"}, UserError, "note cannot be scored"),
        (FRAME[:0], {}, UserError, "no readable records"),
        (np.zeros((2, 2)), {}, TypeError, "not ndarray"),
    ],
)
def test_mistakes_are_named(data, settings, error, message):
    with pytest.raises(error, match=message):
        stream_detector.detect(data, **settings)


def test_the_summary_says_why_most_were_not_judged():
    assert (
        "not judged: 200 records have no value"
        in stream_detector.detect(FRAME.mask(FRAME.index.to_series() > HOURS[99], axis=0)).notes[-1]
    )


def test_explain_shows_roles_units_and_values(tmp_path):
    (path := tmp_path / "in.csv").write_text("site,when,lat,lon,temp,note\na,2024-03-14 01:00 CET,1,2,3 °C,x\n")
    assert [line.split() for line in command("--explain", path).stdout.splitlines()[2:]] == [
        ["entity", "entity", "a"],
        ["time", "time", "2024-03-14T00:00:00Z"],
        ["latitude", "position", "1.0"],
        ["longitude", "position", "2.0"],
        ["temp", "scored", "°C", "3.0"],
        ["note", "carried", "x"],
    ]


def test_a_code_is_noted_and_not_called_rejected():
    notes = stream_detector.detect(FRAME.assign(temp=FRAME.temp.mask(FRAME.index == HOURS[99], -9999))).notes
    assert "note: -9999 is far outside the range of temp, so it is taken as missing" in notes


def test_a_short_input_says_how_many_records_came_too_early():
    assert stream_detector.detect(FRAME[:20]).notes[-1].endswith(": 20 records came before there was enough history")
