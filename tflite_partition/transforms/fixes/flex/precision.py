"""Flex ops on floats other than float32: casts around the same op, which is then rewritten in turn."""

from collections.abc import Collection, Sequence

import numpy as np

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.flex.lowering import HALF_TYPES
from tflite_partition.transforms.fixes.rule import Fix, fix

_LEAST_PACKED = 64  # elements; smaller constants are stored as float32


def precision_fixes(ops: Collection[str]) -> Sequence[Fix]:
    half = fix(
        "flex-float16",
        "Flex ops on float16 or bfloat16 are computed in float32, between casts.",
        ops=[op for op in ops if op != "FlexRandomUniform"],  # rounding its numbers could give 1
        error="within the rounding of the 16-bit type",
        resizable=True,
        rank=1,
    )
    double = fix(
        "flex-float64",
        "Flex ops on float64 are computed in float32, between casts.",
        ops=ops,
        error="within float32 rounding",
        opt_in="float32",
        resizable=True,
        rank=1,
    )
    return [
        half(lambda node, build: _in_float32(node, build, HALF_TYPES)),
        double(lambda node, build: _in_float32(node, build, {"FLOAT64"})),
    ]


def _in_float32(node: DraftNode, build: Builder, types: Collection[str]) -> dict[Value, Value] | None:
    if not any(each.type in types for each in node.operands + node.results):
        return None
    values = {each: to_float32(build, each) for each in node.operands if each.type in types}
    for each in node.results:
        values[each] = each.copy()
        values[each].name, values[each].origin = f"{each.name}/float32", None
        values[each].type = "FLOAT32" if each.type in types else each.type
    build.insert(node.copy(values))
    used = [each for each in node.results if each.uses or each in build.graph.outputs]
    return {each: build.cast(values[each], each.type) for each in used or node.results[:1]}


def to_float32(build: Builder, x: Value) -> Value:
    if x.type == "BFLOAT16" and x.data is not None:  # the upper half of a float32
        bits = np.frombuffer(x.data, "<u2", x.elements).astype("<u4") << 16
        return build.constant(bits.view("<f4").reshape(x.shape))
    if x.type == "FLOAT16" and x.is_constant and x.elements >= _LEAST_PACKED:
        return build.op("DEQUANTIZE", x)
    return build.cast(x, "FLOAT32")
