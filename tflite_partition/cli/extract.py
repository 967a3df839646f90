"""`tflite-partition extract`: the part of a model between some tensors, or one of its signatures."""

import os
from functools import partial

import click

from tflite_partition.atomic import atomic_file
from tflite_partition.cli import options
from tflite_partition.cli.verdict import NotVerified, require_identical
from tflite_partition.cli.write import check_output, print_cut
from tflite_partition.errors import ConfigError, ModelError
from tflite_partition.format.load.sources import load_whole
from tflite_partition.render.cuts import extract_text
from tflite_partition.transforms.excerpt.write import losses, write_excerpt
from tflite_partition.transforms.extract.cut import Extract, Request, extract
from tflite_partition.verify.cuts import extract_job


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
@click.option("--signature", metavar="KEY", help="Keep this signature.  [default: that of subgraph 0]")
@click.option("-o", "target", required=True, metavar="NEW.tflite", help="Write the new model here.")
@options.verify
def command(
    path: str,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    signature: str | None,
    target: str,
    verify: bool,
) -> int:
    """Cut a model between tensors, or keep one signature, and drop all that is then unreachable.

    MODEL is a model, a bundle's member (bundle.task::member.tflite), or - for standard input.
    TENSOR is a tensor's name, its name in the signature, or its index (12 or T#12).
    """
    if not (inputs or outputs or signature is not None):
        raise ConfigError("say what to extract, with --input, --output or --signature")
    if target in ("", "-") or os.path.isdir(target):
        raise ConfigError(f"-o needs the name of a file, not {target!r}")
    try:
        model = load_whole(path)
        check_output(model, target, verify)
        _write(extract(model, Request(inputs, outputs, signature)), target, verify)
    except NotVerified as failure:
        return failure.report()
    except ModelError as error:
        raise ModelError(f"nothing was extracted from {path}: {error}") from None
    return 0


def _write(result: Extract, target: str, verify: bool) -> None:
    with atomic_file(target) as file:
        written = write_excerpt(result.original, result.contents, file)
        file.flush()
        warnings = [*result.warnings, *losses(result.original, [written])]
        verdict = _verified(result, file.name) if verify else None
    print_cut(partial(extract_text, result, written, target), warnings, verdict)


def _verified(result: Extract, path: str) -> str:
    with extract_job(result, path) as job:
        return require_identical(job)
