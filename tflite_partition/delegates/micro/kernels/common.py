"""Requirements that many kernels share."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from math import prod

from tflite_partition.delegates.checks import either
from tflite_partition.delegates.micro.requirement import KernelCall, Requirement, Stage
from tflite_partition.graph.model import Tensor
from tflite_partition.graph.schema import DType

FLOAT = "FLOAT32"
FLOAT_OR_INT8 = "FLOAT32 INT8"
USUAL = "FLOAT32 INT8 INT16"
NUMBERS = "FLOAT32 INT8 INT16 INT32"
QUANTIZED = ("INT8", "INT16")
MAX_RANK = 6  # RuntimeShape::kMaxSmallSize

QUANTIZE_FULLY = (
    "Convert with full integer quantization (a representative_dataset and TFLITE_BUILTINS_INT8), "
    "or with no quantization."
)
FIX_SHAPES = (
    "Micro never resizes a tensor: convert with fixed input shapes, or write them with `fix --input-shape`."
)
CONVERT_AGAIN = "Convert the model again: a current converter does not write such a node."
LOWER_RANK = "Merge axes that move together, so that the tensors have fewer dimensions."


def scale(tensor: Tensor) -> float:
    """0 for a tensor that Micro does not take for quantized: one without scales or without zero points."""
    found = tensor.quantization
    return found.scales[0] if found and found.scales and found.zero_points else 0.0


def zero_point(tensor: Tensor) -> int:
    found = tensor.quantization
    return found.zero_points[0] if found and found.scales and found.zero_points else 0


def scale_count(tensor: Tensor) -> int:
    found = tensor.quantization
    return len(found.scales) if found and found.zero_points else 0


def broadcast(*shapes: Sequence[int]) -> tuple[int, ...] | None:
    result = []
    for sizes in zip_longest(*map(reversed, shapes), fillvalue=1):
        if len(wide := set(sizes) - {1}) > 1:
            return None
        result.append(wide.pop() if wide else 1)
    return tuple(reversed(result))


def operands(inputs: int, optional: int = 0, outputs: int = 1) -> Requirement:
    """`inputs` that are required, then as many as `optional` that are not."""

    def demand(call: KernelCall) -> str | None:
        counts = len(call.node.inputs), len(call.node.outputs)
        if not inputs <= counts[0] <= inputs + optional or not counts[1] == len(call.outputs) == outputs:
            return f"input count is {counts[0]} and output count is {counts[1]}"
        return next((f"input {at} is left out" for at in range(inputs) if at not in call.inputs), None)

    sentence = "The node has the operands that its op requires."
    return Requirement("prepare", "operands", sentence, demand, CONVERT_AGAIN)


def at_least(inputs: int) -> Requirement:
    """For the kernels that do not count their operands, and ignore any surplus."""

    def demand(call: KernelCall) -> str | None:
        absent = (f"input {at} is absent" for at in range(inputs) if at not in call.inputs)
        return next(absent, None if 0 in call.outputs else "output 0 is absent")

    return operands(inputs)._replace(demand=demand)


def input_type(stage: Stage, allowed: str, at: int = 0, id: str = "tensor-type") -> Requirement:
    types = allowed.split()

    def demand(call: KernelCall) -> str | None:
        found = call.inputs[at].type
        return None if found in types else f"type is {found} (input {at})"

    return Requirement(stage, id, f"Input {at} is {either(types)}.", demand)


def parameter_type(stage: Stage, at: int, allowed: str = "INT32") -> Requirement:
    way = "Keep indices, axes and sizes in int32."
    return input_type(stage, allowed, at, "parameter-type")._replace(workaround=way)


def output_type(stage: Stage, allowed: str, id: str = "output-type") -> Requirement:
    types = allowed.split()

    def demand(call: KernelCall) -> str | None:
        return None if call.output.type in types else f"type is {call.output.type} (output 0)"

    return Requirement(stage, id, f"The output is {either(types)}.", demand)


def by_output(allowed: str, *positions: int) -> tuple[Requirement, Requirement]:
    """Invoke goes by the output's type, and takes the inputs to have it too."""
    return output_type("invoke", allowed, "tensor-type"), same_type("invoke", *positions).asserted()


def same_type(stage: Stage, *positions: int) -> Requirement:
    def demand(call: KernelCall) -> str | None:
        for at in positions or call.inputs:
            if call.inputs[at].type != call.output.type:
                return f"input {at} is {call.inputs[at].type} and the output is {call.output.type}"
        return None

    return Requirement(stage, "same-type", "Data inputs have the output's type.", demand, CONVERT_AGAIN)


def rank(stage: Stage, least: int, most: int, at: int = 0) -> Requirement:
    def demand(call: KernelCall) -> str | None:
        found = call.inputs[at].rank
        return None if least <= found <= most else f"rank is {found} (input {at})"

    if not least:
        return Requirement(stage, "max-rank", f"Input {at} has rank {most} or less.", demand, LOWER_RANK)
    span = most if least == most else f"{least} to {most}"
    return Requirement(stage, "rank", f"Input {at} has rank {span}.", demand, "Reshape it to such a rank.")


def constant(at: int, name: str) -> Requirement:
    def demand(call: KernelCall) -> str | None:
        return None if call.inputs[at].is_embedded else f"input {at} is not constant"

    log = f"Non-constant >{name}< tensor is not supported"
    return Requirement(
        "prepare", f"constant-{name}", f"The {name} input is constant.", demand, FIX_SHAPES, log
    )


def output_shape(
    stage: Stage, expected: Callable[[KernelCall], Sequence[int] | None], by_count: bool = False
) -> Requirement:
    """`expected` gives None where the inputs allow no output."""

    def demand(call: KernelCall) -> str | None:
        wanted, found = expected(call), call.output.shape
        if wanted is None:
            return "the inputs' shapes do not fit together"
        fits = prod(wanted) == prod(found) if by_count else tuple(wanted) == found
        return None if fits else f"the output's shape is {list(found)}, not {list(wanted)}"

    sentence = "The output's shape in the file is the one that the inputs give."
    return Requirement(stage, "output-shape", sentence, demand, FIX_SHAPES)


def shapes_fit(stage: Stage, sentence: str, fits: Callable[[KernelCall], bool]) -> Requirement:
    def demand(call: KernelCall) -> str | None:
        if fits(call):
            return None
        before, after = (
            ", ".join(str(list(tensor.shape)) for tensor in list(side.values())[:5])
            for side in (call.inputs, call.outputs)
        )
        return f"shapes are {before} to {after}"

    return Requirement(stage, "operand-shapes", sentence, demand, FIX_SHAPES)


def symmetric(*positions: int) -> Requirement:
    def demand(call: KernelCall) -> str | None:
        tensors = (*(call.inputs[at] for at in positions or call.inputs), call.output)
        return next((f"zero point is {point}" for point in map(zero_point, tensors) if point), None)

    sentence = "INT16 tensors have the zero point 0."
    return Requirement("prepare", "int16-zero-point", sentence, demand, CONVERT_AGAIN).only_for("INT16")


def same_quantization(stage: Stage, *positions: int, tolerance: float = 0) -> Requirement:
    def demand(call: KernelCall) -> str | None:
        wanted = scale(call.output), zero_point(call.output)
        for at in positions or call.inputs:
            if at in call.inputs:
                found = scale(call.inputs[at]), zero_point(call.inputs[at])
                if abs(found[0] - wanted[0]) > tolerance or found[1] != wanted[1]:
                    return "scale and zero point are {:g}, {} (input {}) and {:g}, {} (output)".format(
                        *found, at, *wanted
                    )
        return None

    sentence = "Quantized inputs have the output's scale and zero point."
    return Requirement(stage, "same-quantization", sentence, demand, CONVERT_AGAIN)


def has_scales(*positions: int, at: int | None = 0) -> Requirement:
    def demand(call: KernelCall) -> str | None:
        bare = (f"input {each} is not quantized" for each in positions if not scale_count(call.inputs[each]))
        return next(bare, "the output is not quantized" if not scale_count(call.output) else None)

    sentence = "INT8 and INT16 operands have a scale and a zero point."
    way = "Do plain integer arithmetic in int32."
    return Requirement("prepare", "quantized", sentence, demand, way).only_for(*QUANTIZED, at=at)


def _fused_activation(call: KernelCall) -> str | None:
    found = call.option("fused_activation_function", "NONE")
    return None if found == "NONE" else f"fused_activation_function is {found}"


def _activation_range(call: KernelCall) -> str | None:
    name, step = call.option("fused_activation_function", "NONE"), scale(call.output)
    bound = {"RELU": 0, "RELU6": 6, "RELU_N1_TO_1": 1}.get(name)
    if bound is None or call.output.type not in (*QUANTIZED, DType.UINT8) or (step and bound / step <= 2**31):
        return None
    return f"the output's scale is {step:g}, under {name}"


UNARY, BINARY = operands(1), operands(2)
ONE_INPUT, TWO_INPUTS = at_least(1), at_least(2)
KEEPS_TYPE = same_type("prepare", 0)
KEEPS_SHAPE = output_shape("prepare", lambda call: call.input.shape)
KEEPS_COUNT = output_shape("invoke", lambda call: call.input.shape, by_count=True).asserted()
NOT_SCALAR = Requirement(
    "prepare",
    "rank",
    "The input is no scalar.",
    lambda call: None if call.input.shape else "rank is 0 (input 0)",
)
IMAGE_OUTPUT = shapes_fit(
    "prepare",
    "The output has rank 4 in the file.",
    lambda call: call.scope.subgraph.tensors[call.output.index].rank == 4,
)
NO_ACTIVATION = Requirement(
    "prepare", "fused-activation", "No activation is fused.", _fused_activation, "Make it a node of its own."
)
ACTIVATION_RANGE = Requirement(
    "prepare",
    "activation-range",
    "The bounds of a fused activation, divided by the output's scale, fit 32 bits.",
    _activation_range,
    "Calibrate with data on which this layer's output is not constant.",
)
