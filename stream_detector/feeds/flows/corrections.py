"""An analyst's correction: an alert, with the right class added."""

import msgspec
from msgspec import Struct, field

from stream_detector.core.errors import UserError

_LONGEST_CLASS = 200
_MOST_BYTES = 2**16


class _AlertEvent(Struct):
    id: str


class _Evidence(Struct):
    features: dict[str, float | str | None]
    predicted: str | None = None


class Correction(Struct):
    event: _AlertEvent
    evidence: _Evidence = field(name="stream_detector")
    # No alert has this field, so the classifier's own output can never be taken for the truth.
    true_class: str = field(name="class", default="")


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
