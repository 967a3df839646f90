"""Calls, state and random numbers; the builtins that no rule describes; and the custom ops that we know."""

from collections.abc import Mapping
from dataclasses import replace
from math import isfinite
from typing import Any

from tflite_partition.errors import ModelError, Rejected
from tflite_partition.graph import flexbuffer
from tflite_partition.graph.schema import DType
from tflite_partition.ops.definition import (
    ANY_FLEX_OP,
    ANY_INPUTS,
    CUSTOM_DEFINITIONS,
    INDICES,
    DynamicCause,
    DynamicKind,
    OpDef,
    Operand,
    Role,
    X,
    define,
    no_work,
    sizing,
    typed,
)
from tflite_partition.ops.layers import per_output
from tflite_partition.ops.sizes import Dims, product_of, quotient, replaced
from tflite_partition.ops.traits import (
    CHANGES_RANK,
    DECIDES,
    NAMES_RESOURCE,
    RANDOM,
    READS_STATE,
    RUNS_BODY,
    WRITES_STATE,
)
from tflite_partition.ops.view import View

_CALL: dict[str, Any] = {"outputs": None, "work": no_work}  # the work of its subgraphs is counted there
_CONDITION = Operand("condition", Role.CONDITION)
define("IF", [_CONDITION, ANY_INPUTS], RUNS_BODY, CHANGES_RANK, first_argument=1, **_CALL)
define("WHILE", [ANY_INPUTS], RUNS_BODY, CHANGES_RANK, first_argument=0, **_CALL)
define("STABLEHLO_COMPOSITE", [ANY_INPUTS], RUNS_BODY, first_argument=0, **_CALL)
define("CALL_ONCE", [], RUNS_BODY, **_CALL)
define("STABLEHLO_CASE", [_CONDITION, ANY_INPUTS], outputs=None, first_argument=1)

# State.


def _read_cause(op: View) -> DynamicCause | None:
    text = "the file gives its output no dimensions"
    return None if op.output().shape else DynamicCause(DynamicKind.OTHER, text)


_RESOURCE, _KEYS = Operand("resource", Role.STATE), Operand("keys", Role.INDEX)
define("VAR_HANDLE", [], NAMES_RESOURCE, work=no_work)
define("READ_VARIABLE", [_RESOURCE], READS_STATE, dynamic=_read_cause)
define("ASSIGN_VARIABLE", [_RESOURCE, X], WRITES_STATE, outputs=0)
define("HASHTABLE", [], NAMES_RESOURCE, shape=lambda _: [1])
define("HASHTABLE_SIZE", [_RESOURCE], READS_STATE, shape=lambda _: [1])
define(
    "HASHTABLE_FIND", [_RESOURCE, _KEYS, Operand("default value")], READS_STATE, shape=lambda op: op.shape(1)
)
define("HASHTABLE_IMPORT", [_RESOURCE, _KEYS, Operand("values")], WRITES_STATE, outputs=0)
define(
    "HASHTABLE_LOOKUP",
    [INDICES, _KEYS, Operand("values")],
    outputs=2,
    shapes=lambda op: [replaced(op.shape(2), 0, op.size(0, 0)), op.shape()],
)

# Random numbers and hashes.

define(
    "RANDOM_STANDARD_NORMAL RANDOM_UNIFORM",
    [sizing("shape")],
    RANDOM,
    shape=lambda op: op.integers(0),
    types=typed(DType.FLOAT32),
    kernel_types=None,
)
define(
    "MULTINOMIAL",
    [sizing("logits", Role.DATA), sizing("sample count")],
    RANDOM,
    shape=lambda op: (op.size(0, 0), op.integer(1)),
)
define(
    "LSH_PROJECTION",
    [ANY_INPUTS],
    shape=lambda op: op.shape()[:1] if op.option("type") == "SPARSE" else [product_of(op.shape())],
)

# No stock kernel runs these, but for SKIP_GRAM and STABLEHLO_RNG_BIT_GENERATOR.

define("STABLEHLO_COMPARE STABLEHLO_FLOOR STABLEHLO_SORT", [ANY_INPUTS], DECIDES, outputs=None)
define(
    """CALL CONCAT_EMBEDDINGS DELEGATE PLACEHOLDER_FOR_GREATER_OP_CODES SKIP_GRAM STABLEHLO_ABS
    STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CBRT STABLEHLO_CLAMP STABLEHLO_CONCATENATE STABLEHLO_CONVERT
    STABLEHLO_CONVOLUTION STABLEHLO_COSINE STABLEHLO_CUSTOM_CALL STABLEHLO_DIVIDE STABLEHLO_DOT_GENERAL
    STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_EXPONENTIAL STABLEHLO_IOTA STABLEHLO_LOG
    STABLEHLO_LOGISTIC STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REDUCE STABLEHLO_REMAINDER
    STABLEHLO_RESHAPE STABLEHLO_RNG_BIT_GENERATOR STABLEHLO_RSQRT STABLEHLO_SELECT STABLEHLO_SLICE
    STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_TRANSPOSE STABLEHLO_WHILE""",
    [ANY_INPUTS],
    outputs=None,
)

# Custom ops.


def _attribute(op: View, name: str) -> int:
    """An integer among a custom op's options."""
    try:
        options = flexbuffer.loads(op.node.custom_options or memoryview(b""))
    except ModelError as error:
        raise Rejected("its options cannot be read") from error
    value = options.get(name, 0) if isinstance(options, Mapping) else None
    if not (isinstance(value, int | float) and isfinite(value)):
        raise Rejected(f"its option {name} is no number")
    return int(value)


def _detections(op: View) -> list[Dims]:
    count = _attribute(op, "max_detections") * _attribute(op, "max_classes_per_detection")
    return [(1, count, 4), (1, count), (1, count), (1,)]


def _spectrogram(op: View) -> Dims:
    (samples, channels), window, stride = (
        op.ranked(0, 2),
        _attribute(op, "window_size"),
        _attribute(op, "stride"),
    )
    frames = 0 if samples < window else 1 + quotient(samples - window, stride)
    return channels, frames, 1 + (1 << (window - 1).bit_length()) // 2


CUSTOM_DEFINITIONS.update(
    AudioSpectrogram=OpDef(shape=_spectrogram),
    Mfcc=OpDef(shape=lambda op: replaced(op.shape(), -1, _attribute(op, "dct_coefficient_count"))),
    TFLite_Detection_PostProcess=OpDef(
        outputs=4,
        sets_types=True,
        shapes=_detections,
        fits=lambda op: op.size(0, 0) == 1 and op.size(0, 1) == op.size(2, 0),
        types=typed(DType.FLOAT32, DType.FLOAT32, DType.FLOAT32, DType.FLOAT32),
    ),
    FlexConv2D=replace(ANY_FLEX_OP, work=per_output(0, -1)),
    FlexConv3D=replace(ANY_FLEX_OP, work=per_output(0, -1)),
    FlexDepthwiseConv2dNative=replace(ANY_FLEX_OP, work=per_output(0, 2)),
)
