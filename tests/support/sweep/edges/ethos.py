"""Cases on each side of every Ethos-U rule, in `sweep.notation`.

After `|` come changes that it cannot express, by tensor index: `0.zero=5`, `0.scale=2`, `0.signature=1,-1`,
`0.type=RESOURCE`. An LSTM gets its intermediate tensors here.
"""

from collections.abc import Iterator
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from tests.support.model_builder import make_table, pack_model
from tests.support.sweep.case import Case
from tests.support.sweep.edges import ethos_graphs, ethos_nodes
from tests.support.sweep.notation import build


def cases() -> Iterator[Case]:
    for text in texts():
        yield Case(text, model_of(text))


def texts() -> list[str]:
    return [*ethos_nodes.texts(), *ethos_graphs.texts()]


def model_of(text: str) -> bytes:
    nodes, _, changes = text.partition("|")
    if not changes and "LSTM" not in nodes:
        return build(nodes)
    model = schema.ModelT.InitFromPackedBuf(build(nodes))
    graph = model.subgraphs[0]
    for change in changes.split():
        target, _, value = change.partition("=")
        index, _, field = target.partition(".")
        _change(graph.tensors[int(index)], field, value)
    if "LSTM" in nodes:
        _add_intermediates(graph)
    return pack_model(model)


def _change(tensor: Any, field: str, value: str) -> None:
    if field == "zero":
        tensor.quantization.zeroPoint = [int(value)] * len(tensor.quantization.scale)
    elif field == "scale":
        tensor.quantization.scale = [float(value)]
    elif field == "signature":
        tensor.shapeSignature = [int(size) for size in value.split(",")]
    else:
        tensor.type = getattr(schema.TensorType, value)


def _add_intermediates(graph: Any) -> None:
    quantization = make_table("QuantizationParameters", scale=[1 / 256], zero_point=[0])
    graph.operators[0].intermediates = list(range(len(graph.tensors), len(graph.tensors) + 5))
    graph.tensors += [make_table("Tensor", shape=[0], type="INT8", quantization=quantization)] * 5
