"""Intrusion alerts, and their message in Elastic Common Schema, as schemas/ids-alert.json describes it."""

import contextlib
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple

import communityid
from msgspec import Struct

from stream_detector.alerts.mutes import Subject, address
from stream_detector.core.records import ENTITY, TIME
from stream_detector.core.stage import Alert

_ECS_VERSION = "8.17.0"
_PROTOCOL_NUMBERS = {"icmp": 1, "igmp": 2, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "ipv6-icmp": 58, "sctp": 132}
_WITH_PORTS = ("icmp", "tcp", "udp", "ipv6-icmp", "sctp")
_COMMUNITY = communityid.CommunityID()

Flow = dict[str, Any]


class FlowVerdict(StrEnum):
    ATTACK = "attack"
    OUTLIER = "outlier"
    SUSPICIOUS = "suspicious"


_SEVERITY = {FlowVerdict.ATTACK: 73, FlowVerdict.OUTLIER: 47, FlowVerdict.SUSPICIOUS: 21}  # Elastic's high to low.


class Finding(NamedTuple):
    """Why a flow is alerted on."""

    verdict: FlowVerdict
    reason: str
    details: dict[str, Any]
    model: str | None = None


class Span(Struct):
    """The flows that an alert stands for."""

    count: int
    start: datetime | None
    end: datetime | None


class FirstFlow(Struct, frozen=True):
    """All of an alert that does not change while like flows follow."""

    verdict: FlowVerdict
    name: str  # The attack's class, or else the verdict.
    attribute: str | None  # The one most at fault.
    source: str | None
    destination: str | None
    many_sources: bool
    fields: dict[str, Any]  # Those of the message.


class IntrusionAlert(Alert, frozen=True):
    """A group of like flows, as it stands after so many."""

    first: FirstFlow
    span: Span
    many_targets: bool

    def message(self) -> dict[str, Any]:
        fields, span = self.first.fields, self.span
        others = " and others" if self.many_targets else ""
        count = f" ({span.count:,} flows)" if span.count > 1 else ""
        times = _without_gaps({"start": _spelt(span.start), "end": _spelt(span.end)})
        # The schema demands a time, so flows that have none get the time of sending.
        return (
            {"@timestamp": _spelt(datetime.now(UTC))}
            | fields
            | {
                "message": fields["message"] + others + count,
                "event": fields["event"] | {"id": self.id} | times,
                "stream_detector": fields["stream_detector"] | {"count": span.count},
            }
        )


def first_flow(flow: Flow, features: list[str], subject: Subject, finding: Finding) -> FirstFlow:
    """Describe the flow that opens an alert. The subject has no entity where many sources share the alert."""
    name, many_sources = subject.attack_class or finding.verdict, subject.entity != flow.get(ENTITY)
    transport = flow.get("protocol") or flow.get("protocol_type") or flow.get("proto")
    source = _endpoint(flow, ENTITY, "source", transport)
    destination = _endpoint(flow, "destination", "destination", transport)
    origin = "many sources" if many_sources else flow.get(ENTITY)
    route = f" from {origin} to {flow['destination']}" if origin and flow.get("destination") else ""
    fields: dict[str, Any] = {
        "@timestamp": _spelt(flow.get(TIME)),
        "message": name + route,
        "ecs": {"version": _ECS_VERSION},
        "event": {
            "kind": "alert",
            "category": ["intrusion_detection", "network"],
            "type": ["info"],
            "id": "",
            "module": "stream_detector",
            "dataset": "stream_detector.ids",
            "severity": _SEVERITY[finding.verdict],
            "reason": finding.reason,
        },
        "source": None if many_sources else source,  # One of many, perhaps forged, is no address to block.
        "destination": destination,
        "network": _network(flow, transport, source, destination),
        "rule": {"name": name, "ruleset": "gasvm" if finding.model else "fnrof", "version": finding.model},
        "observer": {"type": "ids", "product": "stream-detector"},
        "stream_detector": {"verdict": finding.verdict.value, **finding.details, "flow_id": flow.get("flow_id")},
    }
    fields = _without_gaps(fields)  # What the flow's format lacks is left out,
    fields["stream_detector"]["features"] = {each: flow[each] for each in features}  # but here a null is a value.
    return FirstFlow(
        finding.verdict, name, subject.attribute, subject.entity, flow.get("destination"), many_sources, fields
    )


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
        "community_id": community_id,
    }


def _lower(name: object) -> str | None:
    return None if name is None else str(name).lower()


def _whole(value: object, limit: int) -> int | None:
    return int(value) if isinstance(value, int | float) and 0 <= value < limit else None


def _spelt(time: datetime | None) -> str | None:
    return time.isoformat(timespec="microseconds").replace("+00:00", "Z") if time else None


def _without_gaps(fields: dict[str, Any]) -> dict[str, Any]:
    inner = {name: _without_gaps(value) if isinstance(value, dict) else value for name, value in fields.items()}
    return {name: value for name, value in inner.items() if value not in (None, {})}
