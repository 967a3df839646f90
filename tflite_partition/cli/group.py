"""The entry point: picks the command, and turns errors into exit statuses."""

import gc
import io
import os
import signal
import sys
from importlib import import_module

import click

from tflite_partition.cli.console import EXIT_INTERRUPTED, EXIT_MODEL, EXIT_USAGE, print_error
from tflite_partition.errors import ConfigError, ModelError

SUBCOMMANDS = ("check", "delegates", "extract", "split")  # each is `command` in the module of its name
_PROGRAM = "tflite-partition"


def main(arguments: list[str] | None = None) -> None:
    """Always exits. The report needs no subcommand, and only the chosen command's module is imported."""
    arguments = sys.argv[1:] if arguments is None else arguments
    name, program = "report", _PROGRAM
    if arguments and arguments[0] in SUBCOMMANDS:
        name, program, arguments = arguments[0], f"{_PROGRAM} {arguments[0]}", arguments[1:]
    _set_up_process()
    command: click.Command = import_module(f"tflite_partition.cli.{name}").command
    try:
        status = command.main(arguments, program, standalone_mode=False, help_option_names=["-h", "--help"])
    except click.ClickException as error:
        error.show()
        status = EXIT_USAGE
    except (click.Abort, KeyboardInterrupt):
        status = EXIT_INTERRUPTED
    except (ConfigError, ModelError) as error:
        print_error(str(error))
        status = EXIT_USAGE if isinstance(error, ConfigError) else EXIT_MODEL
    except OSError as error:
        print_error(str(error))
        status = EXIT_MODEL
    gc.freeze()  # spares the collections that shutting down would run
    sys.exit(status or 0)


def _set_up_process() -> None:
    if sys.stdout is None:
        sys.stdout = io.TextIOWrapper(io.FileIO(os.devnull, "w"), "utf-8")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # An exception, unlike the default action, lets a half-written file be removed.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    gc.set_threshold(200_000, 50, 100)  # a graph is millions of small objects without cycles
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # flatbuffers imports numpy: 40 MB for each core
