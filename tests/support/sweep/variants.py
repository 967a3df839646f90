"""Altered copies of a case, in which the kernels' Prepare has more to decide."""

from collections.abc import Callable, Iterable, Iterator
from math import prod
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.support.model_builder import make_table, pack_model
from tests.support.sweep.case import Case

_MOST_BYTES = 2**20
_PLAIN_TYPES = {
    getattr(schema.TensorType, name): name.lower()
    for name in ("FLOAT32", "FLOAT16", "INT8", "UINT8", "INT16", "INT32", "UINT32", "INT64", "BOOL")
}


def _written(model: Any) -> Iterator[Any]:
    for subgraph in model.subgraphs:
        for operator in subgraph.operators or ():
            yield from (subgraph.tensors[index] for index in operator.outputs if index >= 0)


def _erase_shapes(model: Any) -> None:
    for tensor in _written(model):
        tensor.shape = []


def _free_first_axes(model: Any) -> None:
    for tensor in (tensor for subgraph in model.subgraphs for tensor in subgraph.tensors):
        if tensor.shape is not None and len(tensor.shape):
            tensor.shapeSignature = [-1, *tensor.shape[1:]]


def _freeze_inputs(model: Any) -> None:
    main = model.subgraphs[0]
    for tensor in (main.tensors[index] for index in main.inputs):
        ones = np.ones(prod(map(int, tensor.shape)), _PLAIN_TYPES[tensor.type])
        model.buffers.append(make_table("Buffer", data=ones.view(np.uint8)))
        tensor.buffer = len(model.buffers) - 1
    main.inputs = []


def _mistype_outputs(model: Any) -> None:
    for tensor in _written(model):
        tensor.type = schema.TensorType.UINT64


_CHANGES: dict[str, Callable[[Any], None]] = {
    "without shapes": _erase_shapes,
    "with a dynamic batch": _free_first_axes,
    "with constant inputs": _freeze_inputs,
    "with wrong types": _mistype_outputs,
}


def with_variants(cases: Iterable[Case]) -> Iterator[Case]:
    for case in cases:
        yield case
        for title, change in _CHANGES.items() if len(case.model) <= _MOST_BYTES else ():
            try:
                model = schema.ModelT.InitFromPackedBuf(case.model, 0)
                change(model)
                data = pack_model(model)
            except Exception:  # the change does not apply, or the schema's classes cannot repack the file
                continue
            yield Case(f"{case.name} {title}", data)
