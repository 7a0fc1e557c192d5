"""Intrusion alerts, and their message in Elastic Common Schema, as schemas/ids-alert.json describes it."""

import contextlib
from datetime import UTC, datetime, timedelta
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple

import communityid
from msgspec import Struct

from stream_detector.alerts.mutes import address
from stream_detector.alerts.story import Sighting, Summary
from stream_detector.core.records import ENTITY, TIME
from stream_detector.core.stage import Alert

_ECS_VERSION = "8.17.0"
_PRODUCT = "stream-detector"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ZONELESS_EPOCH = EPOCH.replace(tzinfo=None)  # A time with a zone takes longer to spell.
_PROTOCOL_NUMBERS = {"icmp": 1, "igmp": 2, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "ipv6-icmp": 58, "sctp": 132}
_WITH_PORTS = ("icmp", "tcp", "udp", "ipv6-icmp", "sctp")
_COMMUNITY = communityid.CommunityID()

Flow = dict[str, Any]


class FlowVerdict(StrEnum):
    ATTACK = "attack"
    BEHAVIOUR = "behaviour"
    OUTLIER = "outlier"
    SUSPICIOUS = "suspicious"


class Severity(IntEnum):
    """Elastic's levels. Medium and high are for an analyst to look at."""

    LOW = 21
    MEDIUM = 47
    HIGH = 73


class Status(StrEnum):
    OPEN = "open"
    CLOSED = "closed"


class Finding(NamedTuple):
    """Who alerts on a flow, and what more they have to say."""

    verdict: FlowVerdict
    details: dict[str, Any]
    model: str | None = None


class FirstFlow(Struct, frozen=True):
    """All of an alert that does not change while like flows follow."""

    verdict: FlowVerdict
    name: str  # The behaviour or the attack's class, or else the verdict.
    attribute: str | None  # The one most at fault.
    source: str | None
    destination: str | None
    many_sources: bool
    fields: dict[str, Any]  # Those of the message.


class IntrusionAlert(Alert, frozen=True):
    """A group of like flows, as it stands after so many."""

    first: FirstFlow
    story: Summary
    status: Status
    is_new: bool  # Whether this is its first message.

    def message(self) -> dict[str, Any]:
        story, fields, worst = self.story, self.first.fields, self.story.worst
        # The schema demands a time, so flows that have none get the time of sending.
        created = fields["event"].get("created") or fields.get("@timestamp") or _spelt(datetime.now(UTC))
        event = {"id": self.id, "severity": story.severity, "reason": story.reason, "created": created}
        told = {
            "status": self.status.value,
            "count": story.count,
            "totals": story.totals,
            "distinct": story.distinct,
            "ports": story.ports,
            "worst": worst and _without_gaps(_worst(worst)),
        }
        message = (
            {"@timestamp": created, "message": ""}
            | fields
            | {
                "message": self._headline(),
                "event": fields["event"]
                | event
                | _without_gaps({"start": spelt(story.start), "end": spelt(story.end)}),
                "related": {"ip": story.related},
                "stream_detector": fields["stream_detector"]
                | {name: value for name, value in told.items() if value is not None},
            }
        )
        if not self.has_source:  # One of many, perhaps forged, is no address to block.
            message.pop("source", None)
        return message

    @property
    def has_source(self) -> bool:
        return not self.first.many_sources and self.story.main_source == self.first.source

    def _headline(self) -> str:
        first, story = self.first, self.story
        sources, destinations = story.distinct["sources"], story.distinct["destinations"]
        origin = first.source if self.has_source else f"{sources:,} sources" if sources > 1 else story.main_source
        target = first.destination if destinations <= 1 else f"{destinations:,} hosts"
        route = f" from {origin or 'many sources'} to {target}" if target and (origin or first.many_sources) else ""
        subnet = f", most in {story.subnet}" if route and story.subnet else ""
        return first.name + route + subnet + (f" ({story.count:,} flows)" if story.count > 1 else "")


def first_flow_fields(flow: Flow, features: list[str], name: str, finding: Finding) -> dict[str, Any]:
    """Give the fields of a message that describe the flow that opens an alert."""
    transport = flow.get("protocol") or flow.get("protocol_type") or flow.get("proto")
    source = _endpoint(flow, ENTITY, "source", transport)
    destination = _endpoint(flow, "destination", "destination", transport)
    ruleset = "gasvm" if finding.model else "behaviours" if finding.verdict == FlowVerdict.BEHAVIOUR else "fnrof"
    fields: dict[str, Any] = {
        "@timestamp": _spelt(flow.get(TIME)),
        "ecs": {"version": _ECS_VERSION},
        "event": {
            "kind": "alert",
            "category": ["intrusion_detection", "network"],
            "type": ["info"],
            "module": "stream_detector",
            "dataset": "stream_detector.ids",
        },
        "source": source,
        "destination": destination,
        "network": _network(flow, transport, source, destination),
        "rule": {"name": name, "ruleset": ruleset, "version": finding.model},
        "observer": {"type": "ids", "product": _PRODUCT, "name": str(flow.get("probe") or _PRODUCT)},
        "stream_detector": {"verdict": finding.verdict.value, **finding.details, "flow_id": flow.get("flow_id")},
    }
    fields = _without_gaps(fields)  # What the flow's format lacks is left out,
    fields["stream_detector"]["features"] = {each: flow[each] for each in features}  # but here a null is a value.
    return fields


def spelt(microseconds: float | None) -> str | None:
    if microseconds is None:
        return None
    return (_ZONELESS_EPOCH + timedelta(0, 0, microseconds)).isoformat("T", "microseconds") + "Z"


def _worst(flow: Sighting) -> dict[str, Any]:
    return {
        "time": spelt(flow.start),
        "flow_id": flow.flow_id,
        "source": flow.source,
        "destination": flow.destination,
        "port": flow.port,
        "service": flow.service,
        "source_bytes": _whole(flow.source_bytes, 2**63),
        "destination_bytes": _whole(flow.destination_bytes, 2**63),
    }


def _endpoint(flow: Flow, column: str, side: str, transport: str | None) -> dict[str, Any]:
    ip = address(flow.get(column))
    return {
        "address": flow.get(column),
        "ip": str(ip) if ip else None,
        "port": None if str(transport).endswith("icmp") else _whole(flow.get(f"{side}_port"), 2**16),
        "bytes": _whole(flow.get(f"{side}_bytes"), 2**63),
        "packets": _whole(flow.get(f"{side}_packets"), 2**63),
    }


def _network(flow: Flow, transport: str | None, source: Flow, destination: Flow) -> dict[str, Any]:
    number = _PROTOCOL_NUMBERS.get(transport or "")
    ports = [_whole(flow.get(f"{side}_port"), 2**16) for side in ("source", "destination")]
    community_id = None
    if number and source["ip"] and destination["ip"]:
        with contextlib.suppress(communityid.FlowTupleError):  # A port is missing.
            ends = source["ip"], destination["ip"], *(ports if transport in _WITH_PORTS else ())
            community_id = _COMMUNITY.calc(communityid.FlowTuple(number, *ends))
    return {
        "transport": _lower(transport),
        "iana_number": number and str(number),
        "protocol": None if flow.get("service") in ("other", "-") else _lower(flow.get("service")),
        "type": source["ip"] and ("ipv6" if ":" in source["ip"] else "ipv4"),
        "direction": flow.get("direction"),
        "community_id": community_id,
    }


def _lower(name: object) -> str | None:
    return None if name is None else str(name).lower()


def _whole(value: object, limit: int) -> int | None:
    return int(value) if isinstance(value, int | float) and 0 <= value < limit else None


def _spelt(time: datetime | None) -> str | None:
    return time.isoformat(timespec="microseconds").replace("+00:00", "Z") if time else None


def _without_gaps(fields: dict[str, Any]) -> dict[str, Any]:
    inner = ((name, (_without_gaps(value) or None) if type(value) is dict else value) for name, value in fields.items())
    return {name: value for name, value in inner if value is not None}
