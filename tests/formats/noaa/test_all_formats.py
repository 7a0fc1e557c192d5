"""What holds for every NOAA format."""

import gzip
import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_detector.core.errors import UserError
from stream_detector.feeds.sensors import SENSORS
from stream_detector.formats import Origin, read_bytes, read_files
from stream_detector.formats.noaa import FORMATS
from stream_detector.formats.reader import POLARS_ERRORS, recognise
from stream_detector.settings.reading import ReadSettings
from tests.formats.noaa.samples import FILES, ISD_CSV, WEATHER, WHEN, collection, ghcnh, isd, metar, nws, only_row, read
from tests.support import PUBLIC_DATA, needs_public_data

RESAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\N{BYTE ORDER MARK}" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n  \n"),
    "no last newline": str.rstrip,
    "gzip": lambda text: gzip.compress(text.encode()),
}
DAMAGE = ["", " ", "\n", ",", "|", '"', "é", "-", "9" * 30, "1e308", "nan", " MM ", "null", "[", "{}"]


@pytest.mark.parametrize("kind", FILES)
def test_the_same_weather_reads_the_same(kind):
    name, text, station = FILES[kind]
    row = only_row(text, name)
    assert (row["entity"], row["time"]) == (station, WHEN)
    assert {name: row[name] for name in WEATHER} == pytest.approx(WEATHER, abs=0.02)
    if kind not in ("isd-lite", "ndbc"):
        assert (row["latitude"], row["longitude"]) == (41.5, -87.25)


@pytest.mark.parametrize("kind", FILES)
def test_only_sound_series_are_scored(kind):
    name, text, _ = FILES[kind]
    (records,) = read_bytes(name, text.encode(), ReadSettings(), print)
    scored = {attribute.name for attribute in records.attributes}
    assert records.feed == SENSORS
    assert set(WEATHER) <= scored
    assert not scored & {"latitude", "longitude", "visibility", "precipitation", "wind_gust"}
    assert set(records.table.drop("entity", "time", pl.selectors.ends_with("_quality")).dtypes) == {pl.Float64}


@pytest.mark.parametrize("typed", ["Wind_Direction", "wind direction"])
@pytest.mark.parametrize("kind", FILES)
def test_an_ignored_attribute_is_carried_but_not_scored(kind, typed):
    name, text, _ = FILES[kind]
    (records,) = read_bytes(name, text.encode(), ReadSettings(ignore=(typed,)), print)
    assert "wind_direction" not in {attribute.name for attribute in records.attributes}
    assert records.table["wind_direction"].item() == 99


@pytest.mark.parametrize("form", RESAVED)
@pytest.mark.parametrize("kind", FILES)
def test_a_file_saved_again_reads_the_same(kind, form):
    name, text, _ = FILES[kind]
    assert only_row(RESAVED[form](text), name) == only_row(text, name)


@pytest.mark.parametrize("kind", [kind for kind, (_, text, _) in FILES.items() if text[0] not in "[{"])
def test_a_bad_line_costs_only_itself(kind):
    name, text, _ = FILES[kind]
    last = text.splitlines()[-1]
    table, rejects = read(f"{text}{last[:30]}\nnot a record\n{last}\n", name)
    line = text.count("\n")
    assert [reject.place for reject in rejects] == [f"{name} line {line + 1}", f"{name} line {line + 2}"]
    assert table.equals(pl.concat([read(text, name)[0]] * 2))


@pytest.mark.parametrize("kind", FORMATS, ids=lambda kind: kind.name)
def test_other_content_is_never_read_as_observations(kind):
    try:
        table, rejects = read("<html>\n<p>2024 03 05 18 00</p>\n</html>\n", format=kind.name)
    except UserError:
        return
    assert table.is_empty()
    assert len(rejects) == 3


@pytest.mark.parametrize("kind", FILES)
@given(st.floats(0, 1), st.integers(0, 9), st.sampled_from(DAMAGE))
def test_damage_gives_records_rejects_or_a_clear_error(kind, share, length, damage):
    name, text, _ = FILES[kind]
    start = int(share * len(text))
    damaged = (text[:start] + damage + text[start + length :]).encode()
    try:
        batches = list(read_bytes(name, damaged, ReadSettings(format=format_of(text)), lambda _: None))
    except UserError as error:
        assert error.__cause__ is None or not isinstance(error.__cause__, POLARS_ERRORS)  # noqa: PT017
        return
    for records in batches:
        assert records.table["entity", "time"].null_count().row(0) == (0, 0)
        assert all(column.is_finite().all() for column in records.table.select(pl.col(pl.Float64)))


def format_of(text):
    return recognise(Origin("file", text.encode(), ReadSettings(), print)).name


@needs_public_data
def test_real_files_match_an_independent_reading():
    for name, facts in json.loads((PUBLIC_DATA / "noaa/expected.json").read_text()).items():
        if facts["rows"] and "TEMPLATED" not in name:
            batches = read_files([PUBLIC_DATA / "noaa" / name], ReadSettings(), lambda _: None)
            table = pl.concat(records.table for records in batches)
            span = [f"{time:%Y-%m-%dT%H:%M:%SZ}" for time in (table["time"].min(), table["time"].max())]
            assert [len(table), *span] == [facts["rows"], facts["first_utc"], facts["last_utc"]], name
            air, expected = table["air_temperature"], facts["air_temperature_c"]
            assert {key: getattr(air, key)() for key in expected} == pytest.approx(expected, abs=0.001), name


def test_elevations_and_quality_codes_are_carried():
    observation = nws()
    observation["properties"]["elevation"] = {"value": 205, "unitCode": "wmoUnit:m"}
    observation["properties"]["temperature"]["qualityControl"] = "qc:X"
    texts = {
        "3": [isd(), ISD_CSV.replace('"NAME"', '"ELEVATION"').replace("LAKE, US", "205.0")],
        "7": [ghcnh(Elevation=205)],
        "X": [collection(observation)],
        None: [json.dumps([metar(elev=205)])],
    }
    for code, text in [(key, each) for key, found in texts.items() for each in found]:
        row = only_row(text)
        assert (row["elevation"], row.get("air_temperature_quality")) == (205, code)
    assert "elevation" not in only_row(isd().replace("FM-15+0205", "FM-15+9999"))
    assert "air_temperature_quality" not in only_row(isd(air="+99999"))
