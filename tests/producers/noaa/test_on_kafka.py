"""`produce` with the real broker, and the real clock."""

import time

from producers.noaa.client import Clock
from stream_detector.core import codec
from stream_detector.core.records import Pause, Records
from tests.kafka_support import flags, make_topics, read_values, running, wait_for
from tests.producers.noaa.loopback import HOUR, NOW, Loopback, readings_of


def test_each_observation_is_on_the_topic_once_across_a_crash(cluster):
    def frames():
        return [codec.decode(value, Records | Pause) for value in read_values(cluster, "records")]

    def poll_once_and_crash(rounds_so_far):
        urls = [text for service in ("ndbc", "nws", "metar") for text in (f"--{service}-url", noaa.url)]
        with running("produce", "ndbc:41002", "nws:KBFI", "metar:KORD", *urls, *flags(cluster)) as process:
            wait_for(lambda: sum(isinstance(frame, Pause) for frame in frames()) == 3 * (rounds_so_far + 1))
            process.kill()
            process.wait()

    make_topics(cluster)
    now, stations = int(time.time() - NOW) // HOUR, ("41002", "KBFI", "KORD")
    with Loopback(Clock()) as noaa:
        for station in stations:
            noaa.observe(station, now - 30)
            noaa.observe(station, now - 1, dew=None)
        poll_once_and_crash(0)
        for station in stations:
            noaa.observe(station, now - 1, now)
        poll_once_and_crash(1)

    sent = readings_of(frames())
    expected = [(now - 30, 10, 5), (now - 1, 10, None), (now - 1, None, 5), (now, 10, 5)]
    for station in stations:
        assert [reading[1:] for reading in sent if reading[0] == station] == expected
