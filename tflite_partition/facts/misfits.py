"""Finding the nodes whose kernels would reject their operands once the inputs are resized."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tflite_partition.facts.prepare.calls import SELECTORS
from tflite_partition.facts.prepare.kernels import kernel_of
from tflite_partition.facts.prepare.operands import UNANSWERABLE, KernelContext, Shape, WalkState
from tflite_partition.facts.prepare.slices import slice_ranges
from tflite_partition.facts.prepare.values import values_of
from tflite_partition.facts.shape_checks import FITS
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.model import OPTIONAL, Model, Node

_WINDOW_OPS = frozenset(
    {"AVERAGE_POOL_2D", "CONV_2D", "CONV_3D", "DEPTHWISE_CONV_2D", "L2_POOL_2D", "MAX_POOL_2D"}
)
_MOST_DEPTH = 40  # of calls within calls
_NO_INPUTS = frozenset[int]()


class Misfit(NamedTuple):
    subgraph: int
    node: Node
    shapes: tuple[tuple[int, ...], ...]  # of its operands
    inputs: frozenset[int]  # the entry subgraph's tensors that it depends on


class Misfits:
    """What follows a misfit, or a size that only Invoke knows, is not judged.

    With `known`, it passes over the misfits at these (subgraph, node), and stops at the first other one.
    """

    def __init__(
        self,
        model: Model,
        entry: int,
        shapes: Mapping[int, Shape],
        known: Collection[tuple[int, int]] | None = None,
    ) -> None:
        self.found: list[Misfit] = []
        self._model, self._known = model, known
        self._returned: dict[object, list[Shape | None]] = {}
        self._states: dict[int, list[WalkState]] = {}
        subgraph = model.subgraphs[entry]
        arguments = [
            None if t == OPTIONAL else shapes.get(t, subgraph.tensors[t].shape) for t in subgraph.inputs
        ]
        self._walk(entry, arguments, [frozenset({t} & shapes.keys()) for t in subgraph.inputs], 0)

    def shapes_of(self, subgraph: int, tensor: int) -> list[Shape | None]:
        """One for each way in which the subgraph is called; None where the shape cannot be told."""
        return [_shapes(state, [tensor])[0] for state in self._states.get(subgraph, ())]

    def _walk(
        self, index: int, arguments: Sequence[Shape | None], causes: Sequence[frozenset[int]], depth: int
    ) -> list[Shape | None]:
        subgraph, key = self._model.subgraphs[index], (index, *(each and tuple(each) for each in arguments))
        if key in self._returned or depth > _MOST_DEPTH:
            return self._returned.get(key, [])
        self._returned[key] = []
        state, sources = WalkState(subgraph), dict(zip(subgraph.inputs, causes, strict=False))
        _resize(state, subgraph.inputs, arguments)
        self._states.setdefault(index, []).append(state)
        for node in subgraph.nodes:
            if self.found and self._known is not None:
                return []
            op, own = KernelContext(node, state), [sources.get(t, _NO_INPUTS) for t in node.inputs]
            inputs = _NO_INPUTS.union(*own)
            sources.update(dict.fromkeys(node.outputs, inputs))
            shapes: Sequence[Shape | None] | None = []
            if node.op in SELECTORS:
                shapes = self._call(op, own, depth)
            elif state.unsized.isdisjoint(node.inputs):
                shapes = _output_shapes(op, bool(inputs))
            if shapes is None and (index, node.index) not in (self._known or ()):
                operands = tuple(state.tensors[t].shape for t in node.inputs if t != OPTIONAL)
                self.found.append(Misfit(index, node, operands, inputs))
            _resize(state, node.outputs, shapes or ())
            rule = kernel_of(node).values if shapes and node.outputs[:1] != (OPTIONAL,) else None
            if rule and (values := values_of(op, rule)) is not None:
                state.values[node.outputs[0]] = values
        self._returned[key] = _shapes(state, subgraph.outputs)
        return self._returned[key]

    def _call(self, op: KernelContext, causes: Sequence[frozenset[int]], depth: int) -> list[Shape | None]:
        skipped = SELECTORS[op.node.op]
        arguments = _shapes(op.state, op.node.inputs[skipped:])
        called = [index for index in called_subgraphs(op.node) if 0 <= index < len(self._model.subgraphs)]
        ways = [self._walk(index, arguments, causes[skipped:], depth + 1) for index in called]
        ways = [arguments, *ways[1:]] if op.node.op == "WHILE" else ways
        return [each[0] if len(set(each)) == 1 else None for each in zip(*ways, strict=False)]


def _shapes(state: WalkState, tensors: Sequence[int]) -> list[Shape | None]:
    return [None if t == OPTIONAL or t in state.unsized else state.tensors[t].shape for t in tensors]


def _resize(state: WalkState, tensors: Sequence[int], shapes: Sequence[Shape | None]) -> None:
    for place, index in enumerate(tensors):
        shape = shapes[place] if place < len(shapes) else None
        if index != OPTIONAL and shape is None:
            state.unsized.add(index)
        elif index != OPTIONAL and shape is not None and not state.tensors[index].is_constant:
            state.tensors[index] = state.tensors[index].reshaped(tuple(shape))


def _output_shapes(op: KernelContext, is_resized: bool) -> Sequence[Shape] | None:
    """Empty where they cannot be told, and None where the kernel would fail."""
    node, rule = op.node, kernel_of(op.node).shapes
    if rule is None:
        return (
            []
            if is_resized
            else [op.state.tensors[t].shape for t in node.outputs if op.state.tensors[t].rank]
        )
    try:
        if node.name in FITS and not FITS[node.name](op):
            return None
    except ZeroDivisionError:
        return None
    except UNANSWERABLE:
        pass
    try:
        shapes = [[len(each) for each in slice_ranges(op)]] if node.op == "SLICE" else rule(op)
    except (ValueError, IndexError):
        return None
    except UNANSWERABLE:
        return []
    least = node.op in _WINDOW_OPS
    if not all(isinstance(size, int) for shape in shapes for size in shape):
        return []
    return shapes if all(least <= size < 2**31 for shape in shapes for size in shape) else None
