"""`produce`, `mute` and `tail` on a real broker."""

import gzip
import json
import socket
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from kafka.errors import KafkaTimeoutError

from producers.sending import SourceTask
from producers.simulation import simulation
from stream_detector.bus import sender as sender_module
from stream_detector.bus.sender import Sender, prepare_input
from stream_detector.bus.writer import Writer
from stream_detector.cli._mutes import parse_scope
from stream_detector.cli._times import parse_until
from stream_detector.cli.tail import describe
from stream_detector.core import codec
from stream_detector.core.errors import UserError
from stream_detector.core.records import Attribute, Mute, Pause, Records
from stream_detector.core.stage import Topic
from stream_detector.feeds.flows import FLOWS
from stream_detector.feeds.sensors import SENSORS
from stream_detector.feeds.table import TABLE
from stream_detector.settings.cluster import TopicSettings
from tests.kafka_support import flags, make_topics, put, read_json, read_values, running, wait_for
from tests.sensor_feeds import feed, normal, run
from tests.support import run_command

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


def frames(cluster, suffix="records", **options):
    return [codec.decode(value, Records | Pause | Mute) for value in read_values(cluster, suffix, **options)]


def column(cluster, name, **options):
    return [value for frame in frames(cluster, **options) if isinstance(frame, Records) for value in frame.table[name]]


def said(*arguments, **options):
    result = run_command(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stderr + result.stdout


@pytest.mark.long
def test_a_file_is_sent_once_through_a_kill_and_again_only_when_asked(cluster, tmp_path):
    numbers = [n * 7 % 1000 + 0.5 for n in range(1000)]
    path = tmp_path / "table.csv"
    path.write_text("a,b\n" + "".join(f"{n},1\n" for n in numbers) + "1,2,3\n")
    make_topics(cluster)
    with running("produce", path, "--rate=20", *flags(cluster)) as slow:
        frames(cluster, at_least=3)
        slow.kill()
    assert "Carrying on after" in said("produce", path, *flags(cluster))
    assert "already sent" in said("produce", path, *flags(cluster))
    assert column(cluster, "a") == numbers
    assert [reject["text"] for reject in read_json(cluster, "rejected")] == ["1,2,3"]
    said("produce", path, "--repeat", *flags(cluster))
    assert column(cluster, "a") == numbers * 2


def test_stations_keep_to_their_shards_flows_to_one_and_a_mute_reaches_all(cluster):
    make_topics(cluster, shards=3)
    said("produce", "simulate:sensors:600", "simulate:flows:50", "--shards=3", *flags(cluster))
    answer = said("mute", "--entity=KORD", "--until=2030-01-01T13:00+01:00", *flags(cluster))
    assert answer == "Muted entity KORD until 2030-01-01 12:00:00 UTC\n"
    shards = [frames(cluster, partition=shard) for shard in range(3)]
    assert [shard.pop() for shard in shards] == [Mute(NOON, "KORD")] * 3
    assert [shard.count(Pause()) for shard in shards] == [2] * 3
    shards = [[frame for frame in shard if isinstance(frame, Records)] for shard in shards]
    stations = [{name for f in shard if f.feed == SENSORS for name in f.table["entity"]} for shard in shards]
    assert sum(map(len, stations)) == len(set.union(*stations)) == 12
    assert all(stations)
    assert sorted(sum(len(f) for f in shard if f.feed == FLOWS) for shard in shards) == [0, 0, 50]


def test_labelled_flows_have_a_topic_and_a_position_of_their_own(cluster):
    make_topics(cluster)
    for extra in ([], ["--labelled"]):
        said("produce", "simulate:flows:50", *extra, *flags(cluster))
    assert column(cluster, "class", suffix="labelled") == ["benign"] * 50


def test_a_followed_log_is_sent_as_it_grows(cluster, tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_text('{"a": 1.5}\n')
    make_topics(cluster)
    with running("produce", "--follow", path, *flags(cluster)) as follower:
        wait_for(lambda: column(cluster, "a"))
        with path.open("a") as file:
            file.write('{"a": 2.5}\n')
        wait_for(lambda: column(cluster, "a") == [1.5, 2.5])
        path.rename(old := tmp_path / "log.jsonl.1")
        path.write_text('{"a": 3.5}\n')
        wait_for(lambda: column(cluster, "a") == [1.5, 2.5, 3.5])
    assert follower.returncode == 0
    (copy := tmp_path / "copy.gz").write_bytes(gzip.compress(path.read_bytes() + b'{"a": 4.5}\n'))
    said("produce", old, copy, *flags(cluster))
    assert column(cluster, "a") == [1.5, 2.5, 3.5, 4.5]


def test_produce_waits_for_a_pipeline_that_is_starting_and_fails_without_one(cluster, monkeypatch):
    monkeypatch.setattr(sender_module, "START_SECONDS", 0.5)
    with pytest.raises(UserError, match=f"there is no pipeline named {cluster.pipeline}"):
        sender_module.await_pipeline(cluster)
    with running("produce", "simulate:flows:5", *flags(cluster)) as producer:
        wait_for(lambda: "Waiting for a pipeline" in producer.said())
        make_topics(cluster, shards=2)
        assert producer.wait(60) == 0


def test_records_of_another_kind_than_the_pipelines_are_not_sent(cluster):
    layout = prepare_input(cluster, 1, TopicSettings())
    with pytest.raises(UserError, match="is for sensors, not flows"):
        SourceTask(simulation("simulate:flows:5", 1, 5), layout, Topic.RECORDS, feed=SENSORS).run()
    assert frames(cluster) == []


def test_the_summary_says_when_most_of_the_input_will_not_be_scored(cluster, tmp_path):
    make_topics(cluster)
    (path := tmp_path / "a.csv").write_text("station,a\nx,1.5\nx,2.5\nx,\nx,NA\n,3.5\n")
    assert said("produce", path, *flags(cluster)).endswith(
        "and rejected 1. Most of the input will not be scored: 2 of the records have no value to score; "
        "the first reject's cause is: station is empty\n"
    )


def test_batches_are_cut_to_fit_and_a_record_that_cannot_is_rejected(cluster):
    notes = ["x" * 1000] * 3000 + ["y" * 2_000_000]
    table = pl.DataFrame({"a": map(float, range(len(notes))), "note": notes})
    with Sender(prepare_input(cluster, 1, TopicSettings()), Topic.RECORDS, "source", "probe") as sender:
        sender.claim()
        sender.send([Records(TABLE, table, (Attribute("a"),))], b"")
    assert column(cluster, "a") == list(range(3000))
    assert [reject["cause"] for reject in read_json(cluster, "rejected")] == ["the record is over 950000 bytes"]


def test_a_newer_producer_displaces_an_older_and_gets_its_large_position(cluster):
    layout, position = prepare_input(cluster, 1, TopicSettings()), bytes(2_000_000)
    with Sender(layout, Topic.RECORDS, "source", "") as older, Sender(layout, Topic.RECORDS, "source", "") as newer:
        assert older.claim() is None
        older.send([Pause()], position)
        assert newer.claim() == position
        with pytest.raises(UserError, match="another producer has taken over"):
            older.send([Pause()], b"stale")
        newer.send([Mute(NOON)], b"next")
    assert frames(cluster) == [Pause(), Mute(NOON)]


def test_a_commit_whose_answer_is_lost_is_not_repeated(cluster, monkeypatch):
    commit = Writer.commit

    def unanswered(writer):
        monkeypatch.undo()
        commit(writer)
        raise KafkaTimeoutError

    with Sender(prepare_input(cluster, 1, TopicSettings()), Topic.RECORDS, "source", "") as sender:
        sender.claim()
        monkeypatch.setattr(Writer, "commit", unanswered)
        sender.send([Pause()], b"")
    assert frames(cluster) == [Pause()]


def test_tail_shows_json_to_programs_and_harmless_text_to_people(cluster):
    label = {"row": 3, "entity": "evil\x1b[2J\n", "label": "outlier", "reason": "a 9, usually 0 to 1"}
    put(cluster, "labels", [label, b"\xffnot json"])
    assert json.loads(said("tail", "--no-follow", *flags(cluster)).splitlines()[0]) == label
    lines = said("tail", "--no-follow", "--text", *flags(cluster)).splitlines()
    assert lines == ["outlier   evil\\x1b[2J\\n  a 9, usually 0 to 1", "\ufffdnot json"]


def test_tail_shows_an_alerts_id_and_severity():
    (event,) = run(feed(normal(900) + 99 * (np.arange(900) == 899))).events
    line = describe("alerts", json.dumps(event))
    assert f"{event['id']}  critical  s: jump in x  {event['reason']}" in line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["produce", "absent.csv"], "absent.csv: no such file"),
        (["produce", "simulate:cats"], "expected simulate:sensors"),
        (["mute", "--for=1h"], "say what to mute"),
        (["mute", "--for=soon", "--entity=x"], "bad value 'soon'"),
        (["mute", "--for=1h", "--network=10.1/300"], "bad value '10.1/300'"),
        (["mute", "--for=1h", "--entity=x"], "there is no pipeline named"),
        (["tail"], "there is no pipeline named"),
    ],
)
def test_a_mistake_gets_one_line(cluster, arguments, cause):
    result = run_command(*arguments, *flags(cluster))
    (line,) = result.stderr.splitlines()
    assert (result.returncode, cause in line) == (1, True)


def test_an_unreachable_broker_gets_one_line():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        result = run_command("up", "--bootstrap-servers", address)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, f"cannot reach Kafka at {address}" in line) == (1, True)


@pytest.mark.parametrize("text", ["2h", "120 M", "2030-01-01 14:00", "2030-01-01T09:00-05:00"])
def test_a_mute_ends_after_a_duration_or_at_a_time(text):
    assert parse_until(text, NOON) == NOON.replace(hour=14)


@pytest.mark.parametrize(
    ("option", "typed", "meant"),
    [
        ("network", " 10.1.2.3/16 ", "10.1.0.0/16"),
        ("network", "10.1.0.0/255.255.0.0", "10.1.0.0/16"),
        ("network", "10.1.0.0", "10.1.0.0/32"),
        ("network", "2001:DB8::1/32", "2001:db8::/32"),
        ("entity", " Heron Key ", "Heron Key"),
        ("entity", "pump/16", "pump/16"),
    ],
)
def test_what_to_mute_may_be_typed_loosely(option, typed, meant):
    assert parse_scope({option: typed, "class": None}) == {option: meant}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"network": "10.1/16"}, "Expected an address or a range"),
        ({"network": "10.1.*.*"}, "Expected an address or a range"),
        ({"entity": "10.1.0.0/16"}, "give it with --network"),
        ({"entity": "", "class": "port_scan"}, "--entity is empty"),
    ],
)
def test_a_mute_that_would_match_nothing_or_too_much_is_refused(options, cause):
    with pytest.raises(UserError, match=cause):
        parse_scope(options)
