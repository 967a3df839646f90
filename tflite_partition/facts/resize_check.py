"""Finding the nodes whose kernels would reject their operands once the model's inputs are resized."""

from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile, zip_longest
from typing import NamedTuple

from tflite_partition.errors import NoAnswer, Rejected
from tflite_partition.facts.walk import FrozenWalker, Shapes, WalkedView, WalkState
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.model import OPTIONAL, Model, Node, Subgraph
from tflite_partition.graph.schema import Op
from tflite_partition.ops.definition import OpDef
from tflite_partition.ops.inference import checked_shapes
from tflite_partition.ops.traits import SELECTS

_NO_INPUTS = frozenset[int]()


class Rejection(NamedTuple):
    subgraph: int
    node: Node
    shapes: tuple[tuple[int, ...], ...]  # of its operands
    inputs: frozenset[int]  # the resized inputs that it depends on


class _Resized(WalkState):
    def __init__(self, subgraph: Subgraph, sources: Sequence[frozenset[int]]) -> None:
        super().__init__(subgraph)
        self.sources = dict(
            zip(subgraph.inputs, sources, strict=False)
        )  # the resized inputs behind each tensor

    def shapes(self, tensors: Sequence[int]) -> list[tuple[int, ...] | None]:
        return [None if t == OPTIONAL or t in self.unsized else self.tensors[t].shape for t in tensors]

    def sources_of(self, tensors: Sequence[int]) -> list[frozenset[int]]:
        return [self.sources.get(t, _NO_INPUTS) for t in tensors]

    def give(self, tensors: Sequence[int], shapes: Shapes) -> None:
        self.resize(tensors, shapes)
        if len(shapes) < len(tensors) or None in shapes:
            pairs = zip_longest(tensors, shapes[: len(tensors)])
            self.unsized.update(t for t, shape in pairs if shape is None and t != OPTIONAL)


_ResizedView = WalkedView[_Resized]


class ResizeCheck(FrozenWalker[_Resized]):
    """Walks one subgraph that an app invokes. What follows a rejection, or an unknown size, is not judged.

    With `excused`, it passes over the rejections at these (subgraph, node), and stops at the first other one.
    """

    def __init__(
        self,
        model: Model,
        entry: int,
        shapes: Mapping[int, Sequence[int]],
        excused: Collection[tuple[int, int]] | None = None,
    ) -> None:
        super().__init__()
        self.rejections: list[Rejection] = []
        self._model, self._excused = model, excused
        self._returned: dict[object, Shapes] = {}
        self._states: dict[int, list[_Resized]] = {}
        subgraph = model.subgraphs[entry]
        arguments = [
            None if t == OPTIONAL else shapes.get(t, subgraph.tensors[t].shape) for t in subgraph.inputs
        ]
        self._enter(entry, arguments, [frozenset({t} & shapes.keys()) for t in subgraph.inputs])

    def shapes_of(self, subgraph: int, tensor: int) -> list[tuple[int, ...] | None]:
        """One for each way in which the subgraph is called; None where the shape cannot be told."""
        return [state.shapes([tensor])[0] for state in self._states.get(subgraph, ())]

    def _enter(self, index: int, arguments: Shapes, sources: Sequence[frozenset[int]]) -> Shapes:
        subgraph, key = self._model.subgraphs[index], (index, *(each and tuple(each) for each in arguments))
        if key not in self._returned and self.can_enter(index):
            state = _Resized(subgraph, sources)
            state.give(subgraph.inputs, arguments)
            self._states.setdefault(index, []).append(state)
            nodes = takewhile(lambda _: self._excused is None or not self.rejections, subgraph.nodes)
            self.walk(index, (WalkedView(node, state) for node in nodes))
            self._returned[key] = state.shapes(subgraph.outputs)
        return self._returned.get(key, [])

    def infer(self, op: _ResizedView, record: OpDef) -> Shapes:
        node, state = op.node, op.state
        if not state.unsized.isdisjoint(node.inputs):
            return ()
        if not (record.shape or record.shapes):  # the file's shapes hold, unless the resize reaches the node
            declared = [op.output(at).shape or None for at in range(len(node.outputs))]
            return () if any(state.sources_of(node.inputs)) else declared
        is_single = node.op in SELECTS and record.keeps_declared and record.keeps_declared(op)
        return [op.output().shape] if is_single else checked_shapes(op)

    def call(self, op: _ResizedView, first_argument: int) -> Shapes:
        inputs = op.node.inputs[first_argument:]
        arguments, sources = op.state.shapes(inputs), op.state.sources_of(inputs)
        called = [index for index in called_subgraphs(op.node) if 0 <= index < len(self._model.subgraphs)]
        ways = [self._enter(index, arguments, sources) for index in called]
        ways = [arguments, *ways[1:]] if op.node.op == Op.WHILE else ways
        return [each[0] if len(set(each)) == 1 else None for each in zip(*ways, strict=False)]

    def unanswered(self, op: _ResizedView, error: NoAnswer) -> None:
        node, index = op.node, op.state.subgraph.index
        if isinstance(error, Rejected) and (index, node.index) not in (self._excused or ()):
            shapes = tuple(each.shape for each in op.inputs.values())
            self.rejections.append(
                Rejection(index, node, shapes, _NO_INPUTS.union(*op.state.sources_of(node.inputs)))
            )

    def set_shapes(self, op: _ResizedView, record: OpDef, shapes: Shapes) -> None:
        node, state = op.node, op.state
        state.sources.update(dict.fromkeys(node.outputs, _NO_INPUTS.union(*state.sources_of(node.inputs))))
        state.give(node.outputs, shapes)
