"""One made-up observation, written in every NOAA format."""

import json
from datetime import UTC, datetime

import polars as pl

from stream_detector.core.records import Reject
from stream_detector.formats import read_bytes
from stream_detector.settings.reading import ReadSettings

WHEN = datetime(2024, 3, 5, 18, tzinfo=UTC)
WEATHER = {"air_temperature": -3.5, "dew_point": -7.1, "pressure": 999.0, "wind_speed": 10.3, "wind_direction": 99.0}


def read(text, name="file", **settings):
    """The table and the rejects."""
    notes = []
    data = text if isinstance(text, bytes) else text.encode()
    tables = [records.table for records in read_bytes(name, data, ReadSettings(**settings), notes.append)]
    rejects = [note for note in notes if isinstance(note, Reject)]
    return pl.concat(tables, how="diagonal") if tables else pl.DataFrame(), rejects


def only_row(text, name="file"):
    table, rejects = read(text, name)
    assert not rejects
    (row,) = table.to_dicts()
    return {name: value for name, value in row.items() if value is not None}


def isd(when="202403051800", location="+41500-087250", wind="0991N01031", air="-00353", rest="-00711099901", tail=""):
    return f"{len(tail):04}01234599999{when}4{location}FM-15+020599999V020{wind}2200019N016000199{air}{rest}{tail}\n"


ISD_CSV = (
    '"STATION","DATE","LATITUDE","LONGITUDE","NAME","WND","VIS","TMP","DEW","SLP","MA1"\n'
    '"01234599999","2024-03-05T18:00:00","41.5","-87.25","LAKE, US","099,1,N,0103,1","016000,1,9,9",'
    '"-0035,3","-0071,1","09990,1","09987,1,99999,9"\n'
)
ISD_LITE = "2024 03 05 18   -35   -71  9990    99   103     8    -1 -9999\n"
NDBC_HEADER = (
    "#YY  MM DD hh mm WDIR WSPD GST  WVHT   DPD   APD MWD   PRES  ATMP  WTMP  DEWP  VIS  TIDE\n"
    "#yr  mo dy hr mn degT m/s  m/s     m   sec   sec degT   hPa  degC  degC  degC  nmi    ft\n"
)
NDBC = NDBC_HEADER + "2024 03 05 18 00  99 10.3 12.0  1.50  7.00  5.00  99  999.0  -3.5   4.0  -7.1  2.0 10.00\n"
NDBC_LATEST = (
    "#STN LAT LON YYYY MM DD hh mm WDIR WSPD GST WVHT DPD APD MWD PRES PTDY ATMP WTMP DEWP VIS TIDE\n"
    "#text deg deg yr mo day hr mn degT m/s m/s m sec sec degT hPa hPa degC degC degC nmi ft\n"
    "01234 41.5 -87.25 2024 03 05 18 00 99 10.3 MM MM MM MM MM 999.0 +1.2 -3.5 MM -7.1 MM MM\n"
)
METAR_CSV = (
    "No errors\nNo warnings\n9 ms\ndata source=metars\n1 results\n"
    "raw_text,station_id,observation_time,latitude,longitude,temp_c,dewpoint_c,wind_dir_degrees,wind_speed_kt,"
    "wind_gust_kt,visibility_statute_mi,altim_in_hg,sea_level_pressure_mb,sky_cover,sky_cover,precip_in\n"
    '"KXYZ RMK CB N, NW",KXYZ,2024-03-05T18:00:00Z,41.5,-87.25,-3.5,-7.1,99,20,30,10+,29.50,999.0,FEW,OVC,0.1\n'
)


def ghcnh(first=(("Station_ID", "USW00001234"), ("Year", 2024), ("Month", "03"), ("Day", "05")), **changes):
    values = {"temperature": -3.5, "dew_point_temperature": -7.1, "sea_level_pressure": 999.0, "wind_direction": "099"}
    values |= {"wind_speed": 10.3, "visibility": 16.093, "altimeter": 998.7} | changes
    cells = dict(first) | {"Hour": 18, "Minute": "00", "Latitude": 41.5, "Longitude": -87.25}
    for name, value in values.items():
        cells |= {name: value, f"{name}_Quality_Code": 7}
    cells["remarks"] = 'SNOW 2" DEEP'
    return "|".join(cells) + "\n" + "|".join(map(str, cells.values())) + "\n"


def metar(**changes):
    report = {"icaoId": "KXYZ", "obsTime": int(WHEN.timestamp()), "reportTime": "2024-03-05T19:00:00Z", "temp": -3.5}
    report |= {"dewp": -7.1, "wdir": 99, "wspd": 20, "visib": "10+", "altim": 998.7, "slp": 999}
    return report | {"lat": 41.5, "lon": -87.25} | changes


def nws(timestamp="2024-03-05T12:00:00-06:00", **changes):
    values = {"temperature": (-3.5, "wmoUnit:degC"), "dewpoint": (-7.1, "wmoUnit:degC")}
    values |= {"seaLevelPressure": (99900, "wmoUnit:Pa"), "barometricPressure": (99870, "wmoUnit:Pa")}
    values |= {"windSpeed": (37.08, "wmoUnit:km_h-1"), "windDirection": (99, "wmoUnit:degree_(angle)")} | changes
    properties = {key: {"value": value, "unitCode": unit} for key, (value, unit) in values.items()}
    properties |= {"station": "https://example.org/stations/KXYZ", "timestamp": timestamp}
    return {"type": "Feature", "geometry": {"type": "Point", "coordinates": [-87.25, 41.5]}, "properties": properties}


def collection(*features):
    return json.dumps({"type": "FeatureCollection", "features": features}, indent=1)


# The file's name, its text and the station.
FILES = {
    "isd": ("data", isd(), "012345-99999"),
    "isd-csv": ("data", ISD_CSV, "012345-99999"),
    "isd-lite": ("folder/012345-99999-2024.gz", ISD_LITE, "012345-99999"),
    "ghcnh-old": ("data", ghcnh(), "USW00001234"),
    "ghcnh-new": ("data", ghcnh([("STATION", "USW00001234"), ("DATE", "2024-03-05T18:00:00")]), "USW00001234"),
    "ndbc": ("abcd1h2024.txt.gz", NDBC, "ABCD1"),
    "ndbc-latest": ("data", NDBC_LATEST, "01234"),
    "metar-csv": ("data", METAR_CSV, "KXYZ"),
    "metar-json": ("data", json.dumps([metar()]), "KXYZ"),
    "nws": ("data", collection(nws()), "KXYZ"),
    "nws-latest": ("data", json.dumps(nws(), indent=1), "KXYZ"),
}
