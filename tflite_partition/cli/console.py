"""Exit statuses, and messages on standard error. A command's function returns its status."""

import io
import os
import sys
from typing import TextIO

import click

from tflite_partition.cli import progress
from tflite_partition.formatting import inert, printable

EXIT_BREACH = 1  # also: `--verify` found different outputs
EXIT_USAGE = 2
EXIT_MODEL = 3
EXIT_INTERRUPTED = 130


def print_error(message: str) -> None:
    print_note(f"error: {message}")


def print_warning(message: str) -> None:
    print_note(f"warning: {message}")


def print_note(message: str) -> None:
    """A message that cannot be delivered changes neither what is done nor the exit status."""
    try:
        with progress.paused():
            click.echo(inert(printable(message)), err=True)
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """For a stream that can no longer be written to, which exiting would try to flush again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def internal_error(error: Exception) -> str:
    return f"internal error ({type(error).__name__}: {error}); please report it"


def print_usage_error(error: click.ClickException) -> None:
    """click repeats some arguments as they were typed."""
    shown = io.StringIO()
    error.show(shown)
    for line in shown.getvalue().removesuffix("\n").split("\n"):
        print_note(line)
