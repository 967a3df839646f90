"""Weights in the form that a delegate reads."""

from tflite_partition.draft.arrays import DTYPES, dense_array, real_array
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.operands import MAY_BE_NAN, MOST_NEW_BYTES, redone
from tflite_partition.transforms.fixes.arithmetic.ranges import is_finite
from tflite_partition.transforms.fixes.rule import ROUNDING, Skip, fix


def _check_size(value: Value, item_bytes: int) -> None:
    if value.elements * item_bytes > MOST_NEW_BYTES:
        raise CannotBuild(f"its weights would take more than {MOST_NEW_BYTES >> 20} MiB")


def _dense(build: Builder, sparse: Value) -> Value:
    if sparse.data is None or sparse.type not in DTYPES:
        raise CannotBuild("its weights are not in this file")
    _check_size(sparse, DTYPES[sparse.type].itemsize)
    if (array := dense_array(sparse)) is None:
        raise CannotBuild("its sparse weights are damaged")
    return build.constant(array, sparse.type, sparse.quantization)


_DENSIFY = "densify", "DENSIFY's weights are stored dense, which makes the file larger."


@fix(*_DENSIFY, ops=["DENSIFY"], resizable=True)
def densify(node: DraftNode, build: Builder) -> Value:
    dense = _dense(build, node.operands[0])
    dense.quantization = node.output.quantization
    return dense


dense_halves = fix(*_DENSIFY, ops=["DENSIFY"], cures="wrong-sparse-weights", resizable=True)(densify.rewrite)


@fix(
    "dense-filter",
    "A FULLY_CONNECTED's sparse weights are stored dense.",
    ops=["FULLY_CONNECTED"],
    error=ROUNDING,
    resizable=True,
    rank=-1,
)
def dense_filter(node: DraftNode, build: Builder) -> list[Value] | Skip | None:
    x, weights = node.operands[:2]
    if weights.sparsity is None or x.type != weights.type:
        return None
    if x.is_float and not is_finite(x):  # the sparse kernel passes over the zeros, and so over an infinity
        return MAY_BE_NAN
    return redone(build, node, {1: _dense(build, weights)})


@fix("float-constant", "The DEQUANTIZE of an integer constant is stored as floats.", ops=["DEQUANTIZE"])
def float_constant(node: DraftNode, build: Builder) -> Value | None:
    packed = node.operands[0]
    if not (packed.is_constant and packed.is_quantized):
        return None
    _check_size(packed, 4)
    array = real_array(packed)
    return None if array is None else build.constant(array)


@fix(
    "signed-weights",
    "Dynamic-range weights that an old converter declared UINT8 are declared INT8, as the kernel reads them.",
    ops=["CONV_2D", "FULLY_CONNECTED"],
    resizable=True,
    rank=-3,
)
def signed_weights(node: DraftNode, build: Builder) -> list[Value] | None:
    x, weights = node.operands[:2]
    found = weights.quantization
    if x.type != "FLOAT32" or weights.type != "UINT8" or weights.data is None or weights.sparsity:
        return None
    if found is None or len(found.scales) != 1:
        return None
    signed = weights.copy()
    signed.type, signed.quantization = "INT8", found._replace(zero_points=(0,))
    return redone(build, node, {1: signed})
