"""Quantization parameters as the runtime holds them, and its single-precision arithmetic on scales."""

from array import array
from collections.abc import Sequence
from math import inf, isnan, nan

from tflite_partition.delegates.evidence import Found
from tflite_partition.graph.model import Quantization, Tensor
from tflite_partition.graph.schema import DType

BLOCKWISE = "BlockwiseQuantization"
EIGHT_BIT = ("INT8", "UINT8")
_REPLACES_SCALES = (BLOCKWISE, "MultiAxisQuantization")
ZERO_POINTS = {"INT8": range(-128, 128), "UINT8": range(256), "INT32": range(1)}
_SMALLEST_NORMAL = 2.0**-126


def affine(tensor: Tensor) -> Quantization | None:
    """The tensor's own scales and zero points, unless another scheme replaces them."""
    found = tensor.quantization
    usable = found and found.scales and found.zero_points and found.details_type not in _REPLACES_SCALES
    return found if usable else None


def scale_and_zero_point(tensor: Tensor) -> tuple[float, int]:
    """Zeros, unless the tensor is quantized as a whole."""
    found = affine(tensor)
    return (found.scales[0], found.zero_points[0]) if found and len(found.scales) == 1 else (0.0, 0)


def scale(tensor: Tensor) -> float:
    return scale_and_zero_point(tensor)[0]


def describe(tensor: Tensor) -> str:
    found = tensor.quantization
    if found and found.details_type in _REPLACES_SCALES:
        return f"quantization is {found.details_type}"
    if found is None or affine(tensor) is None:
        return "it is not quantized"
    return f"scale count is {len(found.scales)}, along dimension {found.dimension}"


def not_per_tensor(tensor: Tensor) -> Found:
    """Even with one scale, the dimension has to be 0."""
    found = affine(tensor)
    return None if found and len(found.scales) == 1 and found.dimension == 0 else describe(tensor)


def not_per_channel(tensor: Tensor, dimension: int) -> Found:
    """One scale will do as well."""
    found = affine(tensor)
    return None if found and (len(found.scales) == 1 or found.dimension == dimension) else describe(tensor)


def invalid_scale(scales: Sequence[float]) -> str | None:
    if min(scales) < _SMALLEST_NORMAL or not sum(scales) < inf:
        return f"scale is {next(each for each in scales if not _SMALLEST_NORMAL <= each < inf):g}"
    return None


def invalid_parameters(tensor: Tensor) -> Found:
    found = affine(tensor)
    if found is None:
        return None
    scales, zero_points = found.scales, ZERO_POINTS[tensor.type]
    if wrong := invalid_scale(scales):
        return wrong
    if len(scales) > 1:
        if tensor.type == DType.INT32:
            return None
        zero_points = range(1)
    # Of several, only the first is looked at.
    return None if found.zero_points[0] in zero_points else f"zero point is {found.zero_points[0]}"


def is_normal(value: float) -> bool:
    return _SMALLEST_NORMAL <= abs(value) < inf


def single(value: float) -> float:
    return array("f", (value,))[0]


def ratio(above: float, below: float) -> float:
    if below:
        return single(above / below)
    return inf if above and not isnan(above) else nan
