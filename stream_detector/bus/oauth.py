"""Access tokens for SASL OAUTHBEARER, by the client credentials grant (RFC 6749, section 4.4)."""

import contextlib
import functools
import logging
import ssl
import threading
import time
from urllib.parse import quote_plus, urlsplit

import httpx
import msgspec
from kafka import errors
from kafka.net.sasl.oauth import AbstractTokenProvider
from msgspec import Struct

from stream_detector.core.errors import UserError
from stream_detector.settings.cluster import LOOPBACK, ClusterSettings

_RENEW_AT = 0.5  # Of a token's life. The client signs in again at 85% or more of its session, and needs a newer one.
_SECONDS = 5
_REFUSED = (400, 401, 403)
_LOCAL = (LOOPBACK, "localhost", "::1")  # These need no TLS.

_log = logging.getLogger(__name__)


class _Grant(Struct):
    access_token: str
    expires_in: float = 300


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """One token for all of a process's connections, renewed before it expires."""

    def __init__(self, cluster: ClusterSettings, secret: str) -> None:
        self._cluster, self._url = cluster, cluster.oauth_token_url or ""
        self._credentials = quote_plus(cluster.sasl_username or ""), quote_plus(secret)
        self._host = _checked_host(self._url)
        if not all("=" in each for each in cluster.oauth_extensions):
            raise UserError("bad value for --oauth-extension. Expected NAME=VALUE.")
        self._lock, self._token, self._renewal = threading.Lock(), "", 0.0

    def token(self) -> str:
        """Give the latest token. This runs on the client's own thread, which an error would stop."""
        try:
            self.renew()
        except (UserError, errors.KafkaError) as error:
            _log.warning("The access token could not be renewed: %s", error)
        return self._token

    def extensions(self) -> dict[str, str]:
        return dict(each.split("=", 1) for each in self._cluster.oauth_extensions)

    def renew(self) -> None:
        """Fetch a token if it is time. A refusal raises `UserError`, and an outage an error that is worth a retry."""
        with self._lock:
            if (now := time.time()) >= self._renewal:
                grant = self._fetch()
                self._token, self._renewal = grant.access_token, now + grant.expires_in * _RENEW_AT

    def _fetch(self) -> _Grant:
        server, scope = f"the token server {self._host}", self._cluster.oauth_scope
        form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        trusted = ssl.create_default_context()
        if self._cluster.tls_ca:
            trusted.load_verify_locations(self._cluster.tls_ca)
        direct = self._url.startswith("http:")  # A proxy would see the secret.
        try:
            reply = httpx.post(
                self._url, data=form, auth=self._credentials, verify=trusted, timeout=_SECONDS, trust_env=not direct
            )
        except httpx.HTTPError as error:
            raise errors.KafkaConnectionError(f"cannot reach {server}: {error}") from error
        if reply.status_code in _REFUSED:
            raise UserError(f"{server} refused the client's id, secret or scope (HTTP {reply.status_code})")
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(reply.content, type=_Grant, strict=False)  # Some give the life as text.
        raise errors.KafkaConnectionError(f"{server} gave no token (HTTP {reply.status_code})")


@functools.cache
def tokens_for(cluster: ClusterSettings, secret: str) -> Tokens:
    return Tokens(cluster, secret)


def _checked_host(url: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.hostname and (parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOCAL)):
            return parts.hostname
    raise UserError("OAUTHBEARER needs an --oauth-token-url that starts with https://")
