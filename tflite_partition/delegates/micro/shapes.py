"""The tensors as Micro sees them. It keeps the file's shapes, but for the outputs of a few kernels."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from math import prod

from tflite_partition.delegates.micro.requirement import KernelCall
from tflite_partition.delegates.scope import Scope
from tflite_partition.errors import Rejected
from tflite_partition.facts.model_facts import Facts
from tflite_partition.format.load.parse import inline_buffers
from tflite_partition.format.load.stores import FileTensors
from tflite_partition.graph.model import Tensor
from tflite_partition.graph.schema import Op
from tflite_partition.graph.types import BITS
from tflite_partition.ops.sizes import item_at, quotient

Shape = tuple[int, ...]

_UNSIZED = ("INT2", "UINT4", "FLOAT8_E4M3FN", "FLOAT8_E5M2")
ELEMENT_BYTES = {type: max(bits // 8, 1) for type, bits in BITS.items() if type not in _UNSIZED} | {
    "RESOURCE": 4
}


def byte_size(tensor: Tensor) -> int:
    return tensor.elements * ELEMENT_BYTES.get(tensor.type, 0)


def matrix_product(call: KernelCall) -> Shape | None:
    left, right = call.input().shape, call.input(1).shape
    if min(len(left), len(right)) < 2:
        raise Rejected("an operand is no matrix")
    rows, depth = left[:-3:-1] if call.option("adj_x") else left[-2:]
    taken, columns = right[:-3:-1] if call.option("adj_y") else right[-2:]
    rank = max(len(left), len(right))
    batches = list(zip(*(((1,) * rank + shape)[-rank:-2] for shape in (left, right)), strict=True))
    if depth != taken or any(1 != one != other != 1 for one, other in batches):
        return None
    return (*(other if one == 1 else one for one, other in batches), rows, columns)


def gathered(call: KernelCall) -> Shape | None:
    data, indices = call.input().shape, call.input(1).shape
    axis, batch = item_at(range(len(data)), call.option("axis")), call.option("batch_dims")
    batch += len(indices) * (batch < 0)
    if not 0 <= batch <= min(axis, len(indices)) or data[:batch] != indices[:batch]:
        return None
    return data[:axis] + indices[batch:] + data[axis + 1 :]


def _reblocked(call: KernelCall) -> Shape:
    (batch, height, width, depth), block = call.ranked(0, 4), call.option("block_size")
    if call.node.op == Op.DEPTH_TO_SPACE:
        return batch, height * block, width * block, quotient(depth, block**2)
    return batch, quotient(height, block), quotient(width, block), depth * block**2


def _pooled(call: KernelCall) -> Shape:
    batch, height, width, depth = call.ranked(0, 4)
    if min(call.option("filter_height"), call.option("filter_width")) < 1:
        return batch, 0, 0, depth
    if call.option("padding") == "VALID":
        height, width = height - call.option("filter_height") + 1, width - call.option("filter_width") + 1
    return (
        batch,
        -quotient(-height, call.option("stride_h")),
        -quotient(-width, call.option("stride_w")),
        depth,
    )


def _stretched(call: KernelCall) -> Shape | None:
    shape = call.output().shape
    if shape.count(-1) != 1:
        return None
    return tuple(quotient(call.input().elements, -prod(shape)) if size == -1 else size for size in shape)


def _looked_up(call: KernelCall) -> Shape:
    table = call.input(1).shape
    return (item_at(call.input().shape, 0), *table[1:], *call.output().shape[len(table) :])


_RESIZERS: dict[str, Callable[[KernelCall], Shape | None]] = {
    "BATCH_MATMUL": matrix_product,
    "DEPTH_TO_SPACE": _reblocked,
    "EMBEDDING_LOOKUP": _looked_up,
    "GATHER": gathered,
    "GATHER_ND": lambda call: (
        call.input(1).shape[:-1] + call.input().shape[item_at(call.input(1).shape, -1) :]
    ),
    "L2_POOL_2D": _pooled,
    "RESHAPE": _stretched,
    "SPACE_TO_DEPTH": _reblocked,
}


def as_micro_reads(scope: Scope) -> Scope:
    """A constant whose data lies outside the flatbuffer is none here: Micro gives it room in the arena."""
    tensors = [
        replace(tensor, is_embedded=False, external_buffer=0) if is_unread(tensor, scope.facts) else tensor
        for tensor in scope.subgraph.tensors
    ]
    seen = Scope(scope.model, scope.plan, tensors, (), scope.facts)
    for node in scope.nodes:
        if resize := _RESIZERS.get(node.op):
            call = KernelCall(node, seen)
            with suppress(Rejected):  # a rule reports it
                if (shape := resize(call)) is not None:
                    tensors[call.output().index] = call.output().reshaped(shape)
    return seen


def is_unread(tensor: Tensor, facts: Facts) -> bool:
    """Its data is in another file, or appended to this one."""
    if not (tensor.is_embedded and isinstance(tensor.store, FileTensors)):
        return tensor.external_buffer != 0
    return not facts.cached(inline_buffers)[tensor.buffer]
