"""Which kernels leave an output dynamic, and which compute it during Prepare."""

from collections.abc import Callable

from tflite_partition.facts.prepare.operands import KernelContext, by_op
from tflite_partition.graph.model import OPTIONAL, Tensor

CauseRule = Callable[[KernelContext], str | None]

_MOST_FOLDED_PRODUCTS = 8


def _needs(**positions: int) -> CauseRule:
    """The inputs, by name, whose values the kernel needs to size its output."""

    def cause(op: KernelContext) -> str | None:
        for name, position in positions.items():
            if not op.is_fixed(position):
                return f"its {name.replace('_', ' ')} input is not constant"
        return None

    return cause


def _needs_stored(name: str, position: int) -> CauseRule:
    """For a kernel that does not accept a value computed during Prepare."""
    return lambda op: None if op.input(position).is_constant else f"its {name} input is not a stored constant"


def _is_resizable(tensor: Tensor) -> bool:
    """The runtime drops a constant's signature."""
    return not tensor.is_embedded and -1 in tensor.shape_signature


def _resizable_input(op: KernelContext) -> str | None:
    return "its input has a dimension of unspecified size" if _is_resizable(op.input(0)) else None


def keeps_declared_shape(op: KernelContext) -> bool:
    """SLICE trusts the file wherever that gives every dimension of its output."""
    return op.output().rank > 0 and not _is_resizable(op.output())


_SHAPE, _BEGIN_AND_SIZE, _K = _needs(shape=1), _needs(begin=1, size=2), _needs(k=1)
_STRIDES, _BOUNDS, _PADDINGS = _needs(strides=3), _needs(begin=1, end=2), _needs(paddings=1)


def flex_cause(op: KernelContext) -> str | None:
    """Flex keeps an output static if TensorFlow's shape inference arrives at the file's shape."""
    tensors = op.state.tensors
    for index in op.node.outputs:
        if index != OPTIONAL and _is_resizable(tensors[index]):
            if any(_is_resizable(tensors[each]) for each in op.node.inputs if each != OPTIONAL):
                return None
            return "an output has a dimension of unspecified size, and no input has one"
    return None


CAUSES: dict[str, CauseRule] = by_op(
    {
        "ARG_MAX ARG_MIN EXPAND_DIMS": _needs(axis=1),
        "MEAN SUM REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD": _needs(axes=1),
        "BATCH_TO_SPACE_ND": _needs(block_shape=1, crops=2),
        "SPACE_TO_BATCH_ND": _needs(block_shape=1, paddings=2),
        "BROADCAST_TO SPARSE_TO_DENSE": _SHAPE,
        "CONV_3D_TRANSPOSE FILL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM": _needs(shape=0),
        "DILATE": _needs_stored("dilations", 1),
        "EMBEDDING_LOOKUP_SPARSE UNIQUE": lambda _: "the size of its output depends on its input's values",
        "MIRROR_PAD": _PADDINGS,
        "MULTINOMIAL": _needs(logits=0, sample_count=1),
        "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5": _needs(output_size=2),
        "ONE_HOT": _needs(depth=1),
        "PAD PADV2": lambda op: _PADDINGS(op) if op.shape() else "its input is a scalar",
        "RANGE": _needs(start=0, limit=1, delta=2),
        "READ_VARIABLE": lambda op: None if op.output().shape else "the file gives its output no dimensions",
        "RESHAPE": lambda op: _SHAPE(op) if len(op.node.inputs) > 1 else None,
        "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": _needs(size=1),
        "RFFT2D": _needs(length=1),
        "SCATTER_ND": _needs(shape=2),
        "SEGMENT_SUM": _needs(data=0, segment_ids=1),
        "SLICE": lambda op: None if keeps_declared_shape(op) else _BEGIN_AND_SIZE(op) or _resizable_input(op),
        "SPLIT": _needs(axis=0),
        "SPLIT_V": _needs(sizes=1, axis=2),
        "STRIDED_SLICE": lambda op: _STRIDES(op) or (None if op.option("offset") else _BOUNDS(op)),
        "TILE": _needs(multiples=1),
        "TOPK_V2": lambda op: _K(op) or _resizable_input(op),
        "TRANSPOSE": _needs(permutation=1),
        "TRANSPOSE_CONV": _needs_stored("output shape", 0),
        "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM": _needs(
            segment_ids=1, segment_count=2
        ),
        "WHERE": _needs(condition=0),
    }
)

# The outputs that stay static when the kernel makes its others dynamic.
STATIC_OUTPUTS = {"UNIQUE": 1, "NON_MAX_SUPPRESSION_V4": 1, "NON_MAX_SUPPRESSION_V5": 2}


def _all_fixed(op: KernelContext) -> bool:
    return all(map(op.is_fixed, range(len(op.node.inputs))))


FOLDS: dict[str, Callable[[KernelContext], bool]] = by_op(
    {
        "SHAPE RANK": lambda _: True,
        "BROADCAST_ARGS CONCATENATION GATHER MUL RANGE STRIDED_SLICE TILE": _all_fixed,
        "RESHAPE": lambda op: _all_fixed(op) and op.output().type != "STRING",
        "REDUCE_PROD": lambda op: _all_fixed(op) and op.output().elements <= _MOST_FOLDED_PRODUCTS,
    }
)
