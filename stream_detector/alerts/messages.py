"""Reads any message of the alerts topic."""

import contextlib

import msgspec

from stream_detector.alerts.incident_message import IncidentMessage
from stream_detector.alerts.intrusion_message import IntrusionMessage
from stream_detector.alerts.summary import AlertSummary

_DECODERS = msgspec.json.Decoder(IncidentMessage), msgspec.json.Decoder(IntrusionMessage)


def read_message(message: bytes) -> IncidentMessage | IntrusionMessage | None:
    """Read an alert's JSON. What another client has written to the topic gives None."""
    for decoder in _DECODERS:
        with contextlib.suppress(ValueError, RecursionError):
            return decoder.decode(message)
    return None


def read_alert(message: bytes) -> AlertSummary | None:
    return alert.summary() if (alert := read_message(message)) else None
