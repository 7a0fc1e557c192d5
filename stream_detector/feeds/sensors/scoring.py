"""Takes each record through the model and the checks: compares all its readings, then scores and learns each."""

import math
from typing import NamedTuple

import numpy as np

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Bools, Floats, Ints, Row, Structured
from stream_detector.core.kernels import kernel
from stream_detector.core.state import Fields
from stream_detector.feeds.sensors.checks import CHECKS
from stream_detector.feeds.sensors.checks.base import in_turn
from stream_detector.feeds.sensors.model import basics, forecast, level, peers
from stream_detector.feeds.sensors.model.basics import GREATEST_Z, WARM_UP
from stream_detector.feeds.sensors.model.level import Phase

_PARTS = basics.STATE, forecast.STATE, level.STATE, peers.STATE, *(check.state for check in CHECKS)
SERIES = Fields(**{name: default for part in _PARTS for name, default in part.items()})
LIMITS = Fields(least=0.0, greatest=0.0, circular=np.False_)

_NEW_SERIES = SERIES.initial
_run_checks = in_turn([check.score for check in CHECKS])


class Batch(NamedTuple):
    """Records as the kernel takes them."""

    slots: Ints  # Of their entities,
    first: Bools  # and whether each is its entity's first there.
    times: Floats
    values: Floats  # By attribute and record.
    limits: Structured  # By attribute.


@kernel
def score_batch(entities: Structured, batch: Batch, readings: Structured, findings: Structured) -> None:
    """Fill in the findings, by attribute and record, wherever there is a value and enough history.

    `entities` has a series for each slot and attribute. `readings` is room to work in, one for each attribute.
    """
    slots, first, times, values, limits = batch
    for record in range(len(slots)):
        entity, phase = entities[slots[record]], level.phase_of(times[record])
        for attribute in range(len(readings)):
            reading, limit, value = readings[attribute], limits[attribute], values[attribute, record]
            reading.present, reading.circular = False, limit.circular
            reading.value, reading.time = value, times[record]
            if first[record]:
                entity[attribute].readings = 0
            if value < limit.least or value > limit.greatest:
                _report_impossible(findings[attribute, record], value, limit)
            elif math.isnan(value):
                continue
            elif entity[attribute].readings:
                _compare(entity[attribute], reading, phase)
            else:
                entity[attribute] = _NEW_SERIES[0]
                _begin(entity[attribute], reading)
        for attribute in range(len(readings)):
            if readings[attribute].present:
                _score_learn(entity[attribute], readings, attribute, phase, findings[attribute, record])


@kernel
def _begin(series: Row, reading: Row) -> None:
    series.readings, series.time = 1, reading.time
    series.value = series.level = reading.value
    forecast.begin(series, reading)


@kernel
def _compare(series: Row, reading: Row, phase: Phase) -> None:
    reading.present, reading.steps = True, forecast.steps_since_anchor(series, reading.time)
    error = forecast.usual_error(series, reading.value)
    level.compare(series, reading, error, phase)
    forecast.compare(series, reading, error)


@kernel
def _score_learn(series: Row, readings: Structured, attribute: int, phase: Phase, finding: Row) -> None:
    reading = readings[attribute]
    peers.compare(series, readings, attribute)
    _run_checks(series, reading, finding)
    finding.z_score = min(finding.z_score, GREATEST_Z)
    if series.readings < WARM_UP:
        finding.z_score = finding.low = finding.high = math.nan

    forecast.learn(series, reading)
    rate = 0.0 if reading.set_aside else level.learn(series, reading, phase)
    if rate > 0:
        peers.learn(series, readings, attribute, rate)
    basics.count_reading(series, reading)
    if forecast.began_wildly(series):
        series.readings = 0


@kernel
def _report_impossible(finding: Row, value: float, limit: Row) -> None:
    finding.z_score, finding.kind = GREATEST_Z, FaultKind.IMPOSSIBLE.value
    finding.low, finding.high = limit.least, limit.greatest
    finding.size = value - min(max(value, limit.least), limit.greatest)
