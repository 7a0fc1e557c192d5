"""Carries sources' steps to a pipeline, each from its last committed position."""

import queue
import socket
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from producers.follow import FollowedLog
from producers.source import Item, Source
from producers.totals import Totals
from stream_detector.bus.layout import Layout
from stream_detector.bus.observer import Observer
from stream_detector.bus.sender import Sender
from stream_detector.core import codec
from stream_detector.core.errors import UserError
from stream_detector.core.records import Records
from stream_detector.core.stage import Topic
from stream_detector.feeds.registry import feed_named
from stream_detector.formats.packing import unpacked

_FINISH_SECONDS = 5


@dataclass
class SourceTask:
    """Sends one source, and counts what it has sent."""

    source: Source
    layout: Layout
    topic: Topic
    probe: str | None = None
    rate: float = 0  # Records a second; 0 is full speed.
    repeat: bool = False
    observer: Observer = field(default_factory=Observer)
    feed: str | None = None  # The kind that the pipeline carries, if that is settled.
    totals: Totals = field(default_factory=Totals)
    between_steps: threading.Lock = field(default_factory=threading.Lock)

    def run(self) -> None:
        # Two probes may each follow a log at one path. The host's name is no key: a container's changes.
        name = self.source.name + (f"@{self.probe}" if self.probe and isinstance(self.source, FollowedLog) else "")
        with Sender(self.layout, self.topic, name, self.probe or socket.gethostname(), self.observer) as sender:
            stored = sender.claim()
            position = codec.decode(stored, self.source.position_type) if stored and not self.repeat else None
            due = None
            for items, reached, archive in self.source.steps(position):
                encoded = codec.encode(reached)
                if not items and not archive and encoded == stored:
                    continue
                self._check_feed(items)
                if self.topic is not Topic.RECORDS:  # Only ingest takes packed records.
                    items = [
                        each for item in items for each in (unpacked(item) if isinstance(item, Records) else [item])
                    ]
                count = sum(len(item) for item in items if isinstance(item, Records))
                if self.rate and count:
                    now = time.monotonic()
                    due = max(due or now, now - 1)  # A stall earns a burst of a second at most.
                    time.sleep(max(due - now, 0))
                    due += count / self.rate
                with self.between_steps:
                    kept = {name: codec.encode(each) for name, each in archive.items()}
                    for output in sender.send(items, encoded, kept):
                        self.totals.add(output.payload)
                    stored = encoded

    def _check_feed(self, items: Sequence[Item]) -> None:
        """Raise `UserError` for records of another kind than the pipeline's, before any of them is sent."""
        for item in items:
            if not self.feed or not isinstance(item, Records) or item.feed == self.feed:
                continue
            if any(run.feed != self.feed for run in feed_named(self.feed).adopt(item)):
                name = self.layout.cluster.pipeline
                raise UserError(
                    f"the pipeline {name} is for {self.feed}, not {item.feed}; use another --pipeline, "
                    "or start it anew with --rewarm"
                )


def run_tasks(tasks: Sequence[SourceTask]) -> None:
    """Run the tasks side by side, until all have ended or one fails."""
    if len(tasks) == 1:
        tasks[0].run()
        return
    ends: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

    def run(task: SourceTask) -> None:
        try:
            task.run()
        except Exception as error:
            ends.put(error)
        else:
            ends.put(None)

    for task in tasks:
        threading.Thread(target=run, args=[task], daemon=True).start()
    try:
        for _ in tasks:
            if error := ends.get():
                raise error
    finally:
        for task in tasks:  # An open transaction would hold up every reader until it timed out.
            task.between_steps.acquire(timeout=_FINISH_SECONDS)
