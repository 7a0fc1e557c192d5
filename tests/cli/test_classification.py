import json
import sys
from datetime import timedelta
from subprocess import check_output

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from producers.simulated_traffic import START
from stream_detector.bus.models import publish_model
from stream_detector.cli import main
from stream_detector.gasvm.model import Publication, version_of
from tests.kafka_support import flags, make_topics, put, read_json, running, wait_for
from tests.support import PUBLIC_DATA, needs_public_data, run_command
from tests.traffic import ALERT_SCHEMA, as_zeek, model_file, traffic

QUICK = "--generations", "1", "--population", "4"


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def zeek_log(path, *arguments, **options):
    as_zeek(traffic(*arguments, **options)).write_ndjson(path)
    return path


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model").write_bytes(model_file())
    return tmp_path / "model"


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    size, colour = rng.random(200), rng.choice(["red", "green"], 200)
    kind = np.where(colour == "green", "0", np.where(size > 0.5, "01", "dos"))
    pl.DataFrame({"id": range(200), "size": size, "colour": colour, "Kind": kind}).write_csv(tmp_path / "table.csv")
    return tmp_path / "table.csv"


def test_train_and_classify_zeek_logs(tmp_path):
    model, summary, out = tmp_path / "m", tmp_path / "summary.json", tmp_path / "out.csv"
    trained = invoke("train", zeek_log(tmp_path / "a.log"), "-o", model, "--summary", summary, *QUICK)
    report = json.loads(summary.read_text())
    assert f"Kept {len(report['features'])} of 41 features: {', '.join(report['features'])}" in trained.stdout
    assert len(report["features"]) < 32
    assert report["without_search"]["classes"].keys() == {"benign", "port_scan", "syn_flood"}

    result = invoke(
        "classify",
        zeek_log(tmp_path / "b.log", seed=1),
        "--model",
        model,
        "-o",
        out,
        "--incidents",
        tmp_path / "alerts",
        "--mute",
        "class=SYN_flood",
    )
    alerts = [json.loads(line) for line in (tmp_path / "alerts").read_text().splitlines()]
    assert {alert["rule"]["name"] for alert in alerts} - {"suspicious"} == {"port_scan"}
    rows, truth = pl.read_csv(out), traffic(seed=1).table
    assert rows.columns[:4] == ["row", "predicted", "verdict", "confidence"]
    assert rows["row"].to_list() == list(range(len(truth)))
    assert (rows["predicted"] == truth["class"]).mean() > 0.99
    assert "precision" in result.stderr


def test_any_table_with_text_features_and_classes_as_spelt(table, tmp_path):
    assert invoke("train", table, "--label", "kind", "-o", tmp_path / "m", *QUICK).exit_code == 0
    rows = pl.read_csv(invoke("classify", table, "--model", tmp_path / "m").stdout.encode(), infer_schema=False)
    assert (rows["predicted"] == pl.read_csv(table, infer_schema=False)["Kind"]).mean() > 0.98
    assert set(rows.filter(verdict="benign")["predicted"]) == {"0"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [([], "name one with --label"), (["--label", "Kinds"], "did you mean Kind?"), (["--label", "colour"], "--benign")],
)
def test_training_says_what_is_missing(table, tmp_path, arguments, cause):
    result = invoke("train", table, "-o", tmp_path / "m", *arguments)
    assert result.exit_code == 1
    assert cause in result.stderr
    assert list(tmp_path.iterdir()) == [table]


def test_classify_refuses_other_flows_and_other_files(table, model):
    assert "needs: protocol, service, state" in invoke("classify", table, "--model", model).stderr
    assert "is not a usable model" in invoke("classify", table, "--model", table).stderr
    assert "is also an input" in invoke("train", table, "-o", table).stderr


def test_classify_loads_no_scikit_learn(tmp_path, model):
    arguments = ["classify", str(zeek_log(tmp_path / "a.log")), "--model", str(model), "-o", str(tmp_path / "o.csv")]
    script = (
        f"import sys, stream_detector.cli as cli; cli.main({arguments}, standalone_mode=False); print(*sys.modules)"
    )
    assert not {"sklearn", "river", "pandas"} & set(check_output([sys.executable, "-c", script], text=True).split())


@needs_public_data
def test_a_real_labelled_zeek_log(tmp_path):
    log = PUBLIC_DATA / "network/zeek-tsv/iot23_34-1_conn.log.labeled.gz"
    invoke("train", log, "-o", tmp_path / "m", "--summary", tmp_path / "s", "--generations", "0")
    # Whole hosts are held out, so a class with one or two small victims cannot be learnt from the rest.
    classes = json.loads((tmp_path / "s").read_text())["with_search"]["classes"]
    assert min(classes[name]["f_measure"] for name in ("DDoS", "C&C")) > 0.95


def test_publish_list_and_roll_back(cluster, model, tmp_path):
    def models(*arguments):
        return invoke("models", *arguments, *flags(cluster))

    assert "no earlier model" in models("rollback").stderr
    (tmp_path / "other").write_bytes(model_file(("port_scan",)))
    first, second = version_of(model_file()), version_of(model_file(("port_scan",)))
    models("publish", model)
    models("publish", tmp_path / "other")
    (tmp_path / "sizes.csv").write_text("size,label\n" + "1,benign\n9,odd\n" * 20)
    invoke("train", tmp_path / "sizes.csv", "-o", tmp_path / "foreign", "--generations", 0)
    assert "give --new-format" in models("publish", tmp_path / "foreign").stderr
    publish_model(cluster, Publication(b"damaged", START, ""))
    models("rollback")
    assert "no earlier model" in models("rollback").stderr
    assert "has no model 123" in models("rollback", "123").stderr
    models("rollback", second)
    assert [line.split()[0] for line in models("list").stdout.splitlines()] == [first, second, first, second]


@pytest.mark.long
def test_a_new_attack_is_missed_labelled_learnt_and_named_with_no_restart(cluster, tmp_path):
    new, hours = "password_guessing", iter(range(9))

    def flows(*attacks):
        hour = next(hours)
        return as_zeek(traffic(attacks, seed=hour, start=START + timedelta(hours=hour)))

    def teach(*attacks, models):
        flows(*attacks).write_ndjson(log := tmp_path / f"{models}.log")
        assert invoke("produce", "--labelled", log, *flags(cluster)).exit_code == 0
        wait_for(lambda: len(invoke("models", "list", *flags(cluster)).stdout.splitlines()) == models)
        return invoke("models", "list", *flags(cluster)).stdout.splitlines()[-1].split()[0]

    def watch(version):
        """The rules that a live feed sets off, once the scan at its end has been seen."""
        sent = flows(new, "port_scan").drop("label")
        put(cluster, "records", sent.to_dicts())
        ids = set(sent["uid"])

        def alerts():
            found = [alert for alert in read_json(cluster, "alerts") if alert["stream_detector"]["flow_id"] in ids]
            return (
                any(alert["rule"] == {"name": "port_scan", "ruleset": "gasvm", "version": version} for alert in found)
                and found
            )

        return {alert["rule"]["name"] for alert in wait_for(alerts) if alert["rule"]["ruleset"] == "gasvm"}

    with running("up", *flags(cluster), *QUICK) as up:
        assert new not in watch(teach("port_scan", "syn_flood", models=1))
        workers = up.children()
        version = teach(new, models=2)
        publish_model(cluster, Publication(model_file()[:-1], START, ""))
        assert {reject["cause"][:7] for reject in read_json(cluster, "rejected", at_least=2)} == {"damaged"}
        assert new in watch(version)
        assert up.children() == workers

    alerts = read_json(cluster, "alerts")
    for alert in alerts:
        ALERT_SCHEMA.validate(alert)
    assert {alert["rule"]["ruleset"] for alert in alerts} >= {"gasvm", "behaviours"}
    assert len(set(map(json.dumps, alerts))) == len(alerts)


def test_the_trainer_runs_once_for_cron(cluster, tmp_path):
    make_topics(cluster)
    invoke("produce", "--labelled", zeek_log(tmp_path / "a.log"), *flags(cluster))
    result = run_command("run", "trainer", "--once", "--generations", "0", *flags(cluster), timeout=120)
    assert (result.returncode, "Publishing model" in result.stderr) == (0, True)
    assert len(invoke("models", "list", *flags(cluster)).stdout.splitlines()) == 1
