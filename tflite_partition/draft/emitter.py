"""Adding any builtin op to a graph, with its options and its outputs' types, shapes and quantization."""

from collections.abc import Mapping, Sequence
from typing import Any

from tflite_partition.draft import arrays
from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.draft.inference import DATA_INPUT, declared_shape, output_sizes, output_types
from tflite_partition.draft.op_table import OPTIONS_TABLES
from tflite_partition.errors import ModelError
from tflite_partition.graph.model import Quantization
from tflite_partition.graph.ops import BUILTIN_OPS

Operand = (
    Value | int | Sequence[int] | Sequence[Sequence[int]] | None
)  # plain integers become INT32 constants

# These pick or move elements, so their outputs are quantized as their data is.
SAME_SCALE_OPS = frozenset(
    """AVERAGE_POOL_2D BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE
    EXPAND_DIMS FILL GATHER GATHER_ND MAXIMUM MAX_POOL_2D MINIMUM MIRROR_PAD PACK PAD PADV2 REDUCE_MAX
    REDUCE_MIN RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SELECT SELECT_V2 SLICE
    SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE STRIDED_SLICE TILE TOPK_V2 TRANSPOSE
    UNPACK""".split()  # noqa: SIM905
)


class CannotBuild(ModelError):
    """The operands do not fit the op, or do not tell enough about its outputs."""


class Emitter:
    """Inserts nodes in front of `before`, or at the graph's end. New values' names begin with `prefix`."""

    def __init__(self, draft: Draft, graph: Graph, before: DraftNode | None = None, prefix: str = "") -> None:
        self.draft, self.graph, self.before, self.prefix = draft, graph, before, prefix
        self.added: list[DraftNode] = []
        self.sized: list[Value] = []  # the new nodes are right only for the sizes that these have now

    def assume_sizes(self, *values: Value) -> None:
        self.sized += [value for value in values if not value.is_constant]

    def op(
        self,
        op: str,
        *inputs: Operand,
        like: Value | None = None,
        type: str | None = None,
        shape: Sequence[int] | None = None,
        quantization: Quantization | None = None,
        **options: Any,
    ) -> Value:
        """An op with one output. Options have the schema's names, and enums are strings.

        `like` gives the output's type and quantization, and its shape where none can be inferred.
        `shape` is for that case too, and has -1 for a size that only Invoke knows.
        """
        node = self._node(op, inputs, 1, options)
        self._describe(node, [like], type, shape)
        if quantization is not None:
            node.output.quantization = quantization
        return self._finish(node)[0]

    def ops(self, op: str, *inputs: Operand, like: int | Sequence[Value], **options: Any) -> list[Value]:
        """An op with several outputs: `like` is their number, or a value like each."""
        models: Sequence[Value | None] = [None] * like if isinstance(like, int) else like
        node = self._node(op, inputs, len(models), options)
        self._describe(node, models, None, None)
        return self._finish(node)

    def again(self, node: DraftNode, *inputs: Operand, **changes: Any) -> Value:
        """The builtin `node` on other inputs, with some of its options, or `op`'s own arguments, changed."""
        known = OPTIONS_TABLES.get(node.op, ("", {}))[1]
        options = {name: value for name, value in node.options.items() if name in known}
        return self.op(node.op, *inputs, **{"like": node.output, **options, **changes})

    def insert(self, node: DraftNode) -> DraftNode:
        """A node that is complete already, such as a copy or a call."""
        self.added.append(self.graph.insert(node, self.before))
        return node

    def constant(self, values: Any, type: str = "FLOAT32", quantization: Quantization | None = None) -> Value:
        return arrays.constant(values, type, quantization, self.new_name("constant"))

    def new_name(self, kind: str) -> str:
        return f"{self.prefix}/{kind}_{len(self.added)}" if self.prefix else f"{kind}_{len(self.added)}"

    def _node(
        self, op: str, inputs: Sequence[Operand], outputs: int, options: Mapping[str, Any]
    ) -> DraftNode:
        table, defaults = OPTIONS_TABLES.get(op, (None, {}))
        if op not in BUILTIN_OPS or not options.keys() <= defaults.keys():
            raise TypeError(f"{op} is no builtin op with the options {sorted(options)}")
        operands = tuple(
            each if each is None or isinstance(each, Value) else self.constant(each, "INT32")
            for each in inputs
        )
        name = self.new_name(op.lower())
        results = tuple(Value("FLOAT32", (), None, f"{name}:{n}" if n else name) for n in range(outputs))
        return DraftNode(op, operands, results, {**defaults, **options}, table)

    def _describe(
        self, node: DraftNode, models: Sequence[Value | None], type: str | None, shape: Sequence[int] | None
    ) -> None:
        if type:  # a BITCAST's shape depends on it
            node.output.type = type
        sizes = output_sizes(node)
        types = [type] if type else output_types(node) if None in models else []
        data = node.inputs[DATA_INPUT.get(node.op, 0)] if node.op in SAME_SCALE_OPS else None
        for place, (value, like) in enumerate(zip(node.results, models, strict=True)):
            value.type = like.type if like and not type else types[place]
            if source := next((each for each in (like, data) if each and each.type == value.type), None):
                value.quantization = source.quantization
            if sizes:
                value.shape, value.signature = sizes[place]
            elif shape is not None:
                value.shape, value.signature = declared_shape(shape), tuple(shape)
            elif all(each.is_static and (each.is_constant or each.is_float) for each in node.operands):
                raise CannotBuild(f"{node.op} does not take operands of these shapes")
            elif like:
                value.shape, value.signature = like.shape, like.signature

    def _finish(self, node: DraftNode) -> list[Value]:
        scaled = {value.type for value in node.operands if value.is_quantized and not value.is_constant}
        if any(value.type in scaled and value.quantization is None for value in node.results):
            raise CannotBuild(f"the scale of a quantized {node.op}'s output is not known")
        return self.insert(node).results
