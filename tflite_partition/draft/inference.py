"""The types and shapes of a draft node's outputs, by the same kernel rules that `facts/` uses."""

from collections.abc import Sequence
from typing import NamedTuple

from tflite_partition.draft.freeze import Numbering, freeze_nodes
from tflite_partition.draft.graph import DraftNode, Shape, Value
from tflite_partition.facts.prepare.kernels import kernel_of
from tflite_partition.facts.prepare.operands import UNANSWERABLE, KernelContext, WalkState

BROADCASTING_OPS = frozenset(
    """ADD BITWISE_XOR DIV EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND
    LOGICAL_OR MAXIMUM MINIMUM MUL NOT_EQUAL POW PRELU RIGHT_SHIFT SELECT_V2 SQUARED_DIFFERENCE SUB""".split()  # noqa: SIM905
)
# The input that holds the data, where that is not the first.
DATA_INPUT = {
    "CONV_3D_TRANSPOSE": 2, "EMBEDDING_LOOKUP": 1, "FILL": 1, "ONE_HOT": 2, "SCATTER_ND": 1, "SELECT": 1,
    "SELECT_V2": 1, "SPARSE_TO_DENSE": 2, "SPLIT": 1, "TRANSPOSE_CONV": 2,
}  # fmt: skip
_PARTS = {"COMPLEX64": "FLOAT32", "COMPLEX128": "FLOAT64"}
_PROBES = (720_720, 1_441_440)  # stand-ins for an unknown size; many numbers divide them


class Sizes(NamedTuple):
    shape: Shape
    signature: Shape


def output_types(node: DraftNode) -> list[str]:
    context = _context(node)
    if rule := kernel_of(context.node).types:
        return list(rule(context))
    data = node.inputs[DATA_INPUT.get(node.op, 0)] if node.inputs else None
    type = data.type if data else "FLOAT32"
    if node.op == "CAST":
        type = node.options.get("out_data_type", type)
    elif node.op in ("REAL", "IMAG", "COMPLEX_ABS"):
        type = _PARTS.get(type, type)
    elif node.op in ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"):
        type = "FLOAT32"
    return [type, "INT32"] if node.op in ("TOPK_V2", "UNIQUE") else [type] * len(node.outputs)


def output_sizes(node: DraftNode) -> list[Sizes] | None:
    """None where they depend on values that are not constants, or the kernel would reject the operands."""
    if any(value.signature is None for value in node.operands):
        return None
    if node.op in BROADCASTING_OPS:
        return _broadcast(node.operands)
    shapes = _shapes(node, None)
    if all(value.is_static for value in node.operands):
        return [Sizes(shape, shape) for shape in shapes] if shapes else None
    first, second = (_shapes(node, probe) for probe in _PROBES)
    if node.op == "RESHAPE" and (sizes := node.operands[-1].array) is not None and not first:
        signatures = [tuple(sizes.ravel().tolist())]
    elif first and second:
        pairs = (zip(*pair, strict=False) for pair in zip(first, second, strict=True))
        signatures = [tuple(one if one == other else -1 for one, other in pair) for pair in pairs]
    elif shapes:
        signatures = [(-1,) * len(shape) for shape in shapes]
    else:
        return None
    return list(map(Sizes, shapes or map(declared_shape, signatures), signatures))


def declared_shape(signature: Sequence[int]) -> Shape:
    """As the converter writes it, with 1 for each unknown size."""
    return tuple(1 if size == -1 else size for size in signature)


def _broadcast(operands: Sequence[Value]) -> list[Sizes] | None:
    rank = max(value.rank for value in operands)
    shape, signature = [], []
    for axis in range(-rank, 0):
        having = [value for value in operands if value.rank >= -axis]
        sizes = {(value.signature or value.shape)[axis] for value in having} - {1}
        if len(fixed := sizes - {-1}) > 1:
            return None
        signature.append(min(fixed or sizes, default=1))
        shape.append(min(fixed, default=max(value.shape[axis] for value in having)))
    return [Sizes(tuple(shape), tuple(signature))]


def _shapes(node: DraftNode, probe: int | None) -> list[Shape] | None:
    context = _context(node)
    tensors = context.state.tensors
    for value, index in zip(node.inputs, context.node.inputs, strict=True):
        if probe and value and value.signature and not value.is_static:
            sizes = tuple(probe if size == -1 else size for size in value.signature)
            tensors[index] = tensors[index]._replace(shape=sizes)
    if node.op == "SELECT":  # the kernel would keep a single element at the rank that the output declares
        return [context.shape(1)]
    rule = kernel_of(context.node).shapes
    try:
        shapes = [tuple(map(int, shape)) for shape in rule(context)] if rule else None
    except UNANSWERABLE:
        return None
    return shapes if shapes and all(size >= 0 for shape in shapes for size in shape) else None


def _context(node: DraftNode) -> KernelContext:
    """The outputs are blank, since some kernels trust what an output declares."""
    blanks = tuple(Value(value.type if value else "FLOAT32", (), ()) for value in node.outputs)
    bare = DraftNode(
        node.op, node.inputs, blanks, node.options, node.options_type, node.custom_name, version=1
    )
    bare.custom_options = node.custom_options
    subgraph = freeze_nodes([bare], (), (), Numbering(), {})
    return KernelContext(subgraph.nodes[0], WalkState(subgraph))
