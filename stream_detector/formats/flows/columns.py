"""The names under which exporters, collectors and firewalls write a flow's fields."""

import re
from collections.abc import Iterable

from stream_detector.core.records import ENTITY, TIME
from stream_detector.feeds.flows.record import PROBE, TCP_FLAGS


def _ends(*patterns: str, source: bool) -> str:
    words = "src|source|s|orig|client" if source else "dst|dest|destination|d|resp|server"
    return "|".join(pattern.replace("#", f"(?:{words})") for pattern in patterns)


_ADDRESSES = ("#(?:ip)?(?:v?[46])?(?:ip|addr|address)", "ipv[46]#addr", "ip#", "#a", "#", "id#h")
_PORTS = ("(?:l4)?#(?:transport)?port", "#p", "#pt", "port#", "id#p")
# Each pattern is for a whole name, in lower case and with only its letters and digits.
_PATTERNS = {
    ENTITY: _ends(*_ADDRESSES, source=True),
    "destination": _ends(*_ADDRESSES, source=False),
    "source_port": _ends(*_PORTS, source=True),
    "destination_port": _ends(*_PORTS, source=False) + "|port",
    TIME: "timeflowstart(?:ns|ms)?|(?:flow|event)?start(?:time|milliseconds|seconds)?|stime|(?:t|date)?first(?:seen)?",
    "logged": "ts|time|timestamp|datetime|timereceived(?:ns)?",  # It stands in where a flow has no start.
    "end": "timeflowend(?:ns|ms)?|(?:flow|event)?end(?:time|milliseconds|seconds)?|ltime|te|t?last(?:seen)?",
    "duration": "duration|dur|td",
    "protocol": "proto|pr|protocol(?:identifier)?|(?:network)?transport|ipproto(?:col)?",
    "service": "service|appproto",
    "state": "(?:conn)?state",
    TCP_FLAGS: "tcpflags|flg|flags|tcpcontrolbits",
    "source_bytes": "(?:src|source|s|in|sent|origip)bytes|ibyt|bytes(?:sent|toserver)|sentbyte",
    "destination_bytes": "(?:dst|dest|destination|d|out|received|respip)bytes|obyt|bytes(?:received|toclient)|rcvdbyte",
    "source_packets": "(?:src|source|s|in|sent|orig)(?:packets|pkts?)|ipkt|(?:packets|pkts)(?:sent|toserver)",
    "destination_packets": (
        "(?:dst|dest|destination|d|out|received|rcvd|resp)(?:packets|pkts?)|opkt|(?:packets|pkts)(?:received|toclient)"
    ),
    "bytes": "bytes|byt|octets|octetdeltacount|length",  # Of one direction.
    "packets": "packets|pkts?|packetdeltacount",
    "both_bytes": "tot(?:al)?bytes",
    "both_packets": "tot(?:al)?(?:pkts|packets)",
    "icmp_type": "icmptype",
    "icmp_code": "icmpcode",
    "flow_id": "flowid|uid",
    "label": "label|class",
    "log_status": "logstatus",
    PROBE: "sampleraddress|observername",
}
_FIELD = re.compile("|".join(f"(?P<{field}>{pattern})" for field, pattern in _PATTERNS.items()))

_KEY = r'"(?:{})[_.-]?(?:ip|addr|address|[46]_addr|ip_?addr(?:ess)?)"\s*:\s*"[\da-f]*[.:][\da-f.:]+"'
_SOURCE, _DESTINATION = _KEY.format("src|source"), _KEY.format("dst|dest|destination")
_NESTED = r'"{}"\s*:\s*\{{[^{{}}]*"ip"\s*:'
_SOURCE, _DESTINATION = (
    f"(?:{key}|{_NESTED.format(end)})" for key, end in ((_SOURCE, "source"), (_DESTINATION, "destination"))
)
JSON_ADDRESSES = f"(?is:{_SOURCE}.*{_DESTINATION}|{_DESTINATION}.*{_SOURCE})"


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def fields_among(names: Iterable[str]) -> dict[str, list[str]]:
    """Give the names that stand for each field, in their order."""
    fields: dict[str, list[str]] = {}
    for name in names:
        if name == name.strip() and (match := _FIELD.fullmatch(plain(name))) and match.lastgroup:
            fields.setdefault(match.lastgroup, []).append(name)
    return fields
