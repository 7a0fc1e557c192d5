"""Does what an operator asks, by a command or in the console. Each method says in words what it did."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property

from msgspec.structs import replace

from stream_detector.alerts.actions import Action, Effects, Resolution, Resolve, Retire
from stream_detector.alerts.incident_message import IncidentMessage
from stream_detector.alerts.messages import read_message
from stream_detector.alerts.mutes import LIFTED, scope_of
from stream_detector.bus.actions import read_actions, send_actions
from stream_detector.cli._mutes import mute_of
from stream_detector.core.errors import UserError
from stream_detector.core.records import Mute
from stream_detector.history.alerts import AlertQuery, find_alerts
from stream_detector.history.follower import current_history
from stream_detector.history.names import doubts_about
from stream_detector.history.resolving import doubts_about_resolving
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.console import HistorySettings
from stream_detector.settings.rules import Rule

_WEEK = timedelta(weeks=1)
_LISTED_FOR = timedelta(days=7)  # A resolution that leaves nothing in force.
_ENDED = LIFTED + timedelta(microseconds=1)  # Ends one mute, where `LIFTED` ends all of its scope.
_LASTING = {
    Resolution.FIXED: ". A sensor's earlier history is not brought back: it goes on learning afresh",
    Resolution.NORMAL: ". A new level that a sensor has adopted stays usual; set a rule with a limit to be told of it",
}


class Operator:
    def __init__(self, cluster: ClusterSettings, history: HistorySettings, question: Callable[[str], None]) -> None:
        """`question` is told of a doubt, such as an unknown name, and raises unless the action is to go on."""
        self._cluster, self._history, self._question, self._now = cluster, history, question, datetime.now(UTC)

    def actions(self) -> list[Action]:
        return [action for action in self._listed.values() if action.holds(self._now)]

    def resolve(self, alert_id: str, resolution: Resolution) -> str:
        with current_history(self._cluster, self._history) as database:
            found = find_alerts(database, AlertQuery(id=alert_id.strip().lower()), 0)
            if not found or not (message := read_message(found[0].message)):
                raise UserError(f"no alert has the id {alert_id}; `stream-detector incidents --since 7d` lists them")
            doubts = (
                [*doubts_about_resolving(database, message, resolution)] if isinstance(message, IncidentMessage) else []
            )
        if doubts:
            self._question(". ".join(doubts))
        alert, (doing, undoing) = found[0].summary, message.resolving(found[0].message, resolution, self._now)
        key = _id("resolve", alert.id)
        until = None if resolution is Resolution.FALSE_ALARM or doing.corrections else self._now + _LISTED_FOR
        words = f"Resolved as {resolution.replace('-', ' ')}: {alert.title}"
        earlier = self._listed.get(key)
        corrected = [earlier.undoing] if earlier and earlier.undoing.corrections and not doing.corrections else []
        return self._send([*corrected, doing], Action(key, self._now, words, undoing, until, alert.id, resolution))

    def retire(self, entity: str) -> str:
        if not (entity := entity.strip()):
            raise UserError("say which entity to retire")
        self._check_names(entity, None, patterns=False)
        retire, key = Retire(entity, self._now), _id("retire", entity.casefold())
        undoing = Effects((replace(retire, undo=True),))
        return self._send([Effects((retire,))], Action(key, self._now, f"Retired {entity}", undoing))

    def mute(self, scope: Mapping[str, str], start: datetime | None, end: datetime, *, weekly: bool) -> str:
        what = ", ".join(f"{option} {value}" for option, value in scope.items())
        if end == LIFTED:
            return self._lift(mute_of(scope, end), what)
        start = start or (self._now if weekly else None)
        if start and end <= start:
            raise UserError("the mute would end before it begins")
        if start and weekly and end - start >= _WEEK:
            raise UserError("a weekly mute must be shorter than a week")
        self._check_names(scope.get("entity"), scope.get("attribute"))
        mute = replace(mute_of(scope, end), start=start, weekly=weekly)
        when = f"{f'from {start:%Y-%m-%d %H:%M} ' if start else ''}until {end:%Y-%m-%d %H:%M:%S} UTC"
        when += f", and again each {start:%A}" if weekly else ""
        undoing = Effects((replace(mute, until=_ENDED, weekly=False),))
        action = Action(
            _id("mute", scope_of(mute), start), self._now, f"Muted {what} {when}", undoing, None if weekly else end
        )
        return self._send([Effects((mute,))], action)

    def set_rule(self, rule: Rule) -> str:
        if rule == rule.emptied():
            raise UserError("the rule says nothing: give a limit, a code, a direction, a least change or a sensitivity")
        self._check_names(None if rule.entity == "*" else rule.entity, rule.attribute)
        return self._send([Effects((rule,))], self._entry_for(rule, None))

    def apply_file(self, file: str, rules: Sequence[Rule]) -> list[str]:
        """Put a settings file's rules in force, and remove those that an earlier version of it had."""
        wanted = {entry.id: (rule, entry) for rule in rules for entry in [self._entry_for(rule, file)]}
        gone = {key: action for key, action in self._listed.items() if action.file == file and key not in wanted}
        known = {(action.id, action.words) for action in self._listed.values() if action.file == file}
        news = [(rule, entry) for rule, entry in wanted.values() if (entry.id, entry.words) not in known]
        if gone or news:
            effects = [*(action.undoing for action in gone.values()), Effects(tuple(rule for rule, _ in news))]
            send_actions(self._cluster, effects, dict.fromkeys(gone) | {entry.id: entry for _, entry in news})
        return [*(f"Undone: {action.words}" for action in gone.values()), *(entry.words for _, entry in news)]

    def undo(self, action_id: str) -> str:
        """Undo an action, given its own id or that of the alert that it resolved."""
        key = action_id.strip().lower()
        if not (action := self._listed.get(key) or self._listed.get(_id("resolve", key))):
            raise UserError(f"no action has the id {action_id}; `stream-detector actions` lists them")
        send_actions(self._cluster, [action.undoing], {action.id: None})
        return f"Undone: {action.words}{_what_stays(action)}"

    @cached_property
    def _listed(self) -> dict[str, Action]:
        return read_actions(self._cluster)

    def _lift(self, mute: Mute, what: str) -> str:
        lifted = [
            action.id
            for action in self._listed.values()
            for told in action.undoing.instructions
            if isinstance(told, Mute) and scope_of(told) == scope_of(mute)
        ]
        send_actions(self._cluster, [Effects((mute,))], dict.fromkeys(lifted))
        return f"Lifted any mute of {what}"

    def _entry_for(self, rule: Rule, file: str | None) -> Action:
        return Action(_id("rule", rule.key), self._now, _rule_words(rule), Effects((rule.emptied(),)), file=file)

    def _send(self, effects: list[Effects], action: Action) -> str:
        send_actions(self._cluster, effects, {action.id: action})
        return action.words

    def _check_names(self, entity: str | None, attribute: str | None, *, patterns: bool = True) -> None:
        for doubt in doubts_about(self._cluster, self._history, entity, attribute, patterns=patterns):
            self._question(doubt)


def _id(*identity: object) -> str:
    """Give actions on the same thing the same id, so that the later takes the earlier one's place in the list."""
    return hashlib.blake2b(repr(identity).encode(errors="replace"), digest_size=4).hexdigest()


def _what_stays(action: Action) -> str:
    """Say what undoing a resolution cannot take back."""
    taught = any(isinstance(told, Resolve) and told.symptoms for told in action.undoing.instructions)
    return _LASTING.get(action.resolution, "") if taught and action.resolution else ""


def _rule_words(rule: Rule) -> str:
    parts = {
        "never below {:.12g}": rule.min,
        "never above {:.12g}": rule.max,
        "no value if {}": " or ".join(f"{code:.12g}" for code in rule.missing) or None,
        "{} only": rule.direction and {"up": "rises", "down": "drops"}[rule.direction],
        "changes under {:.12g} do not matter": rule.least_change,
        "{} sensitive": rule.sensitivity,
    }
    said = "; ".join(words.format(value) for words, value in parts.items() if value is not None)
    return f"Rule for {rule.attribute} of {'every entity' if rule.entity == '*' else rule.entity}: {said}"
