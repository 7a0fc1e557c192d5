"""Unpacking Kafka's messages into lines of one record each: from arrays, several lines, and registered schemas."""

import codecs
import io
import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from stream_detector.core.schemas import SCHEMA_ID_BYTES, Schema, schema_id
from stream_detector.core.stage import Messages
from stream_detector.formats.content import occurrences
from stream_detector.formats.encodings import is_utf8
from stream_detector.formats.limits import MAX_LINE_BYTES
from stream_detector.formats.reader import TOO_LONG
from stream_detector.settings.reading import ReadSettings

_BATCH_OF_METRICS = re.compile(rb'\{\s*"metrics"\s*:\s*\[\s*\{')  # As Telegraf sends them.
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_metrics = msgspec.json.Decoder(dict[str, list[msgspec.Raw]]).decode
_document = msgspec.json.Decoder(msgspec.Raw).decode


class Lines(NamedTuple):
    """The records of some messages, as text without line breaks."""

    texts: list[bytes]
    owners: Sequence[int]  # The index of each one's message.
    rejects: dict[int, str]
    joined: bytes  # The texts, each between two newlines.

    def is_whole(self, index: int) -> bool:
        """Whether a line is all that its message held."""
        return list(self.owners[max(index - 1, 0) : index + 2]).count(self.owners[index]) == 1


def unpack(messages: Messages, start: int, end: int, settings: ReadSettings) -> Lines:
    """Unpack a range of messages. One that cannot be unpacked is a blank line, with its cause."""
    values = messages.values[start:end]
    if _are_plain(values, joined := _joined(values)):
        return Lines(values, range(start, start + len(values)), {}, joined)
    texts, owners, rejects = list[bytes](), list[int](), {}
    for index, value in enumerate(values, start):
        try:
            lines = _lines(value, messages.schemas, settings)
        except ValueError as error:
            rejects[len(texts)], lines = str(error), [b""]
        texts += lines
        owners += [index] * len(lines)
    return Lines(texts, owners, rejects, _joined(texts))


def key_text(key: bytes | None, schemas: Mapping[int, Schema]) -> str | None:
    """Give a key as a name. A structured one has its values joined by slashes."""
    if key is None:
        return None
    try:
        if (number := schema_id(key)) in schemas:
            key = _as_json(key, number, schemas)
        elif len(key) in (4, 8) and not key[0]:  # As Java's serialisers write numbers.
            return str(int.from_bytes(key))
        value = json.loads(key) if key.startswith((b"{", b'"')) else _as_utf8(key, None).decode()
    except (ValueError, RecursionError):
        return key.decode(errors="backslashreplace")
    return "/".join(map(str, value.values())) if isinstance(value, dict) else str(value)


def _joined(lines: list[bytes]) -> bytes:
    return b"\n".join([b"", *lines, b""])


def _are_plain(values: list[bytes], data: bytes) -> bool:
    """Whether each message is one line, with nothing to unpack. That is the rule, and is told without a loop."""
    if occurrences(data, "\n") != len(values) + 1 or max(map(len, values)) > MAX_LINE_BYTES or b'"metrics"' in data:
        return False
    return not re.search(rb"\n[^{\w]", data) and is_utf8(data)


def _lines(value: bytes, schemas: Mapping[int, Schema], settings: ReadSettings) -> list[bytes]:
    if len(value) > MAX_LINE_BYTES:
        raise ValueError(TOO_LONG)
    if (number := schema_id(value)) is not None:
        value = _as_json(value, number, schemas)
    value = _as_utf8(value, settings.encoding).removeprefix(codecs.BOM_UTF8).strip()
    lines = [value]
    if b"\n" in value and not _is_one_document(value):
        lines = [line for each in value.split(b"\n") if (line := each.strip()) and not line.startswith(b"#")]
    lines = [item.replace(b"\n", b" ") for line in lines for item in _records(line)]
    if not any(lines):
        raise ValueError("empty")
    return lines


def _records(line: bytes) -> list[bytes]:
    """Take a JSON array apart. Whatever is wrong with a line is left for its format to say."""
    items: Sequence[bytes | msgspec.Raw]
    try:
        if line.startswith(b"["):
            items = _items(line)
        elif _BATCH_OF_METRICS.match(line) and b'"fields"' in line:
            items = _metrics(line)["metrics"]
        else:
            return [line]
    except (ValueError, RecursionError):
        try:
            items = [json.dumps(item).encode() for item in json.loads(line)] if line.startswith(b"[") else [line]
        except (ValueError, RecursionError):  # Python's own writer gives NaN, which only its reader takes.
            return [line]
    texts = list(map(bytes, items))
    return texts if any(text.startswith(b"{") for text in texts) or not texts else [line]


def _is_one_document(value: bytes) -> bool:
    """Whether the lines are one JSON value. A broken one counts, so that it makes one reject and not one a line."""
    first = value.partition(b"\n")[0].rstrip()
    return value.startswith((b"{", b"[")) and not (
        first.endswith((b"}", b"]")) and _is_json(first.replace(b"NaN", b"0"))
    )


def _is_json(text: bytes) -> bool:
    try:
        _document(text)
    except (ValueError, RecursionError):
        return False
    return True


def _as_utf8(value: bytes, encoding: str | None) -> bytes:
    """Recode a message that is not UTF-8. It is too short to tell its encoding from."""
    return value if is_utf8(value) else value.decode(encoding or "cp1252", "replace").encode()


def _as_json(payload: bytes, number: int | None, schemas: Mapping[int, Schema]) -> bytes:
    body = payload[SCHEMA_ID_BYTES:]
    schema = schemas.get(number) if number is not None else None
    if schema.type == "JSON" if schema else body.lstrip().startswith((b'{"', b"[{", b"{\n")):
        return body
    if schema is None:
        raise ValueError(f"it names schema {number}, which is unknown; give the --schema-registry that has it")
    if schema.type != "AVRO":
        raise ValueError(f"{schema.type.capitalize()} is not read; send Avro or JSON")
    try:
        return _avro_reader(schema)(body)
    except Exception as error:  # The library names no kinds of its own for damaged data.
        raise ValueError(f"not Avro of schema {number}: {error or 'it is cut off'}") from error


@lru_cache(256)
def _avro_reader(schema: Schema) -> Callable[[bytes], bytes]:
    import fastavro

    named: dict[str, Any] = {}

    def parse(each: Schema) -> Any:
        for reference in each.references:
            parse(reference)
        return fastavro.parse_schema(json.loads(each.text), named, _write_hint=each is schema)

    parsed, encode = parse(schema), msgspec.json.Encoder(decimal_format="number").encode
    return lambda body: encode(fastavro.schemaless_reader(io.BytesIO(body), parsed, None))
