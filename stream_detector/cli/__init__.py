"""The `stream-detector` command. Each public module here is one subcommand, named `command`.

Subcommands import their work inside the function, so that `--help` loads none of it.
"""

import importlib
import os
import pkgutil
import signal
from typing import Any

import click

from stream_detector.cli._terminal import printable
from stream_detector.core.errors import UserError

_MATRIX_COMMANDS = ("train", "classify")
# `up` may stop these at any moment. They catch SIGTERM only while at work, or click would say "Aborted!" in its log.
_SUPERVISED_COMMANDS = ("run", "console", "notify")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise click.ClickException(printable(str(error))) from error
        except click.UsageError as error:
            error.ctx = None  # One line, without the usage text.
            raise
        except ModuleNotFoundError as error:  # The container image leaves out the local broker.
            raise click.ClickException(f"this needs {error.name}, which is not installed") from error
        except BrokenPipeError:
            raise  # A reader such as `head` has had enough, and click exits quietly.
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(printable(cause)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="stream-detector")
@click.pass_context
def main(context: click.Context) -> None:
    """Find anomalies in sensor and network feeds, from files or on Kafka.

    Start with `stream-detector demo`. Settings come from flags, STREAM_DETECTOR_* variables and a TOML file (-c),
    in that order. None is needed.
    """
    if context.invoked_subcommand not in _SUPERVISED_COMMANDS:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Stop as on Ctrl-C, through every `finally`.
    if context.invoked_subcommand not in _MATRIX_COMMANDS:
        # Their matrices are small, and idle BLAS threads spin on cores that other stages need.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
