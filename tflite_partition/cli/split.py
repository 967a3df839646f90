"""`tflite-partition split`: one standalone model for each subset, or for each stage of a pipeline."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import click

from tflite_partition.cli import options
from tflite_partition.cli.destination import is_input
from tflite_partition.cli.verdict import NotVerified, require_identical
from tflite_partition.cli.write import print_cut, warn_of_damage
from tflite_partition.cut.split.parts import Split, split_by_subsets, split_in_segments
from tflite_partition.cut.split.segments import MAX_SEGMENTS
from tflite_partition.cut.split.write import atomic_folder, file_names, write_split
from tflite_partition.cut.submodel.build import losses
from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.registry import resolve_chain
from tflite_partition.errors import ConfigError, ModelError
from tflite_partition.format.load.sources import load_whole
from tflite_partition.graph.model import Model
from tflite_partition.render.cuts import split_text
from tflite_partition.verification.cuts import split_job
from tflite_partition.verification.job import as_file


@click.command(no_args_is_help=True)
@click.argument("path", metavar="MODEL")
@options.delegate
@click.option(
    "--segments",
    type=click.IntRange(1, MAX_SEGMENTS),
    metavar="N",
    help="In place of -d: cut N stages of about equal work, where few bytes cross.",
)
@click.option(
    "-o", "--output", required=True, metavar="FOLDER", help="Write the parts and manifest.json here."
)
@options.max_partitions
@options.min_nodes
@options.preserve_order
@options.verify
def command(
    path: str, delegates: tuple[str, ...], segments: int | None, output: str, verify: bool, **limits: Any
) -> int:
    """Write one standalone model for each subset, and a manifest that says how to run them as a chain.

    MODEL is a model, a bundle's member (bundle.task::member.tflite), or - for standard input.
    """
    settings = Options(**limits)
    if segments and (delegates or settings != Options()):
        raise ConfigError("--segments cuts by work, so -d and the delegate's options do not go with it")
    if output in ("", "-"):
        raise ConfigError(f"-o needs the name of a folder, not {output!r}")
    chain = [] if segments else resolve_chain(delegates)
    try:
        model = load_whole(path)
        split = (
            split_in_segments(model, segments)
            if segments
            else split_by_subsets(apply_chain(model, chain, settings))
        )
        _write(model, split, output, verify, delegates)
    except NotVerified as failure:
        return failure.report()
    except ModelError as error:
        raise ModelError(f"{path} was not split: {error}") from None
    return 0


def _write(model: Model, split: Split, output: str, verify: bool, delegates: Sequence[str]) -> None:
    with atomic_folder(output, file_names(split), partial(is_input, model, delegates=delegates)) as folder:
        written = write_split(split, folder)
        warnings = [*split.warnings, *losses(split.original, written)]
        warnings += [
            f"some weights stay in the file {name!r}, which must lie beside the result"
            for name in sorted({name for part in written for name in part.needed_files})
        ]
        notes = [_verified(model, split, folder)] if verify else []
    warn_of_damage(model)
    print_cut(partial(split_text, split, written, output), warnings, notes)


def _verified(model: Model, split: Split, folder: str) -> str:
    with as_file(model) as original:
        return require_identical(split_job(split, original, folder))
