"""Chooses the text columns of a sensor table that are scored as states, such as a machine's mode."""

import re

import polars as pl
from msgspec.structs import replace

from stream_detector.core.records import ENTITY, Attribute, Records, own_name
from stream_detector.feeds.sensors import SENSORS
from stream_detector.formats.assembly import Plan
from stream_detector.formats.roles import is_carried

# These describe the record or the device, and a new value in them is no event.
_ABOUT = re.compile(
    r"quality|flag|qc|_cd$|unit|comment|note|remark|descr|message|name|version|firmware|topic|source|tag|time|date|_at$",
    re.IGNORECASE,
)


def with_states(records: Records, plan: Plan) -> Records:
    """Add the states to the attributes. The detector itself gives up on one that turns out to be free text."""
    if records.feed != SENSORS:
        return records
    texts = (name for name, kind in zip(records.table.columns, records.table.dtypes, strict=True) if kind == pl.String)
    states = tuple(Attribute(name) for name in texts if _is_state(own_name(name), plan))
    return replace(records, attributes=records.attributes + states) if states else records


def _is_state(name: str, plan: Plan) -> bool:
    taken = name == ENTITY or name in plan.carried or name in plan.roles.columns
    return not (taken or name.startswith(" ") or _ABOUT.search(name) or is_carried(name, plan.settings))
