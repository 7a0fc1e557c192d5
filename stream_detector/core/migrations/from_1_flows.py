"""From format version 1 to 2: what the stages kept of flows, their alerts and the mutes."""

from datetime import datetime
from typing import Any

Plain = dict[str, Any]

_MINUTE = 60_000_000
_GAP = 5 * _MINUTE
_TOTALS = [(side, measure) for measure in ("bytes", "packets") for side in ("source", "destination")]


def extractor(traffic: Plain, encoder: Plain) -> Plain:
    return {"history": {"traffic": traffic}, "encoder": encoder, "upgrade": "replaying"}


def mutes(groups: Plain) -> Plain:
    windows = {}
    for mute in groups.pop("mutes")["mutes"]:
        subject = mute["entity"], mute["attribute"], mute["attack_class"]
        windows[subject, mute["network"]] = [[mute["until"].timestamp() * 1e6]]
    return {"windows": windows}


def alert_groups(state: Plain) -> Plain:
    """Keep the alerts that could still grow. Version 1 never closed one, and held up to 4,096 that were long over."""
    ends = sorted(end for group in state["floods"].values() if (end := _microseconds(group["span"]["end"])))
    # One flow dated years ahead moved the clock for good. The alerts before it are kept, to be safe.
    latest = state["minute"] * _MINUTE
    near = [end for end in ends if latest - end < 2 * 1440 * _MINUTE]
    now = latest if 2 * len(near) > len(ends) else ends[len(ends) // 2] if ends else 0
    groups = {}
    for (name, source, target), stored in state["floods"].items():
        group = _group(name, source, target, stored) | {"last_row": state["rows"]}
        if (group["heard"] or now) >= now - _GAP:
            attribute = group["first"]["attribute"] if name == "outlier" else None
            groups[name, source, target, attribute] = [group]
    crowds = {
        key: {"alerts": span["count"], "end": _microseconds(span["end"])} for key, span in state["crowds"].items()
    }
    return {"clock": {"rows": state["rows"]}, "groups": groups, "size": len(groups), "crowds": crowds}


def _group(name: str, source: str | None, target: str | None, group: Plain) -> Plain:
    fields, span = group["alert"], group["span"]
    event, ours, destination = fields["event"], fields["stream_detector"], fields.get("destination", {})
    first = {
        "verdict": ours["verdict"],
        "name": name,
        # Only the reason had it.
        "attribute": next((word for word in event["reason"].split() if word in ours["features"]), None),
        "source": source,
        "destination": destination.get("address"),
        "many_sources": source is None and target is not None,
        "fields": fields,
    }
    fields["observer"]["name"] = fields["observer"]["product"]
    if protocol := fields.get("network", {}).get("protocol"):
        fields["network"]["protocol"] = protocol.lower()
    story = {
        "severity": event["severity"],
        "reason": event["reason"],
        "count": span["count"],
        "start": _microseconds(span["start"]),
        "end": _microseconds(span["end"]),
        # Version 1 knew the first flow alone.
        "totals": {f"{side}_{measure}": fields.get(side, {}).get(measure, 0) for side, measure in _TOTALS},
        "sources": _tally(source, span["count"]),
        "destinations": _tally(first["destination"], 1) | {"least": 2 * group["many_targets"]},
        "ports": _tally(destination.get("port"), 1),
    }
    told = {"messages": 1, "count": group["reported"], "severity": event["severity"], "time": story["end"]}
    return {"id": event["id"], "first": first, "gap": _GAP, "story": story, "told": told, "heard": story["end"]}


def _tally(value: str | int | None, count: int) -> Plain:
    return {"counts": {} if value is None else {value: count}}


def _microseconds(time: datetime | None) -> int | None:
    return round(time.timestamp() * 1e6) if time else None
