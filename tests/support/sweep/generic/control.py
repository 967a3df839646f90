"""Ops that call subgraphs, and ops on resources."""

from typing import Any

from flatbuffers import flexbuffers

from tests.support.sweep.generic.draw import Draw, recipe
from tests.support.sweep.generic.graphs import SHAPE, grow

_FLOAT = "FLOAT32"


def _body(draw: Draw, name: str) -> int:
    """A subgraph from one tensor to one. Now and then its result has another shape, or a dynamic one."""
    caller, draw.graph = draw.graph, draw.builder.subgraph(name)
    body = draw.graph
    result = grow(draw, [draw.input(SHAPE)], draw.pick(0, 1, 1, 2, 3))[-1]
    if draw.chance(0.15):
        result = body.apply("CONCATENATION", [result, result], [2, *SHAPE[1:]], "ConcatenationOptions")
    elif draw.chance(0.15):
        shape = body.apply("ABS", [body.constant(SHAPE, "INT32")])
        reshaped = body.apply("RESHAPE", [result, shape])
        result = draw.pick(result, reshaped)
    body.outputs, draw.graph = [result], caller
    return body.index


def _call(draw: Draw, selectors: list[int], options: str, **fields: Any) -> None:
    """The node, between other nodes or at either end of the graph."""
    source, result = grow(draw, [draw.input(SHAPE)], draw.pick(0, 1))[-1], draw.output(SHAPE)
    draw.graph.node(draw.op, [*selectors, source], [result], options, **fields)
    if draw.chance(0.6):
        draw.graph.outputs = [draw.graph.apply("RELU", [result])]


@recipe("IF", _FLOAT, weight=2)
def if_(draw: Draw) -> None:
    branches = {"then_subgraph_index": _body(draw, "then"), "else_subgraph_index": _body(draw, "else")}
    _call(draw, [draw.operand([1], 0.2, "BOOL")], "IfOptions", **branches)


@recipe("STABLEHLO_CASE", _FLOAT)
def case(draw: Draw) -> None:
    branches = [_body(draw, f"branch {index}") for index in range(draw.pick(1, 2, 3))]
    _call(draw, [draw.operand([], 0.2, "INT32")], "StablehloCaseOptions", branch_subgraph_indices=branches)


@recipe("WHILE", _FLOAT, weight=2)
def while_(draw: Draw) -> None:
    condition = draw.builder.subgraph("condition")
    total = condition.apply(
        "SUM",
        [condition.input(SHAPE, draw.type), condition.constant([0, 1, 2, 3], "INT32")],
        [],
        "ReducerOptions",
    )
    condition.outputs = [condition.tensor([], "BOOL")]
    condition.node("LESS", [total, total], condition.outputs)
    _call(
        draw, [], "WhileOptions", cond_subgraph_index=condition.index, body_subgraph_index=_body(draw, "body")
    )


@recipe("STABLEHLO_COMPOSITE", _FLOAT, weight=2)
def composite(draw: Draw) -> None:
    options = {"name": "test.block", "composite_attributes": list(flexbuffers.Dumps({}))}
    _call(draw, [], "StableHLOCompositeOptions", decomposition_subgraph_index=_body(draw, "body"), **options)


def _handle(draw: Draw, name: str) -> int:
    handle = draw.graph.tensor([], "RESOURCE")
    draw.graph.node("VAR_HANDLE", [], [handle], "VarHandleOptions", container="", shared_name=name)
    return handle


@recipe("VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE CALL_ONCE", "FLOAT32 FLOAT32 INT8 INT32")
def variables(draw: Draw) -> None:
    main, shape, names = draw.graph, draw.shape(0, 5), ["a", "b"][: draw.pick(1, 1, 2)]
    if draw.op == "CALL_ONCE" or draw.chance(0.5):
        draw.graph = draw.builder.subgraph("init")
        for name in names:
            draw.graph.node("ASSIGN_VARIABLE", [_handle(draw, name), draw.constant(shape)], [])
        main.node("CALL_ONCE", [], [], "CallOnceOptions", init_subgraph_index=draw.graph.index)
        draw.graph = main
    value = draw.input(shape)
    for handle in [_handle(draw, name) for name in names]:
        if draw.op == "READ_VARIABLE" or draw.chance(0.8):
            stored = main.tensor(shape, draw.type, **draw.quantization(draw.type))
            main.node("READ_VARIABLE", [handle], [stored])
            value = main.apply(draw.pick("MAXIMUM", "MAXIMUM", "FLOOR_MOD"), [value, stored])
        if draw.op == "ASSIGN_VARIABLE" or draw.chance(0.8):
            main.node("ASSIGN_VARIABLE", [handle, value], [])
    main.outputs = [value]


@recipe("HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE", "INT64")
def hashtable(draw: Draw) -> None:
    graph, (key, value) = draw.graph, draw.pick(("INT64", "STRING"), ("STRING", "INT64"))
    table = graph.tensor([1], "RESOURCE")
    graph.node("HASHTABLE", [], [table], "HashtableOptions", table_id=1, key_dtype=key, value_dtype=value)
    if draw.op == "HASHTABLE_IMPORT":
        draw.node([table, draw.constant([2], key), draw.constant([2], value)], [])
    if draw.op == "HASHTABLE_FIND":
        shape = draw.shape(1, 3)
        draw.node([table, draw.input(shape, key), draw.constant([1], value)], [draw.output(shape, value)])
    else:
        graph.node("HASHTABLE_SIZE", [table], [draw.output([1], "INT64")])
