"""Exit statuses, and messages on standard error. A command's function returns its status."""

import io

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
    with progress.paused():
        click.echo(inert(printable(message)), err=True)


def print_usage_error(error: click.ClickException) -> None:
    """click repeats some arguments as they were typed."""
    shown = io.StringIO()
    error.show(shown)
    for line in shown.getvalue().removesuffix("\n").split("\n"):
        print_note(line)
