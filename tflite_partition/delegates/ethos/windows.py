"""Rules on the kernels and strides of convolutions and pools. Pairs are (height, width)."""

from tflite_partition.delegates.ethos.roles import height_and_width, source
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.operands import operand, result
from tflite_partition.delegates.rule import Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node

_Pair = tuple[int, int]
_MAX_STRIDE = 3
_MAX_POOL_HEIGHT = 256
_MAX_POOL_AREA = 256 * 256
_MAX_PADDED_POOL = 8


def _shown(pair: _Pair) -> str:
    return f"{pair[0]}x{pair[1]}"


def _kernel(node: Node, scope: Scope) -> _Pair:
    if node.op.endswith("POOL_2D"):
        return node.options.get("filter_height", 1), node.options.get("filter_width", 1)
    return height_and_width(operand(node, scope, 1))


def _stride(node: Node) -> _Pair:
    return node.options.get("stride_h", 1), node.options.get("stride_w", 1)


def _dilation(node: Node) -> _Pair:
    return node.options.get("dilation_h_factor", 1), node.options.get("dilation_w_factor", 1)


def _is_padded(node: Node, scope: Scope) -> bool:
    """SAME adds nothing where the windows fit the input exactly. For undilated kernels only."""
    axes = zip(height_and_width(source(node, scope)), _kernel(node, scope), _stride(node), strict=True)
    return node.options.get("padding") == "SAME" and any(
        (size - 1) // max(stride, 1) * stride + kernel > size for size, kernel, stride in axes
    )


def _pool_size(node: Node, scope: Scope) -> Found:
    height, width = kernel = _kernel(node, scope)
    fits = 1 <= height <= _MAX_POOL_HEIGHT and height * width <= _MAX_POOL_AREA
    return None if fits else f"kernel is {_shown(kernel)}"


def _padded_pool_size(node: Node, scope: Scope) -> Found:
    kernel = _kernel(node, scope)
    return (
        f"kernel is {_shown(kernel)}" if max(kernel) > _MAX_PADDED_POOL and _is_padded(node, scope) else None
    )


def _long_stride(node: Node, scope: Scope) -> Found:
    return f"stride is {_shown(_stride(node))}" if max(_stride(node)) > _MAX_STRIDE else None


def _stride_that_cannot_unroll(node: Node, scope: Scope) -> Found:
    axes = zip(_stride(node), height_and_width(result(node, scope)), strict=True)
    if all(stride <= _MAX_STRIDE or size == 1 for stride, size in axes):
        return None
    if _dilation(node) != (1, 1):
        return f"stride is {_shown(_stride(node))} with dilation {_shown(_dilation(node))}"
    return f"stride is {_shown(_stride(node))} with padding" if _is_padded(node, scope) else None


def _transposed_size(node: Node, scope: Scope) -> Found:
    is_same = node.options.get("padding") == "SAME"
    height, width = (
        size * stride + (0 if is_same else max(kernel - stride, 0))
        for size, kernel, stride in zip(
            height_and_width(source(node, scope)), _kernel(node, scope), _stride(node), strict=True
        )
    )
    found = height_and_width(result(node, scope))
    return None if found == (height, width) else f"output is {_shown(found)}, not {height}x{width}"


def _transposed_stride(node: Node, scope: Scope) -> Found:
    stride = _stride(node)
    if stride in ((1, 2), (2, 1)):
        axis = stride.index(1)
        fits = height_and_width(source(node, scope))[axis] == _kernel(node, scope)[axis] == 1
    else:
        fits = stride in ((1, 1), (2, 2))
    return None if fits else f"stride is {_shown(stride)}"


POOL_SIZE = Rule(
    "pool-size",
    f"The kernel is at most {_MAX_POOL_HEIGHT} high, with at most {_MAX_POOL_AREA:,} elements.",
    _pool_size,
)
PADDED_POOL_SIZE = Rule(
    "padded-pool-size",
    f"Where padding is added, the kernel is at most {_MAX_PADDED_POOL}x{_MAX_PADDED_POOL}.",
    _padded_pool_size,
)
TRANSPOSED_SIZE = Rule(
    "transpose-conv-size",
    "The output's height and width are the input's times the stride, plus with VALID padding what the "
    "kernel exceeds the stride by.",
    _transposed_size,
)
U55_STRIDE = Rule("stride", f"Strides are at most {_MAX_STRIDE}.", _long_stride)
U55_UNROLLED_STRIDE = Rule(
    "long-stride",
    f"A stride above {_MAX_STRIDE} has neither padding nor dilation, unless the output is 1 long there.",
    _stride_that_cannot_unroll,
)
U55_TRANSPOSED_STRIDE = Rule(
    "transpose-conv-stride",
    "The stride is 1x1 or 2x2, or else 2 along one axis where input and kernel are 1 long on the other.",
    _transposed_stride,
)
