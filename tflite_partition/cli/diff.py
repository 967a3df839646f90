"""`tflite-partition diff`: what changed between two exports of a model."""

from collections.abc import Sequence
from typing import Any

import click

from tflite_partition.analysis.diff.placement import difference
from tflite_partition.analysis.report import Report
from tflite_partition.cli import options
from tflite_partition.cli.destination import choose_report_destination, delegate_files, protect_weights
from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.registry import resolve_chain
from tflite_partition.errors import ConfigError, ModelError
from tflite_partition.format.load.sources import STDIN, load_whole
from tflite_partition.render.diff import difference_document

FORMATS = ("text", "json", "markdown")


@click.command(no_args_is_help=True)
@click.argument("old")
@click.argument("new")
@options.delegate
@options.output_format(FORMATS)
@click.option("-o", "--output", metavar="FILE", help="Write the result here.")
@click.option("-v", "--verbose", is_flag=True, help="List every change.")
@options.max_partitions
@options.min_nodes
@options.preserve_order
def command(old: str, new: str, delegates: tuple[str, ...], **flags: Any) -> int:
    """Show what changed from OLD to NEW in ops, layers, placement and work, and what caused a loss.

    Each is a model, a bundle's member (bundle.task::member.tflite), or - for standard input.
    """
    if old == new == STDIN:
        raise ConfigError("standard input can be only one of the two models")
    chain = resolve_chain(delegates)
    settings = Options(flags["max_partitions"], flags["min_nodes"], flags["preserve_order"])
    inputs = [old, new, *delegate_files(delegates)]
    destination = choose_report_destination(flags["output"], flags["format_name"], inputs, FORMATS)
    found = difference(*(_report(path, chain, settings, destination.report_path) for path in (old, new)))
    view = destination.view(flags["verbose"], one_source=True)
    destination.write([difference_document(found, destination.format, view)])
    return 0


def _report(path: str, chain: Sequence[Delegate], settings: Options, output: str) -> Report:
    try:
        model = load_whole(path)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
    protect_weights(output, model)
    return Report(apply_chain(model, chain, settings), settings)
