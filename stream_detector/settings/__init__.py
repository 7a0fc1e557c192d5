"""Settings, as typed structs. These modules import nothing heavy, so that `--help` is quick."""

from typing import Any, get_args

from msgspec import Meta, Struct
from msgspec.structs import fields


def setting(
    description: str,
    *,
    flag: str = "",
    metavar: str = "",
    secret: bool = False,
    changeable: bool = False,
    **limits: Any,
) -> Meta:
    """Describe a field. Its flag is its name unless given; a secret has none, since arguments are public.

    A changeable one shapes nothing that is learned, so a pipeline's workers need not agree on it.
    """
    extra = {"flag": flag, "metavar": metavar, "secret": secret, "changeable": changeable}
    return Meta(description=description, extra=extra, **limits)


def fixed_values(settings: Struct) -> dict[str, Any]:
    """Give the settings that cannot change without a new warm-up."""
    fixed = (field.name for field in fields(settings) if not get_args(field.type)[1].extra["changeable"])
    return {name: getattr(settings, name) for name in fixed}
