"""Each TensorList op, on the tensor that holds the list."""

from collections.abc import Callable

from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import Value
from tflite_partition.transforms.fixes.flex.list_form import ListForm
from tflite_partition.transforms.fixes.flex.lowering import HALF_TYPES, FlexBuilder
from tflite_partition.transforms.fixes.flex.scatter import overwrite_rows
from tflite_partition.transforms.fixes.flex.sizes import Size, fixed


def stored_type(form: ListForm) -> str:
    return "FLOAT32" if form.type in HALF_TYPES else form.type


class ListOps:
    def __init__(self, b: FlexBuilder, form: ListForm) -> None:
        self._b, self._form, self._rank = b, form, len(form.element)

    def reserve(self, shape: Value, count: Size) -> Value:
        b = self._b
        sizes: list[Size] = [1 if size == -1 else size for size in self._form.element]
        if shape.array is None and shape.signature == (self._rank,):
            given = [b.item(b.int32(shape), axis) for axis in range(self._rank)]
            sizes = [
                b.op("ABS", n) if size == -1 else size
                for n, size in zip(given, self._form.element, strict=True)
            ]
        rows = b.add(b.scalar(count), 1) if self._form.spare else count
        return b.filled([rows, *sizes], b.constant(0, stored_type(self._form)))

    def empty(self, shape: Value, _: Value) -> Value:
        return self.reserve(shape, 0)

    def from_tensor(self, x: Value, _: Value) -> Value:
        return self._longer(self._stored(x, 1), self._form.spare)

    def length(self, items: Value) -> Value:
        return self._b.sub(self._b.size(items, 0), 1) if self._form.spare else self._b.size(items, 0)

    def get(self, items: Value, indices: Value, shape: Value) -> Value:
        if self._form.spare:  # otherwise GATHER itself rejects the index
            self._b.require_within(indices, self.length(items))
        return self._read(self._b.gather(self._as_stated(items, shape), indices))

    def set(self, items: Value, index: Value, item: Value) -> Value:
        b, row = self._b, self._b.expanded(self._stored(item, 0), 0)
        if b.attributes.get("resize_if_index_out_of_bounds"):
            items = self._at_least(items, b.add(index, 1))
        b.require_within(index, self.length(items))  # DYNAMIC_UPDATE_SLICE would write the nearest row
        return self._written(items, index, row)

    def push(self, items: Value, item: Value) -> Value:
        return self._written(
            self._longer(items, 1), self.length(items), self._b.expanded(self._stored(item, 0), 0)
        )

    def pop(self, items: Value, shape: Value) -> list[Value]:
        last = self._b.sub(self.length(items), 1)
        return [self.resize(items, last), self.get(items, last, shape)]

    def resize(self, items: Value, count: Value) -> Value:
        b = self._b
        return self._longer(b.cut(self._at_least(items, count), 0, 0, count), 1)

    def stack(self, items: Value, shape: Value | None = None) -> Value:
        items = self._as_stated(items, shape) if shape else items
        return self._read(self._b.cut(items, 0, 0, -1) if self._form.spare else items)

    def concat(self, items: Value, *_: Value) -> list[Value]:
        b = self._b
        count, first, *rest = b.sizes(stacked := self.stack(items))
        return [b.reshaped(stacked, [b.mul(count, first), *rest]), b.filled([count], b.cast(first, "INT64"))]

    def scatter(self, x: Value, indices: Value, shape: Value, count: Value | None = None) -> Value:
        b = self._b
        needed = b.add(b.maximum(b.op("REDUCE_MAX", indices, [0]), -1), 1)
        return self._scattered(self.reserve(shape, b.maximum(needed, count) if count else needed), x, indices)

    def scatter_into(self, items: Value, x: Value, indices: Value) -> Value:
        needed = self._b.add(self._b.maximum(self._b.op("REDUCE_MAX", indices, [0]), -1), 1)
        return self._scattered(self._at_least(items, needed), x, indices)

    def element_shape(self, items: Value) -> Value:
        if -1 in self._form.element:
            raise CannotBuild("it asks for the sizes that were unknown when its list was made")
        return self._b.constant(self._form.element, self._b.result.type)

    def _scattered(self, items: Value, x: Value, indices: Value) -> Value:
        rows = self._stored(x, 1)
        self._b.require_zero(self._b.minimum(indices, 0))
        return (
            overwrite_rows(self._b, self._widened(items, rows), indices, rows)
            if self._form.is_read
            else items
        )

    def _written(self, items: Value, index: Value, row: Value) -> Value:
        if not self._form.is_read:
            return items
        if self._form.length == 1:
            return row
        start = self._b.vector([index, *[0] * self._rank])
        return self._b.op("DYNAMIC_UPDATE_SLICE", self._widened(items, row), row, start)

    def _widened(self, items: Value, rows: Value) -> Value:
        """The zeros that a list begins with take their open sizes from the first element that is written."""
        if -1 not in self._form.element:
            return items
        sizes = [self._b.size(items, 0), *self._b.sizes(rows)[1:]]
        return self._b.op("BROADCAST_TO", items, self._b.vector(sizes), shape=[fixed(size) for size in sizes])

    def _as_stated(self, items: Value, shape: Value) -> Value:
        """A reader may state the shape of elements that were never written."""
        b = self._b
        if shape.array is not None or shape.signature != (self._rank,) or -1 not in self._form.element:
            return items
        count, *own = b.sizes(items)
        sizes = [count, *(b.maximum(size, b.item(b.int32(shape), axis)) for axis, size in enumerate(own))]
        return b.op("BROADCAST_TO", items, b.vector(sizes), shape=items.signature)

    def _at_least(self, items: Value, count: Value) -> Value:
        return self._longer(items, self._b.maximum(self._b.sub(count, self.length(items)), 0))

    def _longer(self, items: Value, by: Size) -> Value:
        return self._b.padded(items, [(0, by), *[(0, 0)] * self._rank])

    def _stored(self, x: Value, leading: int) -> Value:
        return self._b.cast(self._b.ranked(x, self._rank + leading), stored_type(self._form))

    def _read(self, x: Value) -> Value:
        return self._b.cast(x, self._form.type)


LIST_OPS: dict[str, Callable[..., Value | list[Value]]] = {
    "Reserve": ListOps.reserve, "EmptyTensorList": ListOps.empty, "FromTensor": ListOps.from_tensor,
    "Length": ListOps.length, "GetItem": ListOps.get, "Gather": ListOps.get, "SetItem": ListOps.set,
    "PushBack": ListOps.push, "PopBack": ListOps.pop, "Resize": ListOps.resize, "Stack": ListOps.stack,
    "Concat": ListOps.concat, "ConcatV2": ListOps.concat, "Scatter": ListOps.scatter,
    "ScatterV2": ListOps.scatter, "ScatterIntoExistingList": ListOps.scatter_into,
    "ElementShape": ListOps.element_shape,
}  # fmt: skip
