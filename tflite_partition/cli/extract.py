"""`tflite-partition extract`: the part of a model between some tensors, or one of its signatures."""

import os
from functools import partial

import click

from tflite_partition.cli import options
from tflite_partition.cli.console import print_warning
from tflite_partition.cli.verdict import NotVerified, require_identical
from tflite_partition.cli.write import model_output, print_cut
from tflite_partition.cut.extract import Extract, Request, extract
from tflite_partition.cut.submodel.build import losses, write_submodel
from tflite_partition.errors import ConfigError, ModelError
from tflite_partition.format.load.sources import load_whole
from tflite_partition.graph.model import Model
from tflite_partition.render.cuts import extract_text
from tflite_partition.verification.cuts import extract_job


@click.command(no_args_is_help=True)
@click.argument("path", metavar="MODEL")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="TENSOR",
    help="Begin at this tensor; may be repeated.  [default: the model's inputs]",
)
@click.option(
    "--output",
    "outputs",
    multiple=True,
    metavar="TENSOR",
    help="End at this tensor; may be repeated.  [default: the model's outputs]",
)
@click.option(
    "--signature",
    "keys",
    multiple=True,
    metavar="KEY",
    help="Keep this signature.  [default: that of subgraph 0]",
)
@click.option("-o", "target", required=True, metavar="NEW.tflite", help="Write the new model here.")
@options.verify
def command(
    path: str,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    keys: tuple[str, ...],
    target: str,
    verify: bool,
) -> int:
    """Cut a model between tensors, or keep one signature, and drop all that is then unreachable.

    MODEL is a model, a bundle's member (bundle.task::member.tflite), or - for standard input.
    TENSOR is a tensor's name, its name in the signature, or its index (12 or T#12).
    """
    signature = keys[-1] if keys else None
    if len(set(keys)) > 1:
        print_warning(f"extract keeps one signature: of those given, only the last, {signature!r}")
    if not (inputs or outputs or signature is not None):
        raise ConfigError("say what to extract, with --input, --output or --signature")
    if target in ("", "-") or os.path.isdir(target):
        raise ConfigError(f"-o needs the name of a file, not {target!r}")
    try:
        _write(extract(load_whole(path), Request(inputs, outputs, signature)), target, verify)
    except NotVerified as failure:
        return failure.report()
    except ModelError as error:
        raise ModelError(f"nothing was extracted from {path}: {error}") from None
    return 0


def _write(result: Extract, target: str, verify: bool) -> None:
    original = result.original
    with model_output(original.model, target, partial(_verified, result) if verify else None) as (
        file,
        notes,
    ):
        written = write_submodel(original, result.model, file)
    warnings = [*result.warnings, *losses(original, [written])]
    print_cut(partial(extract_text, result, written, target), warnings, notes)


def _verified(result: Extract, written: Model) -> str:
    with extract_job(result, written.path) as job:
        return require_identical(job)
