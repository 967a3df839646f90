"""The kinds of Flex rewrite, and the casts that bring other floats to float32 first."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.graph.schema import DType, Op
from tflite_partition.rewrite.rule import EXACT, ROUNDING, Body, Rewrite, condition, pattern, rewrite

HALF_TYPES = frozenset({DType.FLOAT16, DType.BFLOAT16})


@pattern
def _no_other_floats(b: Builder) -> bool:
    """The rewrites in `precision` put casts around a node with those first."""
    return not any(each.type in (*HALF_TYPES, DType.FLOAT64) for each in b.node.operands + b.node.results)


@condition("its tensors are quantized, which TensorFlow's kernels do not see")
def _unquantized(b: Builder) -> bool:
    return not any(each.is_quantized for each in b.node.operands + b.node.results)


def flex_rewrite(
    id: str, sentence: str, error: str, *names: str, any_type: bool = False
) -> Callable[[Body], Rewrite]:
    """`names` are TensorFlow's, separated by spaces.

    Without `any_type`, the body sees no floats but float32.
    """
    ops = [f"Flex{name}" for each in names for name in each.split()]
    needs = [_unquantized] if any_type else [_no_other_floats, _unquantized]
    return rewrite(id, sentence, ops=ops, needs=needs, error=error, resizable=True)


exact = partial(
    flex_rewrite, "flex-layout", "Flex ops that move, pick, count or compare elements become builtins.", EXACT
)
rounded = partial(
    flex_rewrite, "flex-arithmetic", "Flex ops that compute become one builtin, or a few.", ROUNDING
)
approximate = partial(
    flex_rewrite, "flex-erf", "Flex Erf becomes GELU where it is part of one, or a polynomial.", "within 1e-6"
)
random = partial(
    flex_rewrite,
    "flex-random",
    "Flex ops that draw random numbers become builtins.",
    "other draws, same distribution, no fixed seed",
)


_LEAST_PACKED = 64  # elements; smaller constants are stored as float32


def precision_rewrites(ops: Collection[str]) -> Sequence[Rewrite]:
    half = rewrite(
        "flex-float16",
        "Flex ops on float16 or bfloat16 are computed in float32, between casts.",
        ops=[op for op in ops if op != "FlexRandomUniform"],  # rounding its numbers could give 1
        error="within the rounding of the 16-bit type",
        resizable=True,
    )
    double = rewrite(
        "flex-float64",
        "Flex ops on float64 are computed in float32, between casts.",
        ops=ops,
        error="within float32 rounding",
        opt_in="float32",
        resizable=True,
    )
    return [
        half(lambda b, *_: _in_float32(b.node, b, HALF_TYPES)),
        double(lambda b, *_: _in_float32(b.node, b, {DType.FLOAT64})),
    ]


def _in_float32(node: DraftNode, b: Builder, types: Collection[str]) -> dict[Value, Value] | None:
    if not any(each.type in types for each in node.operands + node.results):
        return None
    values = {each: to_float32(b, each) for each in node.operands if each.type in types}
    for each in node.results:
        values[each] = each.copy()
        values[each].name, values[each].origin = f"{each.name}/float32", None
        values[each].type = DType.FLOAT32 if each.type in types else each.type
    b.insert(node.copy(values))
    used = [each for each in node.results if each.uses or each in b.graph.outputs]
    return {each: b.cast(values[each], each.type) for each in used or node.results[:1]}


def to_float32(b: Builder, x: Value) -> Value:
    if x.type == DType.BFLOAT16 and x.data is not None:  # the upper half of a float32
        bits = np.frombuffer(x.data, "<u2", x.elements).astype("<u4") << 16
        return b.constant(bits.view("<f4").reshape(x.shape))
    if x.type == DType.FLOAT16 and x.is_constant and x.elements >= _LEAST_PACKED:
        return b.op(Op.DEQUANTIZE, x)
    return b.cast(x, DType.FLOAT32)
