"""From format version 1 to 2: frames, and the snapshots of stages and estimators.

Version 1 stored no type names. A frame is known by its tag, and a snapshot by its fields.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from stream_detector.core.migrations import from_1_flows, from_1_sensors, from_1_sources

Plain = dict[str, Any]

# The columns of the anonymous arrays, in their stored order, under the names that they now have.
_LIVENESS_NUMBERS = "time intervals interval longest row fresh heard noticed orderly_needed"
_LIVENESS = np.dtype([(name, "f8") for name in _LIVENESS_NUMBERS.split()])
_CLOCK = np.dtype([("tick", "f8"), ("rows", "i8"), ("due", "i8"), ("entities", "i8"), ("recent", "f8", 15)])
_FAULT_KINDS = {"jump": 0, "offset": 1, "drift": 2, "stuck": 3, "impossible": 4, "wrong units": 5}
_FAULT_KINDS |= {"out of range": 8, "relation": 9, "combination": 10}
_WIDEST_WITH_SAME_SUBSETS = 192


def migrate(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if value.keys() == {"offsets", "messages", "state"}:  # The runner's envelope of a snapshot.
        value["state"] = migrate(value["state"])
    elif change := _BY_TAG.get(value.get("type", "")) or _by_fields(value):
        change(value)
    else:
        return from_1_sources.migrate(value)
    return value


def _by_fields(value: Plain) -> Callable[[Plain], None] | None:
    return next((change for fields, change in _BY_FIELDS.items() if value.keys() >= set(fields)), None)


def _rename(value: Plain | None, **names: str) -> None:
    if value is not None:
        value.update({new: value.pop(old) for old, new in names.items()})


def _array(stored: list[Any]) -> Any:
    _, shape, raw = stored
    return np.frombuffer(raw, np.float64).reshape(shape)


def _named(stored: list[Any], fields: np.dtype[np.void]) -> Any:
    """Give names to the last axis of an anonymous array."""
    return np.frombuffer(stored[2], fields).reshape(stored[1][:-1])


def _subsets(frame: Plain) -> None:
    for block in frame["blocks"]:
        for packed in block["values"], block["refit"] and block["refit"]["values"]:
            _rename(packed, halves="bits16", places="indices")


def _scores(frame: Plain) -> None:
    for scores in frame["blocks"]:
        _rename(scores, strain="exceedance")


def _context(frame: Plain) -> None:
    _rename(frame, featured="evidence", screened="included")
    for block in frame["blocks"]:
        _rename(block, screening="view_scores")
        _rename(block["view_scores"], strain="exceedance")
    if (evidence := frame["evidence"]) and (findings := evidence["findings"]):
        frame["evidence"] = from_1_sensors.findings(findings, evidence["decided"])
    elif evidence:
        values = _array(evidence["values"]).clip(-(2**15), 2**15).astype(np.float16)
        frame["evidence"] = {"names": evidence["names"], "values": values}


def _counter(state: Plain) -> None:
    """Drop the grids of a wide table, which now has fewer subsets. They are fitted anew to the stored window."""
    counter = state["counter"]
    _, (attributes, _), _ = counter["values"]
    if attributes > _WIDEST_WITH_SAME_SUBSETS and counter["fit"] and counter["fit"]["type"] == "hashed":
        counter["fit"] = None


def _detector(state: Plain) -> None:
    _preprocessor(state)
    _counter(state)


def _preprocessor(state: Plain) -> None:
    _rename(state, screen="preprocessor")
    _rename(state["preprocessor"], last_strain="last_exceedance")


def _ingest(state: Plain) -> None:
    _preprocessor(state)
    traffic, flows, sensors = (state.pop(name) for name in ("traffic", "flows", "sensors"))
    extractors = {"sensors": from_1_sensors.state(sensors), "flows": from_1_flows.extractor(traffic, flows)}
    state["extractor"] = extractors.get(state["feed"])


def _reducer(state: Plain) -> None:
    join, tracker, groups = state["join"], state.pop("incidents"), state.pop("floods")
    if join["context"]:
        _context(join["context"])
    for frame in (*join["scores"], *join["early"].values()):
        _scores(frame)
    state["mutes"] = from_1_flows.mutes(groups)
    for (entity, attribute), end in tracker.pop("mutes")["ends"].items():
        state["mutes"]["windows"][(entity, attribute), None] = [[end]]
    if groups["rows"]:
        state["feed"], state["alerter"] = "flows", from_1_flows.alert_groups(groups)
    else:
        state["feed"] = "sensors" if any(entity for entity, _ in tracker["slots"]) else "table"
        state["alerter"] = _tracker(tracker)


def _tracker(tracker: Plain) -> Plain:
    tracker["liveness"] = _named(tracker.pop("attendance"), _LIVENESS)
    tracker["clock"] = _named(tracker["clock"], _CLOCK).reshape(1)
    for incidents in tracker["open"].values():
        for fault in (fault for incident in incidents.values() for fault in incident["faults"].values()):
            fault["kind"] = _FAULT_KINDS[fault["kind"]]
    return tracker


def _classifier(state: Plain) -> None:
    groups = state.pop("floods")
    state["mutes"], state["alerts"] = from_1_flows.mutes(groups), from_1_flows.alert_groups(groups)


def _trainer(state: Plain) -> None:
    _rename(state["archive"], lessons="training", exam="holdout")
    state["history"] = {"traffic": state.pop("traffic")}
    for correction in state["archive"]["corrections"].values():
        _rename(correction, examines="held_out")


_BY_TAG = {"subsets": _subsets, "scores": _scores, "context": _context}
_BY_FIELDS = {
    ("screen", "sensors"): _ingest,
    ("screen", "counter"): _detector,
    ("expected", "counter"): _counter,
    ("join", "incidents"): _reducer,
    ("verdicts", "floods"): _classifier,
    ("archive", "champion"): _trainer,
}
