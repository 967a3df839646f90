"""Exit statuses, and messages on standard error. A command's function returns its status."""

import click

from tflite_partition.formatting import printable

EXIT_BREACH = 1  # also: `--verify` found different outputs
EXIT_USAGE = 2
EXIT_MODEL = 3
EXIT_INTERRUPTED = 130


def print_error(message: str) -> None:
    click.echo(f"error: {printable(message)}", err=True)


def print_warning(message: str) -> None:
    click.echo(f"warning: {printable(message)}", err=True)


def print_note(message: str) -> None:
    click.echo(printable(message), err=True)
