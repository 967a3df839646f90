"""Simplifying nodes one after another, with all that is known of their operands by then."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from tflite_partition.cost.budget import spare_bytes
from tflite_partition.draft.arrays import can_evaluate, constant, evaluated, is_exact
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.dead import has_effect
from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.draft.inference import ShapeInference, SymbolicView, is_valid
from tflite_partition.draft.new_nodes import CannotBuild
from tflite_partition.draft.replace import fitted, replace_values
from tflite_partition.draft.view import DraftRanges
from tflite_partition.errors import NoAnswer
from tflite_partition.graph.schema import Op
from tflite_partition.graph.types import FLOAT16_MAX
from tflite_partition.ops.definition import definition
from tflite_partition.ops.evaluate import DTYPES, Array
from tflite_partition.ops.intervals import Interval
from tflite_partition.ops.sizes import broadcast, is_fixed
from tflite_partition.ops.traits import BROADCASTS, CLAMPS_INFINITY, LINEAR, READS_PART, SELECTS
from tflite_partition.rewrite.conditions import is_symmetric
from tflite_partition.rewrite.harm import before_decisions
from tflite_partition.rewrite.rule import editable_graphs

# Like a fix, it only adds nodes, and gives what stands for the node's output.
Simplification = Callable[[SymbolicView, Builder], Value | None]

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
        self.draft, self.flow = draft, ShapeInference()
        self._rounds, self._more, self._ranges = rounds, more, DraftRanges()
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
        b = Builder(self.draft, graph, node, node.results[0].name if node.results else "")
        found = self.simplified(node, b)
        if found is None:
            return None
        pairs = dict(zip(node.results, found, strict=True))
        if not all(_can_write(node, new) for old, new in pairs.items() if old in self.named):
            b.roll_back()
            return None
        output, sized = node.output, self.sized_by(node.operands)
        try:
            replace_values(graph, fitted(pairs, b, self.named), b.added, self.named)
        except CannotBuild:
            b.roll_back()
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
        self.flow.visit(node)
        self._resized += self.flow.commit([value for value in node.results if not value.is_static])

    def simplified(self, node: DraftNode, b: Builder) -> Sequence[Value] | None:
        """What can stand for the outputs of a node that `infer` has seen."""
        if not node.results or node.op == Op.CUSTOM or node.calls:
            return None
        if constants := self._constants(node):
            return constants
        op, mark = SymbolicView(node, self.flow), b.checkpoint()
        for simplify in (self._plainer, *self._more) if node.op in MAY_BE_IDLE else self._more:
            try:
                if (found := simplify(op, b)) and is_valid(node):
                    return [found]
            except (CannotBuild, NoAnswer):
                pass
            b.roll_back(mark)
        return None

    def known(self, value: Value) -> Value | None:
        """A constant for a computed value whose elements follow from shapes."""
        if (elements := self.flow.elements.get(value)) is None or not is_fixed(elements):
            return None
        return as_constant(np.array(elements, DTYPES[value.type]), value)

    def _plainer(self, op: SymbolicView, b: Builder) -> Value | None:
        return handed_on(op, self._fillers, self._ranges if self._rounds else None) or unrepeated(
            op, b, self._fillers
        )

    def _constants(self, node: DraftNode) -> list[Value] | None:
        output = node.output
        if known := self.known(output):
            return [known]
        if (
            node.op == Op.ZEROS_LIKE
            and output.is_static
            and output.type in DTYPES
            and not output.is_quantized
        ):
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
        if (arrays := evaluated(node)) is None:
            return None
        self._room -= max(made - read, 0)
        constants = list(map(as_constant, arrays, node.results))
        if node.op == Op.FILL and made > 1:
            self._fillers[constants[0]] = constant(arrays[0].flat[0], output.type, constants[0].quantization)
        return constants


def _is_worth_reading(node: DraftNode, made: int) -> bool:
    if node.op in LINEAR or (node.op in READS_PART and made <= _MOST_UNPACKED):
        return all(value.elements <= 16 * _MOST_ELEMENTS for value in node.operands)
    return all(
        value.elements <= (_MOST_ELEMENTS if value.packed is value else _MOST_UNPACKED)
        for value in node.operands
    )


def _can_write(node: DraftNode, new: Value) -> bool:
    """A subgraph's output needs a node that runs: a delegate does not write constants."""
    if new.producer and new.producer.next is node and new.producer.origin is None and new not in node.inputs:
        return True
    is_copied = new.signature is not None and new.signature.count(-1) <= 1 and 0 not in new.signature
    return is_copied and not new.packed.is_constant and node.op != Op.RESHAPE


def as_constant(array: Array, like: Value) -> Value:
    data = memoryview(array.tobytes())
    quantization = like.quantization if like.is_quantized else None
    return Value(like.type, like.shape, like.shape, like.name, quantization, data=data)


_MOST_BROADCAST_RANK = 4  # some kernels broadcast no more axes
_MOST_CHECKED = 4096  # elements; a larger constant is a weight, and stays unread


def _takes_all(op: SymbolicView) -> bool:
    return not op.option("batch_dims") and list(op.values(1)) == list(range(op.size(0, op.option("axis"))))


# What else it takes for these to hand on their input, once the output has its shape and type.
_KEEPS_ORDER: dict[str, Callable[[SymbolicView], bool]] = {
    **dict.fromkeys(
        [
            Op.BROADCAST_TO,
            Op.CAST,
            Op.CONCATENATION,
            Op.RESHAPE,
            Op.SLICE,
            Op.SPLIT,
            Op.SPLIT_V,
            Op.SQUEEZE,
            Op.TILE,
        ],
        lambda _: True,
    ),
    **dict.fromkeys([Op.MIRROR_PAD, Op.PAD, Op.PADV2], lambda op: all(width == 0 for width in op.values(1))),
    "STRIDED_SLICE": lambda op: all(stride == 1 for stride in op.values(3)),
    "TRANSPOSE": lambda op: list(op.values(1)) == list(range(len(op.shape()))),
    "GATHER": _takes_all,
}
_NEUTRAL = {"MUL": 1, "DIV": 1, "ADD": 0, "SUB": 0, "LOGICAL_AND": True, "LOGICAL_OR": False}
_SCALING_OPS = (Op.DIV, Op.MUL)
MAY_BE_IDLE = frozenset({*_KEEPS_ORDER, *BROADCASTS, *SELECTS})


def handed_on(op: SymbolicView, fillers: Mapping[Value, Value], ranges: DraftRanges | None) -> Value | None:
    """The operand that the node's output equals. `fillers` has the element of each folded FILL.

    Float arithmetic goes only with `ranges`: -0 + 0 is +0, and the kernels clamp an infinity times 1.
    """
    node = op.node
    if len(node.outputs) != 1 or op.node.activation != "NONE":
        return None
    if node.op in _KEEPS_ORDER:
        source = op.input(definition(node).first_data)
        if node.op == Op.CONCATENATION and len(node.inputs) > 1:
            return None
        return source if _can_stand_in(op, source) and _KEEPS_ORDER[node.op](op) else None
    if node.op in SELECTS:
        choice = _only_element(op.input(0), fillers)
        picked = None if choice is None else op.input(1 if choice else 2)
        return picked if picked and _can_stand_in(op, picked) else None
    if node.output.is_float and not (ranges and node.op in _SCALING_OPS):
        return None
    if node.op in _NEUTRAL and not node.output.is_quantized:
        for place in (1,) if node.op in (Op.DIV, Op.SUB) else (0, 1):
            other = op.input(1 - place)
            is_neutral = _only_element(op.input(place), fillers) == _NEUTRAL[node.op]
            if is_neutral and _can_stand_in(op, other) and not (ranges and _would_be_clamped(other, ranges)):
                return other
    return None


def _would_be_clamped(x: Value, ranges: DraftRanges) -> bool:
    """A factor of 1 makes an infinity finite on the CPU kernels, and what follows may rely on that."""
    is_clamped = x.producer is not None and x.producer.op in CLAMPS_INFINITY
    return x.is_float and not (is_clamped or ranges.fits(x, Interval(-FLOAT16_MAX, FLOAT16_MAX)))


def may_scale_by_one(node: DraftNode) -> bool:
    return node.op in _SCALING_OPS and any(_only_element(value, {}) == 1 for value in node.operands)


def unrepeated(op: SymbolicView, b: Builder, fillers: Mapping[Value, Value]) -> Value | None:
    """The node, on the one element of a FILL, or the input of a BROADCAST_TO."""
    node = op.node
    if not is_symmetric(node):
        return None
    for place, value in enumerate(node.operands):
        source = _repeated(value, fillers)
        if source is None or _kind(source) != _kind(value) or source.is_variable:
            continue
        operands = [source if each == place else other for each, other in enumerate(node.operands)]
        sizes = [op.inference.dims(each) for each in operands]
        known = [dims for dims in sizes if dims is not None and len(dims) <= _MOST_BROADCAST_RANK]
        if len(known) == len(sizes) and broadcast(*known) == op.inference.dims(node.output):
            return b.again(node, *operands)
    return None


def _repeated(value: Value, fillers: Mapping[Value, Value]) -> Value | None:
    producer = value.producer
    if producer and producer.op == Op.FILL:
        return producer.inputs[1]
    if producer and producer.op == Op.BROADCAST_TO and not producer.operands[1].is_constant:
        return producer.inputs[0]
    return fillers.get(value)


def _only_element(value: Value, fillers: Mapping[Value, Value]) -> object:
    source = (_repeated(value, fillers) or value).packed
    if (
        source.data is None
        or source.is_variable
        or source.is_quantized
        or not 0 < source.elements <= _MOST_CHECKED
    ):
        return None
    array = source.array
    if array is None or array.flat[0] not in (0, 1):
        return None
    return array.flat[0].item() if (array == array.flat[0]).all() else None


def _can_stand_in(op: SymbolicView, source: Value) -> bool:
    dims, output = op.inference.dims(source), op.node.output
    is_alike = dims is not None and dims == op.inference.dims(output) and _kind(source) == _kind(output)
    return is_alike and not source.is_variable  # a variable may change before the output is read


def _kind(value: Value) -> object:
    return value.type, value.quantization if value.is_quantized else None
