"""The pipeline's health, for the console."""

import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

from stream_detector.alerts.summary import spoken_time
from stream_detector.bus.lag import Standing, read_group_standings
from stream_detector.cli._stages import STAGES
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.samples import MetricsReport
from stream_detector.history.follower import Keeper
from stream_detector.metrics.directory import listings
from stream_detector.metrics.fetch import fetch_reports
from stream_detector.metrics.health import unjudged_reasons
from stream_detector.metrics.status import summarise
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.web.live import HealthPart
from stream_detector.web.rendering import many

_FRESH_SECONDS, _STALE_SECONDS, _STALLED_SECONDS = 5, 40, 60
_WELL = {"up": True, "training": True, "starting": None, "resting": None}


class HealthWatch:
    """Checks only while someone is looking, and never keeps them waiting."""

    def __init__(self, cluster: ClusterSettings, keepers: Sequence[Keeper]) -> None:
        self._cluster, self._keepers, self._checking = cluster, keepers, threading.Lock()
        self._parts, self._checked, self._began = list[HealthPart](), float("-inf"), 0.0
        self._moved: dict[str, tuple[int, float]] = {}  # Each stage's offsets, and since when.

    def parts(self) -> list[HealthPart]:
        now = time.monotonic()
        if now > self._checked + _FRESH_SECONDS and self._checking.acquire(blocking=False):
            self._began = now
            threading.Thread(target=self._check, daemon=True).start()
        if now < self._checked + _STALE_SECONDS:
            return self._parts
        return [HealthPart("Kafka", False, "not answering")] if now > self._began + _STALE_SECONDS / 2 else []

    def _check(self) -> None:
        try:
            standings = read_group_standings(self._cluster, STAGES)
            urls = [listing.url for listing in listings(self._cluster) if listing.url]
            reports = [report for answer in fetch_reports(urls).values() for report in answer or ()]
            status = summarise(self._cluster.pipeline, standings, reports)
            parts = [*_describe(status, self._stalled(standings)), *_destinations(reports)]
            parts += [HealthPart("Input", False, reason) for reason in unjudged_reasons(reports)]
            troubles = {keeper.trouble for keeper in self._keepers if keeper.trouble}
            self._parts = parts + [HealthPart("History", False, trouble) for trouble in troubles]
        except Exception as error:  # Or the last good answer would stand for ever.
            self._parts = [HealthPart("Kafka", False, str(error))]
        finally:
            self._checked = time.monotonic()
            self._checking.release()

    def _stalled(self, standings: dict[str, Standing]) -> set[str]:
        """Find the stages whose offsets stand still behind their input. Those on other machines send no metrics."""
        now = time.monotonic()
        for stage, standing in standings.items():
            consumed, _ = self._moved.get(stage, (None, 0))
            if standing.consumed != consumed or not standing.lag or not standing.workers or stage == "trainer":
                self._moved[stage] = standing.consumed, now
        return {stage for stage, (_, then) in self._moved.items() if now - then > _STALLED_SECONDS}


def _describe(status: dict[str, Any], stalled: set[str]) -> Iterator[HealthPart]:
    for stage in status["stages"]:
        if (state := "stalled" if stage["stage"] in stalled else stage["state"]) != "unused":
            facts = f"{state}, {many(stage['workers'], 'worker')}, {many(stage['lag'], 'message')} behind"
            yield HealthPart(stage["stage"].capitalize(), _WELL.get(state, False), facts)
    if {"ingest", "reducer"}.intersection(status["unmeasured"]):
        yield HealthPart("Input", None, "no metrics on this machine show whether records are judged", unknown=True)
    if status["last_record"]:
        yield HealthPart("Last record", None, spoken_time(round(status["last_record"] * 1000)))
    yield from (HealthPart("Note", None, note) for note in status["notes"])
    if status["rejects"]:
        yield HealthPart("Rejected", None, f"{status['rejects']:,}; `stream-detector tail rejected` says why")


def _destinations(reports: list[MetricsReport]) -> Iterator[HealthPart]:
    for sample in (
        each for report in reports for each in report.samples if each.name == catalogue.NOTIFY_FAILURES.name
    ):
        words = f"the last {many(round(sample.value), 'try', 'tries')} failed" if sample.value else "no failure"
        yield HealthPart(f"Destination {sample.labels['destination']}", not sample.value, words)
