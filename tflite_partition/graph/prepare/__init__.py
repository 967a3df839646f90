"""What the CPU kernels' Prepare step does to a model, worked out without running it."""

from collections.abc import Sequence
from typing import NamedTuple

from tflite_partition.graph.model import Model, Tensor


class DynamicTensor(NamedTuple):
    tensor: int
    node: int
    cause: str  # completes "..., because ": "its shape input is not constant"


class PreparedSubgraph(NamedTuple):
    tensors: Sequence[Tensor]  # with the shapes that Prepare gives them
    known: frozenset[int]  # tensors whose values Prepare computes (kTfLitePersistentRo)
    dynamic: Sequence[DynamicTensor]  # where each dynamic region begins, in execution order


class Preparer:
    """Prepares each subgraph when it is first asked for."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def subgraph(self, index: int) -> PreparedSubgraph:
        return PreparedSubgraph(self._model.subgraphs[index].tensors, frozenset(), ())
