"""The filter and bias of a layer, in each form that the converter writes."""

from typing import Any

import numpy as np

from tests.support.model_builder import make_table
from tests.support.sweep.generic.draw import Draw, Shape
from tflite_partition.graph.model import OPTIONAL

_FLOAT_FORMS = ("plain",) * 6 + ("fp16", "fp16", "hybrid", "hybrid", "hybrid", "dequantized", "sparse")
_WEIGHT_SCALE = 0.01


def weights_and_bias(draw: Draw, source: int, shape: Shape, axis: int, optional: bool = False) -> list[int]:
    """`axis` counts the output channels. An `optional` bias is sometimes left out."""
    form = draw.choice(_FLOAT_FORMS) if draw.type == "FLOAT32" else "quantized"
    channels = shape[axis]
    scales = [_WEIGHT_SCALE] * (channels if draw.type != "UINT8" and draw.chance(0.6) else 1)
    filter = _filter(draw, form, shape, {"scales": scales, "dimension": axis if len(scales) > 1 else 0})
    if draw.chance(0.3 if optional else 0.03):
        return [filter, *draw.pick([], [OPTIONAL])]
    if form == "fp16":
        return [filter, dequantized(draw, draw.constant([channels], "FLOAT16"))]
    quantization = draw.graph.tensors[source].quantization
    if quantization is None:
        return [filter, draw.operand([channels], 0.92)]
    type = draw.pick("INT64", "INT64", "INT32") if draw.type == "INT16" else "INT32"
    products = [quantization.scale[0] * scale for scale in scales]
    return [filter, draw.operand([channels], 0.95, type, scales=products)]


def _filter(draw: Draw, form: str, shape: Shape, scaled: dict[str, Any]) -> int:
    symmetric: dict[str, Any] = {**scaled, "zero_points": None}
    if form == "fp16":
        return dequantized(draw, draw.constant(shape, "FLOAT16"))
    if form == "dequantized":
        return dequantized(draw, draw.constant(shape, "INT8", **symmetric))
    if form == "sparse":
        return densified(draw, shape)
    if form == "hybrid" or draw.type in ("INT8", "INT16"):
        return draw.operand(shape, 0.92, "INT4" if draw.chance(0.12) else "INT8", **symmetric)
    if draw.type == "UINT8":
        return draw.operand(shape, 0.92, **scaled, zero_points=[128])
    return draw.operand(shape, 0.85)


def dequantized(draw: Draw, source: int) -> int:
    output = draw.graph.tensor(draw.graph.tensors[source].shape)
    draw.graph.node("DEQUANTIZE", [source], [output], op_version=3)
    return output


def densified(draw: Draw, shape: Shape) -> int:
    """A float tensor that is stored with one value in each row, as fp32 or as fp16."""
    rows, type = int(np.prod(shape[:-1])), draw.pick("FLOAT32", "FLOAT16")
    last = make_table(
        "DimensionMetadata",
        format="SPARSE_CSR",
        array_segments=make_table("Int32Vector", values=list(range(rows + 1))),
        array_indices=make_table("Int32Vector", values=[0] * rows),
    )
    last.arraySegmentsType = last.arrayIndicesType = 1  # Int32Vector
    dense = [make_table("DimensionMetadata", dense_size=size) for size in shape[:-1]]
    layout = make_table(
        "SparsityParameters", traversal_order=list(range(len(shape))), dim_metadata=[*dense, last]
    )
    stored = draw.graph.tensor(shape, type, data=np.ones(rows, type.lower()).tobytes(), sparsity=layout)
    output = draw.graph.apply("DENSIFY", [stored])
    return output if type == "FLOAT32" else dequantized(draw, output)
