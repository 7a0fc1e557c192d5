"""The actions that the console's page asks for."""

import contextlib
from datetime import UTC, datetime

import msgspec
from msgspec import Struct, field

from stream_detector.alerts.actions import Resolution
from stream_detector.cli._mutes import parse_scope
from stream_detector.cli._operator import Operator
from stream_detector.cli._times import parse_time, parse_until
from stream_detector.core.errors import UserError
from stream_detector.history.database import history_path
from stream_detector.history.follower import FINDINGS, catch_up
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.console import HistorySettings
from stream_detector.settings.rules import Rule
from stream_detector.web.server import DoubtError


class _Resolve(Struct, tag="resolve"):
    id: str
    resolution: Resolution = field(name="as")


class _Retire(Struct, tag="retire"):
    entity: str


class _Mute(Struct, tag="mute"):
    until: str
    entity: str | None = None
    attribute: str | None = None
    start: str | None = None
    weekly: bool = False


class _Undo(Struct, tag="undo"):
    id: str


def perform(cluster: ClusterSettings, history: HistorySettings, body: bytes) -> str:
    """Do what a request asks, and say what was done. Unless it has `force`, a doubt raises."""
    fields = msgspec.json.decode(body, type=dict[str, object])
    force = fields.pop("force", False)

    def question(doubt: str) -> None:
        if not force:
            raise DoubtError(doubt)

    operator = Operator(cluster, history, question)
    match msgspec.convert(fields, _Resolve | _Retire | _Mute | Rule | _Undo, strict=False):
        case _Resolve() as asked:
            words = operator.resolve(asked.id, asked.resolution)
        case _Retire(entity):
            words = operator.retire(entity)
        case _Mute() as mute:
            words = _mute(operator, mute)
        case _Undo(key):
            words = operator.undo(key)
        case rule:
            words = operator.set_rule(rule)
    with contextlib.suppress(UserError):  # The action is done, whatever becomes of the history.
        catch_up(cluster, history_path(cluster, history), FINDINGS, 2)  # So that the page's next look shows it.
    return words


def _mute(operator: Operator, asked: _Mute) -> str:
    if not (asked.entity or asked.attribute):
        raise UserError("say what to mute: an entity, an attribute or both")
    now = datetime.now(UTC)
    start = parse_time(asked.start, now, "the start") if asked.start else None
    scope = parse_scope({"entity": asked.entity, "attribute": asked.attribute})
    return operator.mute(scope, start, parse_until(asked.until, start or now), weekly=asked.weekly)
