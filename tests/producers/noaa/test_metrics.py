"""A live producer tells how fresh its feed is."""

import time

from producers.noaa.client import Clock
from tests.kafka_support import flags, make_topics, running, wait_for
from tests.metrics.watching import metrics_url, scrape, total
from tests.producers.noaa.loopback import HOUR, NOW, Loopback


def test_freshness_is_served_on_the_producers_own_port(cluster, monkeypatch):
    make_topics(cluster)
    with Loopback(Clock()) as noaa:
        noaa.observe("41002", int(time.time() - NOW) // HOUR - 1)
        with running("produce", "ndbc:41002", "--ndbc-url", noaa.url, "--metrics-port=0", *flags(cluster)) as process:
            url = metrics_url(process)
            monkeypatch.setattr(Loopback, "addresses", {*Loopback.addresses, url.removeprefix("http://")})
            wait_for(lambda: total(scrape(url), "records_total"))
            samples = scrape(url)
    answered = total(samples, "feed_answered_timestamp_seconds", service="ndbc")
    assert 0 < answered - total(samples, "feed_observed_timestamp_seconds") < 3 * HOUR
    assert total(samples, "feed_failing_requests") == 0
