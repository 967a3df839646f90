"""The front ends and the decoder of speech and text recognizers."""

import numpy as np

from tflite_partition.draft.arrays import Array
from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import Value
from tflite_partition.transforms.fixes.flex.lowering import FlexBuilder, rounded
from tflite_partition.transforms.fixes.flex.products import multiply
from tflite_partition.transforms.fixes.flex.sizes import NeedsFixedShape, fixed, integers

_MOST_WEIGHTS = 1 << 22


@rounded("AudioSpectrogram")
def spectrogram(b: FlexBuilder, audio: Value) -> Value:
    window, stride, audio = b.attributes["window_size"], b.attributes["stride"], b.ranked(audio, 2)
    if window > _MOST_WEIGHTS:
        raise CannotBuild(f"its window is longer than {_MOST_WEIGHTS}")
    count = b.maximum(b.add(b.binary("FLOOR_DIV", b.sub(b.size(audio, 0), window), stride), 1), 0)
    places = b.add(b.expanded(b.mul(b.count_to(count), stride), 1), b.count_to(window))
    frames = b.mul(b.gather(b.transpose(audio, [1, 0]), places, 1), np.hanning(window + 1)[:-1])
    length = 1 << (window - 1).bit_length()
    sizes = b.op("COMPLEX_ABS", b.op("RFFT2D", b.expanded(frames, 2), [1, length]))
    sizes = b.reshaped(sizes, [b.size(audio, 1), count, length // 2 + 1])
    return b.mul(sizes, sizes) if b.attributes.get("magnitude_squared") else sizes


@rounded("Mfcc")
def cepstrum(b: FlexBuilder, power: Value, rate: Value) -> Value:
    if (bins := fixed(b.size(power, -1))) == -1:
        raise NeedsFixedShape("its number of frequencies can change")
    bands, count = (
        b.attributes.get("filterbank_channel_count", 40),
        b.attributes.get("dct_coefficient_count", 13),
    )
    if bands * max(bins, count) > _MOST_WEIGHTS:
        raise CannotBuild(f"its filters would have more than {_MOST_WEIGHTS} weights")
    filters = _mel_filters(b, bins, bands, integers(rate, "sample rate")[0])
    levels = b.op("LOG", b.maximum(multiply(b, b.op("SQRT", power), b.constant(filters)), 1e-12))
    cosines = np.sqrt(2 / bands) * np.cos(np.outer(np.arange(bands) + 0.5, np.arange(count)) * np.pi / bands)
    return multiply(b, levels, b.constant(cosines))


def _mel_filters(b: FlexBuilder, bins: int, bands: int, rate: int) -> Array:
    low, high = b.attributes.get("lower_frequency_limit", 20), b.attributes.get("upper_frequency_limit", 4000)
    step = rate / 2 / (bins - 1)
    first, last = int(1.5 + low / step), int(high / step)
    if last >= bins:
        raise CannotBuild("its upper frequency is above half its sample rate")
    corners = np.linspace(np.log1p(low / 700), np.log1p(high / 700), bands + 2)
    mels = np.log1p(np.arange(bins) * step / 700)
    filters = np.stack([np.interp(mels, corners[band : band + 3], [0, 1, 0]) for band in range(bands)], 1)
    filters[:first] = filters[last + 1 :] = 0
    return filters


@rounded("CTCGreedyDecoder")
def decode_greedily(b: FlexBuilder, logits: Value, lengths: Value) -> list[Value]:
    logits = b.transpose(b.ranked(logits, 3), [1, 0, 2])
    batch, steps, classes = b.sizes(logits)
    best = b.op("ARG_MAX", logits, 2, output_type="INT32")
    is_inside = b.op("LESS", b.count_to(steps), b.expanded(b.ranked(lengths, 1), 1))
    blank = b.op("FLOOR_MOD", b.scalar(b.attributes.get("blank_index", -1)), classes)
    is_kept = b.op("LOGICAL_AND", is_inside, b.op("NOT_EQUAL", best, blank))
    if b.attributes.get("merge_repeated"):
        previous = b.cut(b.padded(best, [(0, 0), (1, 0)], b.scalar(-1)), 1, 0, -1)
        is_kept = b.op("LOGICAL_AND", is_kept, b.op("NOT_EQUAL", best, previous))
    marks = b.cast(is_kept, "INT32")
    found = b.cast(b.reshape(b.op("WHERE", b.reshape(is_kept, [-1]), shape=[-1, 1]), [-1]), "INT32")
    places = b.gather(b.reshape(b.op("CUMSUM", marks, 1, exclusive=True), [-1]), found)
    indices = b.op("PACK", b.op("FLOOR_DIV", found, steps), places, values_count=2, axis=1)
    shape = b.vector([batch, b.op("REDUCE_MAX", b.sum(marks, [1]), [0])])
    cost = b.sum(b.select(is_inside, b.op("NEG", b.op("REDUCE_MAX", logits, [2])), 0), [1], keep_dims=True)
    return [
        *(b.cast(each, "INT64") for each in (indices, b.gather(b.reshape(best, [-1]), found), shape)),
        cost,
    ]
