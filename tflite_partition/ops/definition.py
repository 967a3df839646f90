"""The record that describes an op. The modules of the families fill the table of them."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import product
from math import isfinite, prod
from typing import Any, NamedTuple

from tflite_partition.errors import Rejected
from tflite_partition.graph.schema import DType, Op
from tflite_partition.graph.types import INDEX_TYPES, INTEGER_TYPES
from tflite_partition.ops.intervals import ANYTHING, ZERO, Interval, hull
from tflite_partition.ops.sizes import LARGEST_SIZE, Dims, Size, per_axis, with_rank
from tflite_partition.ops.traits import SETS_TYPE, Trait
from tflite_partition.ops.view import MOST_VALUES, AnyNode, AnyTensor, Elements, View

ShapeRule = Callable[[View], Sequence[Size]]
InputRanges = Callable[[int], Interval]  # of a node's inputs, by position
RangeRule = Callable[[View, InputRanges], Interval]


class Role(Enum):
    DATA = auto()
    WEIGHTS = auto()  # a filter, a matrix or a bias, whose type need not be the data's
    INDEX = auto()
    CONDITION = auto()
    PARAMETER = auto()  # axes, sizes and the like
    STATE = auto()  # a resource, or a variable tensor


class Operand(NamedTuple):
    name: str  # in messages
    role: Role = Role.DATA
    sizes_output: bool = False  # the kernel needs its values in Prepare, or else leaves the output dynamic
    is_optional: bool = False
    repeats: bool = False  # it stands for all further inputs too


def sizing(name: str, role: Role = Role.PARAMETER) -> Operand:
    return Operand(name, role, sizes_output=True)


NUMBER_TYPES, NARROW_TYPES = "FLOAT32 INT32 INT64", "FLOAT32 INT32"  # for `kernel_types`
X, Y = Operand("input"), Operand("second input")
PARTS = Operand("inputs", repeats=True)
ANY_INPUTS = Operand("inputs", is_optional=True, repeats=True)
INDICES = Operand("indices", Role.INDEX)
WEIGHTS, BIAS = Operand("weights", Role.WEIGHTS), Operand("bias", Role.WEIGHTS, is_optional=True)


class DynamicKind(Enum):
    COMPUTED_INPUT = auto()  # an input that sizes the output is no constant
    OPEN_SIZE = auto()  # the file leaves a size unspecified
    LIST = auto()  # the output is a TensorList
    CALLEE = auto()  # a subgraph that the node calls is dynamic
    OTHER = auto()


class DynamicCause(NamedTuple):
    """Why a kernel leaves an output dynamic."""

    kind: DynamicKind
    text: str  # completes "..., because ": "its shape input is not constant"


@dataclass(kw_only=True, eq=False, repr=False)
class OpDef:
    """All that is known of one op. A rule that cannot answer for a node raises NotKnown or Rejected."""

    operands: Sequence[Operand] = (ANY_INPUTS,)
    outputs: int | None = 1  # how many; None where that varies

    shape: ShapeRule | None = None  # of every output; without a rule, outputs stay as the file declares them
    shapes: Callable[[View], Sequence[Sequence[Size]]] | None = None  # in its place, one for each output
    fits: Callable[[View], bool] | None = None  # what else the kernel asks of fixed shapes
    keeps_declared: Callable[[View], bool] | None = None  # where the kernel trusts the file's output shape
    types: Callable[[View], Sequence[DType]] | None = None  # one for each output; by default the data's
    sets_types: bool = False  # as the trait SETS_TYPE, which a custom op cannot have
    values: Callable[[View], Elements] | None = None  # of a small output, as in arithmetic on shapes
    bounds: RangeRule | None = None  # of output 0, before a fused activation
    index_bounds: RangeRule | None = None  # of output 1, where that holds positions
    work: Callable[[View], Size] | None = None  # multiply-accumulates; by default one for each output element

    dynamic: Callable[[View], DynamicCause | None] | None = None  # by default, from the `sizing` operands
    static_output: int | None = None  # the one that stays static when the others are dynamic
    folds: Callable[[View], bool] | None = None  # where the kernel computes its output during Prepare
    first_argument: int | None = None  # for a call whose inputs, from this one on, go to its subgraphs

    # The CPU kernel of TensorFlow 2.18.1, the last runtime with Flex. LiteRT's kernels take more.
    kernel_types: str | None = "FLOAT32"  # of the data; None for any
    broadcast_rank: int = 4  # the highest at which it broadcasts

    def operand(self, position: int) -> Operand | None:
        if position < len(self.operands):
            return self.operands[position]
        return self.operands[-1] if self.operands and self.operands[-1].repeats else None

    def data_places(self, count: int) -> list[int]:
        """Among `count` inputs."""
        return [at for at in range(count) if (each := self.operand(at)) and each.role is Role.DATA]

    @cached_property
    def first_data(self) -> int:
        return next(iter(self.data_places(len(self.operands))), 0)


DEFINITIONS: dict[Op, OpDef] = {}
CUSTOM_DEFINITIONS: dict[str, OpDef] = {}


def define(ops: str, operands: Sequence[Operand], *traits: Trait, **rules: Any) -> None:
    """The same record for each of these builtins, whose names are separated by spaces."""
    if places := [at for at, each in enumerate(operands) if each.sizes_output]:
        rules.setdefault("dynamic", needs_values(*places))
    for op in map(Op, ops.split()):
        assert op not in DEFINITIONS, op
        DEFINITIONS[op] = OpDef(
            operands=operands, sets_types=any(each is SETS_TYPE for each in traits), **rules
        )
        for trait in traits:
            trait.add(op)


def definition(node: AnyNode) -> OpDef:
    """A record without rules for an op that we do not know."""
    if found := DEFINITIONS.get(node.op):
        return found
    return CUSTOM_DEFINITIONS.get(node.name) or (ANY_FLEX_OP if node.is_flex else _UNKNOWN)


# Rules that several families share.


def needs_values(*positions: int) -> Callable[[View], DynamicCause | None]:
    def cause(op: View) -> DynamicCause | None:
        for position in positions:
            if not op.is_fixed(position):
                name = definition(op.node).operands[position].name
                return DynamicCause(DynamicKind.COMPUTED_INPUT, f"its {name} input is not constant")
        return None

    return cause


def needs_stored(position: int) -> Callable[[View], DynamicCause | None]:
    """For a kernel that does not accept a value computed during Prepare."""

    def cause(op: View) -> DynamicCause | None:
        text = f"its {definition(op.node).operands[position].name} input is not a stored constant"
        return None if op.input(position).is_constant else DynamicCause(DynamicKind.COMPUTED_INPUT, text)

    return cause


def is_resizable(tensor: AnyTensor) -> bool:
    """The runtime drops a constant's signature."""
    return not (tensor.is_constant or tensor.is_static)


def resizable_input(op: View) -> DynamicCause | None:
    text = "its input has a dimension of unspecified size"
    return DynamicCause(DynamicKind.OPEN_SIZE, text) if is_resizable(op.input()) else None


def sized_by_data(_: View) -> DynamicCause:
    return DynamicCause(DynamicKind.OTHER, "the size of its output depends on its input's values")


def all_fixed(op: View) -> bool:
    return all(map(op.is_fixed, range(len(op.node.inputs))))


def like_input(op: View) -> Dims:
    return op.shape()


def typed(*types: DType) -> Callable[[View], Sequence[DType]]:
    return lambda _: types


def typed_by(option: str) -> Callable[[View], Sequence[DType]]:
    """For an output of positions or sizes."""

    def types(op: View) -> Sequence[DType]:
        if op.option(option) not in INDEX_TYPES:
            raise Rejected(f"its {option} is neither INT32 nor INT64")
        return [DType(op.option(option))]

    return types


def no_work(_: View) -> int:
    return 0


def any_of_data(op: View, ranges: InputRanges) -> Interval:
    """The range of an op that picks among its data's elements."""
    return hull(map(ranges, definition(op.node).data_places(len(op.node.inputs)) or [0]))


def data_or_zero(op: View, ranges: InputRanges) -> Interval:
    return hull([any_of_data(op, ranges), ZERO])


def real_range(op: View, ranges: InputRanges, position: int = 0) -> Interval:
    """The numbers that an input stands for, quantized or not."""
    tensor = op.input(position)
    if tensor.type not in INTEGER_TYPES:
        return ranges(position)
    found = tensor.quantization
    if not (found and found.scales and found.zero_points and all(map(isfinite, found.scales))):
        return ANYTHING
    steps = ranges(position).plus(Interval(-max(found.zero_points), -min(found.zero_points)))
    return steps.times(Interval(min(found.scales), max(found.scales)))


def longest_axis(tensor: AnyTensor) -> int:
    return max(tensor.shape, default=1) if tensor.is_static else LARGEST_SIZE


def taken_values(values: Elements, shape: Dims, picks: Sequence[Sequence[Size]]) -> Elements:
    """The elements at every combination of the positions in `picks`, which has some for each axis."""
    if prod(map(len, picks)) not in range(1, MOST_VALUES + 1):
        return ()
    if not all(0 <= position < size for size, own in per_axis(shape, picks) for position in own):
        raise Rejected("a position lies outside its axis")
    steps = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return [values[sum(map(operator.mul, index, steps))] for index in product(*picks)]


def repeated_values(op: View, position: int = 0) -> Elements:
    """An input, tiled or broadcast to the output's shape."""
    values, target = op.values(position), op.output_shape()
    shape = with_rank(op.shape(position), len(target))
    if shape == target or not values:
        return values
    return taken_values(
        values, shape, [[n % old for n in range(new)] for old, new in per_axis(shape, target)]
    )


def _flex_cause(op: View) -> DynamicCause | None:
    """Flex keeps an output static if TensorFlow's shape inference arrives at the file's shape."""
    has_open_output = any(is_resizable(op.output(at)) for at in range(len(op.node.outputs)))
    if not has_open_output or any(map(is_resizable, op.inputs.values())):
        return None
    text = "an output has a dimension of unspecified size, and no input has one"
    return DynamicCause(DynamicKind.OPEN_SIZE, text)


_UNKNOWN = OpDef(outputs=None)
ANY_FLEX_OP = OpDef(outputs=None, dynamic=_flex_cause)
