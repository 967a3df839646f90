"""Giving a draft's values their real types and shapes, and marking the sizes that can change."""

from collections.abc import Mapping

from tflite_partition.draft.freeze import freeze
from tflite_partition.draft.graph import Draft, Shape, Value
from tflite_partition.draft.inference import ShapeInference, SymbolicView
from tflite_partition.facts.input_shapes import check_input_shapes
from tflite_partition.graph.schema import Op
from tflite_partition.graph.types import HANDLE_TYPES
from tflite_partition.ops.definition import definition
from tflite_partition.ops.inference import may_be_dynamic
from tflite_partition.ops.sizes import Dims, Symbol, fits_signature, is_fixed, signature_of
from tflite_partition.ops.traits import CHANGES_RANK, SELECTS


def infer_shapes(draft: Draft, input_shapes: Mapping[tuple[int, int], Shape]) -> None:
    """Give a fresh draft's values their real types and shapes.

    `input_shapes` are pinned first, by (subgraph, tensor) of the source.
    """
    source = draft.source.subgraphs
    if any(shape != source[graph].tensors[t].shape_signature for (graph, t), shape in input_shapes.items()):
        check_input_shapes(draft.source, input_shapes)
    pinned = {
        draft.graphs[subgraph].listed[tensor]: shape for (subgraph, tensor), shape in input_shapes.items()
    }
    promises = _FilePromises(draft, pinned)
    for graph in draft.entry_graphs():
        for value in filter(None, graph.inputs):
            if value in pinned:
                sizes = enumerate(pinned[value])
                value.shape = tuple(value.shape[axis] if size == -1 else size for axis, size in sizes)
                value.signature = pinned[value]
            elif promises.marks_ranks and _lacks_rank(value):
                value.signature = None
    for graph in draft.graphs:
        for value in graph.listed:
            if (value.is_constant or value.is_variable) and not (value.is_static or value in graph.inputs):
                value.signature = value.shape  # nothing resizes it
    flow = ShapeInference(promises)
    flow.run(draft)
    flow.commit()


def check_behind_flex(draft: Draft) -> None:
    """Whether pinned shapes fit what follows a Flex op shows only once that is a builtin."""
    inputs = [value for graph in draft.entry_graphs() for value in graph.inputs if value]
    pinned = {v for v in inputs if v.origin and v.is_static and v.shape != v.origin.shape_signature}
    if pinned and any(node.is_flex for subgraph in draft.source.subgraphs for node in subgraph.nodes):
        model, _, values = freeze(draft)
        places = ((graph, t, value) for graph, own in enumerate(values) for t, value in enumerate(own))
        check_input_shapes(model, {(graph, t): value.shape for graph, t, value in places if value in pinned})


class _FilePromises:
    """Which of the sizes that the file declares can be believed, where the rules do not find them."""

    def __init__(self, draft: Draft, pinned: Mapping[Value, Shape]) -> None:
        values = [value for graph in draft.graphs for value in graph.listed]
        self.marks_ranks = any(value.origin.has_rank for value in values if value.origin)  # old files do not
        self._marks_sizes = any(value.producer and -1 in (value.signature or ()) for value in values)
        self._holds = not any(_contradicts(shape, value) for value, shape in pinned.items())
        self._is_pinned = bool(pinned)
        is_resizable = any(
            not value.is_static for graph in draft.entry_graphs() for value in graph.inputs if value
        )
        self._knows_variables = self._holds and (self._marks_sizes or not is_resizable)

    def __call__(self, op: SymbolicView, value: Value, found: Dims | None) -> Shape | None:
        node, declared = op.node, value.signature
        if value.type in HANDLE_TYPES or declared is None:
            return declared
        if node.op in SELECTS and found is not None and is_fixed(found):
            single = all(size == 1 for size in (*found, *declared))  # the kernel leaves it at the file's rank
            return declared if single else None
        if node.op == Op.SLICE and declared and -1 not in declared and self._holds:  # the kernel believes it
            return None if self._is_pinned and is_fixed(found) else declared
        if _lacks_rank(value):
            return None
        if node.is_flex and 1 in declared and not (self.marks_ranks or self._marks_sizes):
            return tuple(-1 if size == 1 else size for size in declared)  # old files write 1 for -1
        if self._holds and -1 in declared:  # the converter worked this one out
            return declared
        if self._holds and self._marks_sizes and _is_told_by_converter(node.op, found):
            return declared
        if found is None and self._is_as_declared(op):
            return declared
        keeps_rank = found is None and declared and node.op not in CHANGES_RANK
        return (-1,) * len(declared) if keeps_rank else None

    def _is_as_declared(self, op: SymbolicView) -> bool:
        """No rule gives the outputs' sizes, and nothing suggests that the file's are wrong."""
        node = op.node
        if node.op in (Op.IF, Op.WHILE) or (node.op == Op.READ_VARIABLE and not self._knows_variables):
            return False
        if (
            may_be_dynamic(node)
            and (definition(node).shape or definition(node).shapes)
            and not all(v.is_constant for v in node.operands[1:])
        ):
            return False
        for value in node.operands:
            dims = op.inference.dims(value)
            if dims is None or not is_fixed(dims):
                if not (self._marks_sizes and self._holds):
                    return False
            elif _contradicts(signature_of(dims), value):
                return False
        return True


def _is_told_by_converter(op: str, found: Dims | None) -> bool:
    """It knows the length of a list that a loop cuts and joins, and shapes that the source model asserts."""
    is_from_values = found is not None and all(
        size.example is None for size in found if isinstance(size, Symbol)
    )
    return is_from_values and op in (Op.CONCATENATION, Op.RESHAPE)


def _lacks_rank(value: Value) -> bool:
    is_bare = not value.shape and value.origin is not None and not value.origin.has_rank
    return is_bare and not value.is_constant and value.type not in HANDLE_TYPES


def _contradicts(shape: Shape, value: Value) -> bool:
    if value.origin is None or not (value.origin.rank or value.origin.has_rank):
        return False
    return not fits_signature(shape, value.origin.shape_signature)
