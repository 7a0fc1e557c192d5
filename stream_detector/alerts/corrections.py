"""An analyst's correction: an alert, with the right class added."""

import msgspec
from msgspec import Struct, field

from stream_detector.alerts.mutes import FOR_GOOD, LIFTED
from stream_detector.core.errors import UserError
from stream_detector.core.records import Mute

_LONGEST_CLASS = 200
_MOST_BYTES = 2**16


class _AlertEvent(Struct):
    id: str


class _Endpoint(Struct, frozen=True):
    address: str | None = None
    port: int | None = None


class _Rule(Struct, frozen=True):
    name: str | None = None


class _Evidence(Struct):
    features: dict[str, float | str | None]
    predicted: str | None = None
    attribute: str | None = None
    distinct: dict[str, int] = {}


class Correction(Struct):
    event: _AlertEvent
    evidence: _Evidence = field(name="stream_detector")
    # No alert has this field, so the classifier's own output can never be taken for the truth.
    true_class: str = field(name="class", default="")
    rule: _Rule = _Rule()
    source: _Endpoint = _Endpoint()
    destination: _Endpoint = _Endpoint()

    def mute(self, *, benign: bool) -> Mute | None:
        """Give the mute that stops the alert's like for good, or lifts that if the alert was right after all.

        Its like has the same name, and whichever source, destination and port all of its flows shared. An alert that
        names no host gives None, since the mute would cover a whole class.
        """
        distinct = self.evidence.distinct
        destination = self.destination.address if distinct.get("destinations", 1) == 1 else None
        port = self.destination.port if distinct.get("ports", 1) == 1 else None
        if not self.rule.name or not (self.source.address or destination) or "/" in (destination or ""):
            return None
        # Where the target does not narrow an outlier, what was unusual about it does.
        attribute = None if destination and self.source.address else self.evidence.attribute
        until = FOR_GOOD if benign else LIFTED
        return Mute(until, self.source.address, attribute, None, self.rule.name, destination, port)


def read_correction(message: bytes) -> Correction:
    if len(message) > _MOST_BYTES:
        raise UserError(f"a correction may have {_MOST_BYTES:,} bytes at most")
    try:
        correction = msgspec.json.decode(message, type=Correction)
    except (ValueError, RecursionError) as error:
        raise UserError(f"not an alert with a class added: {error}") from error
    correction.true_class = correction.true_class.strip()
    if not 0 < len(correction.true_class) <= _LONGEST_CLASS:
        raise UserError(
            f'a correction needs the right class, in a top-level "class" of up to {_LONGEST_CLASS} characters'
        )
    return correction
