"""Sizes that are known only when the model runs, and arithmetic that keeps what is known about them."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from typing import Any

from tflite_partition.draft.graph import Shape

LARGEST_SIZE = 2**31 - 1
_MOST_FACTORS = 16
_ids = count()


@dataclass(frozen=True, slots=True)
class Symbol:
    """`coefficient` times some unknown integers. Symbols that are equal stand for the same number.

    It has no order and no truth, so a rule that would branch on one raises TypeError.
    """

    coefficient: int
    factors: tuple[int, ...]
    example: int | None = field(compare=False)  # its value at the sizes that the model's inputs declare
    is_of_sizes: bool = field(compare=False)  # no factor is negative

    @property
    def is_size(self) -> bool:
        """It is never negative."""
        return self.is_of_sizes and self.coefficient > 0

    def __bool__(self) -> bool:
        raise TypeError("only Invoke knows the number")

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
    try:
        return function(*map(example_of, operands))
    except (TypeError, ArithmeticError, ValueError):
        return None


def dims_of(signature: Shape | None, shape: Shape) -> Dims | None:
    """With a new symbol for each size that can change."""
    if signature is None or -1 not in signature:
        return signature
    examples = shape if len(shape) == len(signature) else [None] * len(signature)
    return tuple(
        unknown(example) if size == -1 else size for size, example in zip(signature, examples, strict=True)
    )


def signature_of(dims: Sequence[Size]) -> Shape:
    return tuple(-1 if isinstance(size, Symbol) else size for size in dims)


def shape_of(dims: Sequence[Size], declared: Shape = ()) -> Shape:
    """At the sizes that the inputs declare; `declared`, or else 1, where those do not tell."""
    fallbacks = declared if len(declared) == len(dims) else (1,) * len(dims)
    return tuple(
        size
        if isinstance(size, int)
        else size.example
        if (size.example or 0) > 0 and size.example
        else fallback
        for size, fallback in zip(dims, fallbacks, strict=True)
    )
