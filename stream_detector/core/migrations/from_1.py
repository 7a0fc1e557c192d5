"""From format version 1 to 2."""

from typing import Any

from stream_detector.core.migrations import from_1_sources


def migrate(value: Any) -> Any:
    return from_1_sources.migrate(value)
