"""The rules, the dashboards and the manual, checked without a pipeline."""

import re
import subprocess

import pytest
import yaml

from grafana.__main__ import FILES, FOLDER
from stream_detector.core.metrics.catalogue import METRICS, PREFIX
from tests.metrics.watching import CONFIGURATION, DASHBOARDS, ROOT, needs_prometheus, panels

GROUPS = yaml.safe_load((CONFIGURATION / "rules.yml").read_text())["groups"]
RULES = {rule["alert"]: rule for group in GROUPS for rule in group["rules"]}
UNITS = {"none", "short", "s", "bytes", "percentunit"}


@needs_prometheus
@pytest.mark.parametrize(
    "command",
    [
        "promtool check config prometheus.yml",
        "promtool test rules rules-test.yml",
        "amtool check-config alertmanager.yml",
    ],
)
def test_the_tools_accept_the_configuration(command):
    result = subprocess.run(command.split(), cwd=CONFIGURATION, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", RULES)
def test_a_rule_uses_real_metrics_and_has_a_test_and_a_runbook_entry(name):
    used = re.findall(rf"{PREFIX}\w+", RULES[name]["expr"])
    assert {re.sub("_(sum|count)$", "", each) for each in used} <= set(METRICS)
    cases = yaml.safe_load((CONFIGURATION / "rules-test.yml").read_text())["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"] if check["alertname"] == name]
    assert {bool(check["exp_alerts"]) for check in checks} == {True, False}
    assert RULES[name]["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
    assert f"\n## {name}\n" in (ROOT / "docs" / "runbook.md").read_text()


def test_the_runbook_has_every_rule_with_its_severity_and_no_other():
    listed = re.findall(r"^## (\w+)\n\n(?:\*\*(\w+)\.\*\*)?", (ROOT / "docs" / "runbook.md").read_text(), re.MULTILINE)
    assert dict(listed) == {name: rule["labels"]["severity"].title() for name, rule in RULES.items()}


def test_the_manual_names_only_real_metrics():
    named = set(re.findall(rf"`({PREFIX}\w+)`", (ROOT / "docs" / "monitoring.md").read_text()))
    assert named
    assert named <= set(METRICS)


def test_the_dashboards_are_as_generated():
    assert {path.name: path.read_text() for path in FOLDER.iterdir()} == FILES, "run python -m grafana"


@pytest.mark.parametrize("name", DASHBOARDS)
def test_panels_are_described_scoped_and_side_by_side(name):
    cells = []
    for panel in panels(DASHBOARDS[name]):
        assert panel["description"]
        assert panel["fieldConfig"]["defaults"]["unit"] in UNITS
        for target in panel["targets"]:
            assert 'pipeline="$pipeline"' in target["expr"]
            assert target["datasource"]["uid"] == "${datasource}"
        x, y, width, height = map(panel["gridPos"].get, "xywh")
        assert x + width <= 24
        cells += [(x + across, y + down) for across in range(width) for down in range(height)]
    assert len(cells) == len(set(cells))


@pytest.mark.parametrize("name", DASHBOARDS)
def test_no_default_of_the_sdk_hides_anything_or_moves_the_map(name):
    assert [link.get("placement") for link in DASHBOARDS[name]["links"]] == [None, None]
    for options in (panel.get("options", {}) for panel in panels(DASHBOARDS[name])):
        assert options.get("perPage", 100) >= 100
        assert options.get("view", {}).get("id") != "fit"
