"""Text in other encodings, as UTF-8."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain

# Among all that it knows, the library takes a table's few accented letters for Cyrillic or Chinese as often as not.
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_NARROW = ["cp1252"]
_WIDE_START = re.compile(rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff|(?:[\t-~]\0){4}|(?:\0[\t-~]){4}")
_SAMPLE_BYTES = 4096


def is_wide(start: bytes) -> bool:
    """Whether text has two or four bytes a character, so that its lines cannot be told before it is decoded."""
    return _WIDE_START.match(start) is not None


def narrowed(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Recode UTF-16 and UTF-32. Other content passes as it is."""
    chunks = iter(chunks)
    first = next(chunks, b"")
    encoding = is_wide(first) and _best(first[: min(_SAMPLE_BYTES, len(first) // 4 * 4)], _WIDE)
    whole = chain([first] if first else [], chunks)
    yield from map(str.encode, codecs.iterdecode(whole, encoding, "replace")) if encoding else whole


class Recoder:
    """Recodes the lines of one input that are not UTF-8. Its encoding is settled at the first of them."""

    def __init__(self, encoding: str | None) -> None:
        self.encoding, self._is_given = encoding, bool(encoding)

    def recoded(self, data: bytes) -> bytes:
        if is_utf8(data):
            return data
        if self._is_given and self.encoding:
            return data.decode(self.encoding, "replace").encode()
        lines = data.split(b"\n")
        odd = [index for index, line in enumerate(lines) if not is_utf8(line)]
        self.encoding = self.encoding or _best(b"\n".join(lines[n] for n in odd[:100])[:_SAMPLE_BYTES], _NARROW)
        for index in odd:
            lines[index] = lines[index].decode(self.encoding or "utf-8", "replace").encode()
        return b"\n".join(lines)


def is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def _best(sample: bytes, candidates: list[str]) -> str | None:
    from charset_normalizer import from_bytes

    match = from_bytes(sample, cp_isolation=candidates, threshold=1, preemptive_behaviour=False).best()
    return match.encoding if match else None
