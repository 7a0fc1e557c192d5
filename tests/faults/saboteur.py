"""Runs a real command with traps laid in it, so that the product needs no hooks for its faults."""

import ctypes
import functools
import math
import os
import threading
import uuid

import msgspec
from kafka import KafkaProducer

from consumers.reducer import Reducer
from stream_detector.bus import recovery, task, worker
from stream_detector.bus.client import Partition
from stream_detector.bus.task import TaskRun
from stream_detector.bus.wire import Message
from stream_detector.bus.writer import Writer
from stream_detector.cli import main, produce
from stream_detector.core.stage import Lane, Topic

COMMIT_STEPS = ("before sending", "amid messages", "messages sent", "offsets sent", "amid commit", "committed")
SNAPSHOT_STEPS = ("amid snapshot", "snapshot sent")
RESTORING = "restoring"
CHANGES = "changes"  # A topic of the harness's own.


class Trap(ctypes.Structure):
    """Shared with the harness. The process sends itself the signal on reaching the step, once."""

    _fields_ = [("step", ctypes.c_char * 32), ("signal", ctypes.c_int), ("commits", ctypes.c_int)]

    def is_at(self, *steps):
        return self.step.decode() in steps

    def spring(self, step):
        if self.is_at(step):
            self.step = b""
            os.kill(os.getpid(), self.signal)


def run(arguments, log, trap, without):
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    # Fewer, larger transactions let a dozen processes and three brokers share two cores.
    worker._ROUND_SECONDS, produce._STEPS_A_SECOND = 0.4, 2
    _note_changes()
    if arguments[0] == "notify":
        from tests.faults.operators import hurry_the_notifier

        hurry_the_notifier()
    _lay_traps(trap)
    if without:
        {"fencing": _switch_off_fencing, "replay": _switch_off_replay}[without]()
    main(arguments)


def _around(owner, name):
    """Replace a function by one that is given the original first."""

    def patch(wrapper):
        original = getattr(owner, name)
        setattr(owner, name, functools.wraps(original)(lambda *given, **named: wrapper(original, *given, **named)))

    return patch


def _note_changes():
    @_around(TaskRun, "_reconfigure")
    def _(reconfigure, task_run):
        """Tell the reference where a reducer's settings changed, in the transaction that commits the change."""
        stage = task_run.stage
        before = stage._alerts if isinstance(stage, Reducer) else None
        reconfigure(task_run)
        if before and stage._alerts != before:
            note = {
                "shard": task_run.task.shard,
                "offset": task_run.inboxes[Lane(Topic.CONTEXT)].position,
                "joining": stage._join.context and stage._join.context.position.row,
                "settings": msgspec.structs.asdict(stage._alerts),
            }
            task_run._outgoing.append(Message(Partition(task_run._layout.name(CHANGES), 0), msgspec.json.encode(note)))


def _lay_traps(trap):
    @_around(Writer, "send")
    def _(send, writer, messages):
        if not writer.in_transaction:
            trap.spring("before sending")
        offsets = send(writer, messages)
        trap.spring("messages sent")
        return offsets

    @_around(KafkaProducer, "send")
    def _(send, producer, topic, *message):
        future = send(producer, topic, *message)
        if trap.is_at(step := "amid snapshot" if getattr(trap, "snapshotting", False) else "amid messages"):
            producer.flush(60)
            trap.spring(step)
        return future

    @_around(TaskRun, "next_checkpoint")
    def _(next_checkpoint, task_run, *given):
        trap.snapshotting = trap.is_at(*SNAPSHOT_STEPS)
        task_run._must_snapshot |= trap.snapshotting
        checkpoint = next_checkpoint(task_run, *given)
        if trap.snapshotting:
            trap.spring("snapshot sent")
        trap.snapshotting = False
        return checkpoint

    @_around(Writer, "send_offsets")
    def _(send_offsets, *given):
        send_offsets(*given)
        trap.spring("offsets sent")

    @_around(Writer, "commit")
    def _(commit, writer):
        if trap.is_at("amid commit"):
            threading.Timer(0.002, trap.spring, ["amid commit"]).start()
        commit(writer)
        trap.commits += 1
        trap.spring("committed")

    @_around(worker, "recover")
    def _(recover, *given):
        start = recover(*given)
        trap.spring(RESTORING)
        return start


def _switch_off_fencing():
    @_around(worker, "open_writer")
    def _(open_writer, cluster, name, seconds):
        return open_writer(cluster, f"{name}.{uuid.uuid4().hex}", seconds)

    @_around(Writer, "send_offsets")
    def _(send_offsets, writer, offsets, member):
        send_offsets(writer, offsets, member.group_id)


def _switch_off_replay():
    task.REPLAY_SECONDS = math.inf  # Or a snapshot could fall in the last commit, and leave nothing to replay.

    @_around(recovery, "_restore")
    def _(restore, *given):
        start = restore(*given)
        checkpoint = start.checkpoint
        return start._replace(offsets=start.offsets | checkpoint.offsets, messages=checkpoint.progress.messages)
