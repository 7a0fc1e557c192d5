"""Notices when many alerts are opened against one host, or by one, so that further flows can share an alert."""

from msgspec import Struct

from stream_detector.feeds.flows.flow_clock import SAME_ERA
from stream_detector.feeds.flows.rules import GroupKey

_CROWD = 8  # Alerts of one name.
_MOST_CROWDS = 4096


class Crowd(Struct):
    alerts: int
    end: int | None


def is_crowded(crowds: dict[GroupKey, Crowd], key: GroupKey, end: int | None, gap: float) -> bool:
    """Count a flow that has no alert of its own, and say whether it is one of a crowd. Times are in microseconds."""
    crowd = crowds.pop(key, None) or Crowd(0, end)
    if end is None or crowd.end is None or abs(end - crowd.end) <= gap:
        crowd.alerts, crowd.end = crowd.alerts + 1, end
    elif 0 < end - crowd.end < SAME_ERA or crowd.alerts <= _CROWD:
        crowd.alerts, crowd.end = 1, end
    else:  # Late, or dated wrongly: it says nothing of whether the crowd goes on. Many such flows wear it down.
        crowd.alerts = min(crowd.alerts, 2 * _CROWD) - 1
    crowds[key] = crowd
    if len(crowds) > _MOST_CROWDS:
        del crowds[next(iter(crowds))]
    return crowd.alerts > _CROWD
