"""No input may raise anything but `UserError`. FUZZ_EXAMPLES sets the length of a run."""

import os
import random

import polars as pl
import pytest

from stream_detector.core.errors import UserError
from stream_detector.core.records import TIME_TYPE, Records
from stream_detector.formats import read_bytes
from stream_detector.settings.reading import ReadSettings
from tests.formats.reading import poll
from tests.formats.test_loggers import INFLUX
from tests.formats.test_tables import FORMS

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 150))
SEEDS = [form if isinstance(form, bytes) else form.encode() for form in (*FORMS.values(), *INFLUX.values())]
PIECES = [
    *(bytes([byte]) for byte in b'\0\xff\n\r\t ",;|{}[]:.-#*\\09'),
    *(b"null", b"1e999", b"9" * 30, b'"\\ud800"', b'"\\u0000"', b"^a$", b"time", b"entity", b"time_input", b"found"),
    *(b'"a":{"b":[{}]},', b"\xef\xbb\xbf", b"x\x9c", b"\x1f\x8b", b"%Y", "٣".encode(), b'""', b"\n\n"),
]


def mutated(chance, data):
    for _ in range(chance.choice([1, 2, 4, 12])):
        start = chance.randrange(len(data) + 1)
        data = data[:start] + chance.choice([*PIECES, b"", data[:start]]) + data[start + chance.choice([0, 1, 9, 99]) :]
    return data


def assert_valid(records):
    table = records.table
    assert table.schema.get("entity", pl.String) == pl.String
    assert table.schema.get("time", TIME_TYPE) == TIME_TYPE
    for each in records.attributes:
        column = table[each.name]
        assert records.feed == "sensors" if column.dtype == pl.String else column.is_finite().all()


@pytest.mark.parametrize("kind", ["text", "JSON", "Parquet"])
def test_mutated_files(kind):
    starts = {"JSON": (b"{", b"["), "Parquet": (b"PAR1",)}
    seeds = [seed for seed in SEEDS if seed.startswith(starts.get(kind, b""))]
    chance, read = random.Random(kind), 0
    for _ in range(EXAMPLES):
        try:
            batches = list(read_bytes("fuzz", mutated(chance, chance.choice(seeds)), ReadSettings(), lambda _: None))
        except UserError:
            continue
        for records in batches:
            assert_valid(records)
            read += len(records)
    assert read or kind == "Parquet"


def test_each_mutated_message_is_read_or_rejected():
    chance, seeds = random.Random(0), FORMS["JSON Lines"].encode().splitlines()
    for _ in range(EXAMPLES // 3):
        items = poll([mutated(chance, chance.choice(seeds)).replace(b"\n", b" ") for _ in range(8)])
        assert sum(len(item) if isinstance(item, Records) else 1 for item in items) == 8
        for item in items:
            if isinstance(item, Records):
                assert_valid(item)
