"""The `MicroMutableOpResolver` lines for a model."""

from collections.abc import Collection

from tflite_partition.delegates.micro.kernels import KERNELS

# Any other method is `Add` and the op's words, each with a capital.
_IRREGULAR = {
    "AVERAGE_POOL_2D": "AveragePool2D",
    "BATCH_MATMUL": "BatchMatMul",
    "CONV_2D": "Conv2D",
    "CUMSUM": "CumSum",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "L2_POOL_2D": "L2Pool2D",
    "MAX_POOL_2D": "MaxPool2D",
    "PADV2": "PadV2",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
    "custom:CIRCULAR_BUFFER": "CircularBuffer",
    "custom:TFLM_DECODE": "Decode",
    "custom:TFLite_Detection_PostProcess": "DetectionPostprocess",
    "custom:ethos-u": "EthosU",
}
_CUSTOM, _SIGNAL = "custom:", "custom:Signal"


def method(op: str) -> str:
    """For an op that Micro has."""
    if op.startswith(_SIGNAL):
        return f"Add{op.removeprefix(_SIGNAL)}"
    return f"Add{_IRREGULAR.get(op) or ''.join(word.capitalize() for word in op.split('_'))}"


def resolver_lines(ops: Collection[str]) -> list[str]:
    """Builtin and Flex ops that Micro lacks get no line: no app can register them."""
    calls = sorted(f"resolver.{method(op)}();" for op in ops if op in KERNELS)
    others = (op.removeprefix(_CUSTOM) for op in ops if op not in KERNELS and op.startswith(_CUSTOM))
    own = sorted(name for name in others if not name.startswith("Flex"))
    calls += [f'resolver.AddCustom("{_escaped(name)}", &your_kernel_{at});' for at, name in enumerate(own)]
    return [f"static tflite::MicroMutableOpResolver<{max(len(calls), 1)}> resolver;", *calls]


def _escaped(name: str) -> str:
    """For a C string. An octal escape ends after three digits, where a hexadecimal one would run on."""
    return "".join(
        chr(byte) if (chr(byte).isalnum() and byte < 128) or chr(byte) in " _-.:" else f"\\{byte:03o}"
        for byte in name.encode(errors="replace")
    )
