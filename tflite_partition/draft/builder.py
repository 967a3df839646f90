"""The common ops by name. Those that would do nothing, or only rearrange a constant, add no node."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from tflite_partition.draft.arrays import DTYPES, Array
from tflite_partition.draft.dead import CHECK_MARK
from tflite_partition.draft.emitter import CannotBuild, Emitter, Operand
from tflite_partition.draft.graph import Graph, Value

Number = Value | float | Array  # what is no value becomes a constant of the other operand's type

RESHAPING_OPS = frozenset({"RESHAPE", "SQUEEZE", "EXPAND_DIMS"})


class Builder(Emitter):
    def add(self, x: Number, y: Number, **options: Any) -> Value:
        return self.binary("ADD", x, y, **options)

    def sub(self, x: Number, y: Number, **options: Any) -> Value:
        return self.binary("SUB", x, y, **options)

    def mul(self, x: Number, y: Number, **options: Any) -> Value:
        return self.binary("MUL", x, y, **options)

    def div(self, x: Number, y: Number, **options: Any) -> Value:
        return self.binary("DIV", x, y, **options)

    def maximum(self, x: Number, y: Number, **options: Any) -> Value:
        return self.binary("MAXIMUM", x, y, **options)

    def minimum(self, x: Number, y: Number, **options: Any) -> Value:
        return self.binary("MINIMUM", x, y, **options)

    def binary(self, op: str, x: Number, y: Number, **options: Any) -> Value:
        return self.op(op, *self._alike(x, y), **options)

    def select(self, condition: Value, x: Number, y: Number) -> Value:
        return self.op("SELECT_V2", condition, *self._alike(x, y))

    def sum(self, x: Value, axes: Operand, keep_dims: bool = False, **options: Any) -> Value:
        return self.op("SUM", x, axes, keep_dims=keep_dims, **options)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        return parts[0] if len(parts) == 1 else self.op("CONCATENATION", *parts, axis=axis % parts[0].rank)

    def slice(self, x: Value, begin: Sequence[int], size: Sequence[int]) -> Value:
        """A size of -1 takes the rest of its axis."""
        if not any(begin) and all(n in (-1, whole) for n, whole in zip(size, x.signature or (), strict=True)):
            return x
        picks = tuple(slice(at, None if n == -1 else at + n) for at, n in zip(begin, size, strict=True))
        return self.rearranged(x, lambda array: array[picks]) or self.op("SLICE", x, begin, size)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return x
        return self.rearranged(x, lambda array: array.transpose(order)) or self.op("TRANSPOSE", x, order)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        """One size may be -1. It reads past earlier reshapes, which die if nothing else reads them."""
        shape = tuple(map(int, shape))
        if shape.count(-1) > 1:
            raise CannotBuild("a shape has more than one size that can change")
        if x.is_static and -1 in shape and (others := prod(size for size in shape if size != -1)):
            shape = tuple(x.elements // others if size == -1 else size for size in shape)
        while x.signature != shape and x.producer and x.producer.op in RESHAPING_OPS:
            source = x.producer.operands[0]
            if source.quantization != x.quantization or (x.is_static and not source.is_static):
                break
            x = source
        if x.signature == shape:
            self.assume_sizes(x)
            return x
        sizes = self.constant(np.reshape(shape, len(shape)), "INT32")
        return self.rearranged(x, lambda array: array.reshape(shape)) or self.op(
            "RESHAPE", x, sizes, shape=shape
        )

    def cast(self, x: Value, type: str) -> Value:
        """It reads past a cast that lost nothing."""
        if x.type != type and x.producer and x.producer.op == "CAST":
            source = x.producer.operands[0]
            if not source.is_quantized and _holds_every(x.type, source.type):
                x = source
        if x.type == type:
            return x
        if x.array is not None and not x.is_quantized and x.array.dtype.kind != "c":
            with np.errstate(all="ignore"):
                return self.constant(x.array.astype(DTYPES[type]), type)
        return self.op("CAST", x, type=type, in_data_type=x.type, out_data_type=type)

    def copy(self, x: Value) -> Value:
        """Always a node: a subgraph's output needs a writer of its own."""
        if x.is_constant and x.type == "FLOAT32" and x.elements:
            # XNNPACK 2.18 would take a RESHAPE, and fails on a partition of constants that is prepared twice.
            return self.op("BROADCAST_TO", x, self.constant(np.reshape(x.shape, x.rank), "INT32"), like=x)
        if x.signature is not None and x.signature.count(-1) <= 1 and 0 not in x.signature:
            self.assume_sizes(x)
            sizes = self.constant(np.reshape(x.signature, x.rank), "INT32")
        else:
            sizes = self.op("SHAPE", x, out_type="INT32", shape=[-1])
        return self.op("RESHAPE", x, sizes, like=x)

    def require_zero(self, codes: Value, type: str = "INT64") -> None:
        """Stop the model with an error, whenever it runs and one of these integers or booleans is not 0.

        The check is a GATHER from a table of one element. With INT64 indices no delegate takes it.
        """
        if codes.array is None or codes.array.any():
            self.op("GATHER", self.constant([0]), self.cast(codes, type)).name += CHECK_MARK

    def rearranged(self, x: Value, rearrange: Callable[[Array], Array]) -> Value | None:
        """A constant with its elements moved, stored as it was: float16 weights stay float16.

        None if `x` is no constant, or has a scale for each channel.
        """
        if x.producer and x.producer.op == "DEQUANTIZE" and x.producer.operands[0].is_constant:
            packed = self.rearranged(x.producer.operands[0], rearrange)
            return packed and self.op("DEQUANTIZE", packed)
        quantization = x.quantization
        if x.array is None or (quantization and (len(quantization.scales) > 1 or quantization.details_type)):
            return None
        return self.constant(rearrange(x.array), x.type, quantization and quantization._replace(dimension=0))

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

    def _alike(self, x: Number, y: Number) -> list[Value]:
        peer = next((each for each in (x, y) if isinstance(each, Value)), None)
        if peer and peer.is_quantized and not (isinstance(x, Value) and isinstance(y, Value)):
            raise CannotBuild("a plain number beside a quantized value needs a scale")
        type = peer.type if peer else "FLOAT32"
        return [each if isinstance(each, Value) else self.constant(each, type) for each in (x, y)]


def _holds_every(wide: str, narrow: str) -> bool:
    if wide not in DTYPES or narrow not in DTYPES:
        return False
    loses_digits = DTYPES[wide].kind == "f" and narrow in ("INT64", "UINT64")  # numpy calls that safe
    return bool(np.can_cast(DTYPES[narrow], DTYPES[wide], "safe")) and not loses_digits
