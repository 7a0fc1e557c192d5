"""The kernel that reads a batch of messages, beside the client's own reader."""

from hypothesis import given, settings
from hypothesis import strategies as st
from kafka.record.default_records import DefaultRecordBatchBuilder

from stream_detector.bus.patches import _Batch, _PlainBatch
from stream_detector.bus.plain_batches import PlainMessage, _find_fields, precompile

TIMES, KEYS = st.integers(0, 2**42), st.none() | st.binary(max_size=3)
PLAIN = st.tuples(TIMES, KEYS, st.binary(max_size=300), st.just([]))
ODD = st.tuples(TIMES, KEYS, st.none(), st.just([])) | st.tuples(TIMES, KEYS, st.just(b"x"), st.just([("a", b"b")]))
APPEND_TIME_BYTE, HEADER_BYTES = 22, 61


def built(records, compression=0):
    builder = DefaultRecordBatchBuilder(2, compression, False, -1, -1, -1, 2**20)
    for index, record in enumerate(records):
        builder.append(3 * index, *record)
    return builder.build()


def messages(kind, data):
    return [message for bundle in kind(bytes(data)) for message in bundle.value]


def read(kind, data):
    return [(each.offset, each.timestamp, each.key, each.value, list(each.headers)) for each in messages(kind, data)]


@given(st.lists(PLAIN, min_size=8, max_size=30), st.lists(ODD, max_size=1), st.integers(0, 4), st.booleans())
def test_a_batch_is_read_as_the_client_reads_it(plain, odd, compression, append_time):
    data = built(plain + odd, compression)
    data[APPEND_TIME_BYTE] |= 8 * append_time
    assert read(_PlainBatch, data) == read(_Batch, data)
    assert isinstance(messages(_PlainBatch, data)[0], PlainMessage) == (not odd)


@given(st.integers(HEADER_BYTES - 4, 160), st.binary(min_size=1, max_size=12), st.booleans())
@settings(max_examples=300)
def test_so_is_a_damaged_one(start, damage, cut):
    data = built([(5, b"k", b"value", [])] * 8)
    data[start : None if cut else start + len(damage)] = damage.ljust(HEADER_BYTES - start, b"\0")
    assert read(_PlainBatch, data) == read(_Batch, data)


def test_what_is_precompiled_is_what_a_worker_uses():
    precompile()
    (signature,) = _find_fields.signatures
    read(_PlainBatch, built([(5, b"k", b"value", [])] * 8))
    assert _find_fields.signatures == [signature]
