"""Turns settings structs into flags, STREAM_DETECTOR_* variables and keys of a TOML file."""

import difflib
import functools
import importlib
import os
import pkgutil
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
import msgspec
from msgspec.structs import FieldInfo, fields

import stream_detector.settings
from stream_detector.core.errors import UserError

_PREFIX = "STREAM_DETECTOR_"
_Command = Callable[..., None]


def with_settings(**structs: type[msgspec.Struct]) -> Callable[[_Command], _Command]:
    """Give a command `-c` and a flag for each field, and pass it each filled struct under the given name."""

    def decorate(command: _Command) -> _Command:
        @functools.wraps(command)
        def run(config: Path | None, **arguments: Any) -> None:
            stored = _read_config(config) if config else {}
            filled = {name: _fill(struct, arguments, stored) for name, struct in structs.items()}
            command(**arguments, **filled)

        for field in reversed([field for struct in structs.values() for field in fields(struct)]):
            if not _meta(field)["secret"]:
                _option(field)(run)
        path = click.Path(dir_okay=False, path_type=Path)
        return click.option("-c", "--config", type=path, envvar=f"{_PREFIX}CONFIG", help="TOML file of settings.")(run)

    return decorate


def settings_file() -> str | None:
    """Give the whole path of the running command's settings file. Links are kept, as a mount's target moves."""
    config: Path | None = click.get_current_context().params["config"]
    return str(config.absolute()) if config else None


def as_environment(*settings: msgspec.Struct) -> dict[str, str]:
    """Give the variables that give a child process the same settings."""
    return {
        _variable(name): "\n".join(value) if isinstance(value, tuple) else str(value)
        for struct in settings
        for name, value in msgspec.structs.asdict(struct).items()
        if value not in (None, ())
    }


def _variable(name: str) -> str:
    return _PREFIX + name.upper()


def _meta(field: FieldInfo) -> dict[str, Any]:
    meta = get_args(field.type)[1]
    return {"description": meta.description, **meta.extra}


def _flag(field: FieldInfo) -> str:
    return str(_meta(field)["flag"] or "--" + field.name.replace("_", "-"))


def _choices(field: FieldInfo) -> list[str]:
    kind = get_args(field.type)[0]
    return [choice for each in (kind, *get_args(kind)) if get_origin(each) is Literal for choice in get_args(each)]


def _option(field: FieldInfo) -> Callable[[_Command], _Command]:
    kind, meta = get_args(field.type)[0], _meta(field)
    if kind is bool:
        return click.option(_flag(field), field.name, is_flag=True, default=None, help=meta["description"])
    choices = "|".join(_choices(field))
    default = "" if field.default in (None, (), "") else f"  [default: {field.default}]"
    return click.option(
        _flag(field),
        field.name,
        metavar=meta["metavar"] or choices or {int: "N", float: "NUMBER"}.get(kind, "TEXT"),
        multiple=field.default == (),
        help=meta["description"] + default,
    )


def _fill(struct: type[msgspec.Struct], flags: dict[str, Any], stored: dict[str, Any]) -> msgspec.Struct:
    values = {}
    for field in fields(struct):
        sources = {
            _flag(field): flags.pop(field.name, None),
            _variable(field.name): os.environ.get(_variable(field.name)) or None,
            f"{field.name} in the settings file": stored.get(field.name),
        }
        for source, value in sources.items():
            if value not in (None, ()):
                values[field.name] = _convert(value, field, source)
                break
    return struct(**values)


def _convert(value: object, field: FieldInfo, source: str) -> object:
    if field.default == () and isinstance(value, str):
        value = value.splitlines()
    try:
        return msgspec.convert(value, field.type, strict=False)
    except msgspec.ValidationError as error:
        shown = "" if _meta(field)["secret"] else f" {value!r}"
        choices = _choices(field)
        cause = f"Expected {' or '.join(choices)}" if choices else str(error).replace("`", "").split(", got")[0]
        raise UserError(f"bad value{shown} for {source}. {cause}.") from None


def _read_config(path: Path) -> dict[str, Any]:
    try:
        stored = {key.replace("-", "_"): value for key, value in tomllib.loads(path.read_text("utf-8-sig")).items()}
    except ValueError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from error
    known = _setting_names()
    for key in stored:
        if key not in known:
            hint = "".join(f"; did you mean {name}?" for name in difflib.get_close_matches(key, known, n=1))
            raise UserError(f"{path}: no setting is named {key}{hint}")
    return stored


def _setting_names() -> set[str]:
    """List every command's settings, since one file serves them all."""
    package = stream_detector.settings
    modules = [importlib.import_module(f"{package.__name__}.{m.name}") for m in pkgutil.iter_modules(package.__path__)]
    return {name for module in modules for value in vars(module).values() for name in _field_names(value)}


def _field_names(value: object) -> tuple[str, ...]:
    return getattr(value, "__struct_fields__", ())
