"""`tflite-partition fix`: remove Flex ops and blockers from a model file."""

import click

from tflite_partition.atomic import atomic_file
from tflite_partition.cli import options, progress
from tflite_partition.cli.destination import Destination
from tflite_partition.cli.write import check_output
from tflite_partition.delegates.registry import resolve_chain
from tflite_partition.facts.input_shapes import resolve_input_shapes
from tflite_partition.format.load.sources import load_whole
from tflite_partition.format.save import save
from tflite_partition.render.fix import FixSummary, fix_text
from tflite_partition.transforms.fixing.leftovers import further, leftovers
from tflite_partition.transforms.fixing.request import FixRequest, parse_opt_ins
from tflite_partition.transforms.fixing.result import fix_model


@click.command(no_args_is_help=True)
@click.argument("path", metavar="MODEL")
@options.delegate
@click.option("--allow", multiple=True, metavar="LIST")
@click.option("--input-shape", "input_shapes", multiple=True, metavar="NAME=SIZES")
@click.option("--batch", type=click.IntRange(min=1), metavar="N")
@click.option("-o", "output", required=True, metavar="NEW.tflite", help="Write the new model here.")
def command(
    path: str,
    delegates: tuple[str, ...],
    allow: tuple[str, ...],
    input_shapes: tuple[str, ...],
    batch: int | None,
    output: str,
) -> int:
    """Write a model that computes the same, without Flex ops, and that the delegates take more of."""
    model = load_whole(path)
    check_output(model, output, False)
    request = FixRequest(
        resolve_chain(delegates), parse_opt_ins(allow), resolve_input_shapes(model, input_shapes, batch)
    )
    with progress.steps("Reading") as step:
        result = fix_model(model, request, step)
        with atomic_file(output) as file:
            if result.draft:
                save(result.draft, file)
            else:
                file.write(model.data)
        summary = FixSummary(result, leftovers(result), further(model, request, result), output, None)
    destination = Destination("text")
    destination.write([fix_text(summary, destination.view(verbose=False, one_source=True))])
    return 0
