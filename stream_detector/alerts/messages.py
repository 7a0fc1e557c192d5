"""Reads any message of the alerts topic."""

import contextlib

import msgspec

from stream_detector.alerts.incident_message import IncidentMessage
from stream_detector.alerts.intrusion_message import IntrusionMessage
from stream_detector.alerts.summary import AlertSummary

_DECODERS = msgspec.json.Decoder(IncidentMessage), msgspec.json.Decoder(IntrusionMessage)


def read_alert(message: bytes) -> AlertSummary | None:
    """Summarise an alert's JSON. What another client has written to the topic gives None."""
    for decoder in _DECODERS:
        with contextlib.suppress(ValueError, OverflowError, RecursionError):
            return decoder.decode(message).summary()
    return None
