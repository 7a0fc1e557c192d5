import json
from datetime import timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from consumers.classifier import ClassifierState, FlowClassifier
from consumers.trainer import Trainer, TrainerState
from producers.simulated_traffic import START
from stream_detector.alerts.mutes import Mutes
from stream_detector.core import codec
from stream_detector.core.errors import UserError
from stream_detector.core.records import Mute, Pause, Tick
from stream_detector.core.stage import Messages, Remains, Routed, Task
from stream_detector.feeds.flows.classifying import ModelFit, with_behaviours
from stream_detector.feeds.flows.history import FlowHistory
from stream_detector.feeds.flows.model_alerts import ModelAlerter
from stream_detector.feeds.flows.record import flow_records
from stream_detector.gasvm.model import Classifier, Publication, version_of
from stream_detector.gasvm.report import summary_lines
from stream_detector.gasvm.training import train
from stream_detector.settings.training import RefreshSettings
from tests.feeds import flow_logs
from tests.traffic import ALERT_SCHEMA, KNOWN, NO_SEARCH, enriched, model_file, sliced, traffic

NEW = ("password_guessing",)
MINUTE = timedelta(minutes=1)


def payloads(stage, *frames):
    outputs = (stage.tick(frame.time) if isinstance(frame, Tick) else stage.process(frame) for frame in frames)
    return [payload for some in outputs for _, payload in some if not isinstance(payload, Routed)]


def published(data):
    return Publication(data, START, "")


def alerts_of(data, *frames):
    return [alert.message() for alert in payloads(FlowClassifier(Task()), published(data), *frames, Pause())]


def attacks(alerts):
    latest = {alert["event"]["id"]: alert for alert in alerts}.values()
    return {alert["rule"]["name"] for alert in latest if alert["stream_detector"]["count"] > 50} - {"suspicious"}


def new_trainer(*frames, **refresh):
    trainer = Trainer(Task(), NO_SEARCH, RefreshSettings(**refresh))
    assert payloads(trainer, *frames) == []
    return trainer


def restored(trainer):
    other = new_trainer()
    other.restore(codec.decode(codec.encode(trainer.snapshot()), TrainerState))
    return other


def is_due(trainer, now):
    return trainer.due(now) or trainer.due(now + timedelta(seconds=5))


def as_messages(*bodies):
    return Messages([json.dumps(body).encode() for body in bodies], ["somewhere"] * len(bodies))


def test_alerts_name_the_class_and_the_model():
    alerts = alerts_of(model_file(), enriched(seed=1))
    for alert in alerts:
        ALERT_SCHEMA.validate(alert)
    assert attacks(alerts) == set(KNOWN)
    assert {alert["rule"]["version"] for alert in alerts} == {version_of(model_file())}


@pytest.mark.parametrize(("name", "count"), [("beacon", 1), ("c2", 1), ("flood", 30)])
def test_a_slow_attack_that_a_model_names_is_one_alert(name, count):
    records = FlowHistory().enrich(flow_records(flow_logs.flows(range(0, 18_000, 600))))
    verdict = {"verdict": "attack", "predicted": name, "confidence": 0.9, "misfit": False}
    alerts = ModelAlerter(Task(), Mutes()).process(records, pl.DataFrame([verdict] * len(records)), "1")
    assert len({alert.message()["event"]["id"] for alert in alerts}) == count


def test_a_class_with_too_few_rows_to_test_is_named():
    labels = pl.Series(["benign"] * 40 + ["scan"] * 40 + ["upload"])
    model = train(pl.DataFrame({"size": [1.0] * 40 + [5.0] * 40 + [9.0]}), labels, NO_SEARCH)
    assert "Learnt, but with too few rows to test: upload" in summary_lines(model.summary)


def test_a_class_can_be_muted():
    mute = Mute(START + timedelta(days=1), attack_class="port_scan")
    assert attacks(alerts_of(model_file(), mute, enriched(seed=1))) == {"syn_flood"}


def test_a_damaged_model_is_refused_and_a_snapshot_carries_on():
    flows, first, second = enriched(seed=1), FlowClassifier(Task()), FlowClassifier(Task())
    assert payloads(first, flows) == []
    alerts = payloads(first, published(model_file()), sliced(flows, 0, 250))
    with pytest.raises(UserError, match="damaged"):
        first.process(published(model_file()[:-1]))
    second.restore(codec.decode(codec.encode(first.snapshot()), ClassifierState))
    alerts += payloads(second, sliced(flows, 250, None), Pause())
    assert [alert.message() for alert in alerts] == alerts_of(model_file(), flows)
    assert (second.snapshot().published, sum(second.snapshot().verdicts.values())) == (START, len(flows))


@pytest.mark.long
def test_a_new_attack_is_learnt_early_when_the_error_drifts():
    trainer = new_trainer(traffic())
    assert not trainer.due(START)
    assert is_due(trainer, START)
    (first,) = payloads(trainer, Tick(START))
    assert attacks(alerts_of(first.model, enriched(NEW, seed=5))) == set()

    payloads(trainer, first, traffic(seed=1, start=START + 10 * MINUTE))
    assert not is_due(trainer, START + MINUTE)
    assert is_due(restored(trainer), START + 61 * MINUTE)

    trainer = restored(trainer)
    payloads(trainer, traffic(NEW, seed=2, start=START + 20 * MINUTE))
    assert is_due(trainer, START + 2 * MINUTE)
    (second,) = payloads(trainer, Tick(START))
    assert attacks(alerts_of(second.model, enriched(NEW + KNOWN, seed=5))) == {*NEW, *KNOWN}
    assert not is_due(trainer, START + 600 * MINUTE)


def test_a_model_that_is_no_better_is_not_published():
    assert payloads(new_trainer(published(model_file()), traffic()), Tick(START)) == []


def test_no_model_forgets_a_class_of_the_one_in_force(caplog):
    assert payloads(new_trainer(published(model_file()), traffic(NEW)), Tick(START)) == []
    assert "would forget port_scan, syn_flood" in caplog.text


@pytest.mark.parametrize("benign", ["Benign", "normal"])
def test_labels_may_spell_harmless_traffic_otherwise_than_the_model_in_force(benign):
    def respelt(records):
        table = records.table.with_columns(pl.col("class").replace("benign", benign))
        return replace(records, table=table, benign_class=benign)

    trainer = new_trainer(published(model_file()), respelt(traffic()))
    assert sum(trainer.snapshot().errors) < 0.01 * len(traffic())
    assert payloads(trainer, Tick(START)) == []  # No better.
    correction = alerts_of(model_file(), enriched(seed=1))[0] | {"class": "benign"}
    (publication,) = payloads(trainer, respelt(traffic(NEW, seed=2)), as_messages(correction), Tick(START))
    assert set(Classifier(publication.model).model.classes) == {benign, *KNOWN, *NEW}


def test_a_model_of_another_format_costs_no_labelled_flow():
    table = pl.DataFrame({"size": [float(n) for n in range(40)]})
    foreign = codec.encode(train(table, pl.Series(["benign"] * 20 + ["odd"] * 20), NO_SEARCH))
    trainer = new_trainer(traffic(), traffic(NEW), published(foreign), Tick(START), published(model_file()), traffic())
    (publication,) = payloads(trainer, Tick(START))
    assert NEW[0] in Classifier(publication.model).model.classes


def test_flows_corrected_to_benign_stop_being_suspicious():
    odd = enriched(seed=5)
    table = odd.table.filter(pl.col("class") == "benign").head(40)
    odd = replace(odd, table=table.with_columns(protocol=pl.lit("sctp"), service=pl.lit("diameter")))
    suspected = [alert for alert in alerts_of(model_file(), odd) if alert["rule"]["name"] == "suspicious"]
    corrections = as_messages(*(alert | {"class": "benign"} for alert in suspected))
    (publication,) = payloads(new_trainer(published(model_file()), traffic(), corrections), Tick(START))
    assert len(alerts_of(publication.model, odd)) < len(suspected) / 2


def test_once_waits_for_nothing():
    assert not new_trainer(once=True).due(START)
    assert new_trainer(traffic(), once=True).due(START)


def test_corrections_teach_and_the_classifiers_own_output_does_not():
    uploads = [enriched(("exfiltration",), seed) for seed in range(1, 6)]
    uploads = [replace(each, table=each.table.filter(pl.col("class") != "benign")) for each in uploads]
    alerts = [alerts_of(model_file(), each)[0] for each in uploads]
    trainer = new_trainer(published(model_file()), traffic())

    rejects = payloads(
        trainer, as_messages(alerts[0], [], alerts[0] | {"class": "x", "stream_detector": {"features": {}}})
    )
    assert ['"class"' in rejects[0].cause, "not an alert" in rejects[1].cause, "lacks" in rejects[2].cause] == [
        True
    ] * 3

    mistake = alerts[0] | {"class": "mistake"}
    corrections = [
        alert | {"class": name} for alert, name in zip(alerts, ["leak", "Leak", " LEAK", "leak"], strict=False)
    ]
    assert payloads(trainer, as_messages(mistake, *corrections)) == []
    (publication,) = payloads(restored(trainer), Tick(START))
    classifier = Classifier(publication.model)
    assert set(classifier.model.classes) == {"benign", "leak", *KNOWN}
    assert set(classifier.classify(uploads[-1].table)["predicted"]) == {"leak"}


@settings(max_examples=12)
@given(
    st.sampled_from([1e308, -1.0, "text", None]), st.sampled_from(["duration", "state", "extra"]), st.text(max_size=3)
)
def test_no_correction_can_break_the_sample(value, feature, name):
    trainer, flows = new_trainer(sliced(traffic(), 0, 20)), enriched()
    features = {each.name: flows.table[0, each.name] for each in flows.attributes} | {feature: value}
    correction = {"event": {"id": "a"}, "stream_detector": {"features": features}, "class": name}
    rejects = payloads(trainer, as_messages(correction, correction | {"padding": "x" * 2**16}))
    assert len(rejects) == 1 + (not name.strip())
    assert len(restored(trainer).snapshot().archive.rows(holdout=False)) == 18 - len(rejects)


def test_the_sample_is_bounded_and_the_same_however_it_was_cut():
    flows = traffic()
    whole = new_trainer(flows, sample_size=1000).snapshot().archive
    parts = new_trainer(*(sliced(flows, n, n + 97) for n in range(0, len(flows), 97)), sample_size=1000)
    for holdout, most in (True, 200), (False, 800):
        assert most - 3 < len(whole.rows(holdout=holdout)) <= most
        assert whole.rows(holdout=holdout).equals(parts.snapshot().archive.rows(holdout=holdout))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"class_column": None}, "not flows with classes"),
        ({"attributes": ()}, "lacks"),
    ],
)
def test_unusable_labelled_records_are_refused(change, cause):
    with pytest.raises(UserError, match=cause):
        new_trainer(traffic(), replace(traffic(), **change))


def test_a_correction_to_benign_mutes_its_like_in_every_shard_and_another_lifts_that():
    flows, trainer = enriched(seed=1), new_trainer()
    scan = [alert for alert in alerts_of(model_file(), flows) if alert["rule"]["name"] == "port_scan"][-1]
    outputs = trainer.process(as_messages(scan | {"class": "Benign"}, scan | {"class": "port_scan"}))
    allow, lift = (payload for _, payload in outputs)
    assert allow.shard is None
    assert attacks(alerts_of(model_file(), allow.frame, flows)) == {"syn_flood"}
    assert attacks(alerts_of(model_file(), allow.frame, lift.frame, flows)) == set(KNOWN)


def elsewhere():
    """Another network's flows, with a scan among them."""
    records = traffic(("port_scan",), seed=3)
    table = records.table.with_columns(
        protocol=pl.lit("udp"), service=pl.lit("irc"), source_bytes=pl.col("source_bytes") * 900
    )
    return FlowHistory().enrich(replace(records, table=table))


def test_a_model_that_does_not_fit_says_so_once():
    flows = elsewhere()
    latest = {alert["event"]["id"]: alert for alert in alerts_of(model_file(), flows)}.values()
    (mismatch,) = (alert for alert in latest if alert["rule"]["name"] == "model_mismatch")
    ALERT_SCHEMA.validate(mismatch)
    assert mismatch["stream_detector"]["count"] > 0.85 * len(flows)
    assert len(latest) < 50
    assert "model_mismatch" not in {
        alert["rule"]["name"] for alert in alerts_of(model_file(), enriched(NEW + KNOWN, 4))
    }


def test_behaviours_decide_the_flows_that_a_model_has_never_seen_the_like_of():
    classifier, table = Classifier(model_file()), enriched(("exfiltration",), seed=1).table
    results = with_behaviours(classifier, table, ModelFit().classify(classifier, table))
    uploads = results.filter(table["behaviour"].is_not_null())
    assert uploads["predicted", "verdict", "confidence", "judged_by"].unique().rows() == [
        ("exfiltration", "attack", 0.5, "behaviour")
    ]
    assert set(results.filter(table["class"] == "benign")["judged_by"]) == {"model"}


def test_a_model_of_the_first_release_gets_icmps_services_as_it_learned_them():
    table = pl.DataFrame({"service": ["dce_rpc", "other"] * 20})
    model = train(table, pl.Series(["benign", "bad"] * 20), NO_SEARCH)
    discovery = (
        enriched().table[:1].with_columns(protocol=pl.lit("ipv6-icmp"), service=pl.lit("other"), destination_port=135)
    )
    classifiers = (Classifier(codec.encode(each)) for each in (replace(model, familiarity=None), model))
    assert [ModelFit().classify(each, discovery)["predicted"][0] for each in classifiers] == ["benign", "bad"]


def test_a_classifier_that_lost_its_state_closes_its_open_alerts():
    sent = alerts_of(model_file(), enriched(seed=1))
    foreign = sent[0] | {"event": {"id": "other"}, "rule": {"ruleset": "behaviours"}}
    remains = Remains(None, None, [json.dumps(each).encode() for each in (*sent, foreign)], START)
    closed = [alert.message() for _, alert in FlowClassifier(Task()).salvage(remains)]
    latest = {each["event"]["id"]: each["stream_detector"]["status"] for each in (*sent, *closed)}
    assert closed
    assert set(latest.values()) == {"closed"}
    assert "other" not in latest
