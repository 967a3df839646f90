"""INT64 as INT32."""

from collections.abc import Iterator

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.transforms.fixes.arithmetic.operands import (
    COMPARISONS,
    MOVES,
    SELECTS,
    activation_of,
    redone,
)
from tflite_partition.transforms.fixes.arithmetic.ranges import INT32, fits
from tflite_partition.transforms.fixes.rule import Skip, draft_pass, fix

_INSIDE = "int32", "INT64 indices and arithmetic become INT32, where the values are known to fit."
_MAY_NOT_FIT = Skip("its INT64 values may not fit INT32")
_INTERFACE = Skip("an input or output of the model is INT64", "--allow int32-io")
# The low 32 bits of their results depend only on those of their data.
_WRAPPING = frozenset({*MOVES, *SELECTS, "ADD", "CUMSUM", "MUL", "NEG", "PAD", "SUB", "SUM"})
_OPS = (
    *sorted(_WRAPPING), *COMPARISONS, "ABS", "ARG_MAX", "ARG_MIN", "DIV", "DYNAMIC_UPDATE_SLICE", "FLOOR_DIV",
    "FLOOR_MOD", "MAXIMUM", "MINIMUM", "ONE_HOT", "RANGE", "REDUCE_MAX", "REDUCE_MIN", "SHAPE", "TOPK_V2",
)  # fmt: skip
_TYPE_OPTIONS = {"ARG_MAX": "output_type", "ARG_MIN": "output_type", "SHAPE": "out_type"}
_MOST_DEPTH = 12


def _is_wide(value: Value) -> bool:
    return value.type == "INT64" and not value.is_quantized


def _comes_from_input(value: Value, graph: Graph) -> bool:
    while value.producer and value.producer.op in MOVES and _is_wide(value.producer.operands[0]):
        value = value.producer.operands[0]
    return value in graph.inputs


class _LowBits:
    """Works out the low 32 bits of INT64 values, in INT32 from as far back as that gives the same."""

    def __init__(self, build: Builder) -> None:
        self._build, self._made = build, dict[Value, Value]()

    def of(self, value: Value, depth: int = 0) -> Value:
        if value not in self._made:
            node = value.producer
            if node and node.op == "CAST" and (not node.operands[0].is_float or fits(value, INT32)):
                self._made[value] = self._build.cast(node.operands[0], "INT32")
            elif node and depth < _MOST_DEPTH and _wraps(node) and not fits(value, INT32):
                self._made.update(zip(node.results, self.node(node, depth + 1), strict=True))
            else:
                self._made[value] = self._build.cast(value, "INT32")
        return self._made[value]

    def node(self, node: DraftNode, depth: int = 0) -> list[Value]:
        inputs = {at: self.of(each, depth) for at, each in enumerate(node.inputs) if each and _is_wide(each)}
        if not any(map(_is_wide, node.results)):
            return redone(self._build, node, inputs)
        options = {_TYPE_OPTIONS[node.op]: "INT32"} if node.op in _TYPE_OPTIONS else {}
        return redone(self._build, node, inputs, "INT32", **options)


def _wraps(node: DraftNode) -> bool:
    """Parameters such as the bounds of a slice have to fit whole."""
    parameters = node.operands[1:] if node.op in ("SLICE", "STRIDED_SLICE") else []
    is_plain = activation_of(node) == "NONE" and all(fits(each, INT32) for each in parameters)
    return node.op in _WRAPPING and is_plain


@fix(*_INSIDE, ops=_OPS, resizable=True, rank=-6)
def int32_inside(node: DraftNode, build: Builder) -> list[Value] | Skip | None:
    wide = [value for value in node.operands + node.results if _is_wide(value)]
    if all(value.is_constant for value in wide):
        return None
    for value in filter(_is_wide, node.results) if node.op in SELECTS else wide:
        if not fits(value, INT32):  # an index too: its low bits could name a row, where the original fails
            return _INTERFACE if _comes_from_input(value, build.graph) else _MAY_NOT_FIT
    results = _LowBits(build).node(node)
    return [build.cast(new, old.type) for new, old in zip(results, node.results, strict=True)]


@fix(*_INSIDE, ops=["CAST"], resizable=True, rank=-6)
def int32_cast(node: DraftNode, build: Builder) -> Value | Skip | None:
    x, result = node.operands[0], node.output
    if x in build.graph.inputs if _is_wide(x) else _is_wide(result) and result in build.graph.outputs:
        return _INTERFACE
    if not _is_wide(x) or x.producer is None:
        return None
    if result.type != "INT32" and not fits(x, INT32):
        return _MAY_NOT_FIT
    narrow = _LowBits(build).of(x)
    is_the_same = narrow.producer and narrow.producer.operands[0] is x
    return None if is_the_same else build.cast(narrow, result.type)


@draft_pass("int32-io", "INT64 inputs, and INT64 outputs whose values fit, become INT32.", opt_in="int32-io")
def int32_interface(draft: Draft) -> Iterator[Value | tuple[DraftNode, Skip]]:
    """Casts keep the rest of the graph as it is, until the nodes beside them are narrowed too."""
    called = {callee for graph in draft.graphs for node in graph.nodes for callee in node.calls}
    for graph in [graph for graph in draft.entry_graphs() if graph not in called]:
        first = next(iter(graph.nodes), None)
        for value in graph.inputs:
            if value and _is_wide(value) and not value.is_constant:
                wide = _narrowed(graph, value)
                graph.insert(_cast(value, wide), first)
                yield value
        for value in graph.outputs:
            if value and _is_wide(value) and (writer := value.producer) and fits(value, INT32):
                wide = _narrowed(graph, value)
                graph.set_outputs(writer, [wide if each is value else each for each in writer.outputs])
                graph.insert(_cast(wide, value), writer.next)
                yield value


def _narrowed(graph: Graph, value: Value) -> Value:
    """Make it INT32, and return the INT64 value that its readers get instead."""
    wide = Value(value.type, value.shape, value.signature, f"{value.name}/int64")
    graph.replace_uses(value, wide)
    value.type = "INT32"
    return wide


def _cast(source: Value, result: Value) -> DraftNode:
    options = {"in_data_type": source.type, "out_data_type": result.type}
    return DraftNode("CAST", (source,), (result,), options, "CastOptions")
