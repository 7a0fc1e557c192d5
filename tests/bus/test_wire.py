"""Messages, parts and lanes, with no broker."""

import json
import math
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from stream_detector.bus import wire
from stream_detector.bus.client import Partition
from stream_detector.bus.inbox import Inbox
from stream_detector.bus.layout import Layout
from stream_detector.bus.store import from_store, to_store
from stream_detector.core import codec
from stream_detector.core.arrays import Floats
from stream_detector.core.records import Reject
from stream_detector.core.stage import Labels, Lane, Output, Topic
from stream_detector.settings.cluster import ClusterSettings

HERE = Partition("topic", 0)
small_messages = mock.patch.object(wire, "MESSAGE_BYTES", 16)


def sent(payload):
    messages = wire.to_messages(Layout(ClusterSettings(pipeline="p")), "stage", 2, Output(Lane(Topic.LABELS), payload))
    return [(message.partition.topic, json.loads(message.value)) for message in messages]


def deliveries(values, cut):
    messages = [SimpleNamespace(offset=offset, value=value) for offset, value in enumerate(values)]
    inbox, taken = Inbox(HERE, 0), []
    for start in range(0, len(messages), cut):
        inbox.add(messages[start : start + cut], min(start + cut, len(messages)))
        taken += iter(lambda: inbox.take(math.inf), None)
    return taken, inbox


def test_a_label_leaves_out_empty_inputs_and_keeps_an_input_named_shard():
    table = pl.DataFrame({"row": [7], "a": [None], "shard": ["theirs"], "cluster": [None]})
    assert sent(Labels(table)) == [("p.labels", {"shard": 2, "row": 7, "shard_input": "theirs", "cluster": None})]


def test_a_label_too_large_for_a_message_is_rejected():
    ((topic, body),) = sent(Labels(pl.DataFrame({"row": [1], "note": ["x" * 1_000_000]})))
    assert (topic, body["size"] > 1_000_000) == ("p.rejected", True)


def test_a_reject_keeps_bytes_that_are_not_text():
    assert sent(Reject("here", "why", b"\xff\x00"))[0][1]["base64"] == "/wA="


@given(st.lists(st.binary(max_size=80), max_size=6), st.integers(1, 9))
def test_frames_come_back_whole_however_they_are_fetched(contents, cut):
    frames = [codec.encode(content) for content in contents]
    with small_messages:
        taken, inbox = deliveries([part for frame in frames for part in wire.split([frame])], cut)
    assert [delivery.frame for delivery in taken] == frames
    assert (inbox.size, inbox.position) == (0, inbox.fetched)


part_like = st.builds(
    lambda *numbers: wire._PART.pack(wire._PART_MAGIC, *numbers), st.integers(0, 3), st.integers(0, 3)
)


@given(st.lists(part_like | st.binary(max_size=20) | st.none(), max_size=12), st.integers(1, 9))
def test_no_garbage_holds_up_the_next_frame(garbage, cut):
    frame = codec.encode(b"x" * 40)
    with small_messages:
        values = [*garbage, *wire.split([frame])]
    taken, _ = deliveries(values, cut)
    assert taken[-1].frame == frame
    assert [message.offset for delivery in taken for message in delivery.messages] == list(range(len(values)))


@given(st.lists(st.tuples(st.sampled_from(["a", "a#1", "b"]), st.binary(max_size=80)), max_size=8))
def test_the_store_gives_each_name_its_latest_value(writes):
    with small_messages:
        log = [message for name, content in writes for message in to_store(HERE, name, [codec.encode(content)], 3)]
    assert from_store(log) == {name: codec.encode(content) for name, content in writes}


def test_a_label_has_the_same_bytes_whatever_the_order_of_its_batchs_columns():
    table = pl.DataFrame({"label": ["normal"], "b": [1], "time": [2], "a": [3], "row": [4]})
    (_, one), (_, other) = (sent(Labels(each))[0] for each in (table, table[table.columns[::-1]]))
    assert list(one) == list(other) == ["shard", "row", "time", "a", "b", "label"]


def test_large_arrays_come_back_through_parts_and_are_not_copied_to_be_encoded():
    arrays = [np.arange(200_000.0), np.arange(3.0), np.arange(10_000.0)]
    pieces = codec.encode_in_pieces(arrays)
    assert any(np.shares_memory(np.frombuffer(piece, np.uint8), arrays[0]) for piece in pieces)
    log = list(to_store(HERE, "a", pieces))
    assert len(log) == 2
    back = codec.typed(codec.decode(from_store(log)["a"], Any), list[Floats])
    assert [each.tolist() for each in back] == [each.tolist() for each in arrays]
