"""Finds the names in an action that match nothing that the pipeline has seen."""

import contextlib
import difflib
import sqlite3
from fnmatch import fnmatchcase

from stream_detector.core.errors import UserError
from stream_detector.history.database import history_path, opened
from stream_detector.history.follower import CHARTS, FINDINGS, catch_up
from stream_detector.history.readings import attribute_names
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.console import HistorySettings

_SECONDS = 3  # For reading what no console here has.


def doubts_about(
    cluster: ClusterSettings, settings: HistorySettings, entity: str | None, attribute: str | None, *, patterns: bool
) -> list[str]:
    """Say which of the names are unknown. Without a history to ask, none is doubted."""
    path = history_path(cluster, settings)
    with contextlib.suppress(UserError, OSError), opened(path) as database:
        if not _doubts(database, entity, attribute, patterns):
            return []
        catch_up(cluster, path, (*FINDINGS, *CHARTS), _SECONDS)
        return _doubts(database, entity, attribute, patterns)
    return []


def _doubts(database: sqlite3.Connection, entity: str | None, attribute: str | None, patterns: bool) -> list[str]:
    doubts = []
    if entity:
        rows = database.execute("SELECT name FROM entities UNION SELECT entity FROM alerts")
        doubts.append(_doubt("entity", entity, {name for (name,) in rows}, patterns))
    if attribute:
        doubts.append(_doubt("attribute", attribute, attribute_names(database), False))
    return [doubt for doubt in doubts if doubt]


def _doubt(what: str, name: str, known: set[str], patterns: bool) -> str | None:
    spellings, folded = {each.casefold(): each for each in known}, name.casefold()
    if folded in spellings or (patterns and any(fnmatchcase(each, folded) for each in spellings)):
        return None
    near = "".join(f"; did you mean {spellings[each]}?" for each in difflib.get_close_matches(folded, spellings, n=1))
    return f"no {what} named {name} has been seen{near}"
