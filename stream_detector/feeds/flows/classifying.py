"""Applies a model to a stream of flows, and notices when it does not fit them."""

import numpy as np
import polars as pl
from msgspec import Struct, field

from stream_detector.core.arrays import Bools, Structured
from stream_detector.core.kernels import kernel
from stream_detector.core.state import Fields
from stream_detector.feeds.flows.behaviours.host_sweep import HOST_SWEEP
from stream_detector.feeds.flows.record import BEHAVIOUR, DIRECTION, SCHEMA
from stream_detector.feeds.flows.services import NO_SERVICE, SERVICE_OF_PORT, WITH_PORTS
from stream_detector.gasvm.model import ATTACK, SUSPICIOUS, Classifier

_FIT = Fields(flows=0, unfamiliar_share=0.0, misfit=False)
_FEWEST, _MEMORY = 50, 2000  # Flows.
_MISFIT, _FIT_AGAIN = 0.5, 0.25  # Shares of unfamiliar flows.
_PORTLESS = ~pl.col("protocol").is_in(WITH_PORTS) & (pl.col("service") == NO_SERVICE)


class ModelFit(Struct, frozen=True):
    """How much of the recent traffic is unlike the flows that the model was trained on."""

    state: Structured = field(default_factory=lambda: _FIT.new(1))

    def __post_init__(self) -> None:
        if (self.state.dtype, self.state.shape) != (_FIT.dtype, (1,)):
            raise ValueError("the model's fit is malformed")

    @property
    def unfamiliar_share(self) -> float:
        return float(self.state["unfamiliar_share"][0])

    def classify(self, classifier: Classifier, table: pl.DataFrame) -> pl.DataFrame:
        """Give the classifier's results, and `misfit` for each unfamiliar flow that comes while most are."""
        results = classifier.classify(_as_trained(classifier, table))
        # A scan or a flood can be most of the traffic, and says nothing of the model.
        counted = table[BEHAVIOUR].is_null().to_numpy() if BEHAVIOUR in table else np.ones(len(table), np.bool_)
        misfit = _misfits(self.state, np.array(results["unfamiliar"]), np.array(counted))
        return results.with_columns(misfit=pl.Series(misfit))


def with_behaviours(classifier: Classifier, table: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    """Let the behaviours decide the flows that the model has never seen the like of, and say what each is `judged_by`.

    One that the model passes is an attack after all if it shows a behaviour, or probes from outside. One that it calls
    an attack, with neither sign, is only suspicious while the model does not fit.
    """
    if not classifier.model.familiarity or BEHAVIOUR not in table:
        return results.with_columns(judged_by=pl.lit("model"))
    probes = (table[DIRECTION] == "inbound") & (table[HOST_SWEEP.measure.name] > 0)
    hostile, called = table[BEHAVIOUR].is_not_null() | probes, results["verdict"] == ATTACK
    raised, lowered = results["unfamiliar"] & hostile & ~called, results["misfit"] & ~hostile & called
    attack = pl.coalesce(table[BEHAVIOUR], "likeliest_attack")
    return results.with_columns(
        predicted=pl.when(raised)
        .then(attack)
        .when(lowered)
        .then(pl.lit(classifier.model.benign))
        .otherwise("predicted"),
        verdict=pl.when(raised).then(pl.lit(ATTACK)).when(lowered).then(pl.lit(SUSPICIOUS)).otherwise("verdict"),
        confidence=pl.when(raised | lowered).then(0.5).otherwise("confidence"),
        judged_by=pl.when(raised | lowered).then(pl.lit("behaviour")).otherwise(pl.lit("model")),
    )


def _as_trained(classifier: Classifier, table: pl.DataFrame) -> pl.DataFrame:
    """Give a model of the first release the services that it learned: that read ICMP's types and codes as ports."""
    if classifier.model.familiarity or not set(SCHEMA) <= set(table.columns):
        return table
    return table.with_columns(service=pl.when(_PORTLESS).then(SERVICE_OF_PORT).fill_null(pl.col("service")))


@kernel
def _misfits(state: Structured, unfamiliar: Bools, counted: Bools) -> Bools:
    fit, misfits = state[0], np.zeros(len(unfamiliar), np.bool_)
    for row in range(len(unfamiliar)):
        if counted[row]:
            fit.flows += 1
            fit.unfamiliar_share += (unfamiliar[row] - fit.unfamiliar_share) / min(fit.flows, _MEMORY)
            fit.misfit = fit.flows >= _FEWEST and fit.unfamiliar_share > (_FIT_AGAIN if fit.misfit else _MISFIT)
        misfits[row] = fit.misfit and unfamiliar[row]
    return misfits
