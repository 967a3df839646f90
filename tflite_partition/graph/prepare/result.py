"""What Prepare leaves behind in one subgraph."""

from collections.abc import Sequence
from typing import NamedTuple

from tflite_partition.graph.model import Subgraph, Tensor

HEAP_TYPES = frozenset({"STRING", "RESOURCE", "VARIANT"})  # dynamic from the moment they are loaded


class DynamicTensor(NamedTuple):
    tensor: int
    node: int
    cause: str  # completes "..., because ": "its shape input is not constant"


class PreparedSubgraph(NamedTuple):
    tensors: Sequence[Tensor]  # with the shapes and types that Prepare gives them
    known: frozenset[int]  # tensors whose values Prepare computes (kTfLitePersistentRo)
    dynamic: Sequence[DynamicTensor]  # where each dynamic region begins, in execution order
    dynamic_outputs: Sequence[int]  # outputs that are dynamic by their type, though no node makes them so

    @property
    def is_dynamic(self) -> bool:
        return bool(self.dynamic or self.dynamic_outputs)


def describe_dynamic(subgraph: Subgraph, dynamic: DynamicTensor) -> str:
    node = subgraph.nodes[dynamic.node]
    return (
        f"{_is_dynamic(subgraph, dynamic.tensor)}: "
        f"{node.name} at node {node.index} makes it so, because {dynamic.cause}"
    )


def describe_dynamic_output(subgraph: Subgraph, tensor: int) -> str:
    return f"{_is_dynamic(subgraph, tensor)}: it is an output of type {subgraph.tensors[tensor].type}"


def _is_dynamic(subgraph: Subgraph, tensor: int) -> str:
    return f"tensor {tensor} ({subgraph.tensors[tensor].name}) of subgraph {subgraph.index} is dynamic"
