"""`tflite-partition PATH...`: report the plan, and on request write it into a model."""

import os
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import click

from tflite_partition.analysis.invocation import Invocation
from tflite_partition.analysis.report import Report
from tflite_partition.cli import options
from tflite_partition.cli.batch import run_batch
from tflite_partition.cli.configured import Aim, Aims, choose_aims
from tflite_partition.cli.console import EXIT_MODEL, print_error, print_note, print_warning
from tflite_partition.cli.destination import Destination, choose_destination, delegate_files, protect_inputs
from tflite_partition.cli.group import SUBCOMMANDS
from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.registry import resolve_chain
from tflite_partition.delegates.what_if import WhatIf
from tflite_partition.errors import ConfigError, ModelError, did_you_mean
from tflite_partition.facts.input_shapes import resolve_input_shapes, with_input_shapes
from tflite_partition.format.load.folders import passed_over
from tflite_partition.format.load.sources import Failure, find_sources, load_whole
from tflite_partition.formatting import counted
from tflite_partition.graph.model import Model
from tflite_partition.render.formats import FORMATS, READABLE, View, load_format
from tflite_partition.version import VERSION

_OTHER_COMMANDS = """\b
Other commands (each has --help):
  fix        Rewrite models so that they load, are right and delegate more
  verify     Run a model on a delegate, and name the first node that goes wrong
  compare    Show each delegate alone, side by side
  diff       Show what changed between two models
  check      Fail CI when models break a policy or get worse
  split      Write one standalone model for each subset
  extract    Cut a model between tensors, or keep one signature
  delegates  List the delegates, or one delegate's rules

\b
Exit status: 0 done; 1 --verify found different outputs; 2 wrong usage;
3 a model could not be read, written or verified."""


class _Job(NamedTuple):
    """What to do with each model, in a form that can be sent to another process."""

    aims: Aims
    what_if: tuple[tuple[str, ...], tuple[str, ...], bool]  # as `WhatIf` takes them
    format: str
    view: View
    only_model: str | None  # its path, where the user named just one


class _Done:
    def __init__(self, section: Any, warnings: list[str]) -> None:
        self.section, self.warnings = section, warnings


class _WrongShape(Failure):
    """A model that cannot take the shapes that were typed."""


@click.command(no_args_is_help=True, epilog=_OTHER_COMMANDS)
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", callback=options.expand_wildcards)
@options.delegate
@options.no_config
@options.output_format(FORMATS)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="Write the report here. A .tflite, .cc or .h file gets the model, with a macro op per partition.",
)
@click.option("-v", "--verbose", is_flag=True, help="Show every subset, node, reason and finding.")
@options.input_shape
@options.batch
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
    shapes = flags["input_shapes"], flags["batch"]
    settings = Options(flags["max_partitions"], flags["min_nodes"], flags["preserve_order"])
    aims = choose_aims(Aim(delegates, *shapes, settings), paths, not flags["no_config"], for_fix=False)
    what_if = flags["supported"], flags["kept_off"], flags["static"]
    WhatIf(_chain(aims.of(paths[0]).delegates), *what_if)  # so that a wrong name fails once
    sources = find_sources(paths)
    inputs = [*(source.path for source in sources), *delegate_files(aims.delegates)]
    inputs += [aims.config.path] if aims.config else []
    destination = choose_destination(flags["output"], flags["format_name"], inputs)
    one_source = len(sources) == 1 and sources[0].path in paths
    view = destination.view(flags["verbose"], one_source)
    job = _Job(
        aims,
        what_if,
        destination.format,
        view,
        paths[0] if one_source and not destination.model_path else None,
    )
    writing = {name: flags[name] for name in ("reorder", "composite_name", "verify")}
    if destination.model_path:
        if not one_source:
            raise ConfigError(f"-o {destination.model_path} writes one model, so name one file")
        if any(shapes):
            raise ConfigError(
                "--input-shape and --batch only change the report; fix writes them into a model"
            )
        job = job._replace(aims=Aims(aims.of(paths[0])._replace(input_shapes=(), batch=None)))
        return _rewrite(paths[0], job, destination, writing)
    if used := [name for name, value in writing.items() if value]:
        raise ConfigError(f"--{used[0].replace('_', '-')} needs -o NEW.tflite")
    failures: list[Failure] = []
    results = run_batch(sources, partial(_run, job), flags["jobs"], destination.report_path)
    destination.write(
        load_format(job.format).document(_sections(_judged(results, one_source), failures), job.view)
    )
    if any(source.from_folder for source in sources):
        _note_passed_over(paths)
    return EXIT_MODEL if failures else 0


def _note_passed_over(paths: Iterable[str]) -> None:
    if others := passed_over(paths):
        looks = "file that looks like a model" if len(others) == 1 else "files that look like models"
        print_note(f"Passed over {len(others):,} other {looks}, such as {others[0]}; name one to read it.")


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
    aim = job.aims.of(model.path)
    shapes, chain = resolve_input_shapes(model, aim.input_shapes, aim.batch), _chain(aim.delegates)
    may_run_fix = job.format in READABLE and model.path == job.only_model
    invocation = Invocation(aim.delegates, aim.input_shapes, aim.batch, shapes, model, may_run_fix)
    settings = aim.options._replace(what_if=WhatIf(chain, *job.what_if))
    return Report(
        apply_chain(with_input_shapes(model, shapes), chain, settings),
        settings,
        invocation,
    )


def _run(job: _Job, model: Model) -> _Done | _WrongShape:
    try:
        return _done(job, _report(job, model))
    except ConfigError as error:
        return _WrongShape(model.path, str(error))


def _done(job: _Job, report: Report) -> _Done:
    section = load_format(job.format).section(report, job.view)
    return _Done(section, _missing_nodes(report) if report.options.what_if.flags else [])


def _missing_nodes(report: Report) -> list[str]:
    count = sum(len(main.nodes) for main in report.model.subgraphs[:1])
    return [
        f"{report.model.path}: {flag} names node {last}, but subgraph 0 has only {counted(count, 'node')}"
        for flag, keeps_off in (("--assume-supported", False), ("--keep-off", True))
        if (last := report.options.what_if.last_node(keeps_off)) >= count
    ]


def _judged(results: Iterable[_Done | Failure], one_source: bool) -> Iterator[_Done | Failure]:
    """A shape that does not fit is wrong usage for one model, and one model's failure among many."""
    for each in results:
        if isinstance(each, _WrongShape) and one_source:
            raise ConfigError(each.error)
        yield each


def _sections(results: Iterable[_Done | Failure], failures: list[Failure]) -> Iterator[Any]:
    """Print what belongs on standard error on the way, and add to `failures`."""
    for each in results:
        if isinstance(each, Failure):
            failures.append(each)
            print_error(f"{each.path}: {each.error}")
            yield each
        else:
            for warning in each.warnings:
                print_warning(warning)
            yield each.section


def _rewrite(path: str, job: _Job, destination: Destination, writing: dict[str, Any]) -> int:
    from tflite_partition.cli.write import write_model

    output = load_format(job.format)
    try:
        report = _report(job, load_whole(path))
        protect_inputs(destination.model_path, report.model, job.aims.delegates)
        done = _done(job, report)
    except ModelError as error:
        destination.write(output.document(_sections([Failure(path, str(error))], []), job.view))
        return EXIT_MODEL
    destination.write(output.document(_sections([done], []), job.view))
    return write_model(report.plan, report.options, destination.model_path, **writing)
