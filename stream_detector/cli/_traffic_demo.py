"""The traffic half of `demo`: an attack is unknown, gets labelled, and is then named."""

from collections.abc import Iterable
from datetime import timedelta

import click

from consumers.classifier import FlowClassifier
from consumers.trainer import Trainer
from producers.simulated_traffic import ATTACKS, QUIET_EPISODES, START, traffic_episode
from stream_detector.core.records import Pause
from stream_detector.core.stage import Alert, Output, Task
from stream_detector.feeds.flows.history import FlowHistory
from stream_detector.gasvm.model import ATTACK, Publication, version_of
from stream_detector.settings.training import RefreshSettings, TrainingSettings

_NEW = "password_guessing"
_SHORT_SEARCH = TrainingSettings(population=6, generations=2)
_FEWEST_SHOWN = 30  # Suspicious flows from one source.


def show_traffic() -> None:
    known = tuple(attack for attack in ATTACKS if attack != _NEW)
    trainer, classifier = Trainer(Task(), _SHORT_SEARCH, RefreshSettings()), FlowClassifier(Task())
    for day, (taught, played) in enumerate([(known, ATTACKS), ((_NEW,), (_NEW,))]):
        click.secho(f"\nLearning from simulated flows labelled {', '.join(taught)} or benign\n", bold=True)
        start = START + timedelta(days=day)
        for number in _episodes(taught):
            trainer.process(traffic_episode(number, seed=day, attacks=taught, start=start))
        for _, publication in trainer.tick(start):
            if isinstance(publication, Publication):
                click.echo(f"Model {version_of(publication.model)}: {publication.note}")
                classifier.process(publication)

        start, windows, outputs = start + timedelta(hours=1), FlowHistory(), list[Output]()
        for number in _episodes(played):
            flows = traffic_episode(number, seed=10 + day, attacks=played, start=start)
            outputs += classifier.process(windows.enrich(flows))
        _show([*outputs, *classifier.process(Pause())], played)


def _episodes(attacks: tuple[str, ...]) -> range:
    return range(QUIET_EPISODES, QUIET_EPISODES + len(attacks))


def _show(outputs: Iterable[Output], played: tuple[str, ...]) -> None:
    latest, unshown = {alert.id: alert.message() for _, alert in outputs if isinstance(alert, Alert)}, 0
    for alert in latest.values():
        verdict, count = alert["stream_detector"]["verdict"], alert["stream_detector"]["count"]
        if verdict == ATTACK or count >= _FEWEST_SHOWN:
            marked = click.style(f"{verdict:10}", "red" if verdict == ATTACK else "yellow")
            click.echo(f"{alert['@timestamp'][11:19]}  {marked}  {alert['message']}: {alert['event']['reason']}")
        else:
            unshown += count
    click.echo(f"{unshown:,} scattered flows were suspicious too.")
    named = {alert["rule"]["name"] for alert in latest.values()}
    if missed := [attack for attack in played if attack not in named]:
        click.echo(f"Not named: {', '.join(missed)}.")
