"""What `fix` has rewrites for. scripts/check_advice.py holds this against what `fix` really does."""

import os
from collections.abc import Container, Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from tflite_partition.analysis.route.origins import Root
from tflite_partition.analysis.trials import NodeKey
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.model import OPTIONAL, Model, Node, Subgraph, Tensor
from tflite_partition.graph.schema import DType, Op

if TYPE_CHECKING:
    from tflite_partition.analysis.report import Report
    from tflite_partition.analysis.route.steps import RouteStep

TABLE = os.path.join(os.path.dirname(__file__), "rewritten_ops.txt")

# A rewrite for an op is no promise, since the delegate may refuse what it builds. These causes go with
# few exceptions, where the data is floats or 8-bit.
_OPS = """ADD_N BATCH_TO_SPACE_ND BROADCAST_TO DENSIFY DEPTH_TO_SPACE EXPAND_DIMS FILL L2_NORMALIZATION
    L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOG_SOFTMAX MIRROR_PAD PACK PADV2 RESIZE_NEAREST_NEIGHBOR
    SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE STABLEHLO_COMPOSITE TILE UNPACK"""
_RULES = """batch-broadcast broadcast-ranks composite-name concatenation-inputs input-rank-3-or-4 max-rank
    mirror-pad-mode slice-ellipsis slice-masks slice-new-axis slice-shrink-axis slice-strides split-outputs
    type-kept unknown-composite version-above-9"""
_CAUSES = {f"op:{op}" for op in _OPS.split()} | {f"rule:{rule}" for rule in _RULES.split()}
_LOOKUPS = {"op:GATHER", "op:GATHER_ND", "rule:gather-indices-rank"}
_BUILDING_OPS = ("CONCATENATION", "MUL", "RESHAPE")  # what most rewrites are made of
_DATA_TYPES = ("FLOAT32", "FLOAT16", "INT8", "UINT8")
_MOST_AXES = 4
_COUNTING_OPS = frozenset({"LESS", "LOGICAL_AND"})
_OPAQUE_TYPES = frozenset({"STRING", "RESOURCE"})


@cache
def table() -> dict[str, bool]:
    """Each op or hazard that has a rewrite, and whether one of those needs static shapes."""
    with open(TABLE, encoding="utf-8") as file:
        rows = [line.split() for line in file if not line.startswith("#")]
    return {name: bool(static) for name, *static in rows}


def is_locked(model: Model) -> bool:
    ops = {node.op for graph in model.subgraphs for node in graph.nodes}
    return any(graph.left_out for graph in model.subgraphs) or "STABLEHLO_CASE" in ops


def has_rewrite(report: "Report", step: "RouteStep") -> bool:
    root, nodes = step.root, _nodes(report.model, step.nodes)
    if root.kind == "shapes":
        return True
    if root.kind == "loop":
        return all(_counts(report.model, graph, node) for graph, node in nodes if node.op == Op.WHILE)
    if root.kind == "flex":
        return all(has_flex_rewrite(graph, node) for graph, node in nodes if node.is_flex)
    if report.route is None or not _takes_replacement(report.route.delegate.rules.ops, root, nodes):
        return False
    return all(_is_ordinary(report, graph, node) for graph, node in nodes)


def _takes_replacement(ops: Container[str], root: Root, nodes: Sequence[tuple[Subgraph, Node]]) -> bool:
    """Whether a delegate with these ops is known to take what replaces the nodes."""
    if not all(op in ops for op in _BUILDING_OPS):
        return False
    takes_indices = "ARG_MAX" in ops and "GATHER" in ops
    if root.id == "type:INT64":
        return takes_indices and any(_widens(graph, node) for graph, node in nodes)
    if root.id == "op:EMBEDDING_LOOKUP":
        return "GATHER" in ops
    if root.id not in _LOOKUPS and root.id not in _CAUSES:
        return False
    has_data = all(graph.tensors[t].type in _DATA_TYPES for graph, n in nodes for t in n.outputs if t >= 0)
    if root.id in _LOOKUPS:
        are_fixed = all(graph.tensors[t].is_constant for graph, n in nodes for t in n.inputs[1:] if t >= 0)
        return takes_indices or (are_fixed and has_data)
    return has_data


def _widens(graph: Subgraph, node: Node) -> bool:
    """The INT64 values begin here as indices, so they are known to fit INT32."""
    is_cast = node.op == Op.CAST and any(each.type == DType.INT32 for each in _operands(graph, node)[:1])
    return is_cast or node.op in (Op.ARG_MAX, Op.ARG_MIN)


def _is_ordinary(report: "Report", graph: Subgraph, node: Node) -> bool:
    """Its sizes can be pinned, and none of the model's own inputs and outputs is what has too many axes."""
    is_resizable = bool(report.assumed_shapes or report.invocation.resized)
    return node.name in table() and not any(
        each.type in _OPAQUE_TYPES
        or (not is_resizable and -1 in each.shape_signature)
        or (each.rank > _MOST_AXES and (each.index in graph.inputs or each.index in graph.outputs))
        for each in _operands(graph, node)
    )


def has_flex_rewrite(graph: Subgraph, node: Node) -> bool:
    if node.name not in table():
        return False
    tensors = graph.tensors
    for index in node.inputs + node.outputs:
        if index != OPTIONAL and tensors[index].type in _OPAQUE_TYPES:
            return False
    return "Conv" not in node.name or all(each.rank for each in _operands(graph, node)[:1])


def curable_faults(report: "Report") -> list[NodeKey]:
    """The nodes that fail for their rank, or that the delegate is known to compute wrongly."""
    failing = [(each.subgraph, each.node) for each in report.failures if each.id.endswith("rank")]
    hazards = [each for each in report.hazards if each.is_wrong_result and each.id in table()]
    return failing + [(each.subgraph, node) for each in hazards for node in each.nodes]


def needs_sizes(model: Model, nodes: Iterable[NodeKey]) -> bool:
    """Whether a rewrite of these nodes may wait for shapes that are pinned."""
    return any(
        table().get(node.name) and any(-1 in each.shape_signature for each in _operands(graph, node))
        for graph, node in _nodes(model, nodes)
    )


def _counts(model: Model, caller: Subgraph, loop: Node) -> bool:
    """Its condition only compares counters, so the count is fixed once the shapes are."""
    conditions = [model.subgraphs[i] for i in called_subgraphs(loop)[:1] if 0 <= i < len(model.subgraphs)]
    ops = {node.op for graph in conditions for node in graph.nodes}
    starts_fixed = any(caller.tensors[t].is_constant for t in loop.inputs[:1] if t != OPTIONAL)
    return starts_fixed and "LESS" in ops and ops <= _COUNTING_OPS


def _nodes(model: Model, keys: Iterable[NodeKey]) -> list[tuple[Subgraph, Node]]:
    return [(model.subgraphs[index], model.subgraphs[index].nodes[node]) for index, node in keys]


def _operands(graph: Subgraph, node: Node) -> list[Tensor]:
    return [graph.tensors[index] for index in node.inputs + node.outputs if index != OPTIONAL]
