"""Rules that several families of ops share. The delegate mostly looks at one input's type alone."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from tflite_partition.delegates import checks, operands
from tflite_partition.delegates.checks import INPUT, OUTPUT, Operands
from tflite_partition.delegates.evidence import Found, wrong_rank
from tflite_partition.delegates.rule import About, Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType

FLOAT, HALF, INT32, UINT8, BOOL = ("FLOAT32",), ("FLOAT16",), ("INT32",), ("UINT8",), ("BOOL",)
EIGHT_BIT = ("INT8", "UINT8")
BOTH_INPUTS = checks.inputs(0, 1)
_TYPE_LABELS = {"FLOAT32": "float", "FLOAT16": "half"}


def _named(types: tuple[str, ...]) -> str:
    return "-".join(_TYPE_LABELS.get(each, each.lower()) for each in types).replace("int8-uint8", "8-bit")


@cache
def data_type(types: tuple[str, ...], position: int = 0) -> Rule:
    sentence = f"The data that the op works on is {checks.either(types)}."
    return Rule(
        f"type-{_named(types)}", sentence, checks.types(checks.inputs(position), types), About.DATA_TYPE
    )


@cache
def output_type(types: tuple[str, ...]) -> Rule:
    sentence = f"The output is {checks.either(types)}."
    return Rule(f"output-type-{_named(types)}", sentence, checks.types(OUTPUT, types), About.DATA_TYPE)


@cache
def version(most: int) -> Rule:
    return Rule(
        f"version-above-{most}",
        f"The op's version is at most {most}.",
        checks.max_version(most),
        About.VERSION,
    )


@cache
def max_rank(which: Operands = INPUT) -> Rule:
    return Rule("max-rank", "The data has rank 4 at most.", checks.rank(which, 0, 4), About.SHAPE)


@cache
def constant(*positions: int) -> Rule:
    sentence = "Parameters such as shapes, sizes and axes are constants in the file."
    return Rule("parameter-not-constant", sentence, operands.stored(checks.inputs(*positions)))


def constant_weights(*positions: int) -> Rule:
    sentence = "The weights are constants in the file."
    return Rule("weights-not-constant", sentence, operands.stored(checks.inputs(*positions)))


@cache
def int32(*positions: int) -> Rule:
    sentence = "Parameters such as indices, sizes and axes are INT32."
    return Rule("parameter-type", sentence, checks.types(checks.inputs(*positions), INT32), About.OTHER_TYPE)


def not_scalar(which: Operands) -> checks.Check:
    return checks.each(which, lambda tensor: None if tensor.shape else wrong_rank(0))


def input_count(*allowed: int) -> checks.Check:
    return lambda node, _: None if len(node.inputs) in allowed else f"input count is {len(node.inputs)}"


def has_type(types: tuple[str, ...], position: int = 0) -> Callable[[Node, Scope], bool]:
    return lambda node, scope: (tensor := scope.input(node, position)) is not None and tensor.type in types


def scale_and_zero_point(tensor: Tensor | None) -> tuple[float, int]:
    """Zeros, unless the tensor is quantized as a whole."""
    found = tensor.quantization if tensor else None
    if found and len(found.scales) == len(found.zero_points) == 1:
        return found.scales[0], found.zero_points[0]
    return 0.0, 0


def beyond_int32(tensor: Tensor) -> Found:
    values = (tensor.values or ()) if tensor.type == DType.INT64 else ()
    return next((f"value is {value}" for value in values if not -(2**31) <= value < 2**31), None)


def not_hybrid(weights: int) -> Rule:
    return Rule(
        "dynamic-range",
        "A float input does not meet 8-bit weights, as it does with dynamic-range quantization.",
        checks.when(
            has_type(FLOAT),
            checks.each_of_type(checks.inputs(weights), EIGHT_BIT, lambda t: f"the weights are {t.type}"),
        ),
    )


NO_ACTIVATION = Rule(
    "fused-activation",
    "The op has no fused activation.",
    checks.option("fused_activation_function", lambda name: name == "NONE", "NONE"),
)
RANK_4 = Rule("rank-4", "The input has rank 4.", checks.rank(INPUT, 4, 4), About.SHAPE)


# Ops and rules that hold at some of Android's API levels. One table serves them all.


LEVELS = range(27, 32)  # Android 8.1 to 12


class AtLevels(NamedTuple):
    rule: Rule
    levels: range


class Support(NamedTuple):
    first_level: int
    rules: Sequence[AtLevels]

    def at(self, level: int) -> tuple[Rule, ...]:
        return tuple([rule for rule, levels in self.rules if level in levels])


SupportTable = Mapping[str, Support]


def ops(names: str, first_level: int, *rules: Rule | AtLevels) -> dict[str, Support]:
    """The ops, separated by spaces, that the delegate knows from this level on. A bare rule always holds."""
    ranged = [each if isinstance(each, AtLevels) else AtLevels(each, LEVELS) for each in rules]
    return dict.fromkeys(names.split(), Support(first_level, ranged))


def until(last: int, rule: Rule) -> AtLevels:
    return AtLevels(rule, range(LEVELS.start, last + 1))


def since(first: int, rule: Rule) -> AtLevels:
    return AtLevels(rule, range(first, LEVELS.stop))


def only_at(level: int, rule: Rule) -> AtLevels:
    return AtLevels(rule, range(level, level + 1))
