"""Undoes the renaming of Filebeat's Zeek module, which keeps no copy of the line."""

from typing import Any

ZEEK_MODULE = r'"zeek"\s*:\s*\{'
# By Zeek's name, the places where the module's releases put a field. The rest stay under `zeek.connection`.
_MOVED = {
    "uid": ("zeek.session_id",),
    "id.orig_h": ("source.address", "source.ip"),
    "id.resp_h": ("destination.address", "destination.ip"),
    "id.orig_p": ("source.port", "zeek.connection.icmp.type"),
    "id.resp_p": ("destination.port", "zeek.connection.icmp.code"),
    "proto": ("network.transport",),
    "service": ("network.protocol", "network.application"),
    "conn_state": ("zeek.connection.state",),
    "duration": ("temp.duration",),
    "orig_ip_bytes": ("source.bytes",),
    "resp_ip_bytes": ("destination.bytes",),
    "orig_pkts": ("source.packets",),
    "resp_pkts": ("destination.packets",),
}
_PATHS = {name: [place.split(".") for place in places] for name, places in _MOVED.items()}


def zeek_line(event: dict[str, Any]) -> dict[str, Any] | None:
    """Rebuild the line of conn.log that an event of the module was made from. Any other event gives None."""
    if not isinstance(kept := _at(event, ["zeek", "connection"]), dict):
        return None
    line = dict(kept)
    for name, paths in _PATHS.items():
        for path in paths:
            if (value := _at(event, path)) is not None:
                line[name] = value
                break
    if "ts" not in line:  # Elasticsearch's half of the module has run too, as in an export.
        line["ts"], nanoseconds = event.get("@timestamp"), _at(event, ["event", "duration"])
        line.setdefault("duration", nanoseconds / 1e9 if isinstance(nanoseconds, int | float) else None)
    return line


def _at(value: Any, path: list[str]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
