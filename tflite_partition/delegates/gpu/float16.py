"""Float16 weights. A GPU reads them itself, past the DEQUANTIZE that widens them for the CPU."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from tflite_partition.delegates.rule import Reason
from tflite_partition.delegates.scope import Scope

LEFT_ON_CPU = Reason(
    "float16-weights",
    "A DEQUANTIZE of float16 weights is taken only with the whole subgraph; the GPU reads them directly.",
    "other nodes are off the GPU",
)


class Float16Weights(NamedTuple):
    dequantizers: frozenset[int]
    rewired: dict[
        int, tuple[int, ...]
    ]  # the inputs of each node that reads their results, as a GPU sees them


_FOUND: WeakKeyDictionary[Scope, Float16Weights] = WeakKeyDictionary()  # each what-if asks again


def weights(scope: Scope) -> Float16Weights:
    if scope not in _FOUND:
        _FOUND[scope] = _find(scope)
    return _FOUND[scope]


def _find(scope: Scope) -> Float16Weights:
    dequantizers, rewired = [], {}
    narrow: dict[int, int] = {}
    for node in scope.nodes:
        source = scope.input(node, 0) if node.op == "DEQUANTIZE" and node.outputs else None
        if source and source.type == "FLOAT16" and source.is_constant:
            dequantizers.append(node.index)
            narrow[node.outputs[0]] = source.index
        elif narrow and not narrow.keys().isdisjoint(node.inputs):
            rewired[node.index] = tuple([narrow.get(index, index) for index in node.inputs])
    return Float16Weights(frozenset(dequantizers), rewired)
