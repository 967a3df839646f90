"""The entry point: picks the command, and turns errors into exit statuses."""

import gc
import io
import os
import signal
import sys
from importlib import import_module
from typing import Any

import click

from tflite_partition.cli import memory
from tflite_partition.cli.console import (
    EXIT_INTERRUPTED,
    EXIT_MODEL,
    EXIT_USAGE,
    internal_error,
    print_error,
    print_usage_error,
)
from tflite_partition.errors import ConfigError, ModelError

# Each is `command` in the module of its name.
SUBCOMMANDS = ("check", "compare", "delegates", "diff", "extract", "fix", "split", "verify")
_ENDING_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]
_PROGRAM = "tflite-partition"


class _Commands(click.Group):
    """Imports only the command that is run. Without a command's name, that is the report."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in SUBCOMMANDS else None

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        if args and args[0] in SUBCOMMANDS:
            return super().make_context(info_name, args, parent, **extra)
        return _load("report").make_context(info_name, args, parent, **extra)

    def invoke(self, ctx: click.Context) -> Any:
        return super().invoke(ctx) if ctx.command is self else ctx.command.invoke(ctx)


def _load(name: str) -> click.Command:
    command: click.Command = import_module(f"tflite_partition.cli.{name}").command
    return command


def main(arguments: list[str] | None = None) -> None:
    """Always exits."""
    arguments = sys.argv[1:] if arguments is None else arguments
    _set_up_process()
    try:
        status = _run(arguments)
    except click.ClickException as error:
        print_usage_error(error)
        status = EXIT_USAGE
    except (click.Abort, KeyboardInterrupt):
        status = EXIT_INTERRUPTED
    except (ConfigError, ModelError) as error:
        print_error(str(error))
        status = EXIT_USAGE if isinstance(error, ConfigError) else EXIT_MODEL
    except (OSError, UnicodeEncodeError) as error:  # the latter: a path that the locale cannot spell
        print_error(str(error))
        status = EXIT_MODEL
    except MemoryError:
        print_error("there is not enough memory")
        status = EXIT_MODEL
    except Exception as error:  # Python's own status for it is 1, which here is a verdict on the model
        print_error(internal_error(error))
        status = EXIT_MODEL
    gc.freeze()  # spares the collections that shutting down would run
    sys.exit(status or 0)


def _run(arguments: list[str]) -> Any:
    try:
        memory.watch()
        return _Commands().main(
            arguments, _PROGRAM, standalone_mode=False, help_option_names=["-h", "--help"]
        )
    finally:
        memory.stop_watching()


def _end(number: int, frame: object) -> None:
    for each in _ENDING_SIGNALS:  # a closing terminal may send two, and the second would stop the tidying
        signal.signal(each, lambda number, frame: None)
    sys.exit(128 + number)


def _set_up_process() -> None:
    if sys.stdout is None:
        sys.stdout = io.TextIOWrapper(io.FileIO(os.devnull, "w"), "utf-8")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # An exception, unlike the default action, lets a half-written file be removed.
    for number in _ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _end)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would take 40 MB for each core
