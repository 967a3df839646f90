"""Norms and epsilons that hold in float16, and give the same results in float32.

A value that float16 cannot hold is carried as a power of a *unit*, times a rest that it can. For an RMS norm,
with the unit m = max(|x|, √ε) of each row:

    x · rsqrt(mean(x²) + ε)  =  (x/m) · rsqrt(mean((x/m)²) + (√ε/m)²)

No square is then above 1, and the epsilon is a normal number wherever it matters.
"""

from collections.abc import Mapping
from itertools import islice
from math import ceil, isclose, log, prod, sqrt
from typing import NamedTuple

from tflite_partition.draft.builder import Argument, Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.draft.view import DraftView
from tflite_partition.facts.norms import (
    epsilon_of,
    is_plain,
    moments_at,
    moves,
    norm_at,
    reduces,
    root_power,
    term_count,
    with_number,
)
from tflite_partition.graph.schema import Op
from tflite_partition.graph.types import FLOAT16_LEAST
from tflite_partition.ops.traits import LINEAR, RESHAPES
from tflite_partition.rewrite.rule import ROUNDING, rewrite

_MOST_SUMMED = 1 << 14  # squares of at most 1; a longer sum becomes a mean
_HEADROOM = 16  # a long mean has squares up to 256, so that one outlier among zeros still counts
_LARGEST_UNIT = 2.0**14  # a stream that is scaled down gets its true value back for a LOG, so that must fit
_LEAST_PLAIN_EPSILON = 2.0**-24  # the reciprocal of its root is 4,096
_TINY_EPSILON, _TINY_GAIN = 2.0**-36, 256
_MOST_HOPS, _MOST_READERS = 8, 32


class _Scaled(NamedTuple):
    """unit ** power * rest * factor"""

    unit: Value
    rest: Value
    power: int
    floor: float  # the unit's least value
    factor: float = 1

    def then(self, b: Builder, step: DraftNode, least_epsilon: float = 0) -> "_Scaled":
        """After a move, a RELU, or arithmetic with a number."""
        if (found := with_number(DraftView(step))) is None:
            unit = self.unit if step.op == Op.RELU else b.with_inputs(step, {0: self.unit})[0]
            return self._replace(unit=unit, rest=b.with_inputs(step, {0: self.rest})[0])
        if step.op in (Op.MUL, Op.DIV):
            return self._replace(factor=self.factor * (found[1] if step.op == Op.MUL else 1 / found[1]))
        share = b.div(self.floor, self.unit)
        epsilon = b.mul(share, share) if self.power == 2 else share
        if not isclose(size := max(found[1] / self.factor / self.floor**self.power, least_epsilon), 1):
            epsilon = b.mul(epsilon, size)
        return self._replace(rest=b.binary(step.op, self.rest, epsilon))

    def root(self, b: Builder, power: float) -> "_Scaled":
        rest = _times(b, b.op(Op.SQRT if power > 0 else Op.RSQRT, self.rest), self.factor**power)
        return _Scaled(self.unit, rest, int(2 * power), self.floor)

    def whole(self, b: Builder) -> Value:
        return _times(b, b.binary(Op.MUL if self.power > 0 else Op.DIV, self.rest, self.unit), self.factor)


def _times(b: Builder, x: Value, factor: float) -> Value:
    return x if isclose(factor, 1) else b.mul(x, factor)


def largest_magnitude(b: Builder, x: Value, axes: Argument) -> Value:
    return b.op(Op.REDUCE_MAX, b.op(Op.ABS, x), axes, keep_dims=True)


def _sum_of_squares(
    b: Builder, x: Value, node: DraftNode, floor: float, keeps_bits: bool
) -> tuple[_Scaled, Value]:
    """What the MEAN or SUM `node` makes of the squares of `x`, and `x` in the unit of that."""
    axes, count = node.operands[1], term_count(DraftView(node))
    top, is_long = largest_magnitude(b, x, axes), count > _MOST_SUMMED
    unit = b.maximum(b.mul(top, 1 / _HEADROOM) if is_long else top, floor)
    if keeps_bits:
        exponent = b.mul(b.op(Op.LOG, b.minimum(unit, _LARGEST_UNIT)), 1 / log(2))
        unit = b.maximum(b.binary(Op.POW, 2, b.op(Op.FLOOR, exponent)), floor)
    scaled, keeps = b.div(x, unit), node.option("keep_dims")
    rest = b.op(Op.MEAN if is_long else node.op, b.mul(scaled, scaled), axes, keep_dims=keeps)
    if is_long and node.op == Op.SUM:
        b.assume_sizes(x)
    if not keeps and rest.signature is not None and rest.signature.count(-1) <= 1:
        unit = b.reshape(unit, rest.signature)
    elif not keeps:
        unit = b.op(Op.REDUCE_MAX, unit, axes, keep_dims=False)
    return _Scaled(unit, rest, 2, floor, count if is_long and node.op == Op.SUM else 1), scaled


@rewrite(
    "float16-norm",
    "A norm divides each row by its largest magnitude first, so that float16 holds the squares.",
    ops="POW RSQRT SQRT",
    cures="float16-norm",
    error=ROUNDING,
    resizable=True,
)
def safe_norm(b: Builder, *_: Value) -> dict[Value, Value] | None:
    root = DraftView(b.node)
    if not (norm := norm_at(root)):
        return None
    square, epsilon = norm.square.node, epsilon_of(norm.steps)
    x = source = b.sub(*square.operands) if square.op == Op.SQUARED_DIFFERENCE else square.operands[0]
    counts = [term_count(each) for each in norm.steps if each.node.op == Op.SUM]
    floor = max(sqrt(epsilon / prod(each for each in counts if each > _MOST_SUMMED)), FLOAT16_LEAST)
    if keeps_bits := _feeds_input_rounding(b.result):
        floor = 2.0 ** ceil(log(floor, 2))
    is_transposed = any(step.node.op == Op.TRANSPOSE for step in norm.steps)
    state: _Scaled | None = None
    factor, known = 1.0, {}
    for step in norm.steps:
        if reduces(step):
            if state:  # a second reduction takes the roots of the first one's results
                x, factor = b.mul(state.unit, b.op(Op.SQRT, state.rest)), state.factor
            state, scaled = _sum_of_squares(b, x, step.node, floor, keeps_bits)
            state = state._replace(factor=state.factor * factor)
            known = {source: scaled} if x is source and not is_transposed else {}
        elif state:
            state = state.then(b, step.node)
        elif found := with_number(step):
            factor *= found[1] if step.node.op == Op.MUL else 1 / found[1]
        elif moves(step):
            (x,) = b.with_inputs(step.node, {0: x})
    assert state is not None
    state = state.root(b, root_power(root) or 0)
    return _finished(b, b.result, state, known, epsilon < _LEAST_PLAIN_EPSILON)


def _feeds_input_rounding(value: Value) -> bool:
    """A dynamic-range layer's CPU kernel can magnify a last bit.

    With powers of two as units, none changes.
    """
    readers = list(value.uses)
    for node in islice(readers, _MOST_READERS):  # grows
        if node.op in LINEAR and node.operands[1:] and node.operands[1].is_quantized:
            return True
        readers += [reader for result in node.results for reader in result.uses if reader not in readers]
    return False


def _finished(
    b: Builder, value: Value, state: _Scaled, known: Mapping[Value, Value], may_overflow: bool
) -> dict[Value, Value]:
    """`known` has the values that are in the unit already.

    Where the root only scales other values, those are divided by the unit, and the root is never formed.
    """
    ends = _ends(b, value, state.power, True, 0)
    if ends is None or not (may_overflow or known.keys() >= set(ends)):
        return {value: state.whole(b)}
    # Only a row that is all but 0 can tell a raised epsilon from the true one.
    least = FLOAT16_LEAST if state.power == 1 and known.keys() >= set(ends) else 0
    replacement, pending = {}, [(value, state)]
    while pending:
        value, state = pending.pop()
        for reader in list(value.uses):
            b.before, other = reader, _other(reader, value)
            if _is_step(reader, state.power):
                pending.append((reader.output, state.then(b, reader, least)))
            elif other.is_weights:
                rest = b.binary(reader.op, other, state.rest)
                is_inverse = reader.op == Op.DIV
                factor = 1 / state.factor if is_inverse else state.factor
                pending.append((reader.output, _Scaled(state.unit, rest, -1, state.floor, factor)))
            else:
                is_lined_up = other in known and _lines_up(known[other], state.unit)
                scaled = known[other] if is_lined_up else b.div(other, state.unit)
                result = b.binary(reader.op, scaled, state.rest)
                replacement[reader.output] = _times(b, result, state.factor**-state.power)
    return replacement


def _lines_up(scaled: Value, unit: Value) -> bool:
    """The reshapes since the division have given the unit the shape that it had then."""
    divisor = scaled.producer.operands[1] if scaled.producer else scaled
    return divisor.shape == (1,) * (divisor.rank - unit.rank) + unit.shape


def _other(reader: DraftNode, value: Value) -> Value:
    return next((each for each in reader.operands if each is not value), value)


def _is_step(reader: DraftNode, power: int) -> bool:
    if reader.op in (Op.ADD, Op.MAXIMUM):
        found = with_number(DraftView(reader))
        return power == 1 and found is not None and 0 < found[1] < FLOAT16_LEAST
    return reader.op in RESHAPES


def _divides_by_root(reader: DraftNode, value: Value, power: int) -> bool:
    is_such = reader.op == Op.MUL if power < 0 else reader.op == Op.DIV and reader.inputs[1] is value
    return is_such and is_plain(DraftView(reader))


def _ends(b: Builder, value: Value, power: int, may_move: bool, hops: int) -> list[Value] | None:
    """The computed values that a reciprocal root multiplies, or a root divides; None if it does more."""
    if value in b.graph.outputs or hops > _MOST_HOPS:
        return None
    ends: list[Value] = []
    for reader in value.uses:
        other, found = _other(reader, value), None
        if _is_step(reader, power):
            found = _ends(b, reader.output, power, may_move, hops + 1) if may_move else None
        elif other is not value and _divides_by_root(reader, value, power):
            keeps_shape = may_move and reader.output.shape == value.shape
            found = _ends(b, reader.output, -1, keeps_shape, hops + 1) if other.is_weights else [other]
        if found is None:
            return None
        ends += found
    return ends


@rewrite(
    "float16-variance",
    "A variance that is written as mean(x²) - mean(x)² becomes the mean of the squared deviations.",
    ops="SUB",
    cures="float16-variance",
    error=ROUNDING,
)
def centered_variance(b: Builder, *_: Value) -> Value | None:
    if not (moments := moments_at(DraftView(b.node))):
        return None
    x, axes = moments.square.input(), moments.steps[0].input(1)
    deviations = b.sub(x, b.op(Op.MEAN, x, axes, keep_dims=True))
    return b.reshape(b.op(Op.MEAN, b.mul(deviations, deviations), axes, keep_dims=True), b.result.shape)


@rewrite(
    "float16-epsilon",
    "An epsilon that is 0 in float16 is added in a smaller unit, or bounds the logarithm that it guards.",
    ops="ADD MAXIMUM",
    cures="float16-epsilon",
    error=ROUNDING,
    resizable=True,
)
def safe_epsilon(b: Builder, *_: Value) -> dict[Value, Value] | None:
    if not (found := with_number(DraftView(b.node))):
        return None
    x, epsilon, steps, value = b.node.operands[found[0]], found[1], [b.node], b.result
    while len(value.uses) == 1 and (reader := next(iter(value.uses))).op in RESHAPES:
        steps.append(reader)
        value = reader.output
    if (
        len(value.uses) != 1
        or any(step.output in b.graph.outputs for step in steps)
        or norm_at(DraftView(reader))
    ):
        return None
    b.before = reader
    if reader.op == Op.LOG:
        return {reader.output: b.maximum(log(epsilon), b.op(Op.LOG, value))}
    size = b.op(Op.ABS, x)
    if power := root_power(DraftView(reader)):
        unit = b.maximum(b.op(Op.SQRT, size), floor := max(sqrt(epsilon), FLOAT16_LEAST))
        state = _Scaled(unit, b.div(b.div(x, unit), unit), 2, floor)
    else:
        unit, gain = b.maximum(size, FLOAT16_LEAST), _TINY_GAIN if epsilon < _TINY_EPSILON else 1
        state = _Scaled(unit, _times(b, b.div(x, unit), gain), 1, FLOAT16_LEAST, 1 / gain)
    for step in steps:
        state = state.then(b, step)
    if power:
        return _finished(b, reader.output, state.root(b, power), {}, True)
    if not (reader.op == Op.DIV and is_plain(DraftView(reader))):
        return None
    quotient = b.div(b.div(reader.operands[0], state.unit), state.rest)
    return {reader.output: _times(b, quotient, 1 / state.factor)}


SAFE_NORMS = frozenset({safe_norm.id, centered_variance.id, safe_epsilon.id})
