"""Cases on each side of XNNPACK's rules, as lines of `sweep.notation` with edits after each `|`.

    ADD i8[4]q i8[4]q -> i8[4]q | 0 scale=2 zero_point=3 | 2 type=UINT8 | bare

An edit names a tensor by its index, and sets fields of the tensor, its quantization or its blocks.
`bare` removes every node's options.
"""

from collections.abc import Iterator
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from tests.support.model_builder import make_table, pack_model
from tests.support.sweep.case import Case
from tests.support.sweep.edges import xnnpack_graphs, xnnpack_nodes
from tests.support.sweep.notation import build


def cases() -> Iterator[Case]:
    for line in (*xnnpack_nodes.lines(), *xnnpack_graphs.lines()):
        yield Case(line, pack_model(unpreparable(edited(line))))
    for line in xnnpack_graphs.after_another_delegate():
        yield Case(line, pack_model(edited(line)))


def edited(line: str) -> Any:
    text, *edits = line.split("|")
    model = schema.ModelT.InitFromPackedBuf(build(text))
    main = model.subgraphs[0]
    for target, *settings in map(str.split, edits):
        for operator in main.operators if target == "bare" else ():
            operator.builtinOptionsType, operator.builtinOptions = 0, None
        for setting in settings:
            _set(main.tensors[int(target)], *setting.split("="))
    return model


def _set(tensor: Any, field: str, text: str) -> None:
    parameters = tensor.quantization
    if field == "type":
        tensor.type = getattr(schema.TensorType, text)
    elif field == "scale":
        parameters.scale = [float(text)] * len(parameters.scale)
    elif field == "zero_point":
        parameters.zeroPoint = [int(text)] * len(parameters.scale)
    elif field == "dimension":
        parameters.quantizedDimension = int(text)
    else:
        setattr(parameters.details, {"block_size": "blockSize", "scales": "scales"}[field], int(text))


def unpreparable(model: Any) -> Any:
    """Put an unknown op first. The runtime stops there, after XNNPACK has chosen its nodes.

    That gives an answer for nodes that the kernels would refuse to prepare.
    """
    custom = schema.BuiltinOperator.CUSTOM
    code = make_table("OperatorCode", deprecated_builtin_code=custom, custom_code="Unknown")
    model.operatorCodes.append(code)
    first = make_table("Operator", opcode_index=len(model.operatorCodes) - 1, inputs=[], outputs=[])
    model.subgraphs[0].operators.insert(0, first)
    return model
