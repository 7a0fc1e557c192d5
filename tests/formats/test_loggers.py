import json
from datetime import UTC, datetime

import pytest

from tests.formats.reading import poll, read_content

NOON = datetime(2024, 3, 14, 12, tzinfo=UTC)
SECONDS = int(NOON.timestamp())
POINTS = {("gw/a", "air.temp"): [1.5], ("gw/a", "air.n"): [7], ("gw/b", "soil.temp"): [-2]}
LINES = f"air,station=a,host=gw temp=1.5,n=7i {SECONDS}000000000\nsoil,host=gw,station=b temp=-2 {SECONDS}\n"
METRICS = [
    {"fields": {"temp": 1.5, "n": 7}, "name": "air", "tags": {"host": "gw", "station": "a"}, "timestamp": SECONDS},
    {"measurement": "soil", "tags": {"station": "b", "host": "gw"}, "time": NOON.isoformat(), "fields": {"temp": -2}},
]
ANNOTATED = """#group,false,false,true,true,false,false,true,true,true,true
#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,dateTime:RFC3339,double,string,string,string,string
#default,_result,,,,,,,,,
,result,table,_start,_stop,_time,_value,_field,_measurement,host,station
,,0,2024-01-01T00:00:00Z,2025-01-01T00:00:00Z,2024-03-14T12:00:00Z,1.5,temp,air,gw,a
,,1,2024-01-01T00:00:00Z,2025-01-01T00:00:00Z,2024-03-14T12:00:00Z,-2,temp,soil,gw,b

#group,false,false,false,false,true,true,true,true
#datatype,string,long,dateTime:RFC3339,long,string,string,string,string
#default,_result,,,,,,,
,result,table,_time,_value,_field,_measurement,station,host
,,2,2024-03-14T12:00:00Z,7,n,air,a,gw
"""
INFLUX = {
    "line protocol": "# DML\n" + LINES,
    "Telegraf": "".join(json.dumps(each) + "\n" for each in METRICS),
    "Telegraf's batches": json.dumps({"metrics": METRICS}) + "\n",
    "annotated CSV": ANNOTATED.replace("\n", "\r\n"),
    "CSV without annotations": "".join(line for line in ANNOTATED.splitlines(True) if line[0] != "#"),
}


@pytest.mark.parametrize("form", INFLUX)
def test_influxdbs_points_read_the_same_in_every_form(tmp_path, form):
    read = read_content(tmp_path, INFLUX[form])
    assert (read.series, read.rejects, set(read.table["time"])) == (POINTS, [], {NOON})
    named = read_content(tmp_path, INFLUX[form], entity="station")
    assert named.series == {(entity[-1], name): values for (entity, name), values in POINTS.items()}


@pytest.mark.parametrize("form", ["line protocol", "Telegraf", "Telegraf's batches"])
def test_points_as_messages_equal_the_file(tmp_path, form):
    text = INFLUX[form].encode()
    for values in ([text], [line for line in text.splitlines() if line[:1] != b"#"]):
        (records,) = poll(values)
        assert records.table.equals(read_content(tmp_path, text).table)


def test_line_protocols_escapes_and_bad_lines(tmp_path):
    lines = [r'my\ air,at=a\,b\=c t\ 1=1e3,on=T,say="x, \"y\"=1 z"', "air t=oops", "air", r"my\ air t\ 1=2u,on=false"]
    read = read_content(tmp_path, "\n".join(lines) + "\n", format="influx")
    assert read.table.drop("time").rows() == [("a,b=c", 1000, "true", 'x, "y"=1 z'), ("my air", 2, "false", None)]
    assert (read.scored, read.causes) == (["my air.t 1"], {2: "t is 'oops', not a value", 3: "has no fields"})


def test_a_pivoted_flux_table(tmp_path):
    content = "#group,false,false,false,true,true,false\n,result,table,_time,_measurement,core,load\n"
    read = read_content(tmp_path, content + ",,0,2024-03-14T12:00:00Z,cpu,0,0.5\n,,1,2024-03-14T12:00:00Z,cpu,1,2\n")
    assert read.series == {("0", "cpu.load"): [0.5], ("1", "cpu.load"): [2]}


def test_toa5_files_joined(tmp_path):
    header = '"TOA5","Ridge","CR6","1","OS","CPU:a","9","Min"\r\n"TIMESTAMP","RECORD","T(1)","Batt"\r\n'
    header += '"TS","RN","Deg C","Volts"\r\n"","","Avg","Min"\r\n'
    read = read_content(
        tmp_path, f'{header}"2024-03-14 12:00:00",5,"NAN",12.5\r\n{header}"2024-03-14 24:00:00",6,3,12\r\n'
    )
    assert read.series == {("Ridge", "Batt"): [12.5, 12], ("Ridge", "T(1)"): [3]}
    assert (read.units, read.rejects, read.table[0, "time"]) == ({"T(1)": "Deg C", "Batt": "Volts"}, [], NOON)


@pytest.mark.parametrize("clock", ['"Date Time, GMT-07:00"', '"Date","Time, GMT-07:00"'])
def test_hobo_with_events(tmp_path, clock):
    content = (
        f'"Plot Title: Cellar "\n"#",{clock},"Temp, °F (LGR S/N: 7, SEN S/N: 7, LBL: floor)","Stopped (LGR S/N: 7)"\n'
    )
    gap = "," if '","' in clock else " "
    content += f"1,03/14/24{gap}05:00:00 AM,50.5\n2,03/14/24{gap}06:00:00 AM,51,\n3,03/14/24{gap}06:00:09 AM,,Logged\n"
    read = read_content(tmp_path, content.encode("cp1252"))
    assert (read.series, read.units) == ({("Cellar", "Temp floor"): [50.5, 51]}, {"Temp floor": "°F"})
    assert (read.table[0, "time"], read.rejects) == (NOON, [])
    assert (read.states, read.table[2, "Stopped"]) == ([], "Logged")


def test_rdb_of_two_sites(tmp_path):
    def site(number, series, time, *values):
        head = f"#    {series}       00010     Temperature, water, degrees Celsius\n#\n"
        head += f"agency_cd\tsite_no\tdatetime\ttz_cd\t{series}_00010\t{series}_00010_cd\n5s\t15s\t20d\t6s\t14n\t10s\n"
        return head + "".join(f"USGS\t{number}\t2024-03-14 {time}\t{value}\tP\n" for value in values)

    read = read_content(tmp_path, site("0100", 11, "06:00\tCST", 1.5, "Ice") + site("0200", 22, "08:00\tEDT", 4))
    assert read.series == {("0100", "11_00010"): [1.5], ("0200", "22_00010"): [4]}
    assert (set(read.table["time"]), read.rejects, set(read.units.values())) == ({NOON}, [], {"°C"})
    assert read.table["11_00010_quality"].to_list() == ["P", "P", None]


TOA5 = '"TOA5","Ridge"\n"TIMESTAMP","T"\n"TS","C"\n"","Avg"\n'
HOBO = '"Plot Title: Ridge"\n"Date Time, GMT+00:00","T, °C (LGR S/N: 7)"\n'


@pytest.mark.parametrize(
    ("header", "code"), [(TOA5, "-7999"), (TOA5, "-2147483648"), (HOBO, "-888.88"), (HOBO, "-888.888")]
)
def test_a_loggers_own_code_is_missing_in_its_files_alone(tmp_path, header, code):
    rows = "".join(f"2024-03-14 12:0{n}:00,{value}\n" for n, value in enumerate([1.5, code, 85, 2.5]))
    read = read_content(tmp_path, header + rows, missing_values=("85",))
    assert read.table["T"].to_list() == [1.5, None, None, 2.5]
    assert read_content(tmp_path, "time,T\n" + rows).table[1, "T"] == float(code)


@pytest.mark.parametrize(("long", "short"), [(3, 150), (150, 3)])
def test_home_assistants_rows_are_as_long_as_their_entity_needs(tmp_path, long, short):
    times = [f"2024-03-14T{n // 60:02}:{n % 60:02}:00.000Z" for n in range(150)]
    content = "entity_id,state,last_changed,current_temperature,hvac_action,temperature\n"
    content += "".join(f"sensor.rh,55.5,{time}\n" for time in times[:short])
    content += "".join(f"climate.hall,heat,{time},20.5,idle\n" for time in times[:long])
    read = read_content(tmp_path, content + "sensor.rh,5\n")
    assert read.series == {
        ("sensor.rh", "state"): [55.5] * short,
        ("climate.hall", "current_temperature"): [20.5] * long,
    }
    assert list(read.causes.values()) == ["expected 6 fields, found 2"]
