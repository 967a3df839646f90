"""Arithmetic on sizes and shapes. A size that only the running model knows is a `Symbol`."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from math import prod
from typing import Any, NoReturn, TypeVar, overload

from tflite_partition.errors import NotKnown, Rejected

LARGEST_SIZE = 2**31 - 1
_MOST_FACTORS, _MOST_AXES = 16, 32
_ids = count()


@dataclass(frozen=True, slots=True)
class Symbol:
    """`coefficient` times some unknown integers. Symbols that are equal stand for the same number.

    It has no order and no truth, so a rule that would branch on one raises NotKnown.
    """

    coefficient: int
    factors: tuple[int, ...]
    example: int | None = field(compare=False)  # its value at the sizes that the model's inputs declare
    is_of_sizes: bool = field(compare=False)  # no factor is negative

    @property
    def is_size(self) -> bool:
        """It is never negative."""
        return self.is_of_sizes and self.coefficient > 0

    def _unknown(self, *_: object) -> NoReturn:
        raise NotKnown("only the running model knows the size")

    __bool__ = __index__ = __lt__ = __le__ = __gt__ = __ge__ = _unknown

    def __mul__(self, other: "Size") -> "Size":
        if isinstance(other, Symbol):
            coefficient, factors = other.coefficient, tuple(sorted(self.factors + other.factors))
        else:
            coefficient, factors = operator.index(other), self.factors
        if len(factors) > _MOST_FACTORS or abs(coefficient * self.coefficient) > LARGEST_SIZE:
            return symbol_of(operator.mul, self, other)
        example, positive = _example(operator.mul, self, other), _are_of_sizes(self, other)
        return coefficient and Symbol(coefficient * self.coefficient, factors, example, positive)

    def __floordiv__(self, other: "Size") -> "Size":
        coefficient, factors = (
            (other.coefficient, other.factors) if isinstance(other, Symbol) else (other, ())
        )
        own, divided = Counter(self.factors), Counter(factors)
        if self.coefficient % coefficient or not divided <= own:
            return symbol_of(operator.floordiv, self, other)
        quotient, rest = self.coefficient // coefficient, tuple((own - divided).elements())
        example = _example(operator.floordiv, self, other)
        return Symbol(quotient, rest, example, _are_of_sizes(self, other)) if rest else quotient

    def __add__(self, other: "Size") -> "Size":
        if isinstance(other, Symbol) and other.factors == self.factors:
            total, example = self.coefficient + other.coefficient, _example(operator.add, self, other)
            return total and Symbol(total, self.factors, example, self.is_of_sizes)
        return self if other == 0 else symbol_of(operator.add, self, other)

    def __neg__(self) -> "Size":
        return self * -1

    def __sub__(self, other: "Size") -> "Size":
        return self + -other

    def __rsub__(self, other: int) -> "Size":
        return -self + other

    def __rfloordiv__(self, other: int) -> "Size":
        return symbol_of(operator.floordiv, other, self)

    def __mod__(self, other: "Size") -> "Size":
        return symbol_of(operator.mod, self, other)

    def __rmod__(self, other: int) -> "Size":
        return symbol_of(operator.mod, other, self)

    __radd__, __rmul__ = __add__, __mul__


Size = int | Symbol
Dims = tuple[Size, ...]
T = TypeVar("T")


def unknown(example: int | None = None, is_size: bool = True) -> Symbol:
    return Symbol(1, (next(_ids),), example, is_size)


@lru_cache(maxsize=1024)
def symbol_of(function: Callable[..., int], *operands: Size) -> Symbol:
    """The same function of the same operands is the same number. It must take sizes to a size."""
    return unknown(_example(function, *operands), function is abs or all(map(is_size, operands)))


def as_size(size: Size) -> Size:
    """A number that has become a tensor's size, and so is not negative."""
    return size if isinstance(size, int) or size.is_size else symbol_of(abs, size)


def is_size(size: Size) -> bool:
    return size.is_size if isinstance(size, Symbol) else size >= 0


def _are_of_sizes(*numbers: Size) -> bool:
    return all(each.is_of_sizes for each in numbers if isinstance(each, Symbol))


def is_fixed(sizes: Iterable[Any] | None) -> bool:
    return sizes is not None and Symbol not in map(type, sizes)


def example_of(size: Size) -> int | None:
    return size.example if isinstance(size, Symbol) else size


def _example(function: Callable[..., int], *operands: Size) -> int | None:
    examples = [example_of(each) for each in operands]
    try:
        return None if None in examples else function(*examples)
    except (ZeroDivisionError, Rejected):
        return None


def dims_of(signature: tuple[int, ...] | None, shape: tuple[int, ...]) -> Dims | None:
    """With a new symbol for each size that can change."""
    if signature is None or -1 not in signature:
        return signature
    examples = shape if len(shape) == len(signature) else [None] * len(signature)
    return tuple(
        unknown(example) if size == -1 else size for size, example in zip(signature, examples, strict=True)
    )


def signature_of(dims: Sequence[Size]) -> tuple[int, ...]:
    return tuple(-1 if isinstance(size, Symbol) else size for size in dims)


def shape_of(dims: Sequence[Size], declared: tuple[int, ...] = ()) -> tuple[int, ...]:
    """At the sizes that the inputs declare; `declared`, or else 1, where those do not tell."""
    fallbacks = declared if len(declared) == len(dims) else (1,) * len(dims)
    return tuple(
        size
        if isinstance(size, int)
        else size.example
        if size.example and 0 < size.example <= LARGEST_SIZE
        else fallback
        for size, fallback in zip(dims, fallbacks, strict=True)
    )


def declared_shape(signature: Sequence[int]) -> tuple[int, ...]:
    """As the converter writes it, with 1 for each unknown size."""
    return tuple(1 if size == -1 else size for size in signature)


def fits_signature(shape: Sequence[int], signature: Sequence[int]) -> bool:
    """Whether a tensor with this shape signature, in which -1 is any size, can have the shape."""
    return len(shape) == len(signature) and all(
        fixed in (-1, size) for size, fixed in zip(shape, signature, strict=True)
    )


def is_shape(sizes: Sequence[Size]) -> bool:
    """Whether a tensor can have these sizes."""
    for size in sizes:
        if type(size) is not Symbol and not 0 <= size <= LARGEST_SIZE:
            return False
    return len(sizes) <= _MOST_AXES


def product_of(sizes: Iterable[Size]) -> Size:
    return prod(sizes)


@overload
def quotient(size: int, divisor: int) -> int: ...
@overload
def quotient(size: Size, divisor: Size) -> Size: ...
def quotient(size: Size, divisor: Size) -> Size:
    if divisor == 0:
        raise Rejected("a size, a stride or a count is 0")
    return size // divisor


def divides(divisor: Size, size: Size) -> bool:
    return quotient(size, divisor) * divisor == size


def axis_of(axis: Size, rank: int) -> int:
    """A negative axis counts from the end."""
    if not -rank <= axis < rank:
        raise Rejected(f"there is no axis {axis} at rank {rank}")
    return operator.index(axis) % rank


def item_at(items: Sequence[T], position: Size) -> T:
    """A negative position counts from the end."""
    try:
        return items[operator.index(position)]
    except IndexError:
        raise Rejected(f"there is no axis or element {position} among {len(items)}") from None


def per_axis(*columns: Sequence[Any]) -> Iterable[tuple[Any, ...]]:
    """Zip lists that must each have one item for every axis."""
    if len(set(map(len, columns))) > 1:
        raise Rejected("a parameter does not have one item for each axis")
    return zip(*columns, strict=True)


def replaced(shape: Sequence[T], axis: Size, *sizes: T) -> tuple[T, ...]:
    """`shape` with `sizes` in place of one axis."""
    place = axis_of(axis, len(shape))
    return (*shape[:place], *sizes, *shape[place + 1 :])


def inserted(shape: Sequence[T], axis: Size, size: T) -> tuple[T, ...]:
    place = axis_of(axis, len(shape) + 1)
    return (*shape[:place], size, *shape[place:])


def with_rank(shape: Sequence[T], rank: int) -> tuple[T | int, ...]:
    """With leading sizes of 1, as broadcasting sees it."""
    return (*[1] * (rank - len(shape)), *shape)


def broadcast(*shapes: Dims) -> Dims:
    result = shapes[0]
    for shape in shapes[1:]:
        if shape != result:
            rank = max(len(shape), len(result))
            result = tuple(map(_broadcast_size, with_rank(result, rank), with_rank(shape, rank)))
    return result


def _broadcast_size(first: Size, second: Size) -> Size:
    if first == second or second == 1:
        return first
    if first == 1:
        return second
    if isinstance(first, Symbol) and isinstance(second, Symbol):
        return symbol_of(max, first, second)
    if is_fixed((first, second)):
        raise Rejected("the shapes do not broadcast")
    return second if isinstance(first, Symbol) else first


def of_rank(shape: Sequence[T], rank: int) -> tuple[T, ...]:
    if len(shape) != rank:
        raise Rejected(f"a tensor does not have rank {rank}")
    return tuple(shape)
