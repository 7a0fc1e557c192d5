"""What the page holds, against what `detect` wrote."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stream_detector.fnrof.approximations import Label
from stream_detector.web import series, summary, writer
from tests.support import run_command
from tests.web.pages import BLOB_CENTRES, blobs, data_of, detect, make_report, noise, points_of, stations, text_of


def test_a_short_run_is_drawn_whole_with_its_ranges_marks_and_reasons(tmp_path):
    page, results = make_report(tmp_path, stations(), "--usual-ranges")
    points, flagged = points_of(page), results.filter(pl.col("label").is_in(["boundary", "outlier"]))
    for name in "air_temperature", "pressure":
        drawn = points.filter(attribute=name).sort("row")
        assert drawn["entity", "row", "value"].rows() == results["entity", "row", name].drop_nulls().rows()
        low, high = (results[f"{name}_usual_{end}"].gather(drawn["row"]) for end in ("low", "high"))
        assert drawn["low"].null_count() == low.null_count() < len(low) / 2
        assert ((drawn["low"] - low).abs() <= (high - low) / 50).all()
        assert ((drawn["high"] - high).abs() <= (high - low) / 50).all()
    marked = points.filter(pl.col("mark") > 0).join(results, "row")
    assert set(marked["row"]) == set(flagged["row"])
    for attribute, mark, label, reason in marked["attribute", "mark", "label", "reason"].rows():
        assert Label(mark).name.lower() == label
        assert attribute in reason
    assert data_of(page)["charts"]["reasons"] == {str(row): reason for row, reason in flagged["row", "reason"].rows()}
    assert "thinned" not in text_of(page)


def test_the_summary_and_the_incidents_agree_with_the_other_outputs(tmp_path):
    page, results = make_report(tmp_path, stations(), "--incidents", tmp_path / "incidents.jsonl")
    events = [json.loads(line) for line in (tmp_path / "incidents.jsonl").read_text("utf-8").splitlines()]
    closed, text = [event for event in events if event["event"] == "close"], text_of(page)
    outliers = (results["label"] == "outlier").sum()
    assert f"{outliers} outliers in {len(results):,} records from 4 entities" in text
    assert text.startswith(f"{len({event['id'] for event in events})} incidents")
    assert closed
    listed = {(each["reason"], each["count"], each["outcome"]) for each in data_of(page)["alerts"]}
    assert {(event["reason"], event["outliers"], event["outcome"]) for event in closed} <= listed
    assert sum(data_of(page)["timeline"]["outliers"]) == outliers


def test_an_incident_that_is_still_open_counts_its_last_outliers(tmp_path):
    table = noise(1040, 1).with_columns(pl.first() + 100 * (pl.int_range(1040) >= 1000))
    worst = data_of(make_report(tmp_path, table)[0])["alerts"][0]
    assert (worst["count"], worst["open"]) == (40, True)


@pytest.mark.parametrize("table", [stations(), blobs().rename({"y": "x_usual_low", "z": "score"})], ids=range(2))
def test_asking_for_a_report_changes_no_result(tmp_path, table):
    _, results = make_report(tmp_path, table)
    detect(tmp_path / "input.parquet", "-o", tmp_path / "plain.parquet")
    assert_frame_equal(results, pl.read_parquet(tmp_path / "plain.parquet"), check_exact=True)


def test_a_million_records_fit_and_keep_every_peak(tmp_path):
    random = np.random.default_rng(1)
    values, spikes = random.normal(size=10**6), np.arange(5000, 10**6, 997)
    values[spikes] += random.choice([-1, 1], len(spikes)) * random.uniform(20, 90, len(spikes))
    page, _ = make_report(tmp_path, pl.DataFrame({"level": values}))
    drawn = points_of(page).filter(attribute="level")
    assert page.stat().st_size < 10_000_000
    assert drawn["value"].to_list() == values[drawn["row"]].tolist()
    assert set(spikes) <= set(drawn.filter(mark=Label.OUTLIER)["row"])
    assert {*(values.reshape(-1, 1000).argmax(axis=1) + np.arange(0, 10**6, 1000))} <= set(drawn["row"])
    assert "thinned" in text_of(page)


def test_a_page_that_would_be_too_large_is_made_smaller_and_keeps_each_extreme(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MOST_BYTES", 700_000)
    table = noise(100_000, 2).with_columns(entity="s" + (pl.int_range(100_000) % 500).cast(pl.String))
    page, _ = make_report(tmp_path, table)
    drawn = points_of(page).filter(attribute="column_1").rename({"value": "column_1"})
    extremes = [pl.min("column_1").alias("least"), pl.max("column_1")]
    assert page.stat().st_size <= 700_000
    assert_frame_equal(*(each.group_by("entity").agg(extremes).sort("entity") for each in (drawn, table)))


def test_among_too_many_entities_the_troubled_one_is_kept_and_the_page_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(summary, "MOST_ENTITIES", 100)
    monkeypatch.setattr(writer, "_POINTS", 200)
    monkeypatch.setattr(series, "_MOST_ATTRIBUTES", 1)
    row = pl.int_range(6000)
    entity = pl.when(row % 4 == 0).then(pl.lit("troubled")).otherwise(row.cast(pl.String))
    page, _ = make_report(tmp_path, noise(6000, 2).with_columns(pl.nth(1) + 500 * (row == 5600), entity=entity))
    data, text = data_of(page), text_of(page)
    assert (data["entities"][0]["name"], data["entities"][0]["records"]) == ("troubled", 1500)
    assert "from over 100 entities" in text
    assert f"Only the {len(data['entities'])} entities with most outliers are drawn" in text
    assert "attributes most at fault" in text
    assert points_of(page)["value"].max() > 490


def test_the_grid_shows_the_clusters_and_verdicts_that_the_records_were_given(tmp_path):
    page, results = make_report(tmp_path, blobs())
    grid = data_of(page)["grid"]
    across, up = grid["axes"]
    labels, clusters = (np.reshape(grid[key], (len(up["cells"]), -1)) for key in ("label", "cluster"))
    assert {across["name"], up["name"]} == {"x", "y"}
    found = set()
    for centre in BLOB_CENTRES:
        at = dict(zip("xyz", centre, strict=True))
        cell = tuple(np.abs(np.array(axis["cells"]) - at[axis["name"]]).argmin() for axis in (up, across))
        near = results.tail(500).filter((pl.col("x") - at["x"]).abs() < 1, (pl.col("y") - at["y"]).abs() < 1)
        assert (labels[cell], clusters[cell]) == (Label.NORMAL, near["cluster"].mode()[0])
        found.add(clusters[cell])
    assert len(found) == 3
    assert set(labels.flat) == {Label.NORMAL, Label.BOUNDARY, Label.OUTLIER}
    assert (np.array(grid["lower"]) <= grid["upper"]).all()


def test_a_constant_table_is_normal_in_one_cell(tmp_path):
    page, _ = make_report(tmp_path, pl.DataFrame({"a": [0.1] * 600, "b": [7.3] * 600}))
    assert data_of(page)["grid"]["label"].count(Label.NORMAL) == 1


def test_rejected_lines_are_counted(tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n1,2\n1,2,3\n3,4\n")
    detect(tmp_path / "in.csv", "-o", tmp_path / "out.csv", "--report", tmp_path / "report.html")
    assert data_of(tmp_path / "report.html")["rejected"] == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["in.html", "--report", "in.html"], "is also an input"),
        (["in.html", "--report", "notes.csv"], "must end in .html"),
        (["in.html", "--report", "old.html", "--incidents", "old.html"], "cannot hold both"),
        (["in.html", "--report", "nowhere/report.html"], "cannot write"),
        (["empty.csv", "--report", "old.html"], "empty.csv"),
    ],
)
def test_a_refusal_names_its_cause_and_harms_no_file(tmp_path, arguments, words):
    files = {"in.html": "a\n1\n2\n", "empty.csv": "", "old.html": "an earlier report"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = run_command("detect", *arguments, cwd=tmp_path)
    assert done.returncode == 1
    assert words in done.stderr
    assert "Traceback" not in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_a_run_with_no_report_imports_nothing_of_it():
    command = [sys.executable, "-X", "importtime", "-m", "stream_detector", "detect", "-"]
    imports = subprocess.run(command, input="a\n1\n2\n", capture_output=True, text=True, check=True).stderr
    assert "consumers.reducer" in imports
    assert not [name for name in ("starlette", "apprise", "stream_detector.web") if name in imports]
