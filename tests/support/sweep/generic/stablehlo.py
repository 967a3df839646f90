"""The StableHLO ops that have a CPU kernel."""

from tests.support.sweep.generic.draw import Draw, recipe

_ADD, _THREEFRY = 1, 2  # in the schema's ReduceWindowFunction and RngAlgorithm


def _adder(draw: Draw) -> int:
    """A subgraph that adds two scalars."""
    body = draw.builder.subgraph("add")
    body.outputs = [body.apply("STABLEHLO_ADD", [body.input([], draw.type), body.input([], draw.type)])]
    return body.index


@recipe("STABLEHLO_ADD STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_MINIMUM", "FLOAT32 INT32")
@recipe("STABLEHLO_AND STABLEHLO_SHIFT_LEFT", "INT32 INT8")
def binary(draw: Draw) -> None:
    shape = draw.shape()
    draw.single([draw.operand(shape), draw.operand(shape, 0.4)], shape)


@recipe("STABLEHLO_PAD", "FLOAT32 INT32")
def pad(draw: Draw) -> None:
    shape = draw.shape(1, 4)
    low, high, inner = ([draw.pick(0, 1) for _ in shape] for _ in range(3))
    new = [a + b + size + (size - 1) * gap for size, a, b, gap in zip(shape, low, high, inner, strict=True)]
    options = {"edge_padding_low": low, "edge_padding_high": high, "interior_padding": inner}
    draw.single([draw.operand(shape), draw.constant([])], new, "StablehloPadOptions", **options)


@recipe("STABLEHLO_GATHER", "FLOAT32 INT32")
def gather(draw: Draw) -> None:
    width, count = draw.size(), draw.size()
    axes = {"offset_dims": [1], "collapsed_slice_dims": [0], "start_index_map": [0], "index_vector_dim": 1}
    operands = [draw.operand([4, width], 0.4), draw.input([count, 1], "INT32")]
    draw.single(operands, [count, width], "StablehloGatherOptions", slice_sizes=[1, width], **axes)


@recipe("STABLEHLO_SCATTER", "FLOAT32")
def scatter(draw: Draw) -> None:
    shape = [4, draw.size()]
    axes = {"update_window_dims": [1], "inserted_window_dims": [0], "scatter_dims_to_operand_dims": [0]}
    operands = [draw.input(shape), draw.input([2, 1], "INT32"), draw.input([2, shape[1]])]
    options = {"index_vector_dim": 1, "update_computation_subgraph_index": _adder(draw), **axes}
    draw.single(operands, shape, "StablehloScatterOptions", **options)


@recipe("STABLEHLO_REDUCE_WINDOW REDUCE_WINDOW", "FLOAT32")
def reduce_window(draw: Draw) -> None:
    shape, window, strides = [4, 6], [2, draw.pick(1, 3)], [draw.pick(1, 2), 1]
    new = [(size - extent) // step + 1 for size, extent, step in zip(shape, window, strides, strict=True)]
    operands = [draw.input(shape), draw.constant([])]
    if draw.op == "REDUCE_WINDOW":
        operands += [draw.integers(values, wide=1) for values in (window, strides, [1, 1])]
        draw.single(operands, new, "ReduceWindowOptions", reduce_function=_ADD)
    else:
        options = {
            "window_dimensions": window,
            "window_strides": strides,
            "body_subgraph_index": _adder(draw),
        }
        draw.single(operands, new, "StablehloReduceWindowOptions", **options)


@recipe("STABLEHLO_RNG_BIT_GENERATOR", "UINT32")
def random_bits(draw: Draw) -> None:
    outputs = [draw.output([2], "UINT64"), draw.output(draw.shape(1, 4))]
    draw.node([draw.input([2], "UINT64")], outputs, "StablehloRngBitGeneratorOptions", algorithm=_THREEFRY)
