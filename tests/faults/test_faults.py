"""A short fault run, and proof that its verifier can fail. `python -m tests.faults` is the long one."""

import pytest

from tests.faults import operators
from tests.faults.harness import Fault, plan, trial


def test_no_result_is_lost_repeated_or_changed(start_kafka, tmp_path):
    with start_kafka() as nodes:
        counts, differences = trial(nodes, tmp_path, plan(17, seed=0))
        nodes[0].kill()
    assert differences == []
    compared = {kind.partition(": ")[2] for kind, count in counts.items() if count}
    assert compared >= {"labels", "incidents", "gasvm alerts", "behaviours alerts", "flows that the trainer keeps"}
    assert counts["flows: labels"] > 0 < counts["sensors: labels"]


@pytest.mark.parametrize(
    ("without", "fault"),
    [
        ("fencing", Fault("sensors", "reducer", "zombie", "before sending")),
        ("replay", Fault("sensors", "ingest", "kill", "committed")),
    ],
)
@pytest.mark.long
def test_the_verifier_fails_without(broker, tmp_path, without, fault):
    # Twice, since one fault can come at a moment when there is nothing to lose.
    _, differences = trial([broker], tmp_path, [fault] * 2, without=without)
    assert any("labels" in line for line in differences)


@pytest.mark.long
@pytest.mark.parametrize("feed", ["sensors", "flows"])
def test_no_notification_is_lost_and_no_command_is_torn(broker, tmp_path, feed):
    faults = [Fault(feed, *each, delay=(number + 1) / 11) for number, each in enumerate(operators.MENU)]
    counts, differences = trial([broker], tmp_path, faults)
    assert (differences, counts[f"{feed}: labels"] > 0) == ([], True)
