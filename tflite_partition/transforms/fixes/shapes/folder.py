"""Simplifying nodes one after another, with all that is known of their operands by then."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tflite_partition.draft.arrays import DTYPES, Array, constant
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.dead import has_effect
from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.draft.inference.context import NodeContext
from tflite_partition.draft.inference.flow import Flow
from tflite_partition.draft.inference.sizes import is_fixed
from tflite_partition.draft.replace import fitted, replace
from tflite_partition.facts.prepare.operands import UNANSWERABLE
from tflite_partition.transforms.fixes.budget import spare_bytes
from tflite_partition.transforms.fixes.decisions import before_decisions
from tflite_partition.transforms.fixes.editable import editable_graphs
from tflite_partition.transforms.fixes.shapes.evaluate import (
    LINEAR_OPS,
    can_evaluate,
    evaluate,
    is_exact,
    packed_source,
)
from tflite_partition.transforms.fixes.shapes.idle import MAY_BE_IDLE, handed_on, unrepeated

# Like a fix, it only adds nodes, and gives what stands for the node's output.
Simplification = Callable[[NodeContext, Builder], Value | None]

_MOST_ELEMENTS = 2**20  # of a constant that is read or made; larger ones are folded only if they block
_MOST_UNPACKED = 2**12  # elements of float16 weights that are worth storing as float32
_MOST_GROWTH = 2**23  # elements, in all


class Folder:
    """`rounds` lets it compute what may differ from the kernels in the last bits, but not before a decision.

    `grows` lets it add more constants than the budget of a fix has room for.
    """

    def __init__(
        self, draft: Draft, rounds: bool = False, more: Sequence[Simplification] = (), grows: bool = False
    ) -> None:
        self.draft, self.flow = draft, Flow()
        self._rounds, self._more = rounds, more
        self.decisive = set(before_decisions(draft).ends) if rounds else set[Value]()
        self._fillers: dict[Value, Value] = {}
        self._room = _MOST_GROWTH if grows else min(_MOST_GROWTH, spare_bytes(draft) // 4)
        self._resized: list[Value] = []
        self.named: set[Value | None] = {value for graph in draft.graphs for value in graph.outputs}
        self.named.update(value for signature in draft.signatures for _, value in signature.outputs)

    def run(self) -> Iterator[Value]:
        """Yields the output of each node that goes. Sizes that become known are one change in all."""
        has_changed = False
        for graph in editable_graphs(self.draft):
            for node in graph.nodes:
                if node.graph and (output := self.visit(graph, node)):
                    has_changed = True
                    yield output
        if self._resized and not has_changed:
            yield self._resized[0]

    def visit(self, graph: Graph, node: DraftNode) -> Value | None:
        """Simplify the node in its graph, and return its output if it was replaced."""
        self.infer(node)
        build = Builder(self.draft, graph, node, node.results[0].name if node.results else "")
        found = self.simplified(node, build)
        if found is None:
            return None
        pairs = dict(zip(node.results, found, strict=True))
        if not all(_can_write(node, new) for old, new in pairs.items() if old in self.named):
            take_back(build)
            return None
        output, sized = node.output, self.sized_by(node.operands)
        try:
            replace(graph, fitted(pairs, build, self.named), build.added, self.named)
        except CannotBuild:
            take_back(build)
            return None
        self.draft.assume_sizes(sized)
        return output

    def sized_by(self, values: Sequence[Value]) -> list[Value]:
        """These values, and those from whose shapes their elements are known."""
        found = dict.fromkeys(pending := list(values))
        while pending:
            if (value := pending.pop()).producer and value in self.flow.elements:
                pending += [each for each in value.producer.operands if each not in found]
                found.update(dict.fromkeys(value.producer.operands))
        return list(found)

    def infer(self, node: DraftNode) -> None:
        self.flow.step(node)
        self._resized += self.flow.commit([value for value in node.results if not value.is_static])

    def simplified(self, node: DraftNode, build: Builder) -> Sequence[Value] | None:
        """What can stand for the outputs of a node that `infer` has seen."""
        if not node.results or node.op == "CUSTOM" or node.calls:
            return None
        if constants := self._constants(node):
            return constants
        op, mark = NodeContext(node, self.flow), len(build.added)
        for simplify in (self._plainer, *self._more) if node.op in MAY_BE_IDLE else self._more:
            try:
                if found := simplify(op, build):
                    return [found]
            except (CannotBuild, *UNANSWERABLE):
                pass
            take_back(build, mark)
        return None

    def known(self, value: Value) -> Value | None:
        """A constant for a computed value whose elements follow from shapes."""
        if (elements := self.flow.elements.get(value)) is None or not is_fixed(elements):
            return None
        return as_constant(np.array(elements, DTYPES[value.type]), value)

    def _plainer(self, op: NodeContext, build: Builder) -> Value | None:
        return handed_on(op, self._fillers, self._rounds) or unrepeated(op, build, self._fillers)

    def _constants(self, node: DraftNode) -> list[Value] | None:
        output = node.output
        if known := self.known(output):
            return [known]
        if node.op == "ZEROS_LIKE" and output.is_static and output.type in DTYPES and not output.is_quantized:
            if output.elements > min(_MOST_ELEMENTS, self._room):
                return None
            self._room -= output.elements
            return [as_constant(np.zeros(output.shape, DTYPES[output.type]), output)]
        rounds = self._rounds and self.decisive.isdisjoint(node.results)
        if not (can_evaluate(node) and (rounds or is_exact(node))) or has_effect(node):
            return None
        made, read = (sum(value.elements for value in side) for side in (node.results, node.operands))
        if made > _MOST_ELEMENTS or made - read > self._room or not _is_worth_reading(node, made):
            return None
        if (arrays := evaluate(node)) is None:
            return None
        self._room -= max(made - read, 0)
        constants = list(map(as_constant, arrays, node.results))
        if node.op == "FILL" and made > 1:
            self._fillers[constants[0]] = constant(arrays[0].flat[0], output.type, constants[0].quantization)
        return constants


def _is_worth_reading(node: DraftNode, made: int) -> bool:
    if node.op in LINEAR_OPS or (node.op in ("GATHER", "SLICE", "STRIDED_SLICE") and made <= _MOST_UNPACKED):
        return all(value.elements <= 16 * _MOST_ELEMENTS for value in node.operands)
    return all(
        value.elements <= (_MOST_ELEMENTS if packed_source(value) is value else _MOST_UNPACKED)
        for value in node.operands
    )


def _can_write(node: DraftNode, new: Value) -> bool:
    """A subgraph's output needs a node that runs: a delegate does not write constants."""
    if new.producer and new.producer.next is node and new.producer.origin is None and new not in node.inputs:
        return True
    is_copied = new.signature is not None and new.signature.count(-1) <= 1 and 0 not in new.signature
    return is_copied and not packed_source(new).is_constant and node.op != "RESHAPE"


def as_constant(array: Array, like: Value) -> Value:
    data = memoryview(array.tobytes())
    quantization = like.quantization if like.is_quantized else None
    return Value(like.type, like.shape, like.shape, like.name, quantization, data=data)


def take_back(build: Builder, mark: int = 0) -> None:
    for node in reversed(build.added[mark:]):
        if node.graph:
            node.graph.remove(node)
    del build.added[mark:]
