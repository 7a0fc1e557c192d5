"""`stream-detector notify`."""

import logging
from contextlib import ExitStack
from typing import TYPE_CHECKING

import click

from stream_detector.cli._options import with_settings
from stream_detector.cli._service import until_stopped
from stream_detector.cli._terminal import say
from stream_detector.core.errors import UserError
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.console import LinkSettings
from stream_detector.settings.metrics import MetricsSettings
from stream_detector.settings.notify import NotifySettings

if TYPE_CHECKING:
    from stream_detector.notifier.destinations import Destination

STAGE = "notifier"

_log = logging.getLogger(__name__)


@click.command("notify")
@click.option("--test", is_flag=True, help="Send one test message to each destination, and exit. It needs no Kafka.")
@click.option("--supervised", is_flag=True, hidden=True, help="Leave it to `up` to serve the metrics.")
@with_settings(notify=NotifySettings, link=LinkSettings, cluster=ClusterSettings, metrics=MetricsSettings)
def command(
    test: bool,
    supervised: bool,
    notify: NotifySettings,
    link: LinkSettings,
    cluster: ClusterSettings,
    metrics: MetricsSettings,
) -> None:
    """Tell people of a pipeline's alerts, until Ctrl-C.

    `up` runs this by itself when there are destinations: Apprise URLs, one a line, in STREAM_DETECTOR_NOTIFY or in a
    --notify-file. Each gets what is critical or high, and its end. To choose otherwise, begin its line with
    `severity=warning` or `entity=PATTERN`.
    """
    from stream_detector.notifier.destinations import read_destinations

    destinations = read_destinations(notify)
    if test:
        _send_trials(destinations, cluster.pipeline)
        return
    with until_stopped(metrics.log_format, pipeline=cluster.pipeline, stage=STAGE), ExitStack() as stack:
        from stream_detector.metrics.publishing import publish
        from stream_detector.notifier.worker import Notifier

        notifier = Notifier(cluster, destinations, notify.stale_hours, link.console_url)
        if not metrics.no_metrics:
            stack.enter_context(publish(notifier, cluster, metrics, STAGE, None, guest=supervised))
        _log.info("Alerts go to destination %s", ", ".join(each.name for each in destinations))
        notifier.run()


def _send_trials(destinations: list["Destination"], pipeline: str) -> None:
    from stream_detector.notifier.destinations import DeliveryError
    from stream_detector.notifier.wording import trial

    failed = 0
    for destination in destinations:
        try:
            destination.send(trial(pipeline))
            say(f"Destination {destination.name} took the test message")
        except DeliveryError as error:
            failed += 1
            say(f"Destination {destination.name} failed: {error}")
    if failed:
        raise UserError(f"{failed} of {len(destinations)} destinations failed")
