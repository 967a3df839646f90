"""Forms that an older runtime loads, for nodes whose op versions it lacks."""

from dataclasses import replace

import numpy as np

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import Value
from tflite_partition.facts.runtime_versions import OP_VERSION
from tflite_partition.graph.schema import DType
from tflite_partition.ops.traits import COPIES
from tflite_partition.rewrite.conditions import clamping_activation
from tflite_partition.rewrite.rule import rewrite
from tflite_partition.rewrite.rules.layers import unfused_activation
from tflite_partition.rewrite.rules.quantized import scale_of

_OLDER = "older-form", "A node whose version the runtime lacks gets a form that it has."
_LAST_VERSION_WITH_ONE_SCALE = 9  # of a dynamic-range FULLY_CONNECTED
_HELD_BY_FLOAT32 = (DType.BOOL, DType.FLOAT16, DType.INT8, DType.INT16)


@rewrite(*_OLDER, ops="FULLY_CONNECTED", cures=OP_VERSION, resizable=True)
def one_unit(b: Builder, x: Value, weights: Value, *_: Value) -> list[Value] | None:
    """The converter takes the one scale of a layer with one unit for a scale for each channel."""
    if not (x.is_float and weights.type == DType.INT8 and scale_of(weights)):
        return None
    results = b.with_inputs(b.node, {})
    b.added[-1].version = _LAST_VERSION_WITH_ONE_SCALE
    return results


separate_activation = rewrite(
    *_OLDER, ops="TRANSPOSE_CONV", needs=[clamping_activation], cures=OP_VERSION, resizable=True
)(unfused_activation)


@rewrite(
    "moved-as-floats",
    "Booleans and other narrow types are moved as floats, where the runtime lacks their kernel.",
    ops=COPIES,
    cures=OP_VERSION,
    resizable=True,
)
def moved_as_floats(b: Builder, *_: Value) -> list[Value] | None:
    type = b.result.type
    if type not in _HELD_BY_FLOAT32 or any(
        x.type != type or x.is_quantized for x in b.node.data + b.node.results
    ):
        return None
    inputs = {at: b.cast(b.node.operands[at], DType.FLOAT32) for at in b.node.data_places}
    return [b.cast(each, type) for each in b.with_inputs(b.node, inputs, DType.FLOAT32)]


moved_as_floats_on_micro = replace(moved_as_floats, cures="micro")


@rewrite(*_OLDER, ops="DYNAMIC_UPDATE_SLICE", cures=OP_VERSION, resizable=True)
def narrow_starts(b: Builder, x: Value, update: Value, starts: Value) -> list[Value] | None:
    """The kernel clamps the starts too."""
    return b.with_inputs(b.node, {2: b.int32(starts)}) if starts.type == DType.INT64 else None


@rewrite(*_OLDER, ops="EMBEDDING_LOOKUP", cures=OP_VERSION, resizable=True)
def scaled_rows(b: Builder, indices: Value, table: Value) -> Value | None:
    """A table with a scale for each row is looked up in steps, and so are the scales."""
    found = table.quantization
    if not (found and b.result.type == DType.FLOAT32 and table.type == DType.INT8 and table.is_constant):
        return None
    if found.details_type or found.dimension or len(found.scales) != table.shape[0]:
        return None
    steps = table.copy()
    steps.quantization = found._replace(scales=(1.0,), zero_points=(0,))
    scales = b.constant(np.reshape(found.scales, (-1,) + (1,) * (table.rank - 1)))
    return b.mul(b.with_inputs(b.node, {1: steps})[0], b.gather(scales, indices))
