"""Which ops each NPU has, and which rules hold for each."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from tflite_partition.delegates.ethos import movement, tensors
from tflite_partition.delegates.ethos.layers import (
    CONSTANT_WEIGHTS,
    MATRIX_WEIGHTS,
    MAX_WEIGHT_SUM,
    MEAN,
    PADDED_POOL_SIZE,
    POOL_SIZE,
    SOFTMAX_ROWS,
    TRANSPOSED_SIZE,
    U55_ARG_MAX,
    U55_PRODUCT,
    U55_STRIDE,
    U55_TRANSPOSED_STRIDE,
    U55_UNROLLED_STRIDE,
    U85_MEAN_TYPE,
    weights_and_bias,
)
from tflite_partition.delegates.ethos.movement import U55_RESIZE, U85_POWER_OF_TWO, U85_RESIZE
from tflite_partition.delegates.ethos.neighbours import (
    BESIDE_CONVOLUTION,
    FOLLOWS_CONVOLUTION,
    FOLLOWS_VARIABLE,
)
from tflite_partition.delegates.ethos.refusals import FATAL
from tflite_partition.delegates.ethos.tensors import (
    EIGHT_BIT_INPUT,
    INT8_INPUT,
    LSTM,
    LSTM_VARIANT,
    ROLES,
    SAME_QUANTIZATION,
    SAME_SHAPE,
    SAME_TYPE,
    SIGNED_INPUT,
)
from tflite_partition.delegates.evidence import Evidence, Found, Quantity
from tflite_partition.delegates.operands import result
from tflite_partition.delegates.rule import Rule, RuleBook
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node
from tflite_partition.graph.schema import Op

_Table = Mapping[str, Sequence[Rule]]
_SharedRule = tuple[Collection[str], Sequence[Rule]]  # rules, after the ops that share them


def _ops(names: str) -> frozenset[str]:
    return frozenset(names.split())


_COMPILED = "custom:ethos-u"  # what Vela made of an NPU partition
_VARIABLES = _ops("ASSIGN_VARIABLE READ_VARIABLE")
_U85_ONLY = _VARIABLES | _ops("""CAST DIV EQUAL GATHER GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND
    LOGICAL_NOT LOGICAL_OR NOT_EQUAL REDUCE_ALL REDUCE_ANY SCATTER_ND SELECT SELECT_V2""")
_WEIGHTED = _ops("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV")
_NEED_NO_QUANTIZATION = _VARIABLES | _ops("""ARG_MAX EXPAND_DIMS GATHER MIRROR_PAD PAD PADV2 QUANTIZE
    REDUCE_ALL REDUCE_ANY SCATTER_ND SELECT SELECT_V2 TRANSPOSE""")
_CONSTANT_PARAMETERS = _ops("""MIRROR_PAD PAD PADV2 REVERSE_V2 SCATTER_ND SLICE SPLIT_V STRIDED_SLICE TILE
    TRANSPOSE""")
_ANY_ZERO_POINT = _ops(f"AVERAGE_POOL_2D DIV RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR {LSTM}")
_FUSE_ACTIVATIONS = _WEIGHTED | _ops("ADD AVERAGE_POOL_2D CONCATENATION DIV MAX_POOL_2D MUL SUB")
_U55_INT32 = _ops("""ADD ARG_MAX BATCH_MATMUL EXPAND_DIMS FULLY_CONNECTED MIRROR_PAD MUL NEG RESHAPE SQUEEZE
    SUB SUM TRANSPOSE""")

_BOTH: _Table = {
    "AVERAGE_POOL_2D": [PADDED_POOL_SIZE, POOL_SIZE],
    "ELU": [INT8_INPUT, SAME_TYPE, SAME_SHAPE],
    "FULLY_CONNECTED": [MATRIX_WEIGHTS],
    "GELU": [EIGHT_BIT_INPUT, SAME_TYPE, SAME_SHAPE],
    "LOG": [SIGNED_INPUT, SAME_TYPE, SAME_SHAPE],
    "MAX_POOL_2D": [POOL_SIZE],
    "MAXIMUM": [SAME_QUANTIZATION],
    "MEAN": MEAN,
    "MINIMUM": [SAME_QUANTIZATION],
    "MIRROR_PAD": [movement.PADDING_TYPE],
    "PAD": [movement.PADDING_TYPE],
    "PADV2": [movement.PADDING_TYPE],
    "RSQRT": [SIGNED_INPUT],
    "SOFTMAX": [SOFTMAX_ROWS],
    "SPLIT": [movement.SPLIT_COUNT],
    "SPLIT_V": [movement.SPLIT_COUNT],
    "STRIDED_SLICE": [movement.SLICE_STRIDES],
    "TRANSPOSE": [movement.TRANSPOSE_RANK],
    "TRANSPOSE_CONV": [CONSTANT_WEIGHTS, TRANSPOSED_SIZE],
    LSTM: [*LSTM_VARIANT, tensors.QUANTIZED_WEIGHTS],
}
_U55: _Table = {
    "ARG_MAX": U55_ARG_MAX,
    "AVERAGE_POOL_2D": [U55_UNROLLED_STRIDE],
    "BATCH_MATMUL": U55_PRODUCT,
    "CONV_2D": [U55_UNROLLED_STRIDE],
    "DEPTHWISE_CONV_2D": [U55_STRIDE],
    "FULLY_CONNECTED": U55_PRODUCT,
    "MAX_POOL_2D": [U55_UNROLLED_STRIDE],
    "RESIZE_BILINEAR": [U55_RESIZE],
    "RESIZE_NEAREST_NEIGHBOR": [U55_RESIZE],
    "REVERSE_V2": [movement.U55_REVERSE],
    "TRANSPOSE": movement.U55_TRANSPOSE,
    "TRANSPOSE_CONV": [U55_TRANSPOSED_STRIDE],
}
_U85: _Table = {
    "GATHER": [movement.U85_GATHER_AXIS],
    "RESIZE_BILINEAR": [*U85_RESIZE, U85_POWER_OF_TWO],
    "RESIZE_NEAREST_NEIGHBOR": U85_RESIZE,
    "SCATTER_ND": [movement.U85_SCATTER_INDICES],
}


def u55_rules() -> RuleBook:
    """The Ethos-U65 has the same."""
    ops = ROLES.keys() - _U85_ONLY
    shared: list[_SharedRule] = [
        (ops, [tensors.OPERANDS, tensors.feature_map_type(tensors.INTEGER_TYPES)]),
        (ops - _U55_INT32, [tensors.NO_INT32]),
        (ops - {"ARG_MAX"}, [tensors.NO_INT64]),
        *_common(ops),
        (ops - _ANY_ZERO_POINT, [tensors.U55_ZERO_POINTS]),
        (_WEIGHTED, weights_and_bias(MAX_WEIGHT_SUM, bias_bits=40)),
    ]
    return RuleBook(_assemble(ops, shared, _U55), afterwards=[FOLLOWS_CONVOLUTION])


def u85_rules() -> RuleBook:
    ops = set(ROLES)
    shared: list[_SharedRule] = [
        (ops, [tensors.OPERANDS, tensors.feature_map_type((*tensors.INTEGER_TYPES, "BOOL"))]),
        *_common(ops),
        (ops - _ANY_ZERO_POINT, tensors.U85_ZERO_POINTS),
        ({"MEAN"}, [U85_MEAN_TYPE]),
        (_WEIGHTED, weights_and_bias(MAX_WEIGHT_SUM << 8, bias_bits=48)),
    ]
    table = {**_assemble(ops, shared, _U85), "VAR_HANDLE": ()}
    return RuleBook(table, afterwards=[FOLLOWS_CONVOLUTION, FOLLOWS_VARIABLE])


def _common(ops: set[str]) -> list[_SharedRule]:
    return [
        (ops, [tensors.STATIC_SHAPE]),
        (ops - _VARIABLES, [tensors.HAS_SHAPE]),
        (ops - _NEED_NO_QUANTIZATION, [tensors.QUANTIZED, tensors.SCALE_RANGE]),
        (ops - _WEIGHTED, [tensors.PER_TENSOR]),
        (_CONSTANT_PARAMETERS, [tensors.CONSTANT_PARAMETERS]),
    ]


def _assemble(ops: set[str], shared: Sequence[_SharedRule], own: _Table) -> _Table:
    table = {op: [rule for some, rules in shared if op in some for rule in rules] for op in sorted(ops)}
    activation = _fused_activation(table["RELU"])
    for op, rules in table.items():
        rules += [rule for family in (FATAL, _BOTH, own) for rule in family.get(op, ())]
        rules += [activation] if op in _FUSE_ACTIVATIONS else []
    table["BATCH_TO_SPACE_ND"] = table["SPACE_TO_BATCH_ND"] = [BESIDE_CONVOLUTION]
    return {**table, _COMPILED: ()}


def _fused_activation(relu_rules: Sequence[Rule]) -> Rule:
    """Vela judges a fused activation as an op of its own, which reads and writes the node's output."""

    def check(node: Node, scope: Scope) -> Found:
        name = node.options.get("fused_activation_function", "NONE")
        if name == "NONE":
            return None
        if name not in ("RELU", "RELU6", "RELU_N1_TO_1", "TANH"):
            return f"activation is {name}"
        relu = replace(node, op=Op.RELU, inputs=node.outputs[:1])
        broken = next((rule.id for rule in relu_rules if rule.check(relu, scope)), None)
        type = result(node, scope).type
        return broken and Evidence(f"{name} on the {type} output breaks {broken}", Quantity.TYPE, type)

    sentence = "A fused activation is a RELU of any kind or TANH, and the output meets the rules of RELU."
    return Rule("fused-activation", sentence, check)
