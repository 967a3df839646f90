"""Emitting builtins for types and ranks that their kernels lack.

The limits are those of TensorFlow 2.18.1, the last runtime with Flex. LiteRT's are wider.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from tflite_partition.draft.arrays import DTYPES
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.emitter import CannotBuild, Operand
from tflite_partition.draft.graph import Value
from tflite_partition.draft.inference import BROADCASTING_OPS, DATA_INPUT
from tflite_partition.facts.prepare.operands import by_op

_NUMBERS = "FLOAT32 INT32 INT64"
_MOVED_TYPES = by_op(
    {
        "GATHER GATHER_ND SLICE STRIDED_SLICE": f"{_NUMBERS} INT8 UINT8 INT16 BOOL STRING",
        "CONCATENATION REVERSE_V2 SELECT SELECT_V2 TRANSPOSE": f"{_NUMBERS} INT8 UINT8 INT16 BOOL",
        "PACK SPLIT SPLIT_V": f"{_NUMBERS} INT8 UINT8 INT16",
        "FILL TILE": f"{_NUMBERS} BOOL STRING",
        "DYNAMIC_UPDATE_SLICE ONE_HOT": f"{_NUMBERS} BOOL",
        """BATCH_TO_SPACE_ND DEPTH_TO_SPACE MATRIX_DIAG MATRIX_SET_DIAG MIRROR_PAD PAD PADV2 REVERSE_SEQUENCE
        SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPARSE_TO_DENSE ZEROS_LIKE""": _NUMBERS,
        "UNPACK": "FLOAT32 INT32 BOOL",
        "RESIZE_NEAREST_NEIGHBOR": "FLOAT32 INT8 UINT8 INT16",
    }
)
_COMPUTED_TYPES = by_op(
    {
        """ADD BUCKETIZE CUMSUM FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL MAXIMUM MEAN MINIMUM MUL NEG
        RANGE REDUCE_MAX REDUCE_MIN REDUCE_PROD SCATTER_ND SUB SUM TOPK_V2""": _NUMBERS,
        "EQUAL NOT_EQUAL": f"{_NUMBERS} BOOL STRING",
        """ABS ARG_MAX ARG_MIN DIV FLOOR_DIV POW SEGMENT_SUM SIGN SQUARED_DIFFERENCE UNSORTED_SEGMENT_MAX
        UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM""": "FLOAT32 INT32",
        "LOGICAL_AND LOGICAL_NOT LOGICAL_OR REDUCE_ALL REDUCE_ANY WHERE": "BOOL",
        "BITWISE_XOR RIGHT_SHIFT": "INT32",
        "COMPLEX_ABS IMAG REAL": "COMPLEX64",
    }
)
_TYPELESS_OPS = by_op(
    {
        """BITCAST BROADCAST_ARGS BROADCAST_TO CAST CONV_3D_TRANSPOSE DEQUANTIZE EXPAND_DIMS RANDOM_UNIFORM
        RANDOM_STANDARD_NORMAL RANK RESHAPE SHAPE SQUEEZE""": True
    }
)
_WIDER = by_op({"BOOL INT8 UINT8 INT16 UINT16": "INT32", "UINT32": "INT64"})
_SAME_BITS = by_op({"COMPLEX64 FLOAT64 UINT64": "INT64"})
_DATA = by_op(
    {
        " ".join([*BROADCASTING_OPS, "CONCATENATION PACK RANGE MATRIX_SET_DIAG"]): None,
        "SELECT SELECT_V2": (1, 2),
        "ONE_HOT SPARSE_TO_DENSE": (2, 3),
        "PADV2": (0, 2),
        "DYNAMIC_UPDATE_SLICE": (0, 1),
    }
)  # the operands that have the data's type, where there are several; None is all
_INDEX_OPS = frozenset({"ARG_MAX", "ARG_MIN", "BUCKETIZE"})
_MOST_BROADCAST_RANK = by_op({"ADD SUB MUL": 6, "DIV MAXIMUM MINIMUM SELECT_V2": 5})  # otherwise 4

# Sizes and indices are written as arithmetic, which leaves no node where the shapes are static.
_FOLDS: dict[str, Callable[..., Any]] = {
    "ADD": np.add, "SUB": np.subtract, "MUL": np.multiply, "FLOOR_DIV": np.floor_divide, "FLOOR_MOD": np.mod,
    "MAXIMUM": np.maximum, "MINIMUM": np.minimum, "FLOOR": np.floor, "ROUND": np.rint, "ABS": np.abs,
    "EQUAL": np.equal, "LESS": np.less, "GREATER": np.greater, "LESS_EQUAL": np.less_equal,
    "GREATER_EQUAL": np.greater_equal, "LOGICAL_AND": np.logical_and, "SELECT_V2": np.where,
    "SQRT": np.sqrt, "DIV": lambda x, y: x / y if x.dtype.kind == "f" else None,
}  # fmt: skip
_MOST_FOLDED = 1 << 14


class KernelBuilder(Builder):
    def op(self, op: str, *inputs: Operand, **options: Any) -> Value:
        if folded := self._folded(op, inputs, options):
            return folded
        operands, type = self._carried(op, inputs)
        if op in BROADCASTING_OPS:
            operands = self._within_rank(op, operands)
        result = super().op(op, *operands, **options)
        if op.startswith("SELECT") and result.signature is None:
            # The kernel leaves a single element at the rank that the file declares.
            values = [each for each in operands[op == "SELECT" :] if isinstance(each, Value)]
            result = self.op("RESHAPE", result, self._common_shape(values, -1))
        return result if type is None or op in _INDEX_OPS or result.type == "BOOL" else self._as(result, type)

    def ops(self, op: str, *inputs: Operand, like: int | Sequence[Value], **options: Any) -> list[Value]:
        operands, type = self._carried(op, inputs)
        results = super().ops(op, *operands, like=like, **options)
        data = 1 if op == "TOPK_V2" else len(results)
        return [self._as(each, type) for each in results[:data]] + results[data:] if type else results

    def bitcast(self, x: Value, type: str) -> Value:
        if x.producer and x.producer.op == "BITCAST" and x.producer.operands[0].type == type:
            return x.producer.operands[0]
        if x.array is not None and DTYPES[type].itemsize == x.array.itemsize:
            return self.constant(x.array.view(DTYPES[type]), type)
        return self.op("BITCAST", x, type=type)

    def shape_of(self, x: Value) -> Value:
        if x.is_static:
            self.assume_sizes(x)
            return self.constant(x.shape, "INT32")
        return self.op("SHAPE", x, out_type="INT32", shape=[-1])

    def _as(self, x: Value, type: str) -> Value:
        return self.bitcast(x, type) if {x.type, type} & _SAME_BITS.keys() else self.cast(x, type)

    def _carried(self, op: str, inputs: Sequence[Operand]) -> tuple[list[Operand], str | None]:
        """The operands in a type that the kernel has, and the type to go back to."""
        data = inputs[DATA_INPUT.get(op, 0)]
        taken = (_MOVED_TYPES.get(op) or _COMPUTED_TYPES.get(op, "FLOAT32")).split()
        if op in _TYPELESS_OPS or not isinstance(data, Value) or data.type in taken:
            return list(inputs), None
        carrier = _WIDER.get(data.type) or (op in _MOVED_TYPES and _SAME_BITS.get(data.type))
        if not carrier or carrier not in taken:
            raise CannotBuild(f"the builtin {op} has no kernel for {data.type}")
        places = _DATA.get(op, (DATA_INPUT.get(op, 0),)) or range(len(inputs))
        return [
            self._as(each, carrier) if place in places and isinstance(each, Value) else each
            for place, each in enumerate(inputs)
        ], data.type

    def _within_rank(self, op: str, inputs: list[Operand]) -> list[Operand]:
        """Operands of one shape may have any rank."""
        values = [each for each in inputs if isinstance(each, Value)]
        rank = max(each.rank for each in values)
        is_alike = all(each.is_static and each.shape == values[0].shape for each in values)
        if is_alike or rank <= _MOST_BROADCAST_RANK.get(op, 4):
            return inputs
        shape = self._common_shape(values, rank)
        return [
            each
            if each.is_static and shape.array is not None and each.shape == tuple(shape.array)
            else self.op("BROADCAST_TO", each, shape, shape=[-1] * rank)
            for each in values
        ]

    def _common_shape(self, values: Sequence[Value], rank: int) -> Value:
        if all(each.is_static for each in values):
            self.assume_sizes(*values)
            return self.constant(np.broadcast_shapes(*(each.shape for each in values)), "INT32")
        shapes = map(self.shape_of, values)
        return reduce(lambda one, other: self.op("BROADCAST_ARGS", one, other, shape=[rank]), shapes)

    def _folded(self, op: str, inputs: Sequence[Operand], options: dict[str, Any]) -> Value | None:
        if op not in _FOLDS or options:
            return None
        arrays = [each.array for each in inputs if isinstance(each, Value) and each.array is not None]
        if len(arrays) < len(inputs) or np.broadcast(*arrays).size > _MOST_FOLDED:
            return None
        with np.errstate(all="ignore"):
            result = _FOLDS[op](*arrays)
        return None if result is None else self.constant(result, result.dtype.name.upper())
