"""The options that give the shapes which the app will use. `facts.input_shapes` reads their values."""

import click

input_shape = click.option(
    "--input-shape",
    "input_shapes",
    multiple=True,
    metavar="NAME=1,224,224,3",
    help="The shape that the app gives this input; may be repeated.",
)
batch = click.option(
    "--batch", type=click.IntRange(min=1), metavar="N", help="The batch size that the app gives the inputs."
)
