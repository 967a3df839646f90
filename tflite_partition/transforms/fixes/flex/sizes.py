"""Building for sizes that may change. A size is an INT32 scalar: a constant wherever the model fixes it."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce

import numpy as np

from tflite_partition.draft.arrays import DTYPES, real_array
from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import Value
from tflite_partition.transforms.fixes.flex.kernels import KernelBuilder

Size = Value | int

_INT32_LIMIT = 2**31 - 1
_MOST_TRANSPOSED_RANK = 6
_MOST_PADDED_RANK = 5
_MOST_LISTED = 1 << 14  # a longer constant is left to a node


class NeedsFixedShape(CannotBuild):
    """Pinning the model's inputs may help."""


def fixed(size: Size) -> int:
    """-1 if only the running model knows it."""
    if not isinstance(size, Value):
        return size
    return -1 if size.array is None else int(size.array.item())


def rank_of(x: Value) -> int:
    if x.signature is None:
        raise NeedsFixedShape("the file does not give the rank of its input")
    return x.rank


def integers(x: Value, what: str) -> list[int]:
    if (array := real_array(x)) is None:
        raise NeedsFixedShape(f"the model computes its {what} while it runs")
    return [int(each) for each in array.ravel()]


def lowest(type: str) -> float:
    return -np.inf if DTYPES[type].kind == "f" else int(np.iinfo(DTYPES[type]).min)


class SizeBuilder(KernelBuilder):
    def scalar(self, size: Size) -> Value:
        return size if isinstance(size, Value) else self.constant(size, "INT32")

    def int32(self, x: Value) -> Value:
        """Indices and sizes. The largest INT64 stands for "to the end", so it must not wrap."""
        if x.type == "INT64":
            x = self.maximum(self.minimum(x, _INT32_LIMIT), -_INT32_LIMIT)
        return self.cast(x, "INT32")

    def require_within(self, indices: Value, sizes: Size) -> None:
        """Stop the model, as TensorFlow does, unless 0 <= index < size. `sizes` broadcasts."""
        self.require_zero(self.binary("FLOOR_DIV", self.int32(indices), self.maximum(self.scalar(sizes), 1)))

    def item(self, vector: Value, place: int) -> Value:
        if vector.array is not None:
            return self.constant(vector.array[place], vector.type)
        picked = self.op("STRIDED_SLICE", vector, [place], [place + 1], [1], shrink_axis_mask=1, shape=[])
        picked.shape = picked.signature = ()
        return picked

    def size(self, x: Value, axis: int) -> Value:
        if x.signature is not None and x.signature[axis] != -1:
            self.assume_sizes(x)
            return self.scalar(x.signature[axis])
        return self.item(self.shape_of(x), axis)

    def sizes(self, x: Value) -> list[Value]:
        rank_of(x)
        self.assume_sizes(x)
        shape = self.shape_of(x)
        return [self.item(shape, a) if n == -1 else self.scalar(n) for a, n in enumerate(x.signature or ())]

    def product(self, sizes: Iterable[Size]) -> Value:
        factors = [self.scalar(size) for size in sizes if fixed(size) != 1]
        return reduce(self.mul, factors) if factors else self.scalar(1)

    def vector(self, sizes: Sequence[Size]) -> Value:
        scalars = [self.scalar(size) for size in sizes]
        if all(each.array is not None for each in scalars):
            return self.constant([fixed(each) for each in scalars], "INT32")
        return self.op("PACK", *scalars, values_count=len(scalars), shape=[len(scalars)])

    def count_to(self, size: Size) -> Value:
        """0, 1, ... up to but not including `size`."""
        if 0 <= fixed(size) <= _MOST_LISTED:
            return self.constant(np.arange(fixed(size)), "INT32")
        return self.op("RANGE", self.scalar(0), self.scalar(size), 1, shape=[-1])

    def reshaped(self, x: Value, sizes: Sequence[Size]) -> Value:
        signature = [fixed(size) for size in sizes]
        if signature.count(-1) <= (0 not in signature):
            return self.reshape(x, signature)
        return self.op("RESHAPE", x, self.vector(sizes), shape=signature)

    def expanded(self, x: Value, axis: int) -> Value:
        """With a new axis of size 1."""
        if not x.is_static:
            return self.op("EXPAND_DIMS", x, axis)
        self.assume_sizes(x)
        axis = range(x.rank + 1)[axis]
        return self.reshape(x, [*x.shape[:axis], 1, *x.shape[axis:]])

    def ranked(self, x: Value, rank: int) -> Value:
        """For an op that takes only this rank, whatever the file says of `x`."""
        if x.signature is not None and x.rank == rank:
            return x
        shape = self.op("SHAPE", x, out_type="INT32", shape=[rank])
        return self.op("RESHAPE", x, shape, shape=[-1] * rank)

    def filled(self, sizes: Sequence[Size], value: Value) -> Value:
        return self.op("FILL", self.vector(sizes), value, shape=[fixed(size) for size in sizes])

    def full_like(self, x: Value, number: float) -> Value:
        return self.op("FILL", self.shape_of(x), self.constant(number, x.type), shape=x.signature)

    def gather(self, x: Value, indices: Value | Sequence[int], axis: int = 0) -> Value:
        indices = indices if isinstance(indices, Value) else self.constant(indices, "INT32")
        if (
            x.array is not None
            and indices.array is not None
            and indices.elements <= x.elements + 8 <= _MOST_LISTED
        ):
            return self.constant(np.take(x.array, indices.array, axis), x.type)
        return self.op("GATHER", x, indices, axis=axis if x.signature is None else range(x.rank)[axis])

    def cut(self, x: Value, axis: int, begin: Size = 0, end: Size | None = None, step: int = 1) -> Value:
        """`x[begin:end:step]` along one axis."""
        rank = rank_of(x)
        axis = range(rank)[axis]
        if fixed(begin) == 0 and step == 1 and (end is None or 0 <= fixed(end) == (x.signature or ())[axis]):
            if end is not None:
                self.assume_sizes(x)
            return x
        if rank > _MOST_PADDED_RANK:
            return self.along(x, axis, lambda view: self.cut(view, 1, begin, end, step))
        others = (1 << rank) - 1 - (1 << axis)
        bounds = (
            self.vector([own if each == axis else other for each in range(rank)])
            for own, other in ((begin, 0), (0 if end is None else end, 0), (step, 1))
        )
        shape = [-1 if each == axis else size for each, size in enumerate(x.signature or ())]
        end_mask = others | (end is None) << axis
        return self.op("STRIDED_SLICE", x, *bounds, begin_mask=others, end_mask=end_mask, shape=shape)

    def padded(self, x: Value, widths: Sequence[Sequence[Size]], value: Value | None = None) -> Value:
        axes = [axis for axis, pair in enumerate(widths) if any(map(fixed, pair))]
        if len(widths) > _MOST_PADDED_RANK:
            for axis in axes:
                own = [(0, 0), widths[axis], (0, 0)]
                x = self.along(x, axis, lambda view, own=own: self.padded(view, own, value))  # type: ignore[misc]
            return x
        if not axes:
            return x
        table = self.reshape(self.vector([size for pair in widths for size in pair]), [len(widths), 2])
        shape = [-1 if axis in axes else n for axis, n in enumerate(x.signature or [-1] * len(widths))]
        return (
            self.op("PADV2", x, table, value, shape=shape) if value else self.op("PAD", x, table, shape=shape)
        )

    def along(self, x: Value, axis: int, change: Callable[[Value], Value]) -> Value:
        """Change one axis of a tensor of any rank, as the middle one of three."""
        sizes = self.sizes(x)
        before, after = sizes[:axis], sizes[axis + 1 :]
        changed = change(self.reshaped(x, [self.product(before), sizes[axis], self.product(after)]))
        return self.reshaped(changed, [*before, self.size(changed, 1), *after])

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if len(order) <= _MOST_TRANSPOSED_RANK or x.is_constant:
            return super().transpose(x, order)
        sizes, current = self.sizes(x), list(range(len(order)))
        for place, axis in enumerate(order):  # bring each axis to its place in turn
            if (at := current.index(axis)) != place:
                groups = (current[:place], current[place:at], [axis], current[at + 1 :])
                view = self.reshaped(x, [self.product(sizes[each] for each in group) for group in groups])
                x = super().transpose(view, [0, 2, 1, 3])
                current.insert(place, current.pop(at))
        return self.reshaped(x, [sizes[axis] for axis in order])
