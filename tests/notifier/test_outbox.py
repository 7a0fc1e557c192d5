"""What is told and when, on a clock of the test's own."""

import json

from hypothesis import given
from hypothesis import strategies as st

from stream_detector.alerts.incident import Severity
from stream_detector.alerts.messages import read_alert
from stream_detector.core.codec import decode, encode
from stream_detector.notifier.destinations import Route
from stream_detector.notifier.outbox import Outbox, OutboxState
from stream_detector.notifier.wording import about_one, digest
from tests.notifier.servers import incident

START, DAY = 1_800_000_000, 86_400


def told(*events, route=None, pages=False, down_until=0):
    """Events are (second, message). Gives each notification's second and its alerts."""
    outbox, sent = Outbox(OutboxState(START), route or Route(), DAY, pages=pages), []
    for second in range(min(second for second, _ in events), max(down_until, events[-1][0]) + 130):
        for message in (message for at, message in events if at == second):
            outbox.add(read_alert(json.dumps(message).encode()), START + second, START + second)
        while second >= down_until and (alerts := outbox.due(START + second)):
            outbox.mark_sent(alerts, START + second)
            sent.append((second, [(int(alert.id, 16), alert.outcome or alert.severity) for alert in alerts]))
    return sent


def event(second, number, late=0, **fields):
    return second, incident(number, at=START + second - late, **fields)


def test_what_is_critical_is_told_once_and_so_is_its_end():
    events = [event(0, 1, severity="warning"), event(5, 2, severity="warning"), event(20, 1), event(40, 1)]
    ends = [event(60, 1, outcome="recovered"), event(60, 2, severity="warning", outcome="recovered")]
    assert told(*events, *ends) == [(22, [(1, "critical")]), (62, [(1, "recovered")])]


def test_a_route_chooses_by_severity_and_entity_and_a_rise_is_news():
    events = [event(0, 1, severity="warning"), event(0, 2, entity="Oven"), event(30, 1)]
    assert told(*events, route=Route(Severity.WARNING, ("free*",))) == [(2, [(1, "warning")]), (32, [(1, "critical")])]


def test_a_storm_is_one_digest_and_a_later_alert_does_not_wait():
    (_, storm), later = told(*(event(number // 100, number) for number in range(600)), event(20, 999))
    assert (len(storm), later) == (600, (22, [(999, "critical")]))


def test_an_endless_storm_sends_a_digest_a_minute():
    sent = told(*(event(second, second) for second in range(300)))
    assert [second for second, _ in sent] == [10, 70, 130, 190, 250, 310]


def test_nothing_stale_is_told():
    before_the_first_start, backfill = event(-5, 1), event(0, 2, late=2 * DAY)
    over_already = event(0, 3, late=9000), event(0, 3, late=7200, outcome="recovered")
    late_but_open = event(0, 4, late=9000)
    ends = event(9, 1, outcome="recovered"), event(9, 2, outcome="recovered")
    assert told(before_the_first_start, backfill, *over_already, late_but_open, *ends) == [(2, [(4, "critical")])]


def test_what_came_and_went_while_the_destination_was_down_is_still_told():
    assert told(event(0, 1), event(50, 1, outcome="recovered"), down_until=200) == [(200, [(1, "recovered")])]


def test_an_on_call_service_gets_each_end_alone():
    starts = [event(70 * number, number) for number in range(8)]
    sent = told(*starts, *(event(600, number, outcome="recovered") for number in range(8)), pages=True)
    assert sent[8:] == [(602, [(number, "recovered")]) for number in range(8)]


@given(st.lists(st.tuples(st.integers(0, 200), st.integers(1, 100)), min_size=1, max_size=40), st.integers(0, 300))
def test_no_alert_and_no_end_is_lost_or_repeated(lives, down_until):
    starts = [event(start, number) for number, (start, _) in enumerate(lives)]
    ends = [event(start + length, number, outcome="recovered") for number, (start, length) in enumerate(lives)]
    sent = told(*sorted(starts + ends, key=lambda each: each[0]), down_until=down_until)
    alerts = [alert for _, alerts in sent for alert in alerts]
    assert len(alerts) == len(set(alerts))
    assert {number for number, state in alerts if state == "recovered"} == set(range(len(lives)))
    assert all(sum(start <= second < start + 60 for second, _ in sent) <= 6 for start, _ in sent)


def reading(second, value, low=-19, **fields):
    fault = {"attribute": "temp", "value": value, "usual_low": low, "usual_high": -17, "latest": -18.1}
    return event(second, 1, attributes=[fault], **fields)


def summary(timed):
    return read_alert(json.dumps(timed[1]).encode())


def test_a_fault_that_doubles_is_told_again_but_not_within_five_minutes():
    values = {0: -12, 20: -8, 40: -5, 60: 7, 700: 20, 800: 40}
    assert [second for second, _ in told(*(reading(*each) for each in values.items()))] == [2, 304, 802]
    assert [second for second, _ in told(reading(0, -16.9, None), reading(400, -16, None), reading(500, -9, None))] == [
        2,
        502,
    ]
    ended = told(reading(0, -12), reading(40, 7), reading(200, 7, outcome="recovered"))
    assert ended == [(2, [(1, "critical")]), (202, [(1, "recovered")])]


def test_a_worsening_that_waits_outlives_a_restart():
    outbox = Outbox(OutboxState(START), Route(), DAY)
    outbox.add(summary(reading(0, -12)), START, START)
    outbox.mark_sent(outbox.due(START + 2), START + 2)
    outbox.add(summary(reading(40, 7)), START + 40, START + 40)
    outbox = Outbox(decode(encode(outbox.state), OutboxState), Route(), DAY)
    (alert,) = outbox.due(START + 400) or outbox.due(START + 402)
    assert about_one(alert, None).title.startswith("[critical, worse] Freezer")


def test_a_digest_says_what_is_open_and_how_the_rest_ended():
    outbox = Outbox(OutboxState(START), Route(), DAY)
    end = reading(0, -8.5, outcome="fixed", reason="temp -8.5: still 9.4 above its last sound reading")
    for each in reading(0, -8.5), end, *(event(0, number) for number in range(2, 8)):
        outbox.add(summary(each), START, START)
    first, *_, heading, last = digest(outbox.due(START + 2), None).body.splitlines()
    assert (first, heading) == ("Open now:", "Ended:")
    assert last.startswith("[ended, but another is open] Freezer")
    assert "Fixed. At the end: temp -18.1. At its worst: temp -8.5: 9.4 above" in last
