"""The notifier and the operators' commands, under faults."""

import math
import signal
from contextlib import contextmanager

from stream_detector.alerts.messages import read_alert
from stream_detector.bus.actions import read_actions
from stream_detector.core.stage import Topic
from stream_detector.notifier import outbox, wording
from stream_detector.settings.rules import Rule
from tests.faults import reference, verifier
from tests.kafka_support import flags, read_values, wait_for
from tests.notifier.servers import webhook

_PATIENCE = 240
_STEPS = "before sending", "amid messages", "messages sent", "amid commit", "committed"
_RULES = (
    ["--attribute=air_temperature", "--entity=Heron*", "--max=26"],
    ["--attribute=pressure", "--sensitivity=more", "--missing=1014"],
    ["--attribute=dew_point", "--direction=up", "--least-change=3"],
)


def hurry_the_notifier():
    """In a child: digests come often and name every alert, and the simulators' old times count as new."""
    outbox._MINUTE, outbox._LONGEST_WAIT, outbox._LATE_SECONDS, wording._MOST_LISTED = 2, 2, math.inf, 10**6


@contextmanager
def notifying(pipeline):
    with webhook() as hook:
        (file := pipeline.folder / f"{pipeline.cluster.pipeline}.urls").write_text(f"severity=warning {hook.url}")
        options = f"--notify-file={file}", "--stale-hours=1e9", "--no-metrics"
        pipeline.services["notifier"] = pipeline.start([["notify", *flags(pipeline.cluster), *options]])
        yield hook


def kill_notifier(pipeline, fault):
    """Its destination fails for a while too."""
    pipeline.hook.status = 503
    wait_for(lambda: pipeline.services["notifier"].send(signal.SIGKILL))
    pipeline.services["notifier"].wait_for_commit()
    pipeline.hook.status = 200


def command(pipeline, fault):
    """A command is killed within its transaction, and then given again."""
    choice = int(fault.delay * 60)
    if fault.step == "resolve":
        alert = read_alert(read_values(pipeline.cluster, "alerts", 1, seconds=_PATIENCE)[-1])
        arguments = ["resolve", alert.id, "--as", ("fixed", "normal", "false-alarm")[choice % 3]]
    else:
        arguments = {
            "rule": ["rule", *_RULES[choice % 3]],
            "retire": ["retire", "Egret Bay"],
            "mute": ["mute", "--attribute=pressure" if pipeline.feed == "sensors" else "--port=22", "--for=3s"],
        }[fault.step]
    _give(pipeline, arguments, _STEPS[choice % len(_STEPS)])
    if choice % 2:
        _give(pipeline, ["undo", list(read_actions(pipeline.cluster))[-1]], "messages sent")


def _give(pipeline, arguments, step):
    def armed_first():
        wait_for(lambda: services)
        services[0].arm(step, signal.SIGKILL)
        yield [*arguments, *flags(pipeline.cluster)]

    services = []
    services.append(pipeline.start(armed_first()))
    wait_for(lambda: not services[0].running, _PATIENCE)


def untold(pipeline):
    """Wait until each alert of a warning or more, and its end, has reached the webhook. Say what never does."""
    wanted = set()
    for alert in map(read_alert, read_values(pipeline.cluster, "alerts")):
        if alert.level:
            wanted -= {(alert.id, True)}  # It may have been opened again before its end was told.
            wanted |= {(alert.id, bool(alert.outcome))}

    def missing():
        texts = [(each["title"], each["message"]) for each in pipeline.hook.got]
        lines = [line for title, body in texts for line in ([title + body] if title[0] == "[" else body.splitlines())]
        return [
            key for key, ended in wanted if not any(key in line and (not ended or "[ended" in line) for line in lines)
        ]

    try:
        wait_for(lambda: not missing(), 60)
    except AssertionError:
        return [f"notifier: {len(missing())} of {len(wanted)} were never told"]
    return []


def torn_commands(pipeline):
    """Say if a command reached some shards and not others, or the shards and not the list."""
    layout, spec = pipeline.layout, verifier.SPECS["ingest"]
    listed = {each.key for a in read_actions(layout.cluster).values() for each in _rules(a.undoing.instructions)}
    lines = []
    for shard in range(layout.shards):
        latest = {rule.key: rule for rule in _rules(reference._input(layout, Topic.RECORDS, shard, spec))}
        if (held := {key for key, rule in latest.items() if rule != rule.emptied()}) != listed:
            lines.append(f"rules: shard {shard} has {sorted(held)}, and the list {sorted(listed)}")
    return lines


def _rules(frames):
    return [frame for frame in frames if isinstance(frame, Rule)]


ACCIDENTS = {kind.__name__: kind for kind in (command, kill_notifier)}
MENU = [
    *(("operator", "command", step) for step in ("resolve", "rule", "retire", "mute")),
    ("notifier's host", "kill_notifier", None),
]
