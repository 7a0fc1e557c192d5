"""Keeps other web pages from reading or acting through a visitor's browser, and asks for the token."""

import hmac
import ipaddress
from urllib.parse import unquote, urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

PROBE_PATH, API_PATH = "/healthz", "/api/"


class Guard:
    """The page itself holds no data, so only the API asks for the token. No cookie is used, so none can be abused."""

    def __init__(self, app: ASGIApp, host: str, public_url: str | None, token: str | None) -> None:
        self._app, self._token, self._public = app, token, urlsplit((public_url or "").lower())
        self._names = {"localhost", host.lower(), self._public.hostname}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" and scope["path"] != PROBE_PATH else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> PlainTextResponse | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            return PlainTextResponse("the console does not go by this name; give its address as --console-url", 400)
        if not scope["path"].startswith(API_PATH):
            return None
        origins = None, f"http://{host}", f"https://{host}", f"{self._public.scheme}://{self._public.netloc}"
        if headers.get("origin") not in origins or headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            return PlainTextResponse("requests from other pages are refused", 403)
        given = unquote(headers.get("authorization", "").removeprefix("Bearer "))
        if self._token and not hmac.compare_digest(given.encode(), self._token.encode()):
            return PlainTextResponse(
                "that is not this console's token" if given else "this console needs its token", 401
            )
        if scope["method"] != "GET" and not headers.get("content-type", "").startswith("application/json"):
            return PlainTextResponse("actions are sent as application/json", 415)
        return None

    def _is_ours(self, host: str) -> bool:
        """Say whether a Host header is one that nobody else's DNS could have pointed here."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or ipaddress.ip_address(name).is_loopback or bool(self._token)
        except ValueError:
            return False
