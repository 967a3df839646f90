"""A line of text for a small model, so that a case reads as a row of a table.

    LESS f32[1,4] f32[]= -> bool[1,4]; CAST v2 %0 -> f32[1,4]
    CONV_2D i8[1,4,4,2]q i8[3,1,1,2]q0= i32[3]q0= -> i8[1,4,4,3]q stride_w=2

Nodes are separated by `;`. After a tensor's type and shape: `q` quantizes it, `q0` does so along axis 0, `b`
by blocks; `=` makes it a constant of ones, `=2,3` of these values, `~` a sparse constant, `v` a variable.
`-` is an input that is left out, `%2` the third output so far and `$0` the first tensor. A name that is no
builtin is a custom op, and `composite:NAME` a composite; their options are written as a FlexBuffer.
Each `|` starts one of the `edits`.
"""

import re
import struct
from ast import literal_eval
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import product
from math import prod
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from tests.support.model_builder import GraphBuilder, ModelBuilder, make_table
from tests.support.sweep.edits import apply_edit
from tflite_partition.graph.schema import TABLES, Op
from tflite_partition.graph.types import BITS

TENSOR = re.compile(r"([a-z]+)(\d*)\[([\d,]*)\](q\d?|b)?(v|~|=[-\d,.]*)?")
_TYPES = {
    "f": "FLOAT",
    "bf": "BFLOAT",
    "i": "INT",
    "u": "UINT",
    "c": "COMPLEX",
    "bool": "BOOL",
    "s": "STRING",
}
_BLOCK = 32
_TABLE_OF = {name.upper().removesuffix("OPTIONS"): name for name in TABLES if name.endswith("Options")} | {
    **dict.fromkeys(("AVERAGEPOOL2D", "MAXPOOL2D", "L2POOL2D"), "Pool2DOptions"),
    **dict.fromkeys(("MEAN", "SUM", "REDUCEMAX", "REDUCEMIN", "REDUCEPROD"), "ReducerOptions"),
    **dict.fromkeys(("REDUCEALL", "REDUCEANY"), "ReducerOptions"),
}
_USUAL_OPTIONS = dict.fromkeys(
    ("stride_w", "stride_h", "filter_width", "filter_height", "depth_multiplier", "beta"), 1
)
_C_STRUCT = "struct"  # the option that holds MediaPipe's custom options: a C struct of ints


def vary(template: str, **choices: Iterable[object]) -> Iterator[str]:
    """Fill in `{name}` with each combination of choices. A string of choices is split at spaces."""
    lists = [values.split() if isinstance(values, str) else values for values in choices.values()]
    for values in product(*lists):
        yield " ".join(template.format(**dict(zip(choices, values, strict=True))).split())


def build(text: str) -> bytes:
    model, made = ModelBuilder(), list[int]()
    nodes, *edits = text.split("|")
    for node in nodes.split(";"):
        made += _add_node(model.main, node, made)
    read = {tensor for operator in model.main.operators for tensor in operator.inputs}
    model.main.outputs = [tensor for tensor in made if tensor not in read]
    for edit in edits:
        apply_edit(model.main, edit)
    return model.pack()


def _add_node(graph: GraphBuilder, text: str, made: list[int]) -> list[int]:
    (op, *before), after = (side.split() for side in text.split("->"))
    version = int(before.pop(0)[1:]) if before and before[0].startswith("v") else 1
    inputs = [_input(graph, word, made) for word in before]
    outputs = [_tensor(graph, word) for word in after if TENSOR.fullmatch(word)]
    options = dict(_option(word) for word in after[len(outputs) :])
    if op.startswith("composite:"):
        _add_composite(graph, op.partition(":")[2], inputs, outputs, options)
    elif op in Op.__members__:
        table = _TABLE_OF.get(op.replace("_", ""))
        usual = {key: value for key, value in _USUAL_OPTIONS.items() if table and key in TABLES[table]}
        options = usual | options
        graph.node(op, inputs, outputs, table, op_version=version, **options)
    else:
        graph.node(op, inputs, outputs, op_version=version, custom_options=_custom_options(options))
    return outputs


def _option(word: str) -> tuple[str, Any]:
    key, _, value = word.partition("=")
    with suppress(ValueError, SyntaxError):
        return key, literal_eval(value)
    return key, value


def _custom_options(options: dict[str, Any]) -> bytes | None:
    if _C_STRUCT in options:
        return struct.pack(f"<{len(options[_C_STRUCT])}i", *options[_C_STRUCT]).ljust(40, b"\0")
    return bytes(flexbuffers.Dumps(options)) if options else None


def _add_composite(
    graph: GraphBuilder, name: str, inputs: list[int], outputs: list[int], attributes: dict[str, Any]
) -> None:
    """Its body has one node that a GPU would take, and constants for results."""
    body = graph.model.subgraph(name)
    for tensor in (graph.tensors[index] for index in inputs):
        body.input(tensor.shape, tensor.type, quantization=tensor.quantization)
    for tensor in (graph.tensors[index] for index in outputs):
        data = bytes(8 * prod(tensor.shape))
        body.outputs.append(body.tensor(tensor.shape, tensor.type, data=data))
    body.apply("ABS", [body.tensor([1])])
    graph.node(
        "STABLEHLO_COMPOSITE",
        inputs,
        outputs,
        "StableHLOCompositeOptions",
        name=name,
        decomposition_subgraph_index=body.index,
        composite_attributes=list(flexbuffers.Dumps(attributes)),
    )


def _input(graph: GraphBuilder, word: str, made: list[int]) -> int:
    if word == "-":
        return -1
    if word[0] in "%$":
        return made[int(word[1:])] if word[0] == "%" else int(word[1:])
    index = _tensor(graph, word)
    if not (graph.tensors[index].buffer or graph.tensors[index].isVariable):
        graph.inputs.append(index)
    return index


def _tensor(graph: GraphBuilder, word: str) -> int:
    found = TENSOR.fullmatch(word)
    if found is None:
        raise ValueError(f"{word!r} is no tensor")
    family, bits, sizes, quantized, storage = found.groups("")
    type, shape = _TYPES[family] + bits, [int(size) for size in sizes.split(",") if size]
    fields = _quantization(graph, quantized, type, shape) if quantized else {}
    if storage.startswith(("=", "~")):
        fields["data"] = _data(type, prod(shape), storage[1:])
    if storage == "~":
        levels = [make_table("DimensionMetadata", dense_size=size) for size in shape]
        order = list(range(len(shape)))
        fields["sparsity"] = make_table("SparsityParameters", traversal_order=order, dim_metadata=levels)
    return graph.tensor(shape, type, is_variable=storage == "v", **fields)


def _quantization(graph: GraphBuilder, mark: str, type: str, shape: list[int]) -> dict[str, Any]:
    if mark == "b":
        scales = graph.constant(np.ones([shape[0], shape[-1] // _BLOCK]), "FLOAT16")
        details = make_table("BlockwiseQuantization", scales=scales, zero_points=-1, block_size=_BLOCK)
        return {"quantization": make_table("QuantizationParameters", details_type=2, details=details)}
    axis = int(mark[1:] or 0)
    scale = 1 / 256**2 if type in ("INT32", "INT64") else 1 / 256  # a bias: the product of two others
    return {"scales": [scale] * (shape[axis] if mark[1:] else 1), "dimension": axis}


def _data(type: str, count: int, listed: str) -> bytes:
    if BITS[type] < 8 or type == "BFLOAT16":
        return bytes((count * BITS[type] + 7) // 8)
    values = [float(value) for value in listed.split(",")] if listed else [1]
    return np.resize(values, count).astype(type.lower()).tobytes()
