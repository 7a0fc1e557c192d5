"""A schema registry's client. It fetches in the background, so that an outage holds up no other work."""

import logging
import threading
import time
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

import httpx

from stream_detector.core.errors import UserError
from stream_detector.core.schemas import Schema, schema_id
from stream_detector.settings.registry import RegistrySettings

_NO_SUCH_SCHEMA = 40403  # The registry's own code. Any other 404 may be a proxy's, or a wrong address.
_UNKNOWN_SECONDS = 60  # After which an id that was unknown is asked for again.
_RETRY_SECONDS = 1
_LOG_SECONDS = 60
_DEEPEST_REFERENCE = 32

_log = logging.getLogger(__name__)


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        try:
            url = httpx.URL(settings.schema_registry or "")
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise UserError("--schema-registry must start with http:// or https://")
        if url.userinfo:
            raise UserError("give the registry's password in STREAM_DETECTOR_SCHEMA_REGISTRY_AUTH, not in its address")
        user, _, password = (settings.schema_registry_auth or "").partition(":")
        self._url, self._auth = url, (user, password) if user else None
        self._known: dict[int, Schema] = {}
        self._unknown: dict[int, float] = {}  # With when that was found.
        self._fetching: threading.Thread | None = None
        self._quiet_until = 0.0

    def schemas(self, payloads: Iterable[bytes | None]) -> Mapping[int, Schema] | None:
        """Give the schemas that the payloads name and the registry has. Give None until it has answered for all."""
        named = {number for number in map(schema_id, payloads) if number} - self._known.keys()
        if self._fetching and not self._fetching.is_alive():
            self._fetching = None
        elif not self._fetching:
            now = time.monotonic()
            self._unknown = {number: at for number, at in self._unknown.items() if now < at + _UNKNOWN_SECONDS}
        if not (wanted := {number for number in named if number not in self._unknown}):
            return self._known
        if not self._fetching:
            self._fetching = threading.Thread(target=self._fetch, args=[sorted(wanted)], daemon=True)
            self._fetching.start()
        return None

    def _fetch(self, numbers: list[int]) -> None:
        try:
            with httpx.Client(base_url=self._url, auth=self._auth, timeout=10) as client:
                for number in numbers:
                    reply = client.get(f"schemas/ids/{number}")
                    if reply.status_code == httpx.codes.NOT_FOUND and reply.json()["error_code"] == _NO_SUCH_SCHEMA:
                        self._unknown[number] = time.monotonic()
                    else:
                        self._known[number] = _schema(client, reply, 0)
        except (httpx.HTTPError, ValueError, KeyError, TypeError) as error:
            if time.monotonic() > self._quiet_until:
                self._quiet_until = time.monotonic() + _LOG_SECONDS
                cause = (
                    str(error).partition("\n")[0] if isinstance(error, httpx.HTTPError) else "its reply is no schema"
                )
                _log.warning("Records are waiting for the schema registry at %s: %s", self._url, cause)
            time.sleep(_RETRY_SECONDS)


def _schema(client: httpx.Client, reply: httpx.Response, depth: int) -> Schema:
    entry: dict[str, Any] = reply.raise_for_status().json()
    text, kind = str(entry["schema"]), str(entry.get("schemaType") or "AVRO")
    named = entry.get("references") or [] if kind == "AVRO" and depth < _DEEPEST_REFERENCE else []
    paths = (
        f"subjects/{quote(each['subject'], safe='')}/versions/{int(each['version'])}?deleted=true" for each in named
    )
    return Schema(kind, text, tuple(_schema(client, client.get(path), depth + 1) for path in paths))
