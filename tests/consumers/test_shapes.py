"""Frames with a good checksum and a bad content."""

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from consumers.frames import BatchPosition, ScoreFrame
from consumers.join import Join
from stream_detector.core import codec
from stream_detector.core.errors import UserError
from stream_detector.core.records import Reject
from stream_detector.fnrof.blocks import Packed
from stream_detector.fnrof.counts import Scores
from tests.faults.fuzz import fuzz
from tests.stored.samples import SPECS, frames_of, samples_of


def frame(stage, number=0):
    return codec.decode(frames_of(samples_of(codec.VERSION), "table", stage)[number], SPECS[stage].frame_type)


def changed(value, path, change):
    if not path:
        return change(value)
    step, *rest = path
    if isinstance(step, int):
        return [changed(item, rest, change) if place == step else item for place, item in enumerate(value)]
    new = {step: changed(getattr(value, step), rest, change)}
    return value._replace(**new) if isinstance(value, tuple) else replace(value, **new)


REFIT = ("blocks", 1, "refit")
BASELINE = ("blocks", 1, "baseline")
RELATIONS = (*BASELINE, "views", "relations")


@pytest.mark.parametrize(
    ("stage", "path", "change"),
    [
        ("ingest", ["table"], lambda table: table.cast(pl.String)),
        ("ingest", ["table"], lambda table: table.with_columns(time=1)),
        ("mapper", ["blocks", 0, "start"], lambda start: 511),
        ("mapper", ["blocks", 0, "values", "bits16"], lambda values: np.tile(values, 99)),
        ("mapper", [*REFIT, "counted"], lambda counted: counted[:1]),
        ("mapper", [*REFIT, "core"], lambda core: core + 512),
        ("mapper", [*REFIT, "values", "bits16"], lambda values: values[:1]),
        ("mapper", [*REFIT, "values", "shape"], lambda shape: (2, 9999)),
        ("mapper", [*REFIT, "values"], lambda packed: Packed(packed.shape, packed.bits16[:1, :1], np.array([9999]))),
        ("reducer", [*BASELINE, "scales", "centre"], lambda centre: np.tile(centre, 99)),
        ("reducer", [*RELATIONS, "partner"], lambda partner: partner + 10**9),
        ("reducer", [*RELATIONS, "knots"], lambda knots: knots[:, :1]),
        ("reducer", ["blocks", 0, "length"], lambda length: length + 1),
        ("reducer", ["included"], lambda included: np.append(False, included)),
        ("reducer", ["blocks", 0, "view_scores", "exceedance"], lambda exceedance: exceedance[:1]),
    ],
)
def test_what_would_lead_a_kernel_astray_is_refused(stage, path, change):
    SPECS[stage].check(frame(stage))
    with pytest.raises(UserError, match="something is wrong"):
        SPECS[stage].check(changed(frame(stage), path, change))


def test_changed_frames_and_models_are_refused_or_harmless():
    ends = fuzz(samples_of(codec.VERSION), rounds=300, seed=0)
    assert not [end for end in ends if end.startswith("UNSAFE")]
    assert min(ends["refused"], ends["accepted"]) > 50


def joined(contexts, scores):
    """The rows that come out with their scores, and those that are rejected."""
    join, scored, rejected = Join(in_step=True), [], []
    lanes = [replace(frame("reducer"), position=BatchPosition(0, row)) for row in contexts], list(scores)
    while lane := lanes[bool(join.context)]:
        for batch in join.add(lane.pop(0), 1):
            if isinstance(batch, Reject):
                rejected.append(batch.place)
            elif all(batch[1][0].blocks):
                scored.append(batch[0].position.row)
    return scored, rejected


def scores_at(rows):
    return [replace(frame("reducer", 1), position=BatchPosition(0, row)) for row in rows]


def test_a_stray_batch_from_the_far_future_stalls_nothing():
    scored, rejected = joined([10**9, *range(20)], scores_at(range(20)))
    assert (scored[-10:], rejected) == (list(range(10, 20)), ["from row 1000000000"])


def test_stray_scores_from_the_far_future_stall_nothing():
    assert joined(range(20), scores_at([10**9, *range(20)]))[0][-10:] == list(range(10, 20))


def test_scores_of_another_length_are_not_used():
    short = Scores(1, np.zeros(1, np.int32), np.zeros(1, np.float32))
    assert joined(range(2), [ScoreFrame(BatchPosition(0, 0), [short, short]), *scores_at([1])]) == ([1], [])
