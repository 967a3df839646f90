"""`tflite-partition delegates`: what is known, and each rule."""

import click

from tflite_partition.cli.destination import Destination
from tflite_partition.delegates.registry import BUILT_IN, resolve
from tflite_partition.render import rules


@click.command()
@click.argument("name", required=False)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(("text", "json", "markdown"), case_sensitive=False),
    default="text",
    metavar="FORMAT",
    help="text, json or markdown.  [default: text]",
)
def command(name: str | None, format_name: str) -> None:
    """List the delegates, or print the ops and rules of the delegate NAME.

    NAME is what -d takes: gpu, ethos-u55, my-npu.toml and so on.
    """
    destination = Destination(format_name)
    view = destination.view(verbose=False, one_source=True)
    if name is None:
        # A name without a version may stand for one of its versions.
        distinct = {each.full_name: each for each in map(resolve, BUILT_IN)}
        listed = [distinct[name] for name in BUILT_IN if name in distinct]
        destination.write([rules.overview(listed, format_name, view)])
    else:
        destination.write([rules.details(resolve(name), format_name, view)])
