"""`tflite-partition verify`: run models on a target, and compare their outputs with the CPU's."""

import os
from collections.abc import Iterator
from contextlib import closing

import click

from tflite_partition.cli import options, progress
from tflite_partition.cli.batch import run_batch
from tflite_partition.cli.console import EXIT_BREACH, EXIT_MODEL, print_error
from tflite_partition.cli.destination import Destination
from tflite_partition.delegates.registry import resolve_chain
from tflite_partition.errors import ConfigError, ModelError
from tflite_partition.format.load.sources import Failure, find_sources, load_whole
from tflite_partition.format.load.validate import check_lazy_fields
from tflite_partition.graph.model import Model
from tflite_partition.render.verification import verification_json, verification_text
from tflite_partition.verification.against import compare_files
from tflite_partition.verification.given import read_arrays
from tflite_partition.verification.reference import given_inputs
from tflite_partition.verification.results import Verification
from tflite_partition.verification.targets import Verifier


@click.command(no_args_is_help=True)
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", callback=options.expand_wildcards)
@click.option(
    "-d",
    "--delegate",
    "delegates",
    multiple=True,
    metavar="DELEGATE",
    help="A target to run on, such as gpu; may be repeated.  [default: xnnpack]",
)
@click.option("--inputs", metavar="FILE.npz", help="Run on these arrays, named as the model's inputs.")
@click.option("--against", "other", metavar="OTHER", help="Compare with this model on the CPU kernels.")
@options.output_format(("text", "json"))
def command(
    paths: tuple[str, ...],
    delegates: tuple[str, ...],
    inputs: str | None,
    other: str | None,
    format_name: str | None,
) -> int:
    """Run models on a delegate, compare their outputs with the CPU kernels', and name the first bad node.

    PATH is a model, a folder, a bundle, one of its members, or - for standard input.

    Exit status: 0 all agree; 1 one differs or fails; 2 wrong usage; 3 one could not be read or verified.
    """
    chain = resolve_chain(delegates) if delegates or not other else []
    sources, destination = find_sources(paths), Destination(format_name or "text")
    reference = _load_other(other) if other else None
    if inputs:
        read_arrays(inputs)  # a bad file is wrong usage, and not each model's failure
    statuses: set[str] = set()
    with progress.steps("Verifying") as step, closing(Verifier()) as verifier:

        def check(model: Model) -> Verification | _WrongInputs:
            verifier.progress = lambda text: step(f"{os.path.basename(model.path)}: {text}")
            check_lazy_fields(model)
            try:
                if reference:
                    return compare_files(verifier, model, reference, chain, inputs)
                return verifier.verify(model, chain, given_inputs(inputs, model) if inputs else None)
            except ConfigError as error:
                return _WrongInputs(model.path, str(error))

        def results() -> Iterator[Verification | Failure]:
            for each in run_batch(sources, check, jobs=1, shows_progress=False):
                if isinstance(each, _WrongInputs) and [each.path] == list(paths):
                    raise ConfigError(each.error)
                if isinstance(each, Failure):
                    print_error(f"{each.path}: {each.error}")
                statuses.add("unverified" if isinstance(each, Failure) else each.status)
                yield each

        view = destination.view(verbose=False, one_source=False)
        is_json = destination.format == "json"
        destination.write(
            verification_json(list(results())) if is_json else verification_text(results(), view, bool(other))
        )
    return EXIT_BREACH if statuses & {"differs", "fails"} else EXIT_MODEL if "unverified" in statuses else 0


class _WrongInputs(Failure):
    """A model that the arrays of `--inputs` do not fit."""


def _load_other(path: str) -> Model:
    try:
        return load_whole(path)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
