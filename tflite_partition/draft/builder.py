"""Adding ops to a draft. Those that would do nothing, or only rearrange a constant, add no node."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial, reduce
from math import prod
from typing import Any

import numpy as np

from tflite_partition.draft import arrays
from tflite_partition.draft.arrays import can_evaluate, evaluated, is_exact, real_array
from tflite_partition.draft.dead import CHECK_MARK
from tflite_partition.draft.flex_attributes import FlexAttributes
from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.draft.new_nodes import (
    CannotBuild,
    NeedsFixedShape,
    carrier_type,
    check_scales,
    describe_outputs,
    new_node,
)
from tflite_partition.draft.view import DraftRanges, DraftView
from tflite_partition.errors import Rejected
from tflite_partition.graph.model import Quantization
from tflite_partition.graph.options import option_defaults
from tflite_partition.graph.schema import DType, Op
from tflite_partition.graph.types import BITS
from tflite_partition.ops.definition import DEFINITIONS, OpDef
from tflite_partition.ops.elementwise import like_second
from tflite_partition.ops.evaluate import DTYPES, Array
from tflite_partition.ops.sizes import LARGEST_SIZE, axis_of, broadcast, item_at, replaced
from tflite_partition.ops.traits import BROADCASTS, ELEMENTWISE, RESHAPES, SELECTS

Argument = (
    Value | int | Sequence[int] | Sequence[Sequence[int]] | None
)  # plain integers become INT32 constants
Number = Value | float | Array  # what is no value becomes a constant of the other operand's type
Length = Value | int  # a size: an INT32 scalar, which is a constant wherever the model fixes it
_MOST_TRANSPOSED_RANK, _MOST_PADDED_RANK = 6, 5
_MOST_LISTED = 1 << 14  # a longer constant is left to a node


class Builder:
    """Inserts nodes in front of `before`, or at the graph's end. New values' names begin with `prefix`.

    A rewrite's builder has the `node` that it replaces. In place of a Flex node, it keeps to what the kernels
    of TensorFlow 2.18 take: it casts around a type that they lack, and computes arithmetic on constants.
    """

    def __init__(
        self,
        draft: Draft,
        graph: Graph,
        before: DraftNode | None = None,
        prefix: str = "",
        node: DraftNode | None = None,
        ranges: DraftRanges | None = None,
    ) -> None:
        self.draft, self.graph, self.before, self.prefix = draft, graph, before, prefix
        self.ranges = ranges or DraftRanges()
        self._node, self._is_for_flex = node, node is not None and node.is_flex
        self.added: list[DraftNode] = []
        self.sized: list[Value] = []  # the new nodes are right only for the sizes that these have now

    # The node that is being replaced.

    @property
    def node(self) -> DraftNode:
        assert self._node is not None
        return self._node

    @property
    def result(self) -> Value:
        return DraftView(self.node).output()

    @property
    def name(self) -> str:
        """Its op; for a Flex op, TensorFlow's name."""
        return self.node.name.removeprefix("Flex")

    @cached_property
    def attributes(self) -> FlexAttributes:
        return FlexAttributes(self.node)

    def option(self, name: str) -> Any:
        return self.node.option(name)

    def is_used(self, value: Value) -> bool:
        return bool(value.uses) or value in self.graph.outputs

    # Bookkeeping.

    def assume_sizes(self, *values: Value) -> None:
        self.sized += [value for value in values if not value.is_constant]

    def new_name(self, kind: str) -> str:
        return f"{self.prefix}/{kind}_{len(self.added)}" if self.prefix else f"{kind}_{len(self.added)}"

    def checkpoint(self) -> int:
        return len(self.added)

    def roll_back(self, checkpoint: int = 0) -> None:
        """Remove the nodes that were added since then."""
        for node in reversed(self.added[checkpoint:]):
            if node.graph:
                node.graph.remove(node)
        del self.added[checkpoint:]

    # Any op.

    def op(
        self,
        op: Op,
        *inputs: Argument,
        like: Value | None = None,
        type: DType | None = None,
        shape: Sequence[int] | None = None,
        quantization: Quantization | None = None,
        **options: Any,
    ) -> Value:
        """An op with one output. Options have the schema's names, and enums are strings.

        `like` gives the output's type and quantization, and its shape where none can be inferred.
        `shape` is for that case too, and has -1 for a size that only Invoke knows.
        """
        operands, original = self._for_kernel(op, inputs)
        node = new_node(op, operands, 1, self.new_name(op.lower()), options)
        describe_outputs(node, [like], type, shape)
        if quantization is not None:
            node.output.quantization = quantization
        check_scales(node)
        result = self._folded(node) or self.insert(node).output
        if self._is_for_flex and op in SELECTS and result.signature is None:
            # The kernel leaves a single element at the rank that the file declares.
            result = self.op(
                Op.RESHAPE, result, self._common_shape(node.operands[int(op == Op.SELECT) :], -1)
            )
        return (
            self._as(result, original)
            if original and DEFINITIONS[op].types in (None, like_second)
            else result
        )

    def ops(self, op: Op, *inputs: Argument, like: int | Sequence[Value], **options: Any) -> list[Value]:
        """An op with several outputs: `like` is their number, or a value like each."""
        models: Sequence[Value | None] = [None] * like if isinstance(like, int) else like
        operands, original = self._for_kernel(op, inputs)
        node = new_node(op, operands, len(models), self.new_name(op.lower()), options)
        describe_outputs(node, models, None, None)
        check_scales(node)
        results, data = self.insert(node).results, 1 if op == Op.TOPK_V2 else len(models)
        return [self._as(each, original) for each in results[:data]] + results[data:] if original else results

    def again(self, node: DraftNode, *inputs: Argument, **changes: Any) -> Value:
        """The builtin `node` on other inputs, with some of its options, or `op`'s own arguments, changed."""
        known = option_defaults(node.op)
        options = {name: value for name, value in node.options.items() if name in known}
        return self.op(node.op, *inputs, **{"like": node.output, **options, **changes})

    def with_inputs(
        self, node: DraftNode, inputs: Mapping[int, Value | None], *types: DType, **options: Any
    ) -> list[Value]:
        """`node` with some inputs replaced. Its outputs keep their shapes; with `types`, not their scales."""
        results = []
        for place, old in enumerate(node.results):
            new = Value(old.type, old.shape, old.signature, f"{self.new_name(node.op.lower())}:{place}")
            if types:
                new.type = types[min(place, len(types) - 1)]
            else:
                new.quantization = old.quantization
            results.append(new)
        operands = tuple(inputs.get(place, value) for place, value in enumerate(node.inputs))
        self.insert(
            DraftNode(node.op, operands, tuple(results), {**node.options, **options}, node.options_type)
        )
        return results

    def insert(self, node: DraftNode) -> DraftNode:
        """A node that is complete already, such as a copy or a call."""
        self.added.append(self.graph.insert(node, self.before))
        return node

    def constant(
        self, values: Any, type: DType = DType.FLOAT32, quantization: Quantization | None = None
    ) -> Value:
        return arrays.constant(values, type, quantization, self.new_name("constant"))

    def inline(self, body: Graph, arguments: Sequence[Value]) -> list[Value]:
        """Copy a subgraph's nodes here, and return its outputs."""
        values = {each: given for each, given in zip(body.inputs, arguments, strict=True) if each}

        def own(value: Value) -> Value:
            if value not in values:
                copied = values[value] = value.copy()
                if value.scale_values:
                    copied.scale_values = {field: own(each) for field, each in value.scale_values.items()}
            return values[value]

        for node in body.nodes:
            for value in filter(None, node.inputs + node.outputs + node.intermediates):
                own(value)
            self.insert(node.copy(values))
        return [own(value) for value in body.outputs if value]

    # Arithmetic.

    def add(self, x: Number, y: Number, **options: Any) -> Value:
        return self.binary(Op.ADD, x, y, **options)

    def sub(self, x: Number, y: Number, **options: Any) -> Value:
        return self.binary(Op.SUB, x, y, **options)

    def mul(self, x: Number, y: Number, **options: Any) -> Value:
        return self.binary(Op.MUL, x, y, **options)

    def div(self, x: Number, y: Number, **options: Any) -> Value:
        return self.binary(Op.DIV, x, y, **options)

    def maximum(self, x: Number, y: Number, **options: Any) -> Value:
        return self.binary(Op.MAXIMUM, x, y, **options)

    def minimum(self, x: Number, y: Number, **options: Any) -> Value:
        return self.binary(Op.MINIMUM, x, y, **options)

    def binary(self, op: Op, x: Number, y: Number, **options: Any) -> Value:
        return self.op(op, *self._alike(x, y), **options)

    def select(self, condition: Value, x: Number, y: Number) -> Value:
        return self.op(Op.SELECT_V2, condition, *self._alike(x, y))

    def sum(self, x: Value, axes: Argument, keep_dims: bool = False, **options: Any) -> Value:
        return self.op(Op.SUM, x, axes, keep_dims=keep_dims, **options)

    def cast(self, x: Value, type: DType) -> Value:
        """It reads past a cast that lost nothing."""
        if x.type != type and x.producer and x.producer.op == Op.CAST:
            source = x.producer.operands[0]
            if not source.is_quantized and _holds_every(x.type, source.type):
                x = source
        if x.type == type:
            return x
        if x.array is not None and not x.is_quantized and x.array.dtype.kind != "c" and type in DTYPES:
            with np.errstate(all="ignore"):
                return self.constant(x.array.astype(DTYPES[type]), type)
        return self.op(Op.CAST, x, type=type, in_data_type=x.type, out_data_type=type)

    def bitcast(self, x: Value, type: DType) -> Value:
        if x.producer and x.producer.op == Op.BITCAST and x.producer.operands[0].type == type:
            return x.producer.operands[0]
        if x.array is not None and DTYPES[type].itemsize == x.array.itemsize:
            return self.constant(x.array.view(DTYPES[type]), type)
        return self.op(Op.BITCAST, x, type=type)

    # Moving elements, at fixed sizes.

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        return parts[0] if len(parts) == 1 else self.op(Op.CONCATENATION, *parts, axis=axis % parts[0].rank)

    def slice(self, x: Value, begin: Sequence[int], size: Sequence[int]) -> Value:
        """A size of -1 takes the rest of its axis."""
        if not any(begin) and all(n in (-1, whole) for n, whole in zip(size, x.signature or (), strict=True)):
            return x
        picks = tuple(slice(at, None if n == -1 else at + n) for at, n in zip(begin, size, strict=True))
        return self.rearranged(x, lambda array: array[picks]) or self.op(Op.SLICE, x, begin, size)

    def narrow(self, x: Value, axis: int, start: int, size: int) -> Value:
        """A slice of one axis."""
        return self.slice(x, replaced([0] * x.rank, axis, start), replaced(x.shape, axis, size))

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return x
        if self._is_for_flex and len(order) > _MOST_TRANSPOSED_RANK and not x.is_constant:
            return self._transpose_in_steps(x, order)
        moved = self.rearranged(x, lambda array: array.transpose(order)) if x.rank == len(order) else None
        return moved or self.op(Op.TRANSPOSE, x, order)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        """One size may be -1. It reads past earlier reshapes, which die if nothing else reads them."""
        shape = tuple(map(int, shape))
        if max(shape, default=0) > LARGEST_SIZE:
            raise Rejected("no tensor has such a size")
        if shape.count(-1) > 1:
            raise CannotBuild("a shape has more than one size that can change")
        if x.is_static and -1 in shape and (others := prod(size for size in shape if size != -1)):
            shape = tuple(x.elements // others if size == -1 else size for size in shape)
        while x.signature != shape and x.producer and x.producer.op in RESHAPES:
            source = x.producer.operands[0]
            if source.quantization != x.quantization or (x.is_static and not source.is_static):
                break
            x = source
        if x.signature == shape:
            self.assume_sizes(x)
            return x
        if x.packed.is_constant and (min(shape, default=0) < 0 or prod(shape) != x.elements):
            raise CannotBuild("RESHAPE does not take operands of these shapes")
        sizes = self.constant(np.reshape(shape, len(shape)), DType.INT32)
        return self.rearranged(x, lambda array: array.reshape(shape)) or self.op(
            Op.RESHAPE, x, sizes, shape=shape
        )

    def view(self, x: Value, shape: Iterable[int]) -> Value:
        """A reshape that counts on the sizes of `x`, and refuses to separate scales from their axis."""
        shape, scales = tuple(shape), x.quantization
        if shape != x.signature and scales and (len(scales.scales) > 1 or scales.details_type):
            raise CannotBuild("an input has a scale for each channel")
        self.assume_sizes(x)
        return self.reshape(x, shape)

    def copy(self, x: Value) -> Value:
        """Always a node: a subgraph's output needs a writer of its own."""
        if x.is_constant and x.type == DType.FLOAT32 and x.elements:
            # XNNPACK 2.18 would take a RESHAPE, and fails on a partition of constants that is prepared twice.
            return self.op(
                Op.BROADCAST_TO, x, self.constant(np.reshape(x.shape, x.rank), DType.INT32), like=x
            )
        if x.signature is not None and x.signature.count(-1) <= 1 and 0 not in x.signature:
            self.assume_sizes(x)
            sizes = self.constant(np.reshape(x.signature, x.rank), DType.INT32)
        else:
            sizes = self.op(Op.SHAPE, x, out_type=DType.INT32, shape=[-1])
        return self.op(Op.RESHAPE, x, sizes, like=x)

    def rearranged(self, x: Value, rearrange: Callable[[Array], Array]) -> Value | None:
        """A constant with its elements moved, stored as it was: float16 weights stay float16.

        None if `x` is no constant, or has a scale for each channel.
        """
        if x.packed is not x:
            packed = self.rearranged(x.packed, rearrange)
            return packed and self.op(Op.DEQUANTIZE, packed)
        quantization = x.quantization
        if x.array is None or (quantization and (len(quantization.scales) > 1 or quantization.details_type)):
            return None
        return self.constant(rearrange(x.array), x.type, quantization and quantization._replace(dimension=0))

    # Sizes that may change, and moving elements at those.

    def shape_of(self, x: Value) -> Value:
        if x.is_static:
            self.assume_sizes(x)
            return self.constant(x.shape, DType.INT32)
        return self.op(Op.SHAPE, x, out_type=DType.INT32, shape=[-1])

    def scalar(self, size: Length) -> Value:
        return size if isinstance(size, Value) else self.constant(size, DType.INT32)

    def int32(self, x: Value) -> Value:
        """Indices and sizes. The largest INT64 stands for "to the end", so it must not wrap."""
        if x.type == DType.INT64:
            x = self.maximum(self.minimum(x, LARGEST_SIZE), -LARGEST_SIZE)
        return self.cast(x, DType.INT32)

    def item(self, vector: Value, place: int) -> Value:
        if vector.array is not None:
            return self.constant(item_at(vector.array.ravel().tolist(), place), vector.type)
        picked = self.op(Op.STRIDED_SLICE, vector, [place], [place + 1], [1], shrink_axis_mask=1, shape=[])
        picked.shape = picked.signature = ()
        return picked

    def size(self, x: Value, axis: int) -> Value:
        if x.signature is not None and item_at(x.signature, axis) != -1:
            self.assume_sizes(x)
            return self.scalar(x.signature[axis])
        return self.item(self.shape_of(x), axis)

    def sizes(self, x: Value, least_rank: int = 0) -> list[Value]:
        if rank_of(x) < least_rank:
            raise Rejected(f"an input has fewer than {least_rank} dimensions")
        self.assume_sizes(x)
        shape = self.shape_of(x)
        return [self.item(shape, a) if n == -1 else self.scalar(n) for a, n in enumerate(x.signature or ())]

    def product(self, sizes: Iterable[Length]) -> Value:
        factors = [self.scalar(size) for size in sizes if fixed(size) != 1]
        return reduce(self.mul, factors) if factors else self.scalar(1)

    def vector(self, sizes: Sequence[Length]) -> Value:
        scalars = [self.scalar(size) for size in sizes]
        if all(each.array is not None for each in scalars):
            return self.constant([fixed(each) for each in scalars], DType.INT32)
        return self.op(Op.PACK, *scalars, values_count=len(scalars), shape=[len(scalars)])

    def count_to(self, size: Length) -> Value:
        """0, 1, ... up to but not including `size`."""
        if 0 <= fixed(size) <= _MOST_LISTED:
            return self.constant(np.arange(fixed(size)), DType.INT32)
        return self.op(Op.RANGE, self.scalar(0), self.scalar(size), 1, shape=[-1])

    def reshaped(self, x: Value, sizes: Sequence[Length]) -> Value:
        signature = [fixed(size) for size in sizes]
        if signature.count(-1) <= (0 not in signature):
            return self.reshape(x, signature)
        return self.op(Op.RESHAPE, x, self.vector(sizes), shape=signature)

    def expanded(self, x: Value, axis: int) -> Value:
        """With a new axis of size 1."""
        if not x.is_static:
            return self.op(Op.EXPAND_DIMS, x, axis)
        self.assume_sizes(x)
        axis = axis_of(axis, x.rank + 1)
        return self.reshape(x, [*x.shape[:axis], 1, *x.shape[axis:]])

    def ranked(self, x: Value, rank: int) -> Value:
        """For an op that takes only this rank, whatever the file says of `x`."""
        if x.signature is not None and x.rank == rank:
            return x
        shape = self.op(Op.SHAPE, x, out_type=DType.INT32, shape=[rank])
        if (result := self.op(Op.RESHAPE, x, shape, shape=[-1] * rank)).rank != rank:
            raise Rejected(f"an input does not have rank {rank}")
        return result

    def filled(self, sizes: Sequence[Length], value: Value) -> Value:
        return self.op(Op.FILL, self.vector(sizes), value, shape=[fixed(size) for size in sizes])

    def full_like(self, x: Value, number: float) -> Value:
        return self.op(Op.FILL, self.shape_of(x), self.constant(number, x.type), shape=x.signature)

    def gather(self, x: Value, indices: Value | Sequence[int], axis: int = 0) -> Value:
        indices = indices if isinstance(indices, Value) else self.constant(indices, DType.INT32)
        mark, axis = self.checkpoint(), axis if x.signature is None else axis_of(axis, x.rank)
        result = self.op(Op.GATHER, x, indices, axis=axis)
        is_small = (
            x.is_constant and indices.is_constant and indices.elements <= x.elements + 8 <= _MOST_LISTED
        )
        if (
            is_small
            and result.producer
            and can_evaluate(result.producer)
            and (found := evaluated(result.producer))
        ):
            self.roll_back(mark)
            return self.constant(found[0], x.type)
        return result

    def cut(self, x: Value, axis: int, begin: Length = 0, end: Length | None = None, step: int = 1) -> Value:
        """`x[begin:end:step]` along one axis."""
        rank = rank_of(x)
        axis = axis_of(axis, rank)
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
        return self.op(Op.STRIDED_SLICE, x, *bounds, begin_mask=others, end_mask=end_mask, shape=shape)

    def padded(self, x: Value, widths: Sequence[Sequence[Length]], value: Value | None = None) -> Value:
        axes = [axis for axis, pair in enumerate(widths) if any(map(fixed, pair))]
        if len(widths) > _MOST_PADDED_RANK:
            for axis in axes:
                own = [(0, 0), widths[axis], (0, 0)]
                x = self.along(x, axis, partial(self.padded, widths=own, value=value))
            return x
        if not axes:
            return x
        table = self.reshape(self.vector([size for pair in widths for size in pair]), [len(widths), 2])
        shape = [-1 if axis in axes else n for axis, n in enumerate(x.signature or [-1] * len(widths))]
        return (
            self.op(Op.PADV2, x, table, value, shape=shape)
            if value
            else self.op(Op.PAD, x, table, shape=shape)
        )

    def along(self, x: Value, axis: int, change: Callable[[Value], Value]) -> Value:
        """Change one axis of a tensor of any rank, as the middle one of three."""
        sizes = self.sizes(x)
        before, after = sizes[:axis], sizes[axis + 1 :]
        changed = change(self.reshaped(x, [self.product(before), sizes[axis], self.product(after)]))
        return self.reshaped(changed, [*before, self.size(changed, 1), *after])

    # Checks.

    def require_zero(self, codes: Value, type: DType = DType.INT64) -> None:
        """Stop the model with an error, whenever it runs and one of these integers or booleans is not 0.

        The check is a GATHER from a table of one element. With INT64 indices no delegate takes it.
        """
        if codes.array is None or codes.array.any():
            self.op(Op.GATHER, self.constant([0]), self.cast(codes, type)).name += CHECK_MARK

    def require_within(self, indices: Value, sizes: Length) -> None:
        """Stop the model, as TensorFlow does, unless 0 <= index < size. `sizes` broadcasts."""
        self.require_zero(self.binary(Op.FLOOR_DIV, self.int32(indices), self.maximum(self.scalar(sizes), 1)))

    def _alike(self, x: Number, y: Number) -> list[Value]:
        peer = next((each for each in (x, y) if isinstance(each, Value)), None)
        if peer and peer.is_quantized and not (isinstance(x, Value) and isinstance(y, Value)):
            raise CannotBuild("a plain number beside a quantized value needs a scale")
        type = peer.type if peer else DType.FLOAT32
        return [each if isinstance(each, Value) else self.constant(each, type) for each in (x, y)]

    def _for_kernel(self, op: Op, inputs: Sequence[Argument]) -> tuple[list[Value | None], DType | None]:
        """The inputs as values that the op's kernel takes, and the type to cast the result back to."""
        values = [x if x is None or isinstance(x, Value) else self.constant(x, DType.INT32) for x in inputs]
        if not self._is_for_flex:
            return values, None
        record = DEFINITIONS[op]
        if len(values) <= record.first_data:
            raise Rejected(f"{op} lacks an input")
        data = values[record.first_data]
        if data and (carrier := carrier_type(op, data.type)):
            places = record.data_places(len(values))
            values = [x and (self._as(x, carrier) if at in places else x) for at, x in enumerate(values)]
        if op in BROADCASTS:
            values = [*self._broadcast_for(record, list(filter(None, values)))]
        return values, data.type if data and carrier else None

    def _as(self, x: Value, type: DType) -> Value:
        """Of the 64-bit types, only INT64 holds the others' bits, and not their values."""
        is_same_size = BITS.get(x.type) == BITS.get(type) == 64
        return self.bitcast(x, type) if is_same_size else self.cast(x, type)

    def _broadcast_for(self, record: OpDef, values: list[Value]) -> list[Value]:
        """Above the rank at which the kernel broadcasts, it takes only operands of one shape."""
        rank = max(each.rank for each in values)
        is_alike = all(each.is_static and each.shape == values[0].shape for each in values)
        if is_alike or rank <= record.broadcast_rank:
            return values
        shape = self._common_shape(values, rank)
        return [
            each
            if each.is_static and shape.array is not None and each.shape == tuple(shape.array)
            else self.op(Op.BROADCAST_TO, each, shape, shape=[-1] * rank)
            for each in values
        ]

    def _common_shape(self, values: Sequence[Value], rank: int) -> Value:
        if all(each.is_static for each in values):
            self.assume_sizes(*values)
            return self.constant(broadcast(*(each.shape for each in values)), DType.INT32)
        shapes = map(self.shape_of, values)
        return reduce(lambda one, other: self.op(Op.BROADCAST_ARGS, one, other, shape=[rank]), shapes)

    def _folded(self, node: DraftNode) -> Value | None:
        """Sizes and indices are written as arithmetic, which thus leaves no node where shapes are static."""
        is_arithmetic = self._is_for_flex and (node.op in BROADCASTS or node.op in ELEMENTWISE)
        if not (
            is_arithmetic
            and all(x.is_constant for x in node.operands)
            and node.output.elements <= _MOST_LISTED
        ):
            return None
        is_same = can_evaluate(node) and is_exact(node)
        found = evaluated(node) if is_same else None
        return None if found is None else self.constant(found[0], node.output.type)

    def _transpose_in_steps(self, x: Value, order: Sequence[int]) -> Value:
        sizes, current = self.sizes(x), list(range(len(order)))
        for place, axis in enumerate(order):  # bring each axis to its place in turn
            if (at := current.index(axis)) != place:
                groups = (current[:place], current[place:at], [axis], current[at + 1 :])
                view = self.reshaped(x, [self.product(sizes[each] for each in group) for group in groups])
                x = self.transpose(view, [0, 2, 1, 3])
                current.insert(place, current.pop(at))
        return self.reshaped(x, [sizes[axis] for axis in order])


def fixed(size: Length) -> int:
    """-1 if only the running model knows it."""
    if not isinstance(size, Value):
        return size
    return -1 if size.array is None else int(item_at(size.array.ravel().tolist(), 0))


def rank_of(x: Value) -> int:
    if x.signature is None:
        raise NeedsFixedShape("the file does not give the rank of its input")
    return x.rank


def integers(x: Value, what: str) -> list[int]:
    if (array := real_array(x)) is None:
        raise NeedsFixedShape(f"the model computes its {what} while it runs")
    return [int(each) for each in array.ravel()]


def _holds_every(wide: DType, narrow: DType) -> bool:
    if wide not in DTYPES or narrow not in DTYPES:
        return False
    loses_digits = DTYPES[wide].kind == "f" and narrow in ("INT64", "UINT64")  # numpy calls that safe
    return bool(np.can_cast(DTYPES[narrow], DTYPES[wide], "safe")) and not loses_digits
