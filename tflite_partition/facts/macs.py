"""An estimate of the multiply-accumulates (MACs) that a node does, from its tensors' shapes."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

from tflite_partition.facts.prepare.operands import Shape
from tflite_partition.graph.model import LARGEST_COUNT, OPTIONAL, Node, Tensor

Options = Mapping[str, Any]
Estimate = Callable[[Options, list[Shape], int], int]  # options, input shapes, output elements
_OPERANDS = 3  # the most that an estimate indexes


def _per_output(first: int, last: int | None) -> Estimate:
    """Each output element takes one MAC for each element along these dimensions of the weights."""
    return lambda _, shapes, outputs: outputs * prod(shapes[1][first:last])


def _transposed_convolution(_: Options, shapes: list[Shape], outputs: int) -> int:
    return prod(shapes[2]) * prod(shapes[1][:-1])


def _batch_matmul(options: Options, shapes: list[Shape], outputs: int) -> int:
    return outputs * prod(shapes[0][-2:-1] if options.get("adj_x") else shapes[0][-1:])


def _pool(options: Options, _: list[Shape], outputs: int) -> int:
    return int(outputs * options.get("filter_width", 1) * options.get("filter_height", 1))


def _first_input(_: Options, shapes: list[Shape], outputs: int) -> int:
    return prod(shapes[0])


def _nothing(_: Options, shapes: list[Shape], outputs: int) -> int:
    return 0


_ESTIMATES: dict[str, Estimate] = {
    name: estimate
    for names, estimate in (
        ("CONV_2D FULLY_CONNECTED", _per_output(1, None)),
        ("DEPTHWISE_CONV_2D", _per_output(1, 3)),
        ("CONV_3D FlexConv2D FlexConv3D", _per_output(0, -1)),
        ("FlexDepthwiseConv2dNative", _per_output(0, 2)),
        ("TRANSPOSE_CONV CONV_3D_TRANSPOSE", _transposed_convolution),
        ("BATCH_MATMUL", _batch_matmul),
        ("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", _pool),
        ("MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ALL REDUCE_ANY ARG_MAX ARG_MIN", _first_input),
        ("RESHAPE SQUEEZE EXPAND_DIMS SHAPE RANK VAR_HANDLE", _nothing),
        ("IF WHILE CALL_ONCE STABLEHLO_COMPOSITE", _nothing),  # their bodies are counted
    )
    for name in names.split()
}
_RECURRENT = frozenset({
    "LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM",
    "RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN", "SVDF",
})  # fmt: skip
_ESTIMATED = _RECURRENT.union(_ESTIMATES)


def macs(node: Node, tensors: Sequence[Tensor]) -> int:
    """An op without an estimate of its own counts one for each element that it writes."""
    count = 0
    for index in node.outputs:
        if index != OPTIONAL:
            count += prod(tensors[index].shape)
    if node.name in _ESTIMATED:
        count = _estimate(node, tensors, count)
    return count if 0 <= count <= LARGEST_COUNT else min(abs(count), LARGEST_COUNT)


def macs_for_shapes(name: str, options: Options, inputs: Sequence[Shape], outputs: int) -> int:
    """The same for an op that is in no file yet. `outputs` counts their elements."""
    estimate = _ESTIMATES.get(name)
    return estimate(options, [*inputs, *[()] * _OPERANDS], outputs) if estimate else outputs


def _estimate(node: Node, tensors: Sequence[Tensor], outputs: int) -> int:
    if estimate := _ESTIMATES.get(node.name):
        shapes: list[Shape] = [()] * _OPERANDS
        for position, index in enumerate(node.inputs[:_OPERANDS]):
            if index != OPTIONAL:
                shapes[position] = tensors[index].shape
        return estimate(node.options, shapes, outputs)
    if node.op in _RECURRENT and node.inputs and node.inputs[0] != OPTIONAL:
        operands = [tensors[index] for index in node.inputs[1:] if index != OPTIONAL]
        matrices = sum(tensor.elements for tensor in operands if tensor.rank == 2 and not tensor.is_variable)
        return prod(tensors[node.inputs[0]].shape[:-1]) * matrices
    return outputs
