"""The Edge TPU compiler. It is closed, so the rules are Coral's published constraints."""

from collections.abc import Collection, Iterator
from math import prod

from tflite_partition.delegates import checks, operands
from tflite_partition.delegates.delegate import Delegate, Selection, select_largest
from tflite_partition.delegates.evidence import Found, partition_size, wrong_shape, wrong_type
from tflite_partition.delegates.findings import NodeFailure
from tflite_partition.delegates.operands import integers
from tflite_partition.delegates.plan import Offer
from tflite_partition.delegates.profile import NPU
from tflite_partition.delegates.rule import PARTITION_LIMIT, Rule, RuleBook, finding
from tflite_partition.delegates.rule import Finding as Finding
from tflite_partition.delegates.scope import Scope
from tflite_partition.facts.runtime_versions import OP_VERSION, is_too_new, lacking
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType
from tflite_partition.partitioner.selection import Limits

# Coral's model requirements and table of operations. Where later compilers take more, so do these rules.


# The real limit is not published. The compiled examples map a factor of 2 and not one of 33.
_LARGEST_BILINEAR_FACTOR = 32
_COMPILER_RUNTIME = (2, 6, 0)  # of compiler 16.0, the last one (google-coral/edgetpu, reports 631 and 845)


def _not_8_bit(tensor: Tensor) -> Found:
    is_data = not (tensor.is_constant or tensor.is_variable)  # biases and an LSTM's cell are wider
    is_8_bit = tensor.type in (DType.INT8, DType.UINT8) and tensor.quantization is not None
    return (
        None
        if is_8_bit or not (is_data or tensor.type.startswith("FLOAT"))
        else wrong_type(tensor.type, ("INT8", "UINT8"))
    )


def _outer_sizes(tensor: Tensor) -> Found:
    return None if tensor.is_constant or prod(tensor.shape[:-3]) == 1 else wrong_shape(tensor)


def _unequal_dilations(node: Node, _: Scope) -> Found:
    height, width = (node.options.get(f"dilation_{axis}_factor", 1) for axis in "hw")
    return None if height == width else f"dilations are {height} and {width}"


def _constant_part(node: Node, scope: Scope) -> Found:
    parts = (scope.input(node, position) for position in range(len(node.inputs)))
    for part in (each for each in parts if each and each.is_constant):
        zero = (
            part.quantization.zero_points[0] % 256
            if part.quantization and part.quantization.zero_points
            else 0
        )
        if len(node.inputs) != 2 or bytes(part.data or b"").strip(bytes([zero])):
            return f"tensor {part.index} is such a constant"
    return None


def _strides_or_new_axes(node: Node, scope: Scope) -> Found:
    if masks := [name for name in ("ellipsis_mask", "new_axis_mask") if node.options.get(name)]:
        return f"{masks[0]} is set"
    strides = integers(node, scope, 3) if scope.input(node, 3) else ()
    return None if set(strides) <= {1} else f"strides are {list(strides)}"


def _large_factor(node: Node, scope: Scope) -> Found:
    source, resized = scope.input(node, 0), scope.output(node)
    sizes = zip(source.shape[1:3], resized.shape[1:3], strict=False) if source and resized else ()
    return next((f"it enlarges {a} to {b}" for a, b in sizes if b > a * _LARGEST_BILINEAR_FACTOR), None)


def _constant(*positions: int) -> Rule:
    check = operands.stored(checks.inputs(*positions))
    return Rule("parameter-not-constant", "Weights, biases and other parameters are constants.", check)


_EVERY_OP = (
    Rule(
        "not-8-bit",
        "Tensors are quantized to INT8 or UINT8, which takes full integer quantization.",
        checks.each(checks.EVERY_OPERAND, _not_8_bit),
    ),
    Rule(
        "outer-dimensions",
        "Only a tensor's three innermost dimensions are larger than 1.",
        checks.each(checks.EVERY_OPERAND, _outer_sizes),
    ),
)
_NO_ACTIVATION = Rule(
    "fused-activation",
    "The op has no fused activation.",
    checks.option("fused_activation_function", "NONE".__eq__, "NONE"),
)
_OWN: dict[str, tuple[Rule, ...]] = {
    """ADD EXPAND_DIMS L2_NORMALIZATION LOGISTIC MAXIMUM MEAN MINIMUM MUL PACK PAD QUANTIZE
    REDUCE_MAX REDUCE_MIN RELU RELU6 RELU_N1_TO_1 RESHAPE RESIZE_NEAREST_NEIGHBOR SLICE SOFTMAX
    SPACE_TO_DEPTH SPLIT SUB SUM TANH TRANSPOSE
    UNIDIRECTIONAL_SEQUENCE_LSTM""": (),
    "AVERAGE_POOL_2D MAX_POOL_2D": (_NO_ACTIVATION,),
    "CONV_2D DEPTHWISE_CONV_2D": (
        _constant(1, 2),
        Rule("dilation", "The dilation is the same in both directions.", _unequal_dilations),
    ),
    "CONCATENATION": (
        _NO_ACTIVATION,
        Rule(
            "constant-part",
            "A constant is joined only to one other tensor, and is all zeros.",
            _constant_part,
        ),
    ),
    "FULLY_CONNECTED": (
        _constant(1, 2),
        Rule(
            "weights-format",
            "The weights are not shuffled.",
            checks.option("weights_format", "DEFAULT".__eq__, "DEFAULT"),
        ),
    ),
    "PRELU TRANSPOSE_CONV": (_constant(1),),
    "RESIZE_BILINEAR": (
        Rule("resize-factor", f"It enlarges by at most {_LARGEST_BILINEAR_FACTOR} times.", _large_factor),
    ),
    "STRIDED_SLICE": (
        Rule("slice-form", "Strides are 1, and there is no ellipsis or new axis.", _strides_or_new_axes),
    ),
}
RULES = {op: (*_EVERY_OP, *own) for ops, own in _OWN.items() for op in ops.split()}


_LATER = "Supported, but its partition was dropped: the compiler maps only the first, unless it is given -a."


class EdgeTpu(Delegate):
    name = "edgetpu"
    summary = "The compiler for Coral's Edge TPU"
    caveat = (
        "This is an upper bound from Coral's published constraints, unchecked but for five compiled models. "
        "The compiler has size limits that are not published."
    )
    static_only = True
    limits = Limits(max_partitions=1)
    rules = RuleBook(RULES)
    profile = NPU
    release = _COMPILER_RUNTIME

    def failures(self, offer: Offer) -> Iterator[NodeFailure]:
        for node in offer.scope.nodes:
            if is_too_new(node.op, node.version, _COMPILER_RUNTIME):
                why = lacking(node.op, node.version, _COMPILER_RUNTIME)
                yield NodeFailure(
                    OP_VERSION,
                    self.name,
                    offer.scope.subgraph.index,
                    node.index,
                    f"The compiler rejects the whole file. It reads it with an old runtime, and {why}.",
                    f"Didn't find op for builtin opcode '{node.op}' version '{node.version}'",
                )

    def select(self, scope: Scope, rejected: Collection[int], limits: Limits) -> Selection:
        """It keeps the first partitions, where a delegate keeps the largest."""
        supported = [index for index in scope.node_indices if index not in rejected]
        every = select_largest(scope, supported, limits._replace(max_partitions=None))
        if limits.max_partitions is None:
            return every
        partitions = scope.plan.preview(every.claims[0])
        kept, later = partitions[: limits.max_partitions], partitions[limits.max_partitions :]
        reasons = dict(every.reasons)
        for nodes in later:
            reasons.update(dict.fromkeys(nodes, finding(PARTITION_LIMIT, _LATER, partition_size(len(nodes)))))
        return Selection([[node for nodes in kept for node in nodes]], reasons, [*every.dropped, *later])
