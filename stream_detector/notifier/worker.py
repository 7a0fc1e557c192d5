"""Sends the alerts topic to the destinations. Each has a thread and a place of its own, so none delays another."""

import logging
import queue
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NoReturn

from msgspec import Struct

from stream_detector.alerts.messages import read_alert
from stream_detector.bus.client import explained
from stream_detector.bus.layout import Layout
from stream_detector.bus.sender import Sender
from stream_detector.bus.subscription import Bookmark, Subscription, subscribed
from stream_detector.core import codec
from stream_detector.core.errors import UserError
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.samples import Sample
from stream_detector.core.stage import Topic
from stream_detector.notifier.destinations import DeliveryError, Destination
from stream_detector.notifier.outbox import Outbox, OutboxState
from stream_detector.notifier.wording import about_one, digest
from stream_detector.settings.cluster import ClusterSettings

_START_SECONDS = 60  # Alerts from just before a first start are news: the other stages may have been quicker.
_LONGEST_RETRY = 60
_SAVE_SECONDS = 60  # Where nothing was sent.

_log = logging.getLogger(__name__)


class Progress(Struct, frozen=True):
    """Stored only when nothing waits, so that a crash can repeat a notification but not lose one."""

    bookmarks: dict[str, Bookmark]
    outbox: OutboxState


class Notifier:
    alive = True

    def __init__(
        self, cluster: ClusterSettings, destinations: Sequence[Destination], stale_hours: float, console: str | None
    ) -> None:
        self._deliveries = [_Delivery(cluster, destination, stale_hours, console) for destination in destinations]

    @property
    def ready(self) -> bool:
        return all(delivery.ready for delivery in self._deliveries)

    def samples(self) -> Iterator[Sample]:
        for each in self._deliveries:
            yield catalogue.NOTIFICATIONS.sample(each.sent, each.destination.name)
            yield catalogue.NOTIFY_FAILURES.sample(each.failures, each.destination.name)

    def run(self) -> NoReturn:
        """Run until interrupted, or until a thread fails."""
        errors: queue.SimpleQueue[Exception] = queue.SimpleQueue()

        def run_one(delivery: _Delivery) -> None:
            try:
                delivery.run()
            except Exception as error:
                errors.put(error)

        for delivery in self._deliveries:
            threading.Thread(target=run_one, args=[delivery], daemon=True).start()
        raise errors.get()


class _Delivery:
    def __init__(
        self, cluster: ClusterSettings, destination: Destination, stale_hours: float, console: str | None
    ) -> None:
        self._cluster, self.destination, self._stale_hours, self._console = cluster, destination, stale_hours, console
        self.ready, self.sent, self.failures = False, 0, 0  # The last are those in a row.
        self._next_try = 0.0

    def run(self) -> None:
        cluster, destination = self._cluster, self.destination
        fresh = Progress({}, OutboxState(time.time() - _START_SECONDS))
        _await_pipeline(cluster)
        with explained(cluster), Sender(Layout(cluster), Topic.ALERTS, f"notify:{destination.key}", "") as store:
            if stored := store.claim():
                progress = codec.decode(stored, Progress)
            else:
                store.send([], codec.encode(progress := fresh))
            outbox = Outbox(progress.outbox, destination.route, self._stale_hours * 3600, pages=destination.pages)
            with subscribed(cluster, [Topic.ALERTS], progress.bookmarks, max_poll_records=2000) as alerts:
                self.ready, saved_time, saved_sent = True, time.monotonic(), 0
                while True:
                    self._read(alerts, outbox)
                    self._send(outbox)
                    now = Progress({str(each): alerts.bookmark(each) for each in alerts.partitions}, outbox.state)
                    overdue = now.bookmarks != progress.bookmarks and time.monotonic() > saved_time + _SAVE_SECONDS
                    if not outbox.waiting and (overdue or self.sent > saved_sent):
                        store.send([], codec.encode(progress := now))
                        saved_time, saved_sent = time.monotonic(), self.sent

    def _read(self, alerts: Subscription, outbox: Outbox) -> None:
        if outbox.full:
            time.sleep(0.5)
            return
        fetched = alerts.poll(0.5)
        for message in (message for messages in fetched.values() for message in messages):
            if alert := read_alert(message.value or b""):
                outbox.add(alert, message.timestamp / 1000, time.time())
        if outbox.stale and not fetched:
            _log.info("Destination %s is not told of %d old alerts", self.destination.name, outbox.stale)
            outbox.stale = 0

    def _send(self, outbox: Outbox) -> None:
        if time.monotonic() < self._next_try or not (alerts := outbox.due(time.time())):
            return
        console = self._console
        try:
            self.destination.send(digest(alerts, console) if alerts[1:] else about_one(alerts[0], console))
        except DeliveryError as error:
            wait = min(2 ** min(self.failures, 10), _LONGEST_RETRY)
            self.failures, self._next_try = self.failures + 1, time.monotonic() + wait
            _log.warning("Destination %s was not told: %s. Trying again in %d s", self.destination.name, error, wait)
        else:
            outbox.mark_sent(alerts, time.time())
            self.sent, self.failures = self.sent + 1, 0


def _await_pipeline(cluster: ClusterSettings) -> None:
    """Wait for the topics, which workers that start at the same time have yet to make."""
    for tries_left in reversed(range(10)):
        try:
            with subscribed(cluster, [Topic.ALERTS], {}):
                return
        except UserError:
            if not tries_left:
                raise
            time.sleep(1)
