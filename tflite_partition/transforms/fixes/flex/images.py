"""Resizing and cropping images."""

from functools import reduce

from tflite_partition.draft.graph import Value
from tflite_partition.transforms.fixes.flex.functions import polynomial
from tflite_partition.transforms.fixes.flex.lowering import FlexBuilder, exact, rounded
from tflite_partition.transforms.fixes.flex.sizes import integers

_CUBIC_STEPS = 1024  # TensorFlow looks its weights up in a table of this length


def _resized(b: FlexBuilder, op: str, x: Value, size: Value) -> Value:
    options = {name: b.attributes.get(name, False) for name in ("align_corners", "half_pixel_centers")}
    batch, _, _, channels = x.signature or [-1] * 4
    return b.op(op, x, size, shape=[batch, -1, -1, channels], **options)


@rounded("ResizeBilinear")
def resize_bilinear(b: FlexBuilder, x: Value, size: Value) -> Value:
    return _resized(b, "RESIZE_BILINEAR", b.cast(x, "FLOAT32"), size)


@exact("ResizeNearestNeighbor")
def resize_nearest(b: FlexBuilder, x: Value, size: Value) -> Value:
    if x.type == "INT32":  # the kernel only copies
        return b.bitcast(_resized(b, "RESIZE_NEAREST_NEIGHBOR", b.bitcast(x, "FLOAT32"), size), "INT32")
    return _resized(b, "RESIZE_NEAREST_NEIGHBOR", x, size)


@rounded("ResizeBicubic")
def resize_bicubic(b: FlexBuilder, x: Value, size: Value) -> Value:
    x = b.cast(b.ranked(x, 4), "FLOAT32")
    for axis in (1, 2):
        taps = _cubic_taps(b, b.size(x, axis), b.item(size, axis - 1))
        shape = [-1] + [1] * (3 - axis)
        x = reduce(
            b.add, [b.mul(b.gather(x, places, axis), b.reshape(weights, shape)) for places, weights in taps]
        )
    return x


def _cubic_taps(b: FlexBuilder, old: Value, new: Value) -> list[tuple[Value, Value]]:
    """Four times over, the place that each new pixel reads and its weight."""
    is_centered = b.attributes.get("half_pixel_centers", False)
    ends = (
        [b.maximum(b.sub(old, 1), 0), b.maximum(b.sub(new, 1), 1)]
        if b.attributes.get("align_corners")
        else [old, new]
    )
    scale, shift = b.div(*(b.cast(each, "FLOAT32") for each in ends)), 0.5 * is_centered
    exactly = b.sub(b.mul(b.add(b.cast(b.count_to(new), "FLOAT32"), shift), scale), shift)
    below = b.op("FLOOR", exactly)
    fraction = b.div(b.op("ROUND", b.mul(b.sub(exactly, below), _CUBIC_STEPS)), _CUBIC_STEPS)
    a, taps = -0.5 if is_centered else -0.75, []
    for offset in (-1, 0, 1, 2):
        curve = (a + 2, -a - 3, 0, 1) if offset in (0, 1) else (a, -5 * a, 8 * a, -4 * a)
        weights = polynomial(b, b.op("ABS", b.sub(fraction, offset)), curve)
        places = b.add(b.cast(below, "INT32"), offset)
        inside = b.maximum(b.minimum(places, b.sub(old, 1)), 0)
        taps.append((inside, b.select(b.op("EQUAL", places, inside), weights, 0) if is_centered else weights))
    total = reduce(b.add, [weights for _, weights in taps])
    return [(places, b.div(weights, total) if is_centered else weights) for places, weights in taps]


@rounded("CropAndResize")
def crop_and_resize(b: FlexBuilder, x: Value, boxes: Value, images: Value, size: Value) -> Value:
    batch, height, width, channels = b.sizes(x := b.cast(b.ranked(x, 4), "FLOAT32"))
    pixels = b.reshaped(x, [b.product([batch, height, width]), channels])
    counts = integers(size, "crop size")
    rows, are_rows_inside = _samples(b, boxes, 0, height, counts[0])
    columns, are_columns_inside = _samples(b, boxes, 1, width, counts[1])
    first_rows = b.mul(b.reshape(images, [-1, 1, 1]), height)

    def at(row: Value, column: Value) -> Value:
        start = b.mul(b.add(first_rows, b.cast(row, "INT32")), width)
        return b.gather(pixels, b.add(start, b.cast(column, "INT32")))

    def between(first: Value, second: Value, place: Value) -> Value:
        return b.add(first, b.mul(b.sub(second, first), b.expanded(b.sub(place, b.op("FLOOR", place)), 3)))

    if b.attributes.get("method", "bilinear") == "nearest":
        crops = at(*(b.op("FLOOR", b.add(each, 0.5)) for each in (rows, columns)))
    else:
        (top, bottom), (left, right) = ((b.op("FLOOR", n), b.op("CEIL", n)) for n in (rows, columns))
        upper, lower = (between(at(row, left), at(row, right), columns) for row in (top, bottom))
        crops = between(upper, lower, rows)
    is_inside = b.expanded(b.op("LOGICAL_AND", are_rows_inside, are_columns_inside), 3)
    return b.select(is_inside, crops, b.attributes.get("extrapolation_value", 0.0))


def _samples(b: FlexBuilder, boxes: Value, axis: int, size: Value, count: int) -> tuple[Value, Value]:
    """Where each box is sampled along one axis, held inside the image, and whether it was inside."""
    start, end = (b.gather(b.reshape(boxes, [-1, 4]), [corner], 1) for corner in (axis, axis + 2))
    last = b.cast(b.sub(size, 1), "FLOAT32")
    if count > 1:
        step = b.div(b.mul(b.sub(end, start), last), count - 1)
        places = b.add(b.mul(start, last), b.mul(step, b.cast(b.count_to(count), "FLOAT32")))
    else:
        places = b.mul(b.mul(b.add(start, end), 0.5), last)
    places = b.expanded(places, 2 - axis)
    inside = b.maximum(b.minimum(places, last), 0)
    return inside, b.op("EQUAL", places, inside)


@rounded("AdjustContrastv2")
def adjust_contrast(b: FlexBuilder, x: Value, factor: Value) -> Value:
    mean = b.op("MEAN", x, [-3, -2], keep_dims=True)
    return b.add(b.mul(b.sub(x, mean), factor), mean)


@rounded("RGBToHSV")
def to_hsv(b: FlexBuilder, x: Value) -> Value:
    red, green, blue = b.ops("UNPACK", x, like=3, num=3, axis=-1)
    value = b.maximum(b.maximum(red, green), blue)
    spread = b.sub(value, b.minimum(b.minimum(red, green), blue))
    sixth = b.div(1 / 6, spread)
    hue = b.add(b.mul(b.sub(red, green), sixth), 4 / 6)
    hue = b.select(b.op("EQUAL", green, value), b.add(b.mul(b.sub(blue, red), sixth), 2 / 6), hue)
    hue = b.select(b.op("EQUAL", red, value), b.mul(b.sub(green, blue), sixth), hue)
    hue = b.select(b.binary("GREATER", spread, 0), b.select(b.binary("LESS", hue, 0), b.add(hue, 1), hue), 0)
    saturation = b.select(b.binary("GREATER", value, 0), b.div(spread, value), 0)
    return b.op("PACK", hue, saturation, value, values_count=3, axis=-1)


@rounded("HSVToRGB")
def from_hsv(b: FlexBuilder, x: Value) -> Value:
    hue, saturation, value = b.ops("SPLIT", -1, x, like=3, num_splits=3)
    distances = b.op("ABS", b.sub(b.mul(hue, 6), b.constant([3, 2, 4])))
    pure = b.maximum(
        b.minimum(b.add(b.mul(distances, b.constant([1, -1, -1])), b.constant([-1, 2, 2])), 1), 0
    )
    return b.mul(b.add(b.sub(1, saturation), b.mul(saturation, pure)), value)
