"""The trainer stage: collects labelled flows, and publishes a new model when one beats the model in force.

It never trains on one flow in five of each class, and compares models by their macro F-measure on those. It trains
early when River's ADWIN sees the model's error on the labels rise. After a model of another log format is published, it
keeps its sample until labelled flows of that format come.
"""

import logging
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from functools import partial

import polars as pl
from msgspec import Struct, field

from consumers.shapes import check_frame
from stream_detector.alerts.corrections import read_correction
from stream_detector.core import codec
from stream_detector.core.errors import UserError
from stream_detector.core.records import Records, Reject
from stream_detector.core.stage import Lane, Messages, Output, Routed, Stage, StageSpec, Task, Topic
from stream_detector.feeds.flows.history import FlowHistory, HistoryState
from stream_detector.gasvm.archive import Archive
from stream_detector.gasvm.drift import ErrorDrift
from stream_detector.gasvm.model import BENIGN, Classifier, Publication
from stream_detector.gasvm.report import confusions, evaluate
from stream_detector.gasvm.reservoir import CLASS, labelled_rows
from stream_detector.settings.alerts import NetworkSettings
from stream_detector.settings.training import RefreshSettings, TrainingSettings

_FEWEST_BENIGN = 100
_SETTLE = timedelta(seconds=3)  # Training waits for such a pause in the labels,
_PATIENCE = timedelta(minutes=1)  # but no longer than this.
_USUAL_ERRORS = 2_000  # Flows that show the drift detector a model's usual error rate.
_ANY_NETWORK = NetworkSettings()

_log = logging.getLogger("stream_detector.trainer")


class TrainerState(Struct):
    archive: Archive
    history: HistoryState = field(default_factory=HistoryState)
    champion: bytes | None = None
    errors: bytes = b""
    drifted: bool = False
    news: int = 0  # Labels since the last training.
    trained: datetime | None = None


class Trainer(Stage):
    awaits = Lane(Topic.LABELLED)
    # These only time a tick, so no snapshot needs them.
    _wanted_since: datetime | None
    _latest_news: tuple[int, datetime]

    def __init__(
        self, task: Task, training: TrainingSettings, refresh: RefreshSettings, network: NetworkSettings = _ANY_NETWORK
    ) -> None:
        self._training, self._refresh, self._history = training, refresh, FlowHistory(network.home_network)
        self.restore(TrainerState(Archive.empty(refresh.sample_size)))

    def due(self, now: datetime) -> bool:
        """Say whether to train. If labels are still coming, as in the middle of a file, wait a little for the rest."""
        state, interval = self._state, timedelta(minutes=self._refresh.refresh_minutes)
        if not state.news or self._refresh.once:
            return state.news > 0
        if state.trained and not state.drifted and now - state.trained < interval:
            return False
        self._wanted_since = self._wanted_since or now
        if self._latest_news[0] != state.news:
            self._latest_news = state.news, now
        return now - self._latest_news[1] >= _SETTLE or now - self._wanted_since >= _PATIENCE

    def process(self, frame: Records | Messages | Publication) -> Iterable[Output]:
        if isinstance(frame, Records):
            self._learn(frame)
        elif isinstance(frame, Messages):
            return list(self._correct(frame))
        elif isinstance(frame, Publication) and frame.model != self._state.champion:
            self._promote(Classifier(frame.model))
        return []

    def tick(self, now: datetime) -> Iterable[Output]:
        return list(self._retrain(now))

    def snapshot(self) -> TrainerState:
        self._state.history, self._state.errors = self._history.snapshot(), bytes(self._drift.history)
        return self._state

    def restore(self, state: TrainerState) -> None:
        self._state, self._drift = state, ErrorDrift(state.errors)
        self._history.restore(state.history)
        self._champion = Classifier(state.champion) if state.champion else None
        state.archive.resize(self._refresh.sample_size)
        self._stop_waiting()

    def _stop_waiting(self) -> None:
        self._wanted_since, self._latest_news = None, (0, datetime.min)

    def _learn(self, records: Records) -> None:
        if not records.class_column:
            raise UserError("these records are not flows with classes")
        if not (flows := self._history.enrich(records)):
            return
        rows = labelled_rows(flows, records.class_column)
        if self._model_reads(rows.columns) and not self._model_reads(self._state.archive.features or rows.columns):
            _log.warning("The model and the labelled flows have changed format, so the sample starts anew")
            self._state.archive, self._state.news = Archive.empty(self._refresh.sample_size), 0
        errors = self._errors(rows, records.benign_class)
        self._state.archive.add(rows, records.benign_class)
        self._count_labels(len(rows), errors)

    def _correct(self, messages: Messages) -> Iterator[Output]:
        archive = self._state.archive
        for value, place in zip(messages.values, messages.places, strict=True):
            try:
                correction = read_correction(value)
                true_class = self._spelling(correction.true_class)
                if mute := correction.mute(benign=true_class == archive.spelling(BENIGN)):
                    yield Output(Lane(Topic.RECORDS), Routed(mute))
                archive.correct(correction.event.id, true_class, correction.evidence.features)
            except UserError as error:
                yield Output(Lane(Topic.REJECTED), Reject(place, str(error), value))
            else:
                self._count_labels(1, [true_class != self._spelling(correction.evidence.predicted or BENIGN)])

    def _spelling(self, name: str) -> str:
        """Give the archive's name for a class. The model in force may have another for harmless traffic."""
        harmless = self._champion and name.casefold() == self._champion.model.benign.casefold()
        return self._state.archive.spelling(BENIGN if harmless else name)

    def _count_labels(self, labels: int, errors: list[bool]) -> None:
        self._state.news += labels
        self._state.drifted |= self._drift.rises(errors)

    def _model_reads(self, features: list[str]) -> bool:
        return bool(self._champion and self._champion.needs <= set(features))

    def _errors(self, rows: pl.DataFrame, benign: str | None) -> list[bool]:
        if not (self._champion and self._model_reads(rows.columns)):
            return []
        return (_classify(self._champion, rows, benign)["predicted"] != rows[CLASS]).to_list()

    def _promote(self, champion: Classifier) -> None:
        self._champion, self._state.champion = champion, champion.data
        self._reset_drift()

    def _reset_drift(self) -> None:
        """Restart the drift detector on the errors that are usual for this model, since ADWIN sees only a change."""
        archive, usual = self._state.archive, []
        if archive.features and len(holdout := archive.rows(holdout=True)):
            usual = self._errors(holdout.sample(min(len(holdout), _USUAL_ERRORS), shuffle=True, seed=0), archive.benign)
        self._drift, self._state.drifted = ErrorDrift(bytes(usual)), False

    def _retrain(self, now: datetime) -> Iterator[Output]:
        state, archive = self._state, self._state.archive
        state.news = 0
        self._stop_waiting()
        try:
            challenger = self._train()
        except UserError as error:
            _log.warning("No training yet: %s", error)
            return
        state.trained, holdout = now, archive.rows(holdout=True)
        old, new = self._evaluate(self._champion, holdout), self._evaluate(challenger, holdout)
        rival = self._champion.version if self._champion else "no model"
        note = f"macro F {new[0]:.4f} against {old[0]:.4f} for {rival}, on {len(holdout):,} unseen flows"
        if new > old:
            _log.info("Publishing model %s: %s", challenger.version, note)
            self._promote(challenger)
            archive.release_corrections()
            yield Output(Lane(Topic.MODELS), Publication(challenger.data, now, note))
        else:
            _log.info("The new model is no better, and is dropped: %s", note)
            self._reset_drift()

    def _evaluate(self, model: Classifier | None, holdout: pl.DataFrame) -> tuple[float, int]:
        """Give the macro F-measure; then, to break a tie, how many flows corrected to benign it no longer suspects."""
        archive = self._state.archive
        if not model:
            return evaluate(confusions(holdout[CLASS], pl.Series([archive.benign] * len(holdout)))).macro_f_measure, 0
        results = _classify(model, holdout, archive.benign)
        cleared = ((holdout[CLASS] == archive.benign) & (results["verdict"] == BENIGN))[len(archive.holdout.rows()) :]
        return evaluate(confusions(holdout[CLASS], results["predicted"])).macro_f_measure, int(cleared.sum())

    def _train(self) -> Classifier:
        from stream_detector.gasvm.training import train  # Here, so that only a worker that trains loads scikit-learn.

        archive = self._state.archive
        if archive.training.seen.get(archive.benign or "", 0) < _FEWEST_BENIGN:
            raise UserError("there are too few benign flows; send labelled ones with `produce --labelled`")
        if self._champion and not self._model_reads(archive.features):
            raise UserError(f"model {self._champion.version} is for another format than the labelled flows")
        rows = archive.rows(holdout=False)
        attacks = {*self._champion.model.classes} - {self._champion.model.benign} if self._champion else set()
        if lost := sorted(attacks - archive.training.seen.keys() - archive.corrected.keys()):
            raise UserError(f"a new model would forget {', '.join(lost)}; send flows of each with `produce --labelled`")
        weights = archive.training.weights(rows[CLASS])
        model = train(rows.drop(CLASS), rows[CLASS], self._training, benign=archive.benign, weights=weights)
        return Classifier(codec.encode(model))


def _classify(classifier: Classifier, rows: pl.DataFrame, benign: str | None) -> pl.DataFrame:
    """Classify, with harmless traffic spelt as the rows spell it, which a model that was trained elsewhere may not."""
    results = classifier.classify(rows)
    return results.with_columns(pl.col("predicted").replace(classifier.model.benign, benign)) if benign else results


def trainer_spec(
    training: TrainingSettings, refresh: RefreshSettings, network: NetworkSettings = _ANY_NETWORK
) -> StageSpec:
    build = partial(Trainer, training=training, refresh=refresh, network=network)
    frames = Records | Publication
    return StageSpec(
        "trainer",
        (Topic.LABELLED,),
        frames,
        TrainerState,
        build,
        sharded=False,
        once=refresh.once,
        takes_messages=True,
        watches=Topic.MODELS,
        check=check_frame,
    )
