import json

import click

from tflite_partition.cli import options
from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.registry import resolve_chain
from tflite_partition.loader.sources import Failure, find_sources, open_source


@click.command()
@click.argument("paths", nargs=-1)
@options.delegate
@options.max_partitions
@options.min_nodes
@options.preserve_order
@click.option("--format", "format_name")
def command(paths, delegates, max_partitions, min_nodes, preserve_order, format_name):
    chain, models = resolve_chain(delegates), []
    for source in find_sources(paths):
        for model in open_source(source):
            if isinstance(model, Failure):
                models.append({"path": model.path, "error": model.error})
                continue
            plan = apply_chain(model, chain, Options(max_partitions, min_nodes, preserve_order))
            models.append(
                {
                    "path": model.path,
                    "error": None,
                    "delegates": [{"name": o.delegate.name, "refused": o.refused} for o in plan.outcomes],
                    "subgraphs": [
                        {
                            "index": g.index,
                            "name": g.name,
                            "subsets": [s._asdict() for s in plan.subsets[g.index]],
                        }
                        for g in model.subgraphs
                    ],
                }
            )
    click.echo(json.dumps({"schema_version": 1, "models": models}))
