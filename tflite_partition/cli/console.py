"""Exit statuses, and messages on standard error. A command's function returns its status."""

import click

from tflite_partition.cli import progress
from tflite_partition.formatting import printable

EXIT_BREACH = 1  # also: `--verify` found different outputs
EXIT_USAGE = 2
EXIT_MODEL = 3
EXIT_INTERRUPTED = 130


def print_error(message: str) -> None:
    print_note(f"error: {message}")


def print_warning(message: str) -> None:
    print_note(f"warning: {message}")


def print_note(message: str) -> None:
    with progress.paused():
        click.echo(printable(message), err=True)
