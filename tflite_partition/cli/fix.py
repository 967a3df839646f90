"""`tflite-partition fix`: remove Flex ops and blockers from a model file."""

import json
import os

import click

from tflite_partition.analysis.fix_summary import FixSummary
from tflite_partition.cli import options, progress
from tflite_partition.cli.console import print_note
from tflite_partition.cli.destination import Destination, protect_files
from tflite_partition.cli.fix_verify import FixVerifier
from tflite_partition.cli.verdict import NotVerified
from tflite_partition.cli.write import model_output
from tflite_partition.errors import ConfigError, ModelError
from tflite_partition.format.load.sources import load_whole
from tflite_partition.formatting import byte_size
from tflite_partition.render.fix import fix_text, rules_json, rules_text
from tflite_partition.rewrite.catalog import RULES
from tflite_partition.rewrite.request import make_request
from tflite_partition.rewrite.result import FixResult, fix_model, why_locked
from tflite_partition.rewrite.rule import OPT_INS

_NOT_RUN = "The result was not run. Add --verify to compare it with the original on the real runtime."


@click.command(no_args_is_help=True)
@click.argument("path", metavar="MODEL", required=False)
@options.delegate
@click.option(
    "-o", "output", metavar="NEW.tflite", help="Write the new model here; .cc or .h gives a C array."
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
@click.option("--verify", is_flag=True, help="Run the original and the result, and compare their outputs.")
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
def command(
    path: str | None,
    delegates: tuple[str, ...],
    output: str | None,
    allow: tuple[str, ...],
    input_shapes: tuple[str, ...],
    batch: int | None,
    verify: bool,
    inputs: str | None,
    lists_rules: bool,
    format_name: str,
) -> int:
    """Write a model that computes the same, has no Flex ops, and that the delegates take more of.

    --input-shape and --batch are written into the new model, which then takes only those shapes.

    MODEL is a model, a bundle's member (bundle.task::member.tflite), or - for standard input.
    """
    destination = Destination(format_name)
    view = destination.view(verbose=False, one_source=True)
    if lists_rules:
        destination.write([rules_json(RULES) if format_name == "json" else rules_text(RULES, view)])
        return 0
    if path is None or output is None:
        raise click.UsageError(f"fix needs {'a MODEL and ' * (path is None)}-o NEW.tflite, the file to write")
    if output == "-" or not os.path.basename(output) or os.path.isdir(output):
        raise ConfigError(f"-o needs the name of a file, not {output!r}")
    protect_files(output, filter(None, [inputs]))
    try:
        with progress.steps("Reading") as step:
            model = load_whole(path)
            request = make_request(model, delegates, allow, input_shapes, batch)
            verifier = FixVerifier(inputs, step) if verify or inputs else None
            with model_output(model, output, verifier, delegates) as (file, notes):
                result = fix_model(model, request, step)
                summary = FixSummary(result, request)
                step("Writing")
                result.write(file)
                size = file.tell() if file.seekable() else None
                if verifier:
                    verifier.result = result
    except NotVerified as failure:
        return failure.report()
    except ModelError as error:
        raise ModelError(f"{path}: {error}; nothing was written") from None
    if format_name == "json":
        verification = verifier and verifier.to_dict()
        document = summary.to_dict() | {"output": output, "verification": verification}
        destination.write([json.dumps(document), "\n"])
    else:
        destination.write([fix_text(summary, view)])
    print_note(f"Wrote {output}: {_what_was_written(result, size)}.")
    for note in filter(None, [*notes, _NOT_RUN if result.draft and not verifier else None]):
        print_note(note)
    return 0


def _what_was_written(result: FixResult, size: int | None) -> str:
    model = result.before.model
    if result.draft is None:
        return f"a copy, because {why_locked(model) or 'no rewrite gains anything'}"
    return (
        f"{byte_size(size)}, where the original has {byte_size(len(model.data))}" if size else "a fixed model"
    )
