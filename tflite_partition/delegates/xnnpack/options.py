"""Rules on options that several ops share."""

from collections.abc import Callable, Mapping
from operator import attrgetter
from struct import unpack_from
from typing import Any

from tflite_partition.delegates import checks
from tflite_partition.delegates.evidence import Found, wrong_option
from tflite_partition.delegates.rule import Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node

ReadOptions = Callable[[Node], Mapping[str, Any]]
builtin_options: ReadOptions = attrgetter("options")

STRIDES = ("stride_w", "stride_h")
DILATIONS = ("dilation_w_factor", "dilation_h_factor")
WINDOW = ("filter_width", "filter_height")

_RUNTIME_PADDINGS = {1: "SAME", 2: "VALID"}


def mediapipe_options(node: Node) -> Mapping[str, Any]:
    """MediaPipe stores the runtime's own C struct. A convolution's has only padding and strides."""
    fields = ("padding", *STRIDES, *WINDOW, "activation")
    size = 4 * len(fields)
    numbers = unpack_from(f"<{len(fields)}i", bytes(node.custom_options[:size]).ljust(size, b"\0"))
    return dict(zip(fields, numbers, strict=True), padding=_RUNTIME_PADDINGS.get(numbers[0], numbers[0]))


def positive(*names: str, read: ReadOptions = builtin_options) -> Rule:
    def check(node: Node, scope: Scope) -> Found:
        options = read(node)
        for name in names:
            if options.get(name, 0) < 1:
                return wrong_option(name, options.get(name, 0))
        return None

    sentence = "Strides, dilations, window sizes and depth multipliers are at least 1."
    return Rule("positive-option", sentence, check)


def known_padding(read: ReadOptions = builtin_options) -> Rule:
    def check(node: Node, scope: Scope) -> Found:
        padding = read(node).get("padding")
        return None if padding in ("SAME", "VALID") else f"padding is {padding}"

    return Rule("padding", "The padding is SAME or VALID.", check)


# The runtime reads an activation that it does not know as NONE.
ACTIVATION = Rule(
    "fused-activation",
    "The fused activation is NONE, RELU, RELU_N1_TO_1 or RELU6.",
    checks.option("fused_activation_function", lambda name: name not in ("TANH", "SIGN_BIT")),
)
