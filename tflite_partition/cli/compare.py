"""`tflite-partition compare`: models against each delegate alone, side by side."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any

import click

from tflite_partition.analysis.compare import DelegateTable, compare
from tflite_partition.cli import options
from tflite_partition.cli.batch import run_batch
from tflite_partition.cli.console import EXIT_MODEL, print_error
from tflite_partition.cli.destination import choose_report_destination, delegate_files
from tflite_partition.delegates.chain import Options
from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.registry import BUILT_IN, resolve
from tflite_partition.format.load.sources import Failure, find_sources
from tflite_partition.graph.model import Model
from tflite_partition.render.compare import comparison_document

FORMATS = ("text", "json", "markdown")


@click.command(no_args_is_help=True)
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", callback=options.expand_wildcards)
@click.option(
    "-d",
    "--delegate",
    "delegates",
    multiple=True,
    metavar="DELEGATE",
    help="A delegate to try; may be repeated.  [default: every built-in one]",
)
@options.output_format(FORMATS)
@click.option("-o", "--output", metavar="FILE", help="Write the table here.")
@options.jobs
def command(paths: tuple[str, ...], delegates: tuple[str, ...], **flags: Any) -> int:
    """Show how much of each model each delegate takes when it is applied alone.

    PATH is a model, a folder, a bundle, one of its members, or - for standard input.
    """
    _delegates(delegates)  # a wrong name is a usage error, not each model's
    sources = find_sources(paths)
    inputs = [*(source.path for source in sources), *delegate_files(delegates)]
    destination = choose_report_destination(flags["output"], flags["format_name"], inputs, FORMATS)
    unread: list[Failure] = []
    results = run_batch(sources, partial(_compare, delegates), flags["jobs"], destination.report_path)
    view = destination.view(verbose=False, one_source=False)
    destination.write(comparison_document(_noting_errors(results, unread), destination.format, view))
    return EXIT_MODEL if unread else 0


@cache
def _delegates(specs: tuple[str, ...]) -> dict[str, Delegate]:
    if specs:
        return {spec: resolve(spec) for spec in specs}
    distinct: dict[tuple[str, str | None], tuple[str, Delegate]] = {}
    for spec in BUILT_IN:  # a bare name may stand for one of its versions
        delegate = resolve(spec)
        distinct.setdefault((delegate.name, delegate.version), (spec, delegate))
    return dict(distinct.values())


def _compare(specs: tuple[str, ...], model: Model) -> DelegateTable:
    return compare(model, _delegates(specs), Options())


def _noting_errors(
    results: Iterable[DelegateTable | Failure], unread: list[Failure]
) -> Iterator[DelegateTable | Failure]:
    for each in results:
        if isinstance(each, Failure):
            unread.append(each)
            print_error(f"{each.path}: {each.error}")
        yield each
