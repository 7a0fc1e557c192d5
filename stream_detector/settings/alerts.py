"""What is remembered of entities, and which of their outliers become incidents."""

import ipaddress
from typing import Annotated

from msgspec import Struct

from stream_detector.core.errors import UserError
from stream_detector.settings import setting


class NetworkSettings(Struct, frozen=True):
    """Which hosts are the watched network's own."""

    home_network: Annotated[
        tuple[str, ...], setting("Inside addresses, if they are not to be worked out. Repeatable.", metavar="CIDR")
    ] = ()

    def __post_init__(self) -> None:
        for text in self.home_network:
            try:
                ipaddress.ip_network(text, strict=False)
            except ValueError:
                raise UserError(f"bad value {text!r} for --home-network. Expected a range, as 10.1.0.0/16.") from None


class MuteSettings(Struct, frozen=True):
    """What raises no alert when files are read. A pipeline takes its mutes from the `mute` command."""

    mute: Annotated[
        tuple[str, ...],
        setting("Alerts to leave out, as 'entity=10.0.0.5 port=873'. See `mute` for keys. Repeatable.", metavar="RULE"),
    ] = ()


class AlertSettings(NetworkSettings, frozen=True):
    """Every worker of a pipeline must agree on these, unless they are changeable."""

    max_entities: Annotated[
        int, setting("Entities that a shard remembers. The longest idle gives way to a new one.", ge=1, le=10**8)
    ] = 100_000
    memory_budget: Annotated[
        int, setting("Megabytes for all that a shard learns of its sensors.", metavar="MB", ge=1, le=10**6)
    ] = 1000
    rises_only: Annotated[
        tuple[str, ...],
        setting("Attribute whose drops open no incident. Repeatable.", metavar="ATTRIBUTE", changeable=True),
    ] = ()
    drops_only: Annotated[
        tuple[str, ...],
        setting("Attribute whose rises open no incident. Repeatable.", metavar="ATTRIBUTE", changeable=True),
    ] = ()
    usual_ranges: Annotated[
        bool, setting("Add each attribute's usual range to the results, as two columns.", changeable=True)
    ] = False
