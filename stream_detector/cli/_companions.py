"""The processes that `up` runs beside the stages."""

import sys

from stream_detector.settings.notify import NotifySettings


def companions(notify: NotifySettings) -> dict[str, list[str]]:
    """Give each one's command, by its title. A bad destination is refused now, before anything has started."""
    if not notify.wanted:
        return {}
    from stream_detector.notifier.destinations import read_destinations

    read_destinations(notify)
    return {"notifier": [sys.executable, "-P", "-m", "stream_detector", "notify", "--supervised"]}
