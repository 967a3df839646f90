"""Graphs of several nodes, for what one node cannot show: neighbours, partitions, shared weights."""

from collections.abc import Callable

from tests.support.sweep.generic.draw import Draw, recipe
from tests.support.sweep.generic.weights import dequantized, weights_and_bias

SHAPE = [1, 4, 4, 4]  # of every tensor that flows between the steps

Step = Callable[[Draw, int, int], int]  # from two earlier tensors to a new one


def _unary(draw: Draw, first: int, _second: int) -> int:
    return draw.graph.apply(
        draw.pick("RELU", "RELU6", "ABS", "HARD_SWISH" if draw.type != "INT16" else "ABS"), [first]
    )


def _binary(draw: Draw, first: int, second: int) -> int:
    op = draw.pick("ADD", "MUL")
    return draw.graph.apply(op, [first, second], None, f"{op.title()}Options")


def _with_weight(draw: Draw, first: int, _second: int) -> int:
    if draw.type != "FLOAT32" or draw.chance(0.4):
        return _binary(draw, first, draw.constant(SHAPE[3:]))
    weight = dequantized(draw, draw.constant(SHAPE, "FLOAT16"))
    result = _binary(draw, first, weight)
    return draw.graph.apply(draw.pick("MAXIMUM", "ATAN2"), [result, weight]) if draw.chance(0.3) else result


def _convolution(draw: Draw, first: int, _second: int) -> int:
    weights = weights_and_bias(draw, first, [4, 1, 1, 4], 0)
    return draw.graph.apply("CONV_2D", [first, *weights], None, "Conv2DOptions", stride_w=1, stride_h=1)


def _pool(draw: Draw, first: int, _second: int) -> int:
    sizes = {"stride_w": 1, "stride_h": 1, "filter_width": 2, "filter_height": 2}
    return draw.graph.apply(
        draw.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), [first], None, "Pool2DOptions", **sizes
    )


def _blocker(draw: Draw, first: int, _second: int) -> int:
    """An op that no delegate takes."""
    return draw.graph.apply("MATRIX_SET_DIAG", [first, draw.constant(SHAPE[:3])])


def _through_rank_five(draw: Draw, first: int, _second: int) -> int:
    graph, deep = draw.graph, [1, 2, 2, 4, 4]
    inner = graph.apply("RELU", [graph.apply("RESHAPE", [first, graph.constant(deep, "INT32")], deep)])
    return graph.apply("RESHAPE", [inner, graph.constant(SHAPE, "INT32")], SHAPE)


def _split_and_join(draw: Draw, first: int, _second: int) -> int:
    graph = draw.graph
    like = graph.tensors[first]
    halves = [graph.tensor([1, 4, 4, 2], like.type, quantization=like.quantization) for _ in range(2)]
    graph.node("SPLIT", [graph.constant(3, "INT32"), first], halves, "SplitOptions", num_splits=2)
    return graph.apply("CONCATENATION", halves[::-1], SHAPE, "ConcatenationOptions", axis=3)


def _computed_shape(draw: Draw, first: int, second: int) -> int:
    """A RESHAPE whose shape comes from SHAPE, as the converter writes it for a dynamic batch."""
    graph = draw.graph
    shape = graph.tensor([4], "INT32")
    graph.node("SHAPE", [second], [shape], "ShapeOptions", out_type="INT32")
    for _ in range(draw.pick(0, 1, 1, 2)):
        shape = draw.choice(_SHAPE_STEPS)(draw, shape)
    return graph.apply("RESHAPE", [first, shape])


def _integers(draw: Draw, *values: object) -> list[int]:
    return [draw.graph.constant(value, "INT32") for value in values]


def _repacked(draw: Draw, shape: int) -> int:
    bounds = _integers(draw, [0], [1], [1])
    batch = draw.graph.apply("STRIDED_SLICE", [shape, *bounds], [], "StridedSliceOptions", shrink_axis_mask=1)
    return draw.graph.apply("PACK", [batch, *_integers(draw, 4, 4, 4)], [4], "PackOptions", values_count=4)


def _rejoined(draw: Draw, shape: int) -> int:
    op, operands, options = draw.pick(
        ("SLICE", ([0], [1]), None),
        ("GATHER", ([0],), "GatherOptions"),
        ("REDUCE_MIN", ([0],), "ReducerOptions"),
    )
    fields = {"keep_dims": True} if op == "REDUCE_MIN" else {}
    batch = draw.graph.apply(op, [shape, *_integers(draw, *operands)], [1], options, **fields)
    return draw.graph.apply(
        "CONCATENATION", [batch, *_integers(draw, SHAPE[1:])], [4], "ConcatenationOptions"
    )


def _neutral(draw: Draw, shape: int) -> int:
    op, value = draw.pick(
        ("ADD", 0), ("SUB", 0), ("MUL", 1), ("DIV", 1), ("FLOOR_DIV", 1), ("FLOOR_MOD", 9), ("MAXIMUM", 1),
        ("MINIMUM", 9), ("RESHAPE", [4]), ("TILE", [1]), ("BROADCAST_TO", [4]), ("BROADCAST_ARGS", [1]),
    )  # fmt: skip
    options = f"{op.title()}Options" if len(op) == 3 else None
    return draw.graph.apply(
        op, [shape, *_integers(draw, value)], None, options, op_version=1 + (op == "BROADCAST_TO")
    )


def _cast_twice(draw: Draw, shape: int) -> int:
    for type in (draw.pick("FLOAT32", "INT64"), "INT32"):
        source, shape = shape, draw.graph.tensor([4], type)
        draw.graph.node("CAST", [source], [shape])
    return shape


_SHAPE_STEPS = (_repacked, _repacked, _rejoined, _neutral, _neutral, _cast_twice)
_STEPS: tuple[Step, ...] = (
    *(_unary, _binary, _with_weight, _convolution, _blocker) * 2,
    _pool,
    _through_rank_five,
    _split_and_join,
    _computed_shape,
)


def grow(draw: Draw, sources: list[int], steps: int) -> list[int]:
    """Add steps to the current subgraph, and return every tensor that flows, the sources first."""
    flowing = list(sources)
    for _ in range(steps):
        flowing.append(draw.choice(_STEPS)(draw, draw.choice(flowing[-2:]), draw.choice(flowing)))
    return flowing


@recipe("graph", "FLOAT32 FLOAT32 INT8", weight=10)
def graph(draw: Draw) -> None:
    signature = [-1, *SHAPE[1:]] if draw.chance(0.2) else None
    flowing = grow(
        draw,
        [draw.input(SHAPE, shape_signature=signature) for _ in range(draw.pick(1, 1, 2))],
        draw.randint(2, 9),
    )
    read = {tensor for node in draw.graph.operators for tensor in node.inputs}
    ends = [tensor for tensor in flowing[1:] if tensor not in read and draw.chance(0.95)]
    draw.graph.outputs = sorted({*ends, flowing[-1], *draw.sample(flowing, draw.chance(0.2))})
