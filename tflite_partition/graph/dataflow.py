"""Who writes and reads each tensor, which nodes have side effects, and which subgraphs a node calls."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Protocol

from tflite_partition.graph.model import OPTIONAL, Model, Node, Subgraph
from tflite_partition.graph.schema import DType, Op

# As in Subgraph::OpMightHaveSideEffect. A composite is not among them, whatever its body does.
SIDE_EFFECT_OPS = frozenset({"IF", "WHILE", "CALL_ONCE"})

# The option fields that hold subgraph indices, by options table.
CALL_FIELDS = {
    "CallOptions": ("subgraph",),
    "CallOnceOptions": ("init_subgraph_index",),
    "IfOptions": ("then_subgraph_index", "else_subgraph_index"),
    "WhileOptions": ("cond_subgraph_index", "body_subgraph_index"),
    "StableHLOCompositeOptions": ("decomposition_subgraph_index",),
    "StablehloCaseOptions": ("branch_subgraph_indices",),
    "StablehloCustomCallOptions": ("called_computations",),
    "StablehloReduceOptions": ("body_subgraph_index",),
    "StablehloReduceWindowOptions": ("body_subgraph_index",),
    "StablehloScatterOptions": ("update_computation_subgraph_index",),
    "StablehloSortOptions": ("comparator_subgraph_index",),
    "StablehloWhileOptions": ("cond_subgraph_index", "body_subgraph_index"),
}


class HasOperands(Protocol):
    """A node, or a macro node."""

    @property
    def inputs(self) -> Sequence[int]: ...
    @property
    def outputs(self) -> Sequence[int]: ...


def producers(nodes: Iterable[Node]) -> dict[int, Node]:
    """The last writer of each tensor that has one."""
    return {tensor: node for node in nodes for tensor in node.outputs if tensor != OPTIONAL}


def consumers(nodes: Iterable[Node]) -> dict[int, list[Node]]:
    """The readers of each tensor that has any; a node that reads it twice is listed twice."""
    readers: dict[int, list[Node]] = {}
    for node in nodes:
        for tensor in node.inputs:
            readers.setdefault(tensor, []).append(node)
    readers.pop(OPTIONAL, None)
    return readers


def side_effect_positions(subgraph: Subgraph, steps: Sequence[HasOperands]) -> list[int]:
    """The positions of the steps that the runtime keeps in order."""
    resources = {tensor.index for tensor in subgraph.tensors if tensor.type == DType.RESOURCE}
    if not resources and SIDE_EFFECT_OPS.isdisjoint([node.op for node in subgraph.nodes]):
        return []
    return [
        position
        for position, step in enumerate(steps)
        if (isinstance(step, Node) and step.op in SIDE_EFFECT_OPS)
        or (resources and not (resources.isdisjoint(step.inputs) and resources.isdisjoint(step.outputs)))
    ]


@lru_cache(maxsize=256)
def may_call(op: str) -> bool:
    return op in SIDE_EFFECT_OPS or op == Op.CALL or op.startswith("STABLEHLO_")


def called_subgraphs(node: Node) -> list[int]:
    if not may_call(node.op):
        return []
    called: list[int] = []
    for field in CALL_FIELDS.get(node.options_type or "", ()):
        value = node.options.get(field)
        called += [value] if isinstance(value, int) else value or ()
    return called


def reachable_subgraphs(model: Model, root: int) -> list[int]:
    """`root`, then every subgraph that it calls, directly or not."""
    found, seen = [root], {root}
    for index in found:
        for node in model.subgraphs[index].nodes:
            for called in called_subgraphs(node):
                if called not in seen:
                    seen.add(called)
                    found.append(called)
    return found
