"""What `fix` has rewrites for. scripts/check_advice.py holds this against what `fix` really does."""

import os
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from tflite_partition.analysis.trials import NodeKey
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.model import OPTIONAL, Model, Node, Subgraph, Tensor

if TYPE_CHECKING:
    from tflite_partition.analysis.report import Report
    from tflite_partition.analysis.route.steps import RouteStep

TABLE = os.path.join(os.path.dirname(__file__), "rewritten_ops.txt")

# Causes that a rewrite removes, where it knows the node's op. Others depend on too much to promise.
_CAUSES = frozenset({"rule:max-rank", "rule:broadcast-ranks", "rule:gather-indices-rank", "type:INT64"})
_COUNTING_OPS = frozenset({"LESS", "LOGICAL_AND"})
_OPAQUE_TYPES = ("STRING", "RESOURCE")


@cache
def table() -> dict[str, bool]:
    """Each op or hazard that has a rewrite, and whether one of those needs static shapes."""
    with open(TABLE, encoding="utf-8") as file:
        rows = [line.split() for line in file if not line.startswith("#")]
    return {name: bool(static) for name, *static in rows}


def is_locked(model: Model) -> bool:
    nodes = (node for graph in model.subgraphs for node in graph.nodes)
    return any(graph.left_out for graph in model.subgraphs) or any(n.op == "STABLEHLO_CASE" for n in nodes)


def has_rewrite(report: "Report", step: "RouteStep") -> bool:
    root, nodes = step.root, list(_nodes(report.model, step.nodes))
    if root.kind == "shapes":
        return True
    if root.kind == "loop":
        return all(_counts(report.model, node) for _, node in nodes if node.op == "WHILE")
    if root.kind == "flex":
        return all(has_flex_rewrite(graph, node) for graph, node in nodes if node.is_flex)
    return (root.kind == "op" or root.id in _CAUSES) and all(node.name in table() for _, node in nodes)


def has_flex_rewrite(graph: Subgraph, node: Node) -> bool:
    return node.name in table() and not any(each.type in _OPAQUE_TYPES for each in _operands(graph, node))


def curable_faults(report: "Report") -> list[NodeKey]:
    """The nodes that fail for their rank, or that the delegate is known to compute wrongly."""
    failing = [(each.subgraph, each.node) for each in report.failures if each.id.endswith("rank")]
    hazards = [each for each in report.hazards if each.id.startswith("wrong-") and each.id in table()]
    return failing + [(each.subgraph, node) for each in hazards for node in each.nodes]


def needs_sizes(model: Model, nodes: Iterable[NodeKey]) -> bool:
    """Whether a rewrite of these nodes may wait for shapes that are pinned."""
    return any(
        table().get(node.name) and any(-1 in each.shape_signature for each in _operands(graph, node))
        for graph, node in _nodes(model, nodes)
    )


def _counts(model: Model, loop: Node) -> bool:
    """Its condition only compares counters, so the count is fixed once the shapes are."""
    conditions = [model.subgraphs[i] for i in called_subgraphs(loop)[:1] if 0 <= i < len(model.subgraphs)]
    return all(node.op in _COUNTING_OPS for graph in conditions for node in graph.nodes)


def _nodes(model: Model, keys: Iterable[NodeKey]) -> Iterator[tuple[Subgraph, Node]]:
    return ((model.subgraphs[index], model.subgraphs[index].nodes[node]) for index, node in keys)


def _operands(graph: Subgraph, node: Node) -> Iterator[Tensor]:
    return (graph.tensors[index] for index in node.inputs + node.outputs if index != OPTIONAL)
