"""The stuck test: the length of a run of equal values, in usual runs."""

from stream_detector.core.kernels import kernel
from stream_detector.feeds.sensors.checks.basics import LONGEST_TAUGHT
from stream_detector.feeds.sensors.series import Record

_STUCK_WEIGHT = 0.8  # It brings this test's false alarms on real stations to the rate of the others.
_LEAST_RUN = 0.5  # Added to every usual run, since a sensor that has never repeated a value still may.
_COARSE_RUN = 8  # Where runs are long they also vary more: a usual run of this length counts double.
_LONG_RUN = 12.0  # Usual runs beyond which one is not learned.
_RUN_MEMORY, _REST_MEMORY = 500, 200  # In readings.
_GENTLE = 2  # A run that ends in a step of fewer usual errors was a true rest, and no fault,
_GENTLE_RUN = 8  # so the usual run grows halfway to where that one would be this many of it.


@kernel
def count_run(track: Record, value: float, time: float) -> float:
    """Extend or end the run, learn it, and give the reading's strangeness as a stuck value."""
    inside = track.least < track.value < track.greatest
    if inside and 0 < abs(value - track.value) < _GENTLE * track.error:
        track.usual_run += max(track.run / _GENTLE_RUN - track.usual_run, 0.0) / 2

    repeated = value == track.value
    share = abs(time - track.time) / track.interval  # Readings that come early count for less. NaN counts in full.
    track.run = track.run + (share if share < 1 else 1.0) if repeated else 0.0

    if repeated and not inside:
        usual = track.usual_rest + _LEAST_RUN
        rate = max(1 / track.readings, 1 / _REST_MEMORY)
        track.usual_rest += rate * (min(track.run, LONGEST_TAUGHT * usual) - track.usual_rest)
    else:
        usual = track.usual_run * (1 + track.usual_run / _COARSE_RUN) + _LEAST_RUN
        if track.run < _LONG_RUN * usual:
            rate = max(1 / track.readings, 1 / _RUN_MEMORY)
            track.usual_run += rate * (min(track.run, LONGEST_TAUGHT * usual) - track.usual_run)
    return float(_STUCK_WEIGHT * (track.run / usual))
