"""Resizing and cropping images, and non-maximum suppression."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from tflite_partition.draft.builder import Builder, fixed, integers
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.draft.new_nodes import CannotBuild, NeedsFixedShape
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.sizes import item_at
from tflite_partition.rewrite.flex.functions import polynomial
from tflite_partition.rewrite.flex.lowering import exact, rounded

_CUBIC_STEPS = 1024  # TensorFlow looks its weights up in a table of this length


def _resized(b: Builder, op: Op, x: Value, size: Value) -> Value:
    options = {name: b.attributes.get(name, False) for name in ("align_corners", "half_pixel_centers")}
    batch, channels = (item_at(x.signature or [-1], axis) for axis in (0, -1))
    return b.op(op, x, size, shape=[batch, -1, -1, channels], **options)


@rounded("ResizeBilinear")
def resize_bilinear(b: Builder, x: Value, size: Value) -> Value:
    return _resized(b, Op.RESIZE_BILINEAR, b.cast(x, DType.FLOAT32), size)


@exact("ResizeNearestNeighbor")
def resize_nearest(b: Builder, x: Value, size: Value) -> Value:
    if x.type == DType.INT32:  # the kernel only copies
        return b.bitcast(
            _resized(b, Op.RESIZE_NEAREST_NEIGHBOR, b.bitcast(x, DType.FLOAT32), size), DType.INT32
        )
    return _resized(b, Op.RESIZE_NEAREST_NEIGHBOR, x, size)


@rounded("ResizeBicubic")
def resize_bicubic(b: Builder, x: Value, size: Value) -> Value:
    x = b.cast(b.ranked(x, 4), DType.FLOAT32)
    for axis in (1, 2):
        taps = _cubic_taps(b, b.size(x, axis), b.item(size, axis - 1))
        shape = [-1] + [1] * (3 - axis)
        x = reduce(
            b.add, [b.mul(b.gather(x, places, axis), b.reshape(weights, shape)) for places, weights in taps]
        )
    return x


def _cubic_taps(b: Builder, old: Value, new: Value) -> list[tuple[Value, Value]]:
    """Four times over, the place that each new pixel reads and its weight."""
    is_centered = b.attributes.get("half_pixel_centers", False)
    ends = (
        [b.maximum(b.sub(old, 1), 0), b.maximum(b.sub(new, 1), 1)]
        if b.attributes.get("align_corners")
        else [old, new]
    )
    scale, shift = b.div(*(b.cast(each, DType.FLOAT32) for each in ends)), 0.5 * is_centered
    exactly = b.sub(b.mul(b.add(b.cast(b.count_to(new), DType.FLOAT32), shift), scale), shift)
    below = b.op(Op.FLOOR, exactly)
    fraction = b.div(b.op(Op.ROUND, b.mul(b.sub(exactly, below), _CUBIC_STEPS)), _CUBIC_STEPS)
    a, taps = -0.5 if is_centered else -0.75, []
    for offset in (-1, 0, 1, 2):
        curve = (a + 2, -a - 3, 0, 1) if offset in (0, 1) else (a, -5 * a, 8 * a, -4 * a)
        weights = polynomial(b, b.op(Op.ABS, b.sub(fraction, offset)), curve)
        places = b.add(b.cast(below, DType.INT32), offset)
        inside = b.maximum(b.minimum(places, b.sub(old, 1)), 0)
        taps.append(
            (inside, b.select(b.op(Op.EQUAL, places, inside), weights, 0) if is_centered else weights)
        )
    total = reduce(b.add, [weights for _, weights in taps])
    return [(places, b.div(weights, total) if is_centered else weights) for places, weights in taps]


@rounded("CropAndResize")
def crop_and_resize(b: Builder, x: Value, boxes: Value, images: Value, size: Value) -> Value:
    batch, height, width, channels = b.sizes(x := b.cast(b.ranked(x, 4), DType.FLOAT32))
    pixels = b.reshaped(x, [b.product([batch, height, width]), channels])
    counts = integers(size, "crop size")
    rows, are_rows_inside = _samples(b, boxes, 0, height, item_at(counts, 0))
    columns, are_columns_inside = _samples(b, boxes, 1, width, item_at(counts, 1))
    first_rows = b.mul(b.reshape(images, [-1, 1, 1]), height)

    def pixel(row: Value, column: Value) -> Value:
        start = b.mul(b.add(first_rows, b.cast(row, DType.INT32)), width)
        return b.gather(pixels, b.add(start, b.cast(column, DType.INT32)))

    def between(first: Value, second: Value, place: Value) -> Value:
        return b.add(first, b.mul(b.sub(second, first), b.expanded(b.sub(place, b.op(Op.FLOOR, place)), 3)))

    if b.attributes.get("method", "bilinear") == "nearest":
        crops = pixel(*(b.op(Op.FLOOR, b.add(each, 0.5)) for each in (rows, columns)))
    else:
        (top, bottom), (left, right) = ((b.op(Op.FLOOR, n), b.op(Op.CEIL, n)) for n in (rows, columns))
        upper, lower = (between(pixel(row, left), pixel(row, right), columns) for row in (top, bottom))
        crops = between(upper, lower, rows)
    is_inside = b.expanded(b.op(Op.LOGICAL_AND, are_rows_inside, are_columns_inside), 3)
    return b.select(is_inside, crops, b.attributes.get("extrapolation_value", 0.0))


def _samples(b: Builder, boxes: Value, axis: int, size: Value, count: int) -> tuple[Value, Value]:
    """Where each box is sampled along one axis, held inside the image, and whether it was inside."""
    start, end = (b.gather(b.reshape(boxes, [-1, 4]), [corner], 1) for corner in (axis, axis + 2))
    last = b.cast(b.sub(size, 1), DType.FLOAT32)
    if count > 1:
        step = b.div(b.mul(b.sub(end, start), last), count - 1)
        places = b.add(b.mul(start, last), b.mul(step, b.cast(b.count_to(count), DType.FLOAT32)))
    else:
        places = b.mul(b.mul(b.add(start, end), 0.5), last)
    places = b.expanded(places, 2 - axis)
    inside = b.maximum(b.minimum(places, last), 0)
    return inside, b.op(Op.EQUAL, places, inside)


@rounded("AdjustContrastv2")
def adjust_contrast(b: Builder, x: Value, factor: Value) -> Value:
    mean = b.op(Op.MEAN, x, [-3, -2], keep_dims=True)
    return b.add(b.mul(b.sub(x, mean), factor), mean)


@rounded("RGBToHSV")
def to_hsv(b: Builder, x: Value) -> Value:
    red, green, blue = b.ops(Op.UNPACK, x, like=3, num=3, axis=-1)
    value = b.maximum(b.maximum(red, green), blue)
    spread = b.sub(value, b.minimum(b.minimum(red, green), blue))
    sixth = b.div(1 / 6, spread)
    hue = b.add(b.mul(b.sub(red, green), sixth), 4 / 6)
    hue = b.select(b.op(Op.EQUAL, green, value), b.add(b.mul(b.sub(blue, red), sixth), 2 / 6), hue)
    hue = b.select(b.op(Op.EQUAL, red, value), b.mul(b.sub(green, blue), sixth), hue)
    hue = b.select(
        b.binary(Op.GREATER, spread, 0), b.select(b.binary(Op.LESS, hue, 0), b.add(hue, 1), hue), 0
    )
    saturation = b.select(b.binary(Op.GREATER, value, 0), b.div(spread, value), 0)
    return b.op(Op.PACK, hue, saturation, value, values_count=3, axis=-1)


@rounded("HSVToRGB")
def from_hsv(b: Builder, x: Value) -> Value:
    hue, saturation, value = b.ops(Op.SPLIT, -1, x, like=3, num_splits=3)
    distances = b.op(Op.ABS, b.sub(b.mul(hue, 6), b.constant([3, 2, 4])))
    pure = b.maximum(
        b.minimum(b.add(b.mul(distances, b.constant([1, -1, -1])), b.constant([-1, 2, 2])), 1), 0
    )
    return b.mul(b.add(b.sub(1, saturation), b.mul(saturation, pure)), value)


PerImage = Callable[..., Sequence[Value]]  # takes a builder, one image of each batch, and the settings


def for_each_image(
    b: Builder, compute: PerImage, batches: Sequence[Value], settings: Sequence[Value]
) -> list[Value]:
    """The results for one image have static shapes."""

    def for_image(b: Builder, image: Value, operands: Sequence[Value]) -> list[Value]:
        images = [b.gather(each, image) for each in operands[: len(batches)]]
        return [b.expanded(each, 0) for each in compute(b, *images, *operands[len(batches) :])]

    count = b.size(batches[0], 0)
    if fixed(count) == 1:
        return for_image(b, b.scalar(0), [*batches, *settings])

    body, (image, total, *operands) = _subgraph(b, "body", [b.scalar(0), count, *batches, *settings])
    rows = for_image(body, image, operands)
    blanks = [b.filled([count, *row.shape[1:]], b.constant(0, row.type)) for row in rows]
    so_far = [_like(each, f"{b.prefix}/body/result_{place}") for place, each in enumerate(blanks)]
    body.graph.inputs += so_far
    written = [
        body.op(Op.DYNAMIC_UPDATE_SLICE, whole, row, body.vector([image, *[0] * (row.rank - 1)]))
        for whole, row in zip(so_far, rows, strict=True)
    ]
    body.graph.outputs = [body.add(image, 1), total, *operands, *written]

    inputs = [b.scalar(0), count, *batches, *settings, *blanks]
    condition, (image, total, *_) = _subgraph(b, "condition", inputs)
    condition.graph.outputs = [condition.op(Op.LESS, image, total)]
    outputs = tuple(_like(each, f"{b.new_name('while')}:{place}") for place, each in enumerate(inputs))
    calls = (condition.graph, body.graph)
    b.insert(DraftNode(Op.WHILE, tuple(inputs), outputs, {}, "WhileOptions", calls=calls))
    return list(outputs[-len(rows) :])


def _subgraph(b: Builder, name: str, like: Sequence[Value]) -> tuple[Builder, list[Value]]:
    graph = b.draft.add_graph(f"{b.prefix}/{name}")  # it is dropped if no node comes to call it
    inputs = [_like(each, f"{graph.name}/input_{place}") for place, each in enumerate(like)]
    graph.inputs = [*inputs]
    return Builder(b.draft, graph, None, graph.name, b.node), inputs


def _like(x: Value, name: str) -> Value:
    return Value(x.type, x.shape, x.signature, name)


_MOST_CLASSES = 1024


def _just_above(b: Builder, overlap: Value) -> Value:
    """TensorFlow drops a box above the threshold, and the builtin at it."""
    b.require_zero(b.binary(Op.GREATER, b.op(Op.ABS, b.sub(overlap, 0.5)), 0.5))  # it is from 0 to 1
    return b.minimum(b.add(b.mul(overlap, 1 + 2**-23), 1e-30), 1)


def _as_suppressing(b: Builder, boxes: Value, axis: int, overlap: Value) -> Value:
    """The boxes for the builtin to compare. `axis` runs over those of one image and class.

    It picks a box without area again and again, and takes no threshold above 1. So a box that TensorFlow
    would let suppress no other gives way to a stand-in, which has an area and lies far from all others.
    """
    top, left, bottom, right = b.ops(Op.SPLIT, boxes.rank - 1, boxes, like=4, num_splits=4)
    has_area = b.binary(Op.GREATER, b.op(Op.ABS, b.mul(b.sub(bottom, top), b.sub(right, left))), 0)
    places = b.reshape(
        b.cast(b.count_to(b.size(boxes, axis)), DType.FLOAT32), [-1, *[1] * (boxes.rank - 1 - axis)]
    )
    stand_ins = b.add(b.mul(places, b.constant([0, 2, 0, 2])), b.constant([-2e30, 0, -1e30, 1]))
    return b.select(b.op(Op.LOGICAL_AND, has_area, b.binary(Op.LESS, overlap, 1)), boxes, stand_ins)


def _suppress(
    b: Builder, boxes: Value, scores: Value, most: Value, overlap: Value, floor: Value
) -> list[Value]:
    """The builtin's outputs: `most` indices, and how many of them count."""
    name, length = b.new_name("suppression"), fixed(most)
    outputs = Value(DType.INT32, (abs(length),), (length,), name), Value(DType.INT32, (), (), f"{name}:count")
    inputs = boxes, scores, most, overlap, floor
    return b.insert(
        DraftNode(Op.NON_MAX_SUPPRESSION_V4, inputs, outputs, {}, "NonMaxSuppressionV4Options")
    ).results


@rounded("NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5")
def suppress(b: Builder, boxes: Value, scores: Value, most: Value, *limits: Value) -> list[Value]:
    if len(limits) == 3 and limits[2].array != 0:
        raise CannotBuild("its soft suppression keeps boxes that are the same, which the builtin drops")
    overlap = limits[0] if limits else b.constant(b.attributes.get("iou_threshold", 0.5))
    boxes, overlap = _as_suppressing(b, b.ranked(boxes, 2), 0, overlap), _just_above(b, overlap)
    floor = limits[1] if len(limits) > 1 else b.constant(np.finfo(np.float32).min)
    scores, is_padded = b.ranked(scores, 1), b.attributes.get("pad_to_max_output_size", False)
    total = b.size(scores, 0)
    # Of equal scores TensorFlow takes the first and the builtin any, so it is given their ranks.
    is_passing = b.op(Op.GREATER, scores, floor)
    order = b.ranked(b.ops(Op.TOPK_V2, b.select(is_passing, scores, -np.inf), total, like=2)[1], 1)
    ranks = b.cast(b.sub(0, b.count_to(total)), DType.FLOAT32)
    lowest = b.sub(0, b.sum(b.cast(is_passing, DType.FLOAT32), [0]))
    picked, count = _suppress(b, b.gather(boxes, order), ranks, b.minimum(most, total), overlap, lowest)
    lists = [indices := b.gather(order, b.cut(picked, 0, 0, count)), b.gather(scores, indices)]
    if is_padded:
        lists = [b.padded(each, [(0, b.sub(most, count))]) for each in lists]
    return item_at([lists[:1], [lists[0], count], [*lists, count]], len(b.node.results) - 1)


@rounded("CombinedNonMaxSuppression")
def suppress_by_class(
    b: Builder, boxes: Value, scores: Value, per_class: Value, total: Value, overlap: Value, floor: Value
) -> list[Value]:
    boxes, scores = b.ranked(boxes, 4), b.ranked(scores, 3)
    classes, sets = fixed(b.size(scores, 2)), fixed(b.size(boxes, 2))
    if -1 in (classes, sets):
        raise NeedsFixedShape("its number of classes can change")
    if not 0 < classes <= _MOST_CLASSES or not sets:
        raise CannotBuild(f"it does not have 1 to {_MOST_CLASSES} classes, and each takes a builtin")
    most, length = item_at(integers(per_class, "limit for a class"), 0), item_at(integers(total, "limit"), 0)
    length = min(length, most * classes) if b.attributes.get("pad_per_class") else length

    def one_image(b: Builder, boxes: Value, rivals: Value, scores: Value, *limits: Value) -> list[Value]:
        boxes, rivals = (b.transpose(each, [1, 0, 2]) for each in (boxes, rivals))
        scores, room = b.transpose(scores, [1, 0]), b.scalar(min(most, length))
        box_sets = [b.gather(rivals, b.scalar(each)) for each in range(sets)]
        runs = [
            _suppress(b, box_sets[each % sets], b.gather(scores, b.scalar(each)), room, *limits)
            for each in range(classes)
        ]
        picked, counts = (b.op(Op.PACK, *side, values_count=classes) for side in zip(*runs, strict=True))
        return _best(b, boxes, scores, picked, counts, length)

    batches = [boxes, _as_suppressing(b, boxes, 1, overlap), scores]
    return for_each_image(b, one_image, batches, [_just_above(b, overlap), floor])


def _best(b: Builder, boxes: Value, scores: Value, picked: Value, counts: Value, length: int) -> list[Value]:
    """One image's outputs, from each class's picks."""
    classes, most = item_at(picked.shape, 0), item_at(picked.shape, 1)
    is_picked = b.op(Op.LESS, b.count_to(most), b.expanded(counts, 1))
    picked = b.select(is_picked, picked, 0)
    candidates = b.select(is_picked, b.op(Op.GATHER, scores, picked, axis=1, batch_dims=1), -np.inf)
    kept = min(length, classes * most)
    best, places = b.ops(Op.TOPK_V2, b.reshape(candidates, [classes * most]), kept, like=2)
    labels, indices = (
        b.binary(Op.FLOOR_DIV, places, most),
        b.gather(b.reshape(picked, [classes * most]), places),
    )
    if boxes.shape[0] > 1:
        indices = b.add(indices, b.mul(labels, b.size(boxes, 1)))
    corners = b.gather(b.reshape(boxes, [-1, 4]), indices)
    if b.attributes.get("clip_boxes", True):
        corners = b.maximum(b.minimum(corners, 1), 0)
    count = b.minimum(b.sum(counts, [0]), kept)
    is_valid, more = b.op(Op.LESS, b.count_to(kept), count), (0, length - kept)
    return [
        b.padded(b.select(b.expanded(is_valid, 1), corners, 0), [more, (0, 0)]),
        b.padded(b.select(is_valid, best, 0), [more]),
        b.padded(b.select(is_valid, b.cast(labels, DType.FLOAT32), 0), [more]),
        count,
    ]
