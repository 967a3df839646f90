"""Non-maximum suppression."""

import numpy as np

from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.flex.batch_loop import for_each_image
from tflite_partition.transforms.fixes.flex.lowering import FlexBuilder, rounded
from tflite_partition.transforms.fixes.flex.sizes import NeedsFixedShape, fixed, integers

_MOST_CLASSES = 1024


def _just_above(b: FlexBuilder, overlap: Value) -> Value:
    """TensorFlow drops a box above the threshold, and the builtin at it."""
    b.require_zero(b.binary("GREATER", b.op("ABS", b.sub(overlap, 0.5)), 0.5))  # it is from 0 to 1
    return b.minimum(b.add(b.mul(overlap, 1 + 2**-23), 1e-30), 1)


def _as_suppressing(b: FlexBuilder, boxes: Value, axis: int, overlap: Value) -> Value:
    """The boxes for the builtin to compare. `axis` runs over those of one image and class.

    It picks a box without area again and again, and takes no threshold above 1. So a box that TensorFlow
    would let suppress no other gives way to a stand-in, which has an area and lies far from all others.
    """
    top, left, bottom, right = b.ops("SPLIT", boxes.rank - 1, boxes, like=4, num_splits=4)
    has_area = b.binary("GREATER", b.op("ABS", b.mul(b.sub(bottom, top), b.sub(right, left))), 0)
    places = b.reshape(
        b.cast(b.count_to(b.size(boxes, axis)), "FLOAT32"), [-1, *[1] * (boxes.rank - 1 - axis)]
    )
    stand_ins = b.add(b.mul(places, b.constant([0, 2, 0, 2])), b.constant([-2e30, 0, -1e30, 1]))
    return b.select(b.op("LOGICAL_AND", has_area, b.binary("LESS", overlap, 1)), boxes, stand_ins)


def _suppress(
    b: FlexBuilder, boxes: Value, scores: Value, most: Value, overlap: Value, floor: Value
) -> list[Value]:
    """The builtin's outputs: `most` indices, and how many of them count."""
    name, length = b.new_name("suppression"), fixed(most)
    outputs = Value("INT32", (abs(length),), (length,), name), Value("INT32", (), (), f"{name}:count")
    inputs = boxes, scores, most, overlap, floor
    return b.insert(
        DraftNode("NON_MAX_SUPPRESSION_V4", inputs, outputs, {}, "NonMaxSuppressionV4Options")
    ).results


@rounded("NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5")
def suppress(b: FlexBuilder, boxes: Value, scores: Value, most: Value, *limits: Value) -> list[Value]:
    if len(limits) == 3 and limits[2].array != 0:
        raise CannotBuild("its soft suppression keeps boxes that are the same, which the builtin drops")
    overlap = limits[0] if limits else b.constant(b.attributes.get("iou_threshold", 0.5))
    boxes, overlap = _as_suppressing(b, b.ranked(boxes, 2), 0, overlap), _just_above(b, overlap)
    floor = limits[1] if len(limits) > 1 else b.constant(np.finfo(np.float32).min)
    scores, is_padded = b.ranked(scores, 1), b.attributes.get("pad_to_max_output_size", False)
    total = b.size(scores, 0)
    # Of equal scores TensorFlow takes the first and the builtin any, so it is given their ranks.
    is_passing = b.op("GREATER", scores, floor)
    order = b.ranked(b.ops("TOPK_V2", b.select(is_passing, scores, -np.inf), total, like=2)[1], 1)
    ranks = b.cast(b.sub(0, b.count_to(total)), "FLOAT32")
    lowest = b.sub(0, b.sum(b.cast(is_passing, "FLOAT32"), [0]))
    picked, count = _suppress(b, b.gather(boxes, order), ranks, b.minimum(most, total), overlap, lowest)
    lists = [indices := b.gather(order, b.cut(picked, 0, 0, count)), b.gather(scores, indices)]
    if is_padded:
        lists = [b.padded(each, [(0, b.sub(most, count))]) for each in lists]
    return [lists[:1], [lists[0], count], [*lists, count]][len(b.node.results) - 1]


@rounded("CombinedNonMaxSuppression")
def suppress_by_class(
    b: FlexBuilder, boxes: Value, scores: Value, per_class: Value, total: Value, overlap: Value, floor: Value
) -> list[Value]:
    boxes, scores = b.ranked(boxes, 4), b.ranked(scores, 3)
    classes, sets = fixed(b.size(scores, 2)), fixed(b.size(boxes, 2))
    if -1 in (classes, sets):
        raise NeedsFixedShape("its number of classes can change")
    if classes > _MOST_CLASSES:
        raise CannotBuild(f"it has more than {_MOST_CLASSES} classes, and each takes a builtin")
    (most,), (length,) = integers(per_class, "limit for a class"), integers(total, "limit")
    length = min(length, most * classes) if b.attributes.get("pad_per_class") else length

    def one_image(b: FlexBuilder, boxes: Value, rivals: Value, scores: Value, *limits: Value) -> list[Value]:
        boxes, rivals = (b.transpose(each, [1, 0, 2]) for each in (boxes, rivals))
        scores, room = b.transpose(scores, [1, 0]), b.scalar(min(most, length))
        box_sets = [b.gather(rivals, b.scalar(each)) for each in range(sets)]
        runs = [
            _suppress(b, box_sets[each % sets], b.gather(scores, b.scalar(each)), room, *limits)
            for each in range(classes)
        ]
        picked, counts = (b.op("PACK", *side, values_count=classes) for side in zip(*runs, strict=True))
        return _best(b, boxes, scores, picked, counts, length)

    batches = [boxes, _as_suppressing(b, boxes, 1, overlap), scores]
    return for_each_image(b, one_image, batches, [_just_above(b, overlap), floor])


def _best(
    b: FlexBuilder, boxes: Value, scores: Value, picked: Value, counts: Value, length: int
) -> list[Value]:
    """One image's outputs, from each class's picks."""
    classes, most = picked.shape
    is_picked = b.op("LESS", b.count_to(most), b.expanded(counts, 1))
    picked = b.select(is_picked, picked, 0)
    candidates = b.select(is_picked, b.op("GATHER", scores, picked, axis=1, batch_dims=1), -np.inf)
    kept = min(length, classes * most)
    best, places = b.ops("TOPK_V2", b.reshape(candidates, [classes * most]), kept, like=2)
    labels, indices = (
        b.binary("FLOOR_DIV", places, most),
        b.gather(b.reshape(picked, [classes * most]), places),
    )
    if boxes.shape[0] > 1:
        indices = b.add(indices, b.mul(labels, b.size(boxes, 1)))
    corners = b.gather(b.reshape(boxes, [-1, 4]), indices)
    if b.attributes.get("clip_boxes", True):
        corners = b.maximum(b.minimum(corners, 1), 0)
    count = b.minimum(b.sum(counts, [0]), kept)
    is_valid, more = b.op("LESS", b.count_to(kept), count), (0, length - kept)
    return [
        b.padded(b.select(b.expanded(is_valid, 1), corners, 0), [more, (0, 0)]),
        b.padded(b.select(is_valid, best, 0), [more]),
        b.padded(b.select(is_valid, b.cast(labels, "FLOAT32"), 0), [more]),
        count,
    ]
