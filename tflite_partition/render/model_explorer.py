"""Node data for Model Explorer, which colours each node by where it runs."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from tflite_partition.analysis.report import Report
from tflite_partition.errors import ConfigError
from tflite_partition.format.load.sources import Failure
from tflite_partition.graph.model import OPTIONAL, Model, Subgraph
from tflite_partition.render.formats import View
from tflite_partition.render.labels import FILLS, roles, undelegated


def section(report: Report, view: View) -> str:
    graphs = {
        _graph_id(report.model, each): {"results": _results(report, each)} for each in report.model.subgraphs
    }
    return json.dumps(graphs) + "\n"


def document(sections: Iterable[str | Failure], view: View) -> Iterator[str]:
    first, *others = sections
    if others:
        raise ConfigError(f"model-explorer data describes one model, not {len(others) + 1}; name one")
    if isinstance(first, str):
        yield first


def _graph_id(model: Model, subgraph: Subgraph) -> str:
    keys = (signature.key for signature in model.signatures if signature.subgraph == subgraph.index)
    return subgraph.name or next(keys, "") or (f"subgraph_{subgraph.index}" if subgraph.index else "main")


def _results(report: Report, subgraph: Subgraph) -> dict[str, Any]:
    role, keys, results = roles(report.plan), _keys(subgraph), {}
    # The format has no place for a verdict, so each node carries the doubt.
    delegates = (outcome.delegate for outcome in report.plan.outcomes)
    labels = {each.name: f"{each.name} ({each.accuracy})" if each.caveat else each.name for each in delegates}
    for place, subset in enumerate(report.plan.subsets[subgraph.index]):
        label = labels[subset.delegate] if subset.delegate else undelegated(report.plan)
        reasons = {} if subset.delegate else report.telling_reasons(subgraph.index, subset.nodes)
        for index in subset.nodes:
            why = "".join(f"; {name}: {reason.rule}" for name, reason in reasons.get(index, ()))
            results[keys[index]] = {
                "value": f"{label}, subset {place}{why}",
                "bgColor": FILLS[role[subset.delegate]],
                "textColor": "#000000",
            }
    return results


def _keys(subgraph: Subgraph) -> list[str]:
    """An output's name works with both of its adapters; a node's index only with the flatbuffer one."""
    names = [[subgraph.tensors[t].name for t in node.outputs if t != OPTIONAL] for node in subgraph.nodes]
    uses = Counter(name for outputs in names for name in outputs)
    return [
        next((name for name in outputs if name and uses[name] == 1 and not name.isdigit()), str(index))
        for index, outputs in enumerate(names)
    ]
