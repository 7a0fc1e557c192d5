import gzip
import json
import os
import shutil
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xopen import xopen

from producers import follow, rotation
from producers.follow import FollowedLog, FollowPosition
from stream_detector.core import codec
from stream_detector.core.errors import UserError
from stream_detector.core.records import Pause, Records, Reject
from stream_detector.settings.reading import ReadSettings
from tests.producers.pipeline import Pipeline


@pytest.fixture(autouse=True)
def pause_as_soon_as_idle(monkeypatch):
    monkeypatch.setattr(follow, "POLLS_TO_PAUSE", 1)


class Follower:
    """Commits each step as `produce` does, and can be restarted from the last commit."""

    def __init__(self, path, known=()):
        self.known, self.archive, self.polls = list(known), {}, 0
        self.path, self.committed, self.values, self.rejects, self.notes = path, None, [], [], []
        self.restart()

    def restart(self):
        position = self.committed and codec.decode(self.committed, FollowPosition)
        self.steps = FollowedLog(self.path, ReadSettings(), self.notes.append, lambda _: self.known, self.sleep).steps(
            position
        )

    def sleep(self, _):
        self.polls += 1

    def step(self):
        items, position, archive = next(self.steps)
        self.archive |= archive
        self.committed = codec.encode(position)
        self.values += [int(value) for item in items if isinstance(item, Records) for value in item.table["level"]]
        self.rejects += [item for item in items if isinstance(item, Reject)]
        return items

    def catch_up(self):
        self.polls = 0
        while self.polls < 3:  # One may be the wait for a renamed file's last lines.
            before = self.committed
            if any(not isinstance(item, Pause) for item in self.step()) or self.committed != before:
                self.polls = 0
        return self.values


def lines(*levels):
    return "".join(json.dumps({"level": level}) + "\n" for level in levels)


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def compress(path, archive=None):
    (archive or path.with_name(f"{path.name}.gz")).write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


@pytest.fixture
def log(tmp_path):
    append(tmp_path / "probe.log", lines(0, 1))
    return tmp_path / "probe.log"


def test_a_half_written_line_waits_for_its_end(log):
    follower = Follower(log)
    append(log, '{"level": 2')
    assert follower.catch_up() == [0, 1]
    follower.restart()
    append(log, "3}\n")
    assert follower.catch_up() == [0, 1, 23]
    assert not follower.rejects


def test_a_renamed_file_is_read_until_the_writer_moves_on(log):
    follower = Follower(log)
    follower.catch_up()
    old = log.rename(log.with_name("anything"))
    log.touch()
    follower.catch_up()
    append(old, lines(2) + '{"level": 3}')
    old.unlink()
    append(log, lines(4))
    assert follower.catch_up() == [0, 1, 2, 3, 4]


@given(st.lists(st.sampled_from(["write", "write", "rename", "gzip", "copy", "restart", "step", "read"]), max_size=25))
@settings(max_examples=80)
def test_each_line_comes_once_and_in_order_through_rotations_and_restarts(tmp_path_factory, actions):
    log, levels, clock = tmp_path_factory.mktemp("logs") / "probe.log", count(), count(10**9)

    def stamp(path):
        os.utime(path, (now := next(clock), now))

    def rotate(how):
        for age in range(len(actions), 0, -1):
            for path in log.parent.glob(f"probe.log.{age}*"):
                if path.name.split(".")[2] == str(age):
                    path.rename(log.with_name(path.name.replace(str(age), str(age + 1))))
        (shutil.copy if how == "copy" else shutil.move)(log, newest := log.with_name("probe.log.1"))
        stamp(newest)
        if how == "gzip":
            compress(newest)
            stamp(log.with_name("probe.log.1.gz"))
        log.write_text("")

    log.touch()
    follower = Follower(log)
    follower.catch_up()
    for action in actions:
        if action == "write":
            append(log, lines(next(levels), next(levels)))
        elif action in ("rename", "gzip", "copy"):
            rotate(action)
        else:
            {"restart": follower.restart, "step": follower.step, "read": follower.catch_up}[action]()
        stamp(log)
    assert follower.catch_up() == list(range(next(levels)))
    assert "truncated" not in str(follower.notes)


@pytest.mark.parametrize("suffix", [".bz2", ".xz", ".zst"])
def test_a_rotated_file_is_found_however_it_is_compressed(log, suffix):
    follower = Follower(log)
    follower.catch_up()
    with xopen(f"{log}.1{suffix}", "wt", threads=0) as archive:
        archive.write(log.read_text() + lines(2))
    log.unlink()
    append(log, lines(3))
    follower.restart()
    assert follower.catch_up() == [0, 1, 2, 3]


def test_zeeks_archive_is_searched_after_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(follow, "BLOCK_BYTES", 50_000)
    for folder in ("spool", "logs/2025-01-31"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "logs/current").symlink_to(tmp_path / "spool")
    append(log := tmp_path / "logs/current/conn.log", lines(*range(20_000)))
    follower = Follower(log)
    follower.step()
    compress(log, tmp_path / "logs/2025-01-31/conn.09:00:00-10:00:00.log.gz")
    append(log, lines(20_000))
    compress(log, tmp_path / "logs/2025-01-31/conn.10:00:00-11:00:00.log.gz")
    append(log, lines(20_001))
    follower.restart()
    assert follower.catch_up() == list(range(20_002))


def test_a_file_that_is_compressed_during_the_search_is_found(log, monkeypatch):
    follower = Follower(log)
    follower.catch_up()
    append(log, lines(2))
    old = log.rename(log.with_name("probe.log.1"))
    append(log, lines(3))

    class OpenedTooLate(rotation.LogFile):
        def __init__(self, path):
            if old.exists():
                compress(old)
            super().__init__(path)

    monkeypatch.setattr(rotation, "LogFile", OpenedTooLate)
    follower.restart()
    assert follower.catch_up() == [0, 1, 2, 3]


def test_history_and_other_logs_are_left_alone(log):
    append(log.with_name("probe.log.1"), lines(-1))
    follower = Follower(log)
    follower.catch_up()
    compress(log.with_name("probe.log.1"), log.with_name("probe.log.2.gz"))
    append(log.with_name("probe-2.log"), lines(-2))
    log.rename(log.with_name("probe.log.1"))
    append(log, lines(2))
    assert follower.catch_up() == [0, 1, 2]


@pytest.mark.parametrize("hole", ["", "\0" * 100_000], ids=["appending", "sparse"])
def test_a_truncated_log_is_read_from_its_start_though_it_has_outgrown_the_position(log, hole):
    follower = Follower(log)
    follower.catch_up()
    log.write_text(hole + lines(2, 3, 4))
    assert follower.catch_up() == [0, 1, 2, 3, 4]
    assert "truncated or removed after line 2" in str(follower.notes)


def test_a_log_replaced_by_a_longer_copy_repeats_nothing(log):
    follower = Follower(log)
    follower.catch_up()
    append(copy := log.with_name("copy"), lines(0, 1, 2))
    copy.replace(log)
    assert follower.catch_up() == [0, 1, 2]


def test_a_header_is_awaited_and_outlives_truncation_and_restarts(log):
    log.write_text("station,level\n")
    follower = Follower(log)
    assert follower.catch_up() == []
    append(log, "a,1\na,2\n")
    follower.catch_up()
    log.write_text("a,3\n")
    follower.catch_up()
    follower.restart()
    append(log, "a,4\n")
    assert follower.catch_up() == [1, 2, 3, 4]


def test_a_bad_line_is_rejected_with_its_number(log):
    follower = Follower(log)
    follower.catch_up()
    append(log, "{broken\n" + lines(2))
    follower.restart()
    assert follower.catch_up() == [0, 1, 2]
    assert [(reject.place, reject.raw) for reject in follower.rejects] == [(f"{log} line 3", b"{broken")]


def test_records_are_live_and_one_pause_follows_each_burst(log):
    follower = Follower(log)
    items = [item for _ in range(9) for item in follower.step()]
    append(log, lines(2))
    items += [item for _ in range(9) for item in follower.step()]
    assert [item if isinstance(item, Pause) else item.live for item in items] == [True, Pause()] * 2


def test_what_was_followed_is_not_sent_again_as_a_file_even_after_rotation(log):
    follower = Follower(log)
    follower.catch_up()
    compress(log, old := log.with_name("probe.log.1.gz"))
    append(log, lines(2, 3))
    follower.catch_up()
    append(log, lines(4))
    pipeline = Pipeline(follower.archive)
    pipeline.followed = codec.decode(follower.committed, FollowPosition).sent()
    assert pipeline.produce(old, log) == [4]
    append(log, lines(5))
    follower.known = pipeline.known([])
    follower.restart()
    assert follower.catch_up() == [0, 1, 2, 3, 5]


def test_a_follower_starts_after_what_was_sent_as_a_file(log):
    (pipeline := Pipeline()).produce(log)
    append(log, lines(2))
    assert Follower(log, pipeline.known([])).catch_up() == [2]


def test_a_missing_log_is_an_error(tmp_path):
    with pytest.raises(UserError, match=r"absent\.log: No such file"):
        Follower(tmp_path / "absent.log").step()


def test_a_loggers_file_is_followed_through_a_restart(log):
    log.write_bytes(b'"TOA5","M\xfchle","CR6"\r\n"TIMESTAMP","RECORD","level"\r\n"TS","RN","m"\r\n"","","Smp"\r\n')
    follower, entities = Follower(log), []
    assert follower.catch_up() == []
    for row in range(3):
        append(log, f'"2024-03-14 0{row}:00:00",{row},{row * 7}\r\n')
        follower.restart()
        entities += [item.table[0, "entity"] for item in follower.step() if isinstance(item, Records)]
    assert (follower.catch_up(), follower.rejects, entities) == ([0, 7, 14], [], ["Mühle"] * 3)
