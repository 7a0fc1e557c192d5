"""Intrusion alerts, and their message in Elastic Common Schema, as schemas/ids-alert.json describes it."""

import time
from datetime import UTC, datetime, timedelta
from enum import IntEnum, StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Struct

from stream_detector.alerts.community_id import community_id
from stream_detector.alerts.mutes import address
from stream_detector.alerts.story import Sighting, Summary, standard_address
from stream_detector.core.records import ENTITY, TIME
from stream_detector.core.stage import Alert

_ECS_VERSION = "8.17.0"
_PRODUCT = "stream-detector"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ZONELESS_EPOCH = EPOCH.replace(tzinfo=None)  # A time with a zone takes longer to spell.
_PROTOCOL_NUMBERS = {"icmp": 1, "igmp": 2, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "ipv6-icmp": 58, "sctp": 132}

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
    new_flows: int = 0  # Since its last message.

    def message(self) -> dict[str, Any]:
        story, fields, worst = self.story, self.first.fields, self.story.worst
        # The schema demands a time, so flows that have none get the time of sending.
        created = fields["event"].get("created") or fields.get("@timestamp") or spelt(time.time() * 1e6)
        event = {"id": self.id, "severity": story.severity, "reason": story.reason, "created": created}
        event |= _given(start=spelt(story.start), end=spelt(story.end))
        details = {
            **fields["stream_detector"],
            "status": self.status.value,
            "count": story.count,
            "totals": story.totals,
            "distinct": story.distinct,
            "ports": story.ports,
        }
        if worst and (described := _worst(worst)):
            details["worst"] = described
        message = {"@timestamp": created, "message": self._headline(), **fields}
        message.update(event=fields["event"] | event, related={"ip": story.related}, stream_detector=details)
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
    """Give the fields of a message that describe the flow that opens an alert. Its time is in microseconds."""
    transport = flow.get("protocol") or flow.get("protocol_type") or flow.get("proto")
    ruleset = "gasvm" if finding.model else "behaviours" if finding.verdict == FlowVerdict.BEHAVIOUR else "fnrof"
    details = _given(verdict=finding.verdict.value, **finding.details, flow_id=flow.get("flow_id"))
    fields = {
        "@timestamp": spelt(flow.get(TIME)),
        "ecs": {"version": _ECS_VERSION},
        "event": {
            "kind": "alert",
            "category": ["intrusion_detection", "network"],
            "type": ["info"],
            "module": "stream_detector",
            "dataset": "stream_detector.ids",
        },
        "source": _endpoint(flow, ENTITY, "source", transport),
        "destination": _endpoint(flow, "destination", "destination", transport),
        "network": _network(flow, transport),
        "rule": _given(name=name, ruleset=ruleset, version=finding.model),
        "observer": {"type": "ids", "product": _PRODUCT, "name": str(flow.get("probe") or _PRODUCT)},
        "stream_detector": details | {"features": {each: flow[each] for each in features}},  # Here a null is a value.
    }
    return {key: value for key, value in fields.items() if value}


@lru_cache(1024)  # An alert's start is spelt in each of its messages.
def spelt(microseconds: float | None) -> str | None:
    if microseconds is None:
        return None
    return (_ZONELESS_EPOCH + timedelta(0, 0, microseconds)).isoformat("T", "microseconds") + "Z"


def _worst(flow: Sighting) -> dict[str, Any]:
    return _given(
        time=spelt(flow.start),
        flow_id=flow.flow_id,
        source=flow.source,
        destination=flow.destination,
        port=flow.port,
        service=flow.service,
        source_bytes=_whole(flow.source_bytes, 2**63),
        destination_bytes=_whole(flow.destination_bytes, 2**63),
    )


def _endpoint(flow: Flow, column: str, side: str, transport: str | None) -> dict[str, Any]:
    return _given(
        address=flow.get(column),
        ip=standard_address(flow.get(column)),
        port=None if str(transport).endswith("icmp") else _whole(flow.get(f"{side}_port"), 2**16),
        bytes=_whole(flow.get(f"{side}_bytes"), 2**63),
        packets=_whole(flow.get(f"{side}_packets"), 2**63),
    )


def _network(flow: Flow, transport: str | None) -> dict[str, Any]:
    number = _PROTOCOL_NUMBERS.get(transport or "")
    source, destination = address(flow.get(ENTITY)), address(flow.get("destination"))
    ports = _whole(flow.get("source_port"), 2**16), _whole(flow.get("destination_port"), 2**16)
    return _given(
        transport=_lower(transport),
        iana_number=number and str(number),
        protocol=None if flow.get("service") in ("other", "-") else _lower(flow.get("service")),
        type=source and f"ipv{source.version}",
        direction=flow.get("direction"),
        community_id=number and source and destination and community_id(number, source, destination, *ports),
    )


def _lower(name: object) -> str | None:
    return None if name is None else str(name).lower()


def _whole(value: object, limit: int) -> int | None:
    return int(value) if isinstance(value, (int, float)) and 0 <= value < limit else None


def _given(**fields: Any) -> dict[str, Any]:
    """Leave out what the flow's format lacks."""
    return {name: value for name, value in fields.items() if value is not None} if None in fields.values() else fields
