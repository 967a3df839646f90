"""The changes in Keras and TensorFlow."""

import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import keras  # type: ignore[import-not-found, unused-ignore]
import numpy as np
import tensorflow as tf

from scripts.converter import convert, run_converter, spec
from scripts.source_changes.case import SourceCase

_RANDOM = np.random.default_rng(0)
_TABLE = _RANDOM.normal(size=(64, 64)).astype("float32")
_IMAGE, _SEQUENCE = spec(1, 8, 8, 4), spec(1, 64, 64)
_FULL_INTEGER = {
    "optimizations": [tf.lite.Optimize.DEFAULT],
    "representative_dataset": lambda: ([_RANDOM.normal(size=(1, 64)).astype("float32")] for _ in range(4)),
    "supported_ops": [tf.lite.OpsSet.TFLITE_BUILTINS_INT8],
    "inference_input_type": tf.int8,
    "inference_output_type": tf.int8,
}


def _traced(function: Callable[..., Any], *inputs: Any, **settings: Any) -> Callable[[], bytes]:
    return lambda: convert(function, inputs, **settings)


def _layer(make: Callable[[], Any], shape: tuple[int, ...], batch: int | None = 1) -> Callable[[], bytes]:
    def converted() -> bytes:
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input(shape, batch_size=batch), make(), keras.layers.Dense(4)])
        with tempfile.TemporaryDirectory() as folder:
            model.export(folder, verbose=False, input_signature=[spec(batch, *shape)])
            return run_converter(tf.lite.TFLiteConverter.from_saved_model(folder))

    return converted


def _nms(pad: bool) -> Callable[[], bytes]:
    def detect(boxes: Any, scores: Any) -> Any:
        kept, _ = tf.image.non_max_suppression_padded(boxes, scores, 4, pad_to_max_output_size=pad)
        return tf.gather(boxes, kept)

    return _traced(detect, spec(16, 4), spec(16))


def cases() -> Iterator[SourceCase]:
    layers = keras.layers
    yield SourceCase(
        "shapes",
        "gpu",
        _layer(lambda: layers.Reshape((4, 4)), (16,), None),
        _layer(lambda: layers.Reshape((4, 4)), (16,)),
    )
    yield SourceCase(
        "loop",
        "gpu",
        _layer(lambda: layers.GRU(4), (3, 4)),
        _layer(lambda: layers.GRU(4, unroll=True), (3, 4)),
    )
    resizing = _layer(lambda: layers.Resizing(16, 16, interpolation="nearest"), (8, 8, 4))
    yield SourceCase("up-sampling", "gpu", _layer(layers.UpSampling2D, (8, 8, 4)), resizing)

    def windows(shape: list[int], order: list[int]) -> Callable[[], bytes]:
        return _traced(lambda x: tf.reshape(tf.transpose(tf.reshape(x, shape), order), [4, 16, 4]), _IMAGE)

    yield SourceCase(
        "rank", "gpu", windows([1, 2, 4, 2, 4, 4], [0, 1, 3, 2, 4, 5]), windows([2, 4, 2, -1], [0, 2, 1, 3])
    )
    ids, rows = spec(1, 6, dtype="int32"), spec(6, dtype="int32")
    flattened = _traced(lambda i: tf.reshape(tf.gather(_TABLE, tf.reshape(i, [-1])), [*i.shape, -1]), ids)
    yield SourceCase("gather", "gpu", _traced(lambda i: tf.gather(_TABLE, i), ids), flattened)
    yield SourceCase(
        "gather-nd",
        "gpu",
        _traced(lambda x, r: tf.gather_nd(x, tf.stack([r, r + 1], 1)), spec(8, 8, 4), rows),
        _traced(lambda x, r: tf.gather(tf.reshape(x, [64, 4]), r * 8 + r + 1), spec(8, 8, 4), rows),
    )
    row = spec(1, 1, 8, 4)
    yield SourceCase(
        "broadcast-to",
        "gpu",
        _traced(lambda x: tf.broadcast_to(x, [1, 3, 8, 4]), row),
        _traced(lambda x: tf.concat([x] * 3, 1), row),
    )
    kept = _traced(lambda x: tf.reshape(x[:, 0:1], [1, -1]), _SEQUENCE)
    yield SourceCase("slice", "gpu", _traced(lambda x: x[:, 0], _SEQUENCE), kept)
    written_out = _traced(
        lambda x: x * tf.math.rsqrt(tf.reduce_sum(x * x, -1, keepdims=True) + 1e-12), _IMAGE
    )
    yield SourceCase("l2", "gpu", _traced(lambda x: tf.math.l2_normalize(x, -1), _IMAGE), written_out)
    yield SourceCase(
        "ranks",
        "gpu-classic",
        _traced(lambda x: x + _TABLE, _SEQUENCE),
        _traced(lambda x: x + _TABLE[None], _SEQUENCE),
    )
    narrow = _traced(lambda x: tf.argmax(x, 3, output_type=tf.int32), _IMAGE)
    yield SourceCase("int64", "gpu", _traced(lambda x: tf.argmax(x, 3), _IMAGE), narrow)

    def dense(**settings: Any) -> Callable[[], bytes]:
        return _traced(lambda x: x @ _TABLE, spec(1, 64), **settings)

    weights_only = {"optimizations": [tf.lite.Optimize.DEFAULT]}
    per_tensor = dense(**weights_only, _experimental_disable_per_channel_quantization_for_dense_layers=True)
    yield SourceCase("dense-version", "gpu-classic", dense(**weights_only), per_tensor, same_values=False)
    yield SourceCase("integers-only", "ethos-u55", dense(), dense(**_FULL_INTEGER), same_values=False)
    masked = _traced(lambda x: tf.boolean_mask(x, x > 0), spec(16))
    yield SourceCase(
        "where", "gpu", masked, _traced(lambda x: tf.where(x > 0, x, 0.0), spec(16)), same_values=False
    )
    yield SourceCase("nms", "gpu", _nms(pad=False), _nms(pad=True), same_values=False)
