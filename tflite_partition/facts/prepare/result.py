"""What Prepare leaves behind in one subgraph."""

from collections.abc import Sequence
from typing import NamedTuple

from tflite_partition.facts.prepare.operands import WalkState
from tflite_partition.graph.model import Subgraph, Tensor

HEAP_TYPES = frozenset({"STRING", "RESOURCE", "VARIANT"})  # dynamic from the moment they are loaded


class DynamicTensor(NamedTuple):
    tensor: int
    node: int
    cause: str  # completes "..., because ": "its shape input is not constant"


class PreparedSubgraph:
    def __init__(
        self, state: WalkState, dynamic: Sequence[DynamicTensor], dynamic_outputs: Sequence[int]
    ) -> None:
        self.tensors: Sequence[Tensor] = state.tensors  # with the shapes and types that Prepare gives them
        self.known = frozenset(state.known)  # tensors whose values Prepare computes (kTfLitePersistentRo)
        self.unsized = frozenset(state.unsized)  # only Invoke gives their shapes, so `tensors` has the file's
        self.dynamic = dynamic  # those that a node's kernel leaves dynamic, in execution order
        self.dynamic_outputs = dynamic_outputs  # dynamic by their type, though no node makes them so


def describe_dynamic(subgraph: Subgraph, prepared: PreparedSubgraph) -> str | None:
    """A sentence on the subgraph's first dynamic tensor, if it has one."""
    if prepared.dynamic:
        index, position, cause = prepared.dynamic[0]
        why = f"{subgraph.nodes[position].name} at node {position} makes it so, because {cause}"
    elif prepared.dynamic_outputs:
        index = prepared.dynamic_outputs[0]
        why = f"it is an output of type {prepared.tensors[index].type}"
    else:
        return None
    return f"tensor {index} ({subgraph.tensors[index].name}) of subgraph {subgraph.index} is dynamic: {why}"
