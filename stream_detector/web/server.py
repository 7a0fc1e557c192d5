"""The console's web application."""

import math
import sqlite3
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from stream_detector.core.errors import UserError
from stream_detector.history.alerts import AlertQuery
from stream_detector.history.database import now_ms, opened
from stream_detector.settings.console import ConsoleSettings
from stream_detector.web import live
from stream_detector.web.guard import API_PATH, PROBE_PATH, Guard
from stream_detector.web.live import HealthPart
from stream_detector.web.rendering import render

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_MOST_AROUND, _MOST_BYTES = 2000, 20_000


class DoubtError(UserError):
    """An action is questioned, as for a name that has not been seen, and may be sent again with `force`."""


class Pipeline(NamedTuple):
    """What the console needs of the pipeline that it shows."""

    name: str
    history: Path
    health: Callable[[], list[HealthPart]]
    act: Callable[[bytes], str]  # Does what a request's JSON asks, and says what it did.


class _OverviewQuery(Struct):
    show: str = "open"
    find: str = ""
    until: float | None = None
    alert: str | None = None


class _SeriesQuery(Struct):
    entity: str
    first: float = field(name="from", default=math.inf)  # With no stretch, the latest records.
    last: float = field(name="to", default=math.inf)
    around: int = 0


def application(pipelines: Sequence[Pipeline], settings: ConsoleSettings, public_url: str) -> Starlette:
    """Serve the page, and each pipeline's data. A request that names no pipeline gets the first."""
    page, by_name = render(), {pipeline.name: pipeline for pipeline in pipelines}

    def pipeline_of(request: Request) -> Pipeline:
        if (name := request.query_params.get("pipeline", pipelines[0].name)) not in by_name:
            raise UserError(f"this console shows only {', '.join(by_name)}")
        return by_name[name]

    def overview(database: sqlite3.Connection, request: Request) -> object:
        asked = msgspec.convert(dict(request.query_params), _OverviewQuery, strict=False)
        query = AlertQuery(-math.inf if asked.show == "all" else None, asked.until, words=asked.find.strip())
        found, pipeline = live.overview(database, query, asked.alert, now_ms()), pipeline_of(request)
        return found | {"name": pipeline.name, "pipelines": list(by_name), **_health(pipeline.health())}

    def series(database: sqlite3.Connection, request: Request) -> object:
        asked = msgspec.convert(dict(request.query_params), _SeriesQuery, strict=False)
        return live.series(database, asked.entity, asked.first, asked.last, min(max(asked.around, 0), _MOST_AROUND))

    async def act(request: Request) -> Response:
        return _json({"words": await run_in_threadpool(pipeline_of(request).act, await request.body())})

    def reading(name: str, answer: Callable[[sqlite3.Connection, Request], object]) -> Route:
        def endpoint(request: Request) -> Response:
            with opened(pipeline_of(request).history) as database:
                return _json(answer(database, request))

        return Route(API_PATH + name, endpoint)

    return Starlette(
        routes=[
            Route("/", lambda _: Response(page, headers=_HEADERS, media_type="text/html")),
            Route(PROBE_PATH, lambda _: PlainTextResponse("yes\n")),
            reading("overview", overview),
            reading("entities", lambda database, _: live.entities(database, now_ms())),
            reading("series", series),
            Route(API_PATH + "actions", act, methods=["POST"], max_body_size=_MOST_BYTES),
        ],
        middleware=[
            Middleware(Guard, settings.console_host, public_url, settings.console_token),
            Middleware(GZipMiddleware, minimum_size=20_000, compresslevel=1),
        ],
        exception_handlers={DoubtError: _refuse(409), UserError: _refuse(422), msgspec.MsgspecError: _refuse(400)},
    )


def _health(parts: list[HealthPart]) -> dict[str, Any]:
    ill = [part for part in parts if part.well is False]
    fine = "The pipeline runs" if any(part.unknown for part in parts) else "The pipeline is well"
    words = "The pipeline is not well" if ill else fine if parts else "Checking the pipeline"
    trouble = "; ".join(f"{part.name}: {part.words}" for part in ill)
    return {
        "health": {"well": not ill if parts else None, "words": words, "parts": [part._asdict() for part in parts]},
        "notices": [f"Trouble may be going unseen or untold. {trouble}."] if ill else [],
    }


def _refuse(status: int) -> Callable[[Request, Exception], Awaitable[Response]]:
    async def handler(_: Request, error: Exception) -> Response:
        return PlainTextResponse(str(error).replace("`", "").replace("$.", ""), status, _HEADERS)

    return handler


def _json(value: object) -> Response:
    return Response(msgspec.json.encode(value), headers=_HEADERS, media_type="application/json")
