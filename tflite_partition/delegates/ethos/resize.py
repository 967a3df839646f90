"""Rules on RESIZE_BILINEAR and RESIZE_NEAREST_NEIGHBOR."""

from tflite_partition.delegates.ethos.roles import height_and_width, source
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.operands import result
from tflite_partition.delegates.rule import Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node
from tflite_partition.graph.schema import Op
from tflite_partition.ops.sizes import divides

_ALIGNED = "(with align_corners, sizes count 1 less)"


def _found(node: Node, scope: Scope) -> str:
    before, after = height_and_width(source(node, scope)), height_and_width(result(node, scope))
    modes = "".join(
        f" with {mode}" for mode in ("align_corners", "half_pixel_centers") if node.options.get(mode)
    )
    return f"it resizes {before[0]}x{before[1]} to {after[0]}x{after[1]}{modes}"


def _sizes(node: Node, scope: Scope) -> list[tuple[int, int]]:
    """(input, output) for the height and for the width."""
    return list(
        zip(height_and_width(source(node, scope)), height_and_width(result(node, scope)), strict=True)
    )


def _is_one_pixel(node: Node, scope: Scope) -> bool:
    return height_and_width(source(node, scope)) == (1, 1)


def _u55_factor(before: int, after: int, aligned: bool) -> float:
    if aligned and after == 1:
        return 1
    return (after - aligned) / (before - aligned) if before > aligned else float("inf")


def _u55_factors(node: Node, scope: Scope) -> Found:
    sizes = _sizes(node, scope)
    half_pixel = node.op == Op.RESIZE_BILINEAR and node.options.get("half_pixel_centers")
    if _is_one_pixel(node, scope) or (not half_pixel and all(before == after for before, after in sizes)):
        return None
    factors = [_u55_factor(*pair, bool(node.options.get("align_corners"))) for pair in sizes]
    is_line = any(after == factor == 1 for (_, after), factor in zip(sizes, factors, strict=True))
    is_even = factors[0] == factors[1] or (is_line and not half_pixel)
    return None if is_even and max(factors) in ((2,) if half_pixel else (2, 4, 8)) else _found(node, scope)


def _u85_fractions(node: Node, scope: Scope) -> list[tuple[int, int]]:
    aligned = node.options.get("align_corners")
    return [(a - 1, b - 1) if aligned and a > 1 else (a, b) for a, b in _sizes(node, scope)]


def _both_modes(node: Node, scope: Scope) -> Found:
    return (
        "both are set"
        if node.options.get("align_corners") and node.options.get("half_pixel_centers")
        else None
    )


def _u85_range(node: Node, scope: Scope) -> Found:
    is_centered = node.options.get("half_pixel_centers") or (
        node.op == Op.RESIZE_NEAREST_NEIGHBOR and not node.options.get("align_corners")
    )
    most = 1024 if is_centered else 2048
    fits = all(before and after and after // before <= most for before, after in _u85_fractions(node, scope))
    return None if fits else _found(node, scope)


def _u85_power_of_two(node: Node, scope: Scope) -> Found:
    fits = _is_one_pixel(node, scope) or all(
        divides(before, after) and (after // before).bit_count() == 1
        for before, after in _u85_fractions(node, scope)
    )
    return None if fits else _found(node, scope)


U55_RESIZE = Rule(
    "resize-factor",
    "Unless the input is one pixel, both axes grow by the same factor of 1, 2, 4 or 8, or one stays 1 long; "
    f"RESIZE_BILINEAR with half_pixel_centers doubles both {_ALIGNED}.",
    _u55_factors,
)
U85_RESIZE = (
    Rule("resize-modes", "At most one of align_corners and half_pixel_centers is set.", _both_modes),
    Rule(
        "resize-range",
        "Factors are above 0 and at most 2048; at most 1024 with half_pixel_centers, and for "
        f"RESIZE_NEAREST_NEIGHBOR without align_corners {_ALIGNED}.",
        _u85_range,
    ),
)
U85_POWER_OF_TWO = Rule(
    "resize-power-of-two",
    f"Unless the input is one pixel, each axis grows by a whole power of two {_ALIGNED}.",
    _u85_power_of_two,
)
