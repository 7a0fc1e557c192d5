"""`stream-detector rule`."""

from typing import Any

import click
import msgspec

from stream_detector.cli._acting import operator
from stream_detector.cli._options import settings_file, with_settings
from stream_detector.cli._terminal import say
from stream_detector.core.errors import UserError
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.console import HistorySettings
from stream_detector.settings.rules import Rule, RuleSettings


@click.command("rule")
@click.option("--attribute", metavar="NAME", help="The attribute that it is for.")
@click.option("--entity", metavar="PATTERN", help="A name, or a pattern such as 'freezer-*'.  [default: every entity]")
@click.option("--min", type=float, help="A lower value is critical, from the first reading and for ever.")
@click.option("--max", type=float, help="So is a higher value.")
@click.option("--missing", type=float, multiple=True, metavar="CODE", help="A number that means no value. Repeatable.")
@click.option("--direction", type=click.Choice(["up", "down"]), help="The only way in which a change matters.")
@click.option("--least-change", type=float, help="A value that is nearer to what was expected opens no incident.")
@click.option(
    "--sensitivity", type=click.Choice(["more", "less"]), help="Half or twice the evidence opens an incident."
)
@with_settings(stored=RuleSettings, history=HistorySettings, cluster=ClusterSettings)
def command(stored: RuleSettings, history: HistorySettings, cluster: ClusterSettings, **options: Any) -> None:
    """Tell a running pipeline what you know of an attribute.

    The rule replaces any for the same attribute and entity. With no options, the [[rules]] of the settings file are
    put in force, as `up` does when it starts. `actions` lists the rules, and `undo` removes one.
    """
    given = {name: value for name, value in options.items() if value not in (None, ())}
    if not given and (file := settings_file()):
        unchanged = "The file's rules were already in force" if stored.rules else "The file has no [[rules]]"
        for words in operator(cluster, history).apply_file(file, stored.rules) or [unchanged]:
            say(words)
        return
    if "attribute" not in given:
        raise UserError("say which --attribute the rule is for, or give -c a file with [[rules]]")
    try:
        rule = msgspec.convert(given, Rule)
    except msgspec.ValidationError as error:
        raise UserError(f"bad rule: {str(error).replace('`', '').replace('$.', '')}") from None
    say(operator(cluster, history).set_rule(rule))
