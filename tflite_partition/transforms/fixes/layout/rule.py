"""What the fixes of this package share: their guard, and reading an op's parameters."""

from collections.abc import Callable, Iterable
from typing import Any

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import DraftNode, Shape, Value
from tflite_partition.transforms.fixes.rule import PIN_FLAG, Fix, Replacement, Rewrite, Skip, fix

BATCH_MISMATCH = "opengl-batch-mismatch"
NEEDS_PINNING = Skip("its shapes can change while the app runs", PIN_FLAG)
MOST_EXACT_INTEGER = 2048  # in float16, in which a GPU computes by default
BEYOND_FLOAT16 = Skip(f"its positions go beyond {MOST_EXACT_INTEGER:,}, the most that is computed as floats")
MOST_NEW_BYTES = 64 << 20  # of a constant that a rewrite adds


def layout_fix(id: str, sentence: str, ops: str | Iterable[str], **settings: Any) -> Callable[[Rewrite], Fix]:
    """A `fix` that leaves empty tensors alone. A resizable one sees one changing size in each, at most."""

    def declare(rewrite: Rewrite) -> Fix:
        def guarded(node: DraftNode, build: Builder) -> Replacement:
            values = node.operands + node.results
            if any(value.signature is None or value.signature.count(-1) > 1 for value in values):
                return None if settings.get("cures") else NEEDS_PINNING
            return rewrite(node, build) if all(value.elements for value in node.results) else None

        return fix(id, sentence, ops=ops.split() if isinstance(ops, str) else ops, **settings)(guarded)

    return declare


def sizes(value: Value) -> Shape:
    """With -1 for a size that can change."""
    return value.shape if value.signature is None else value.signature


def integers(node: DraftNode, position: int) -> list[int]:
    array = node.operands[position].array
    if array is None:
        raise CannotBuild(f"input {position} is computed while the model runs")
    return list(map(int, array.ravel()))


def view(build: Builder, x: Value, shape: Iterable[int]) -> Value:
    """A reshape that refuses to separate scales from their axis."""
    shape, quantization = tuple(shape), x.quantization
    if shape != x.signature and quantization and (len(quantization.scales) > 1 or quantization.details_type):
        raise CannotBuild("an input has a scale for each channel")
    build.assume_sizes(x)
    return build.reshape(x, shape)


def replaced(shape: Iterable[int], axis: int, *new: int) -> Shape:
    """`new` sizes stand where the axis was."""
    shape = tuple(shape)
    return (*shape[:axis], *new, *shape[axis + 1 :])


def zero_like(build: Builder, x: Value) -> Value:
    """The scalar that stands for 0 in its type and scale."""
    zero = x.quantization.zero_points[0] if x.quantization and x.is_quantized else 0
    return build.constant(zero, x.type, x.quantization)
