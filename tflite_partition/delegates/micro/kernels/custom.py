"""The custom ops that Micro ships: detection, streaming, signal processing and Ethos-U."""

from collections.abc import Mapping
from typing import Any

from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.micro.kernels import common
from tflite_partition.delegates.micro.kernels.common import FLOAT, input_type, operands, shapes_fit
from tflite_partition.delegates.micro.requirement import KernelCall, requirement
from tflite_partition.delegates.rule import About, Rule, RuleTable, Stage, for_ops
from tflite_partition.errors import ModelError
from tflite_partition.graph import flexbuffer
from tflite_partition.ops.sizes import item_at, of_rank

DETECTION = "custom:TFLite_Detection_PostProcess"
ETHOS_U = "custom:ethos-u"

# The types of each signal op's inputs and outputs.
_SIGNAL_OPS = {
    "Delay": ("INT16", "INT16"),
    "Energy": ("INT16", "UINT32"),
    "FftAutoScale": ("INT16", "INT16 INT32"),
    "FilterBank": ("UINT32 INT16 INT16 INT16 INT16 INT16", "UINT64"),
    "FilterBankLog": ("UINT32", "INT16"),
    "FilterBankSpectralSubtraction": ("UINT32", "UINT32 UINT32"),
    "FilterBankSquareRoot": ("UINT64 INT32", "UINT32"),
    "Framer": ("INT16", "INT16 BOOL"),
    "PCAN": ("UINT32 UINT32 INT16", "UINT32"),
    "Stacker": ("INT16", "INT16 BOOL"),
    "Window": ("INT16 INT16", "INT16"),
}


def _typed(inputs: str, outputs: str) -> Rule:
    def demand(call: KernelCall) -> Found:
        found = tuple(
            " ".join(t.type for t in list(side.values())[:8]) for side in (call.inputs, call.outputs)
        )
        return None if found == (inputs, outputs) else "it takes {} and gives {}".format(*found)

    sentence = f"It takes {inputs.replace(' ', ', ')} and gives {outputs.replace(' ', ', ')}."
    return requirement(
        Stage.PREPARE, "operand-types", sentence, demand, common.CONVERT_AGAIN, about=About.DATA_TYPE
    )


def _float_boxes(call: KernelCall) -> Found:
    return next((f"input {at} is {t.type}" for at, t in call.inputs.items() if t.type != FLOAT), None)


def _thresholds(call: KernelCall) -> Found:
    options = custom_options(call)
    overlap, classes = options.get("nms_iou_threshold", 0), options.get("num_classes", 0)
    if not 0 < overlap <= 1:
        return f"nms_iou_threshold is {overlap:g}"
    return None if item_at(call.input(1).shape, 2) - classes in (0, 1) else f"num_classes is {classes:g}"


def custom_options(call: KernelCall) -> Mapping[str, Any]:
    """Empty for a damaged FlexBuffer."""
    try:
        found = flexbuffer.loads(call.node.custom_options)
    except ModelError:
        return {}
    return found if isinstance(found, dict) else {}


def _detects(call: KernelCall) -> bool:
    (batch, boxes, corners), scores = call.ranked(0, 3), call.input(1).shape
    return batch == 1 and corners >= 4 and scores[:2] == (1, boxes)


def _slides(call: KernelCall) -> bool:
    batch, _, width, depth = of_rank(call.output().shape, 4)
    return call.input().shape == (batch, 1, width, depth)


_VECTOR = common.rank(Stage.PREPARE, 1, 1)
_VECTORS = {
    **dict.fromkeys(_SIGNAL_OPS.keys() - {"Delay", "Framer"}, (_VECTOR,)),
    "Window": (common.rank(Stage.PREPARE, 1, 1, at=1),),
}

KERNELS: RuleTable = {
    **for_ops(
        DETECTION,
        operands(3, outputs=4),
        common.rank(Stage.PREPARE, 3, 3),
        common.rank(Stage.PREPARE, 3, 3, 1),
        common.rank(Stage.PREPARE, 2, 2, 2),
        requirement(
            Stage.INVOKE,
            "detection-types",
            "Boxes, scores and anchors are FLOAT32.",
            _float_boxes,
            "Convert so that DEQUANTIZE nodes come before the post-processing, or do it in the app.",
            about=About.DATA_TYPE,
        ),
        shapes_fit(
            Stage.INVOKE, "The batch is 1, and each box has four coordinates and its scores.", _detects
        ),
        requirement(
            Stage.INVOKE,
            "detection-options",
            "The overlap threshold is in (0, 1], and the scores have num_classes entries or one more.",
            _thresholds,
        ),
    ),
    **for_ops(
        "custom:CIRCULAR_BUFFER",
        common.UNARY,
        input_type(Stage.PREPARE, "INT8"),
        common.KEEPS_TYPE,
        shapes_fit(Stage.PREPARE, "The input is one row of the output.", _slides),
    ),
    **for_ops(f"{ETHOS_U} custom:TFLM_DECODE"),
    **for_ops(
        "custom:SignalRfft custom:SignalIrfft",
        common.UNARY,
        input_type(Stage.PREPARE, "FLOAT32 INT16 INT32"),
        common.KEEPS_TYPE,
    ),
    **for_ops(
        "custom:SignalOverlapAdd", common.UNARY, input_type(Stage.PREPARE, "FLOAT32 INT16"), common.KEEPS_TYPE
    ),
    **{
        f"custom:Signal{name}": (_typed(*types), *_VECTORS.get(name, ()))
        for name, types in _SIGNAL_OPS.items()
    },
}
