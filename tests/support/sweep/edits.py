"""What follows each `|` in a line of `notation`: changes that its tensors and nodes cannot express.

    ADD i8[4]q i8[4]q -> i8[4]q | 0 scale=2 zero_point=3 | 2 type=UINT8 signature=-1 | bare

An edit names a tensor by its index, and sets fields of the tensor, its quantization or its blocks.
`bare` removes every node's options, and `intermediates` gives the first node those of a quantized LSTM.
"""

from typing import Any

from ai_edge_litert import schema_py_generated as schema

from tests.support.model_builder import GraphBuilder

_LSTM_INTERMEDIATES = 5


def apply_edit(graph: GraphBuilder, edit: str) -> None:
    target, *settings = edit.split()
    if target == "bare":
        for operator in graph.operators:
            operator.builtinOptionsType, operator.builtinOptions = 0, None
    elif target == "intermediates":
        added = [graph.tensor([0], "INT8", scales=[1 / 256]) for _ in range(_LSTM_INTERMEDIATES)]
        graph.operators[0].intermediates = added
    for setting in settings:
        _set(graph.tensors[int(target)], *setting.split("="))


def _set(tensor: Any, field: str, text: str) -> None:
    parameters = tensor.quantization
    if field == "type":
        tensor.type = getattr(schema.TensorType, text)
    elif field == "signature":
        tensor.shapeSignature = [int(size) for size in text.split(",")]
    elif field == "scale":
        parameters.scale = [float(text)] * len(parameters.scale)
    elif field == "zero_point":
        parameters.zeroPoint = [int(text)] * len(parameters.scale)
    elif field == "dimension":
        parameters.quantizedDimension = int(text)
    else:
        setattr(parameters.details, {"block_size": "blockSize", "scales": "scales"}[field], int(text))
