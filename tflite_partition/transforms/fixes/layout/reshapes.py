"""Ops that leave the elements in their order."""

from tflite_partition.draft.builder import RESHAPING_OPS, Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.layout.ranks import ONE_BATCH
from tflite_partition.transforms.fixes.layout.rule import (
    BATCH_MISMATCH,
    NEEDS_PINNING,
    integers,
    layout_fix,
    sizes,
    view,
)
from tflite_partition.transforms.fixes.rule import Skip

_PLAIN = "plain-reshape", "SQUEEZE, EXPAND_DIMS and other ops that only reshape become one plain RESHAPE."


def _follows_reshape(node: DraftNode) -> bool:
    x = node.operands[0]
    if x.producer is None or x.producer.op not in RESHAPING_OPS:
        return False
    source = x.producer.operands[0]
    return source.quantization == x.quantization and (source.is_static or not x.is_static)


def _is_plain(node: DraftNode) -> bool:
    """A RESHAPE whose second input spells out its output's shape."""
    given = node.operands[-1].array if node.op == "RESHAPE" and len(node.operands) == 2 else None
    return given is not None and given.tolist() == list(sizes(node.output))


@layout_fix(*_PLAIN, sorted(RESHAPING_OPS), resizable=True)
def plain_reshape(node: DraftNode, build: Builder) -> Value | Skip | None:
    x, result = node.operands[0], node.output
    if node.op == "SQUEEZE" and not x.is_static and not node.options.get("squeeze_dims"):
        return NEEDS_PINNING  # it drops the changing axis too, whenever that is 1
    if (
        _is_plain(node)
        and not _follows_reshape(node)
        and (x.signature != result.signature or not result.uses)
    ):
        return None
    return view(build, x, sizes(result))


@layout_fix(*ONE_BATCH, "RESHAPE", cures=BATCH_MISMATCH, rank=30)
def reshape_chain(node: DraftNode, build: Builder) -> Value | None:
    return view(build, node.operands[0], node.output.shape) if _follows_reshape(node) else None


@layout_fix(*_PLAIN, "TRANSPOSE", resizable=True, rank=-2)
def idle_transpose(node: DraftNode, build: Builder) -> Value | None:
    x = node.operands[0]
    moved = [axis % x.rank for axis in integers(node, 1) if sizes(x)[axis] != 1]
    return view(build, x, sizes(node.output)) if moved == sorted(moved) else None


@layout_fix(
    *_PLAIN,
    """BROADCAST_TO DEPTH_TO_SPACE MIRROR_PAD PAD PADV2 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SPACE_TO_DEPTH
    TILE""",
    rank=-2,
)
def idle_op(node: DraftNode, build: Builder) -> Value | None:
    x, result = node.operands[0], node.output
    is_same = x.elements == result.elements if node.op == "BROADCAST_TO" else x.shape == result.shape
    return view(build, x, result.shape) if is_same else None
