"""Float16 weights. A GPU reads them itself, past the DEQUANTIZE that widens them for the CPU."""

from typing import NamedTuple

from tflite_partition.delegates.rule import Reason
from tflite_partition.delegates.scope import Scope

LEFT_ON_CPU = Reason(
    "float16-weights",
    "A DEQUANTIZE of float16 weights is taken only with the whole subgraph; the GPU reads them directly.",
    "other nodes are off the GPU",
)


class Float16Weights(NamedTuple):
    dequantizers: frozenset[int]
    rewired: dict[int, tuple[int, ...]]  # the inputs of their results' readers, as a GPU sees them


def weights(scope: Scope) -> Float16Weights:
    return scope.cached(_find)


def _find(scope: Scope) -> Float16Weights:
    dequantizers = frozenset(
        index
        for index, node in scope.constants.unpackers.items()
        if node.op == "DEQUANTIZE"
        and (source := scope.tensors[node.inputs[0]]).type == "FLOAT16"
        and source.is_constant
    )
    rewired = {}
    narrow: dict[int, int] = {}
    for node in scope.nodes if dequantizers else ():
        if node.index in dequantizers:
            narrow[node.outputs[0]] = node.inputs[0]
        elif not narrow.keys().isdisjoint(node.inputs):
            rewired[node.index] = tuple([narrow.get(index, index) for index in node.inputs])
    return Float16Weights(dequantizers, rewired)
