"""Deals out seeded faults to pipelines under load, and compares their results with an undisturbed run's.

Faults come four at a time, on a sensor pipeline and a flow pipeline. Each stage gets:

- SIGKILL at any time, at six steps of a commit, at two of a snapshot, and while restoring;
- SIGSTOP at four steps of a commit, and SIGCONT once another worker has taken over;
- workers that join and leave, also while another is restoring.

Producers are killed within files and run again, and so is the broker that leads a partition, with a transaction open.
A fifth of the faults are everyday accidents: stray, wide and misdated messages, a backfill, a file sent again under
another name, a mute, changed alert settings, and a second worker under the first one's name.

The committed input must be the files' records, once and in order. Every result, read through confluent-kafka, and the
trainer's sample must be those of one process that is given the same input and ticks. `make test` has a short run on one
broker, and shows that the verifier fails with fencing or replay switched off.
"""

import itertools
import random
import signal
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

import confluent_kafka

from stream_detector.settings.cluster import ClusterSettings
from tests.faults import accidents, operators
from tests.faults.rig import PATIENCE, SESSION_SECONDS, STAGES, Pipeline
from tests.faults.saboteur import COMMIT_STEPS, RESTORING, SNAPSHOT_STEPS
from tests.kafka_support import read_messages, wait_for

_BROKER_SHARE, _ACCIDENT_SHARE = 0.04, 0.2


class Fault(NamedTuple):
    feed: str
    victim: str  # A stage, the producer or a broker; or who has an accident.
    kind: str
    step: str | None = None
    delay: float = 0


class Outcome(NamedTuple):
    counts: dict[str, int]
    differences: list[str]


def kill(pipeline, fault):
    service = pipeline.services[fault.victim]
    if fault.step:
        service.arm(fault.step, signal.SIGKILL)
    if fault.step in (None, RESTORING):
        wait_for(lambda: service.send(signal.SIGKILL))
    service.wait_until_sprung()


def zombie(pipeline, fault):
    """Stalled past the group's time-out, it wakes once another worker has taken its tasks and committed."""
    service = pipeline.services[fault.victim]
    service.arm(fault.step, signal.SIGSTOP)
    service.wait_until_sprung()
    stalled, successor = time.monotonic(), pipeline.add_worker(fault.victim)
    successor.wait_for_commit()
    time.sleep(max(0, stalled + SESSION_SECONDS - time.monotonic()))
    service.send(signal.SIGCONT)
    time.sleep(1)
    successor.leave(signal.SIGTERM)


def come_and_go(pipeline, fault):
    """Two workers join, and leave: one cleanly, and one killed. With a step, the steady one is then restoring."""
    service = pipeline.services[fault.victim]
    if fault.step:
        service.arm(fault.step, signal.SIGSTOP)
        wait_for(lambda: service.send(signal.SIGKILL))
        service.wait_until_sprung()
    others = [pipeline.add_worker(fault.victim) for _ in range(2)]
    time.sleep(1)
    service.send(signal.SIGCONT)
    wait_for(lambda: any(other.trap.commits for other in others) or fault.victim == "trainer", PATIENCE)
    others[0].leave(signal.SIGKILL)
    others[1].leave(signal.SIGTERM)


def kill_leader(pipeline, fault, nodes):
    topic = pipeline.layout.name(fault.step)
    producer = confluent_kafka.Producer({"bootstrap.servers": pipeline.cluster.servers, "log_level": 0})
    node = nodes[producer.list_topics(topic, PATIENCE).topics[topic].partitions[0].leader]
    pipeline.services["producer"].arm("messages sent", signal.SIGKILL)  # So that a transaction is open.
    pipeline.services["producer"].wait_until_sprung()
    node.kill()
    if len(nodes) > 1:
        time.sleep(1)
        pipeline.services["reducer"].wait_for_commit()  # The other two must carry on alone.
    node.start()
    node.wait_until_ready()


KINDS = {kind.__name__: kind for kind in (kill, zombie, come_and_go)} | accidents.ACCIDENTS
_OF_WORKERS = [
    *(("kill", step) for step in (None, *COMMIT_STEPS, *SNAPSHOT_STEPS, RESTORING)),
    *(("zombie", step) for step in ("before sending", "messages sent", "offsets sent", "snapshot sent")),
    *(("come_and_go", step) for step in (None, RESTORING)),
]
_OF_PRODUCERS = [("kill", step) for step in (None, "amid messages", "messages sent", "amid commit", "committed")]


def plan(count, seed):
    """Victims take turns, and each meets every fault of its own before it meets one again."""
    rng = random.Random(seed)
    victims = [(feed, victim) for feed, stages in STAGES.items() for victim in (*stages, "producer")]
    menus = {"workers": rng.sample(_OF_WORKERS, len(_OF_WORKERS)), "producer": rng.sample(_OF_PRODUCERS, 5)}
    brokers = max(round(count * _BROKER_SHARE), 1)
    faults = [
        Fault("flows", "broker", "kill_leader", rng.choice(["records", "labels", "snapshots"])) for _ in range(brokers)
    ]
    mishaps = [Fault(feed, *accident) for accident in accidents.MENU for feed in STAGES]
    faults += itertools.islice(itertools.cycle(rng.sample(mishaps, len(mishaps))), round(count * _ACCIDENT_SHARE))
    for number, (feed, victim) in zip(range(count - len(faults)), itertools.cycle(victims)):
        menu, (turn, index) = menus.get(victim, menus["workers"]), divmod(number, len(victims))
        faults.append(Fault(feed, victim, *menu[(turn + 2 * (index - (index > 3))) % len(menu)]))
    return [fault._replace(delay=rng.random()) for fault in rng.sample(faults, count)]


def trial(nodes, folder, faults, seed=0, without=None, say=print, length=1):
    servers, feeds = ",".join(node.address for node in nodes), sorted({fault.feed for fault in faults})

    pipelines = {
        feed: Pipeline(
            ClusterSettings(servers, f"{feed}-{uuid.uuid4().hex[:6]}"),
            feed,
            folder,
            seed,
            without=without,
            length=length,
        )
        for feed in feeds
    }
    counts, differences = {}, []
    with ExitStack() as stack:
        for each in pipelines.values():
            stack.enter_context(each.running()).produce()
            if any(fault.kind in operators.ACCIDENTS for fault in faults):
                each.hook = stack.enter_context(operators.notifying(each))
        for each in pipelines.values():
            read_messages(each.cluster, "labels", 1, seconds=PATIENCE)
        _deal(faults, pipelines, nodes, say)
        for each in pipelines.values():
            each.stop_producing()
        for feed, each in pipelines.items():
            counted, lines = each.finish()
            counts |= {f"{feed}: {kind}": number for kind, number in counted.items()}
            differences += [f"{feed} {line}" for line in lines]
    crashes = [f"{each.log} has a traceback" for each in pipelines.values() if "Traceback" in each.log.read_text()]
    return Outcome(counts, differences + crashes)


def _needs(fault):
    """Whom a fault must have to itself. An operator's commands fail, as they should, while a broker is down."""
    others = [("flows", "producer"), *((feed, "operator") for feed in STAGES)] if fault.victim == "broker" else []
    return {fault[:2], *others}


def _deal(faults, pipelines, nodes, say):
    """Four at a time, but one to a victim."""
    waiting, busy, lock, numbers = list(faults), set(), threading.Lock(), itertools.count(1)

    def take():
        with lock:
            if fault := next((fault for fault in waiting if not _needs(fault) & busy), None):
                waiting.remove(fault)
                busy.update(_needs(fault))
            return fault

    def deal(_):
        while waiting:
            if not (fault := take()):
                time.sleep(0.1)
                continue
            began, pipeline = time.monotonic(), pipelines[fault.feed]
            try:
                if service := pipeline.services.get(fault.victim):
                    service.wait_for_commit()
                time.sleep(fault.delay)
                kill_leader(pipeline, fault, nodes) if fault.victim == "broker" else KINDS[fault.kind](pipeline, fault)
            except AssertionError as error:
                waiting.clear()
                raise AssertionError(f"the pipeline stalled at {fault}; see {pipeline.log}") from error
            busy.difference_update(_needs(fault))
            say(
                f"{next(numbers):3} {' '.join(fault[:3])}, {fault.step or 'any time'}: {time.monotonic() - began:.0f} s"
            )

    with ThreadPoolExecutor(4) as pool:
        try:
            list(pool.map(deal, range(4)))
        finally:
            waiting.clear()
