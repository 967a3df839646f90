"""`tflite-partition fix`: write models that work on a target."""

import json
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from tflite_partition.cli import options, progress
from tflite_partition.cli.batch import run_sources, usable_cores
from tflite_partition.cli.configured import Aim, choose_aims
from tflite_partition.cli.console import EXIT_BREACH, EXIT_MODEL, print_error, print_note
from tflite_partition.cli.destination import Destination, protect_files
from tflite_partition.cli.fix_job import DifferentResult, FixJob, fix_source, fix_to_file
from tflite_partition.cli.verdict import NotVerified
from tflite_partition.delegates.chain import Options
from tflite_partition.errors import ConfigError, ModelError
from tflite_partition.facts.runtime_versions import parse_runtime
from tflite_partition.format.load.files import map_file
from tflite_partition.format.load.identify import (
    BUNDLE_SUFFIXES,
    INPUT_SUFFIXES,
)
from tflite_partition.format.load.sources import (
    STDIN,
    Failure,
    Source,
    find_sources,
    load_whole,
    split_member,
)
from tflite_partition.format.save.bundles import check_repacking
from tflite_partition.formatting import parse_size
from tflite_partition.render.fix import fix_text, rules_json, rules_text
from tflite_partition.render.fix_table import FixRow, fixes_json, fixes_text
from tflite_partition.rewrite.catalog import RULES
from tflite_partition.rewrite.request import checked_request
from tflite_partition.rewrite.rule import OPT_INS


@click.command(no_args_is_help=True)
@click.argument("paths", nargs=-1, metavar="PATH...", callback=options.expand_wildcards)
@options.delegate
@options.no_config
@click.option(
    "-o",
    "output",
    metavar="NEW|FOLDER",
    help="Write the new model, C array or bundle here; for several, their folder.",
)
@click.option(
    "--allow",
    multiple=True,
    metavar="LIST",
    help="Opt in to changes of the interface, precision, size or speed. "
    + "; ".join(f"{name}: {meaning}" for name, meaning in OPT_INS.items())
    + ".",
)
@options.input_shape
@options.batch
@click.option(
    "--oldest-runtime",
    metavar="2.14",
    help="Use only op versions that this release of TensorFlow Lite loads.",
)
@click.option(
    "--max-arena", metavar="SIZE", help="With -d micro: shrink the tensor arena to this size, such as 128KiB."
)
@click.option(
    "--verify/--no-verify",
    default=None,
    help="By default the result is run, and a rewrite that makes it worse is left out. "
    "With --verify, a result that cannot be run is not written.",
)
@click.option("--inputs", metavar="FILE.npz", help="Verify on these arrays too, named as the model's inputs.")
@click.option("--list", "lists_rules", is_flag=True, help="List the rewrites that fix knows, and exit.")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(("text", "json"), case_sensitive=False),
    default="text",
    metavar="FORMAT",
    help="text or json, for the account of what was done.  [default: text]",
)
@options.jobs
def command(paths: tuple[str, ...], output: str | None, format_name: str, **flags: Any) -> int:
    """Write models that compute the same, load and are right on the target, and that it takes more of.

    --input-shape and --batch are written into the new model, which then takes only those shapes.
    PATH is a model, a folder, a bundle (.task, .zip, .litertlm), one of its members
    (bundle.task::member.tflite), or - for standard input.
    """
    destination = Destination(format_name)
    if flags["lists_rules"]:
        view = destination.view(verbose=False, one_source=True)
        destination.write([rules_json(RULES) if format_name == "json" else rules_text(RULES, view)])
        return 0
    if not paths or output is None:
        raise click.UsageError(f"fix needs {'a MODEL and ' * (not paths)}-o NEW.tflite, the file to write")
    if output in ("", "-"):
        raise ConfigError(f"-o needs the name of a file or folder, not {output!r}")
    job = _job(paths, flags)
    protect_files(output, filter(None, [job.inputs, job.aims.config and job.aims.config.path]))
    if paths[1:] or os.path.isdir(paths[0]) or os.path.isdir(output) or not os.path.basename(output):
        outputs = _outputs_in(output, paths)
    elif output.lower().endswith(BUNDLE_SUFFIXES) and os.path.isfile(file := split_member(paths[0])[0]):
        check_repacking(map_file(file), file, output)
        outputs = {Source(paths[0]): output}
    else:
        return _fix_one(job, paths[0], output, destination)
    return _fix_many(job, outputs, flags["jobs"], destination)


def _job(paths: Sequence[str], flags: Mapping[str, Any]) -> FixJob:
    if flags["inputs"] and flags["verify"] is False:
        raise ConfigError("--inputs are for verifying, so leave out --no-verify")
    release = None if flags["oldest_runtime"] is None else parse_runtime(flags["oldest_runtime"])
    arena = None if flags["max_arena"] is None else parse_size(flags["max_arena"])
    typed = Aim(flags["delegates"], flags["input_shapes"], flags["batch"], Options(), release, arena)
    aims = choose_aims(typed, paths, not flags["no_config"], for_fix=True)
    checked_request(aims.of(paths[0]).delegates, flags["allow"], arena)  # so that wrong usage fails once
    return FixJob(aims, flags["allow"], flags["verify"], flags["inputs"])


def _outputs_in(folder: str, paths: Sequence[str]) -> dict[Source, str]:
    """A folder's files keep their places below it. What an earlier run wrote there is no input."""
    if os.path.isfile(folder) or (folder.lower().endswith(INPUT_SUFFIXES) and not os.path.isdir(folder)):
        raise ConfigError(f"several models need a folder after -o, and {folder} names a file")
    outputs: dict[Source, str] = {}
    for path in paths:
        if path == STDIN:
            raise ConfigError("standard input has no name to write it under; give -o NEW.tflite")
        is_below = os.path.isdir(path) and Path(path).resolve() in Path(folder).resolve().parents
        for source in find_sources([path]):
            name = (
                os.path.relpath(source.path, path)
                if os.path.isdir(path)
                else os.path.basename(split_member(path)[0])
            )
            if not (is_below and Path(source.path).resolve().is_relative_to(Path(folder).resolve())):
                outputs[source] = os.path.normpath(os.path.join(folder, name))
    claimed: dict[str, str] = {}
    for source, output in outputs.items():
        if not source.error and (other := claimed.setdefault(output.lower(), source.path)) != source.path:
            raise ConfigError(f"{other} and {source.path} would both be written to {output}")
    return outputs


def _fix_one(job: FixJob, path: str, output: str, destination: Destination) -> int:
    try:
        with progress.steps("Reading") as step:
            fixed = fix_to_file(job, load_whole(path), output, step)
    except NotVerified as failure:
        return failure.report()
    except ModelError as error:
        raise ModelError(f"{path}: {error}; nothing was written") from None
    view = destination.view(verbose=False, one_source=True)
    destination.write(
        [json.dumps(fixed.entry) + "\n" if destination.format == "json" else fix_text(fixed.summary, view)]
    )
    for note in fixed.notes:
        print_note(note)
    return 0


def _fix_many(job: FixJob, outputs: Mapping[Source, str], jobs: int | None, destination: Destination) -> int:
    if job.inputs and len(outputs) > 1:
        raise ConfigError("--inputs fit one model, so name one")
    inputs = {os.path.realpath(split_member(source.path)[0]) for source in outputs}
    for output in outputs.values():
        protect_files(output, inputs & {os.path.realpath(output)})
    rows = list(run_sources(list(outputs), partial(fix_source, job, outputs), jobs or usable_cores()))
    failures = [each for each in rows if isinstance(each, Failure)]
    for each in failures:
        print_error(f"{each.path}: {each.error}; nothing was written for it")
    view = destination.view(verbose=False, one_source=False)
    destination.write([fixes_json(rows) if destination.format == "json" else fixes_text(rows, view)])
    if written := list(dict.fromkeys(each.entry["output"] for each in rows if isinstance(each, FixRow))):
        print_note(
            f"Wrote {len(written):,} files in {os.path.commonpath(written) or os.curdir}."
            if written[1:]
            else f"Wrote {written[0]}."
        )
    is_different = all(isinstance(each, DifferentResult) for each in failures)
    return (EXIT_BREACH if is_different else EXIT_MODEL) if failures else 0
