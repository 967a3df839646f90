"""`tflite-partition PATH...`: report the plan, and on request write it into a model."""

import os
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import click

from tflite_partition.analysis.report import Report
from tflite_partition.cli import options
from tflite_partition.cli.batch import run_batch
from tflite_partition.cli.console import EXIT_MODEL, print_error
from tflite_partition.cli.destination import Destination, choose_destination
from tflite_partition.cli.group import SUBCOMMANDS
from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.registry import resolve_chain
from tflite_partition.delegates.what_if import WhatIf
from tflite_partition.errors import ConfigError, ModelError, did_you_mean
from tflite_partition.format.load.sources import Failure, find_sources, load_whole
from tflite_partition.graph.model import Model
from tflite_partition.render.formats import FORMATS, View, load_format
from tflite_partition.version import VERSION

_OTHER_COMMANDS = """\b
Other commands (each has --help):
  check      Fail CI when models break a policy or get worse
  split      Write one standalone model for each subset
  extract    Cut a model between tensors, or keep one signature
  delegates  List the delegates, or one delegate's rules

\b
Exit status: 0 done; 1 --verify found different outputs; 2 wrong usage;
3 a model could not be read, written or verified."""


class _Job(NamedTuple):
    """What to do with each model, in a form that can be sent to another process."""

    delegates: tuple[str, ...]
    options: Options
    format: str
    view: View


@click.command(no_args_is_help=True, epilog=_OTHER_COMMANDS)
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@options.delegate
@options.output_format(FORMATS)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="Write the report here. A .tflite file gets the model, with a macro op for each partition.",
)
@click.option("-v", "--verbose", is_flag=True, help="Show every subset, node, reason and finding.")
@options.max_partitions
@options.min_nodes
@options.preserve_order
@click.option(
    "--assume-supported",
    "supported",
    multiple=True,
    metavar="[DELEGATE:]LIST",
    help="What if the delegate took these ops or nodes, or waived these rules?",
)
@click.option(
    "--keep-off",
    "kept_off",
    multiple=True,
    metavar="[DELEGATE:]LIST",
    help="What if these ops or nodes (0-5,9) were kept off the delegate?",
)
@click.option("--assume-static", "static", is_flag=True, help="What if no tensor were dynamic?")
@click.option("--reorder", is_flag=True, help="With -o NEW.tflite: only reorder the nodes, to delegate more.")
@click.option(
    "--composite-name",
    metavar="NAME",
    help="With -o NEW.tflite: the macro ops' name.  [default: tflite_partition.DELEGATE]",
)
@options.verify
@options.jobs
@click.version_option(VERSION, message="%(prog)s %(version)s")
def command(paths: tuple[str, ...], delegates: tuple[str, ...], **flags: Any) -> int:
    """Show how delegates will partition TensorFlow Lite (LiteRT) models, and what to do about it.

    PATH is a model, a folder, a bundle (.task, .zip, .apk, .aar, .litertlm), one of its members
    (bundle.task::member.tflite), or - for standard input.
    """
    _refuse_stray_command(paths[0])
    what_if = WhatIf(_chain(delegates), flags["supported"], flags["kept_off"], flags["static"])
    settings = Options(flags["max_partitions"], flags["min_nodes"], flags["preserve_order"], what_if)
    sources = find_sources(paths)
    destination = choose_destination(flags["output"], flags["format_name"], sources)
    one_source = len(sources) == 1 and sources[0].path in paths
    job = _Job(delegates, settings, destination.format, destination.view(flags["verbose"], one_source))
    writing = {name: flags[name] for name in ("reorder", "composite_name", "verify")}
    if destination.model_path:
        if not one_source:
            raise ConfigError(f"-o {destination.model_path} writes one model, so name one file")
        return _rewrite(paths[0], job, destination, writing)
    if used := [name for name, value in writing.items() if value]:
        raise ConfigError(f"--{used[0].replace('_', '-')} needs -o NEW.tflite")
    failures: list[Failure] = []
    sections = _noting_failures(run_batch(sources, partial(_section, job), flags["jobs"]), failures)
    destination.write(load_format(job.format).document(sections, job.view))
    return EXIT_MODEL if failures else 0


def _refuse_stray_command(word: str) -> None:
    if word.isalpha() and not os.path.exists(word):
        if word in SUBCOMMANDS:
            raise ConfigError(f"the command {word!r} must come before any option")
        if hint := did_you_mean(word, SUBCOMMANDS):
            raise ConfigError(f"there is no file or command {word!r}{hint}")


@cache
def _chain(delegates: tuple[str, ...]) -> list[Delegate]:
    return resolve_chain(delegates)


def _report(job: _Job, model: Model) -> Report:
    return Report(apply_chain(model, _chain(job.delegates), job.options), job.options)


def _section(job: _Job, model: Model) -> Any:
    return load_format(job.format).section(_report(job, model), job.view)


def _noting_failures(sections: Iterable[Any], failures: list[Failure]) -> Iterator[Any]:
    for each in sections:
        if isinstance(each, Failure):
            failures.append(each)
            print_error(f"{each.path}: {each.error}")
        yield each


def _rewrite(path: str, job: _Job, destination: Destination, writing: dict[str, Any]) -> int:
    from tflite_partition.cli.write import write_model

    output = load_format(job.format)
    try:
        report = _report(job, load_whole(path))
        section = output.section(report, job.view)
    except ModelError as error:
        destination.write(output.document(_noting_failures([Failure(path, str(error))], []), job.view))
        return EXIT_MODEL
    destination.write(output.document([section], job.view))
    return write_model(report.plan, job.options, destination.model_path, **writing)
