"""Small networks of common kinds, for `tests.support.sweep.convert`. Needs tensorflow and tf_keras."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tf_keras import layers

IMAGE, SEQUENCE, VOLUME, FEATURES = (16, 16, 3), (12, 8), (4, 8, 8, 2), (16,)


def _chain(x: Any, *steps: Callable[[Any], Any]) -> Any:
    for step in steps:
        x = step(x)
    return x


def _conv(x: Any, channels: int = 8, size: int = 3, **settings: Any) -> Any:
    return layers.Conv2D(channels, size, padding="same", bias_initializer="ones", **settings)(x)


def _classify(x: Any) -> Any:
    return _chain(x, layers.Flatten(), layers.Dense(5, "softmax", bias_initializer="ones"))


def _inverted_residual(x: Any) -> Any:
    x = _conv(x, strides=2, activation=tf.nn.relu6)
    y = _chain(_conv(x, 16, 1), layers.DepthwiseConv2D(3, padding="same"), layers.BatchNormalization())
    return _classify(layers.GlobalAveragePooling2D()(x + _conv(y * tf.nn.relu6(y + 3) / 6, 8, 1)))


def _squeeze_and_excite(x: Any) -> Any:
    x = _conv(x, activation="swish")
    gate = _chain(x, layers.GlobalAveragePooling2D(), layers.Dense(8, "sigmoid"), layers.Reshape((1, 1, 8)))
    return layers.GlobalMaxPooling2D()(x * gate)


def _unet(x: Any) -> Any:
    skip = _conv(x, activation="relu")
    low = _chain(skip, layers.MaxPooling2D(), _conv, layers.LeakyReLU())
    ups = [layers.Conv2DTranspose(4, 3, 2, "same")(low), layers.UpSampling2D(interpolation="bilinear")(low)]
    return _conv(layers.Concatenate()([skip, *ups, layers.UpSampling2D()(low)]), 1, activation="sigmoid")


def _segmenter(x: Any) -> Any:
    x = _conv(x, strides=2)
    x = _conv(x, dilation_rate=2) + layers.SeparableConv2D(8, 3, padding="same", dilation_rate=3)(x)
    return tf.argmax(tf.image.resize(x, IMAGE[:2]), -1)


def _shuffle(x: Any) -> Any:
    left, right = tf.split(_conv(x), 2, -1)
    x = layers.Reshape((16, 16, 2, 4))(tf.concat([left, _conv(right, 4, groups=2)], -1))
    return _chain(x, layers.Permute((1, 2, 4, 3)), layers.Reshape((16, 16, 8)), layers.AveragePooling2D())


def _upscaler(x: Any) -> Any:
    x = _chain(_conv(x), layers.PReLU(shared_axes=[1, 2]), layers.ZeroPadding2D(), layers.Cropping2D(1))
    return tf.clip_by_value(tf.nn.depth_to_space(_conv(x, 12), 2), 0, 1)


def _style_transfer(x: Any) -> Any:
    x = layers.Conv2D(8, 3)(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT"))
    mean, variance = tf.nn.moments(x, [1, 2], keepdims=True)
    return tf.tanh(layers.GroupNormalization(2)((x - mean) * tf.math.rsqrt(variance + 1e-3)))


def _detector(x: Any) -> Any:
    x = layers.Reshape((-1, 5))(_conv(tf.nn.space_to_depth(x, 2), 10, strides=2))
    boxes, best = tf.exp(x[..., :4]), tf.math.top_k(tf.sigmoid(x[..., 4]), 4)
    return [tf.gather(boxes, best.indices, batch_dims=1), best.values]


def _suppressor(x: Any) -> Any:
    x = layers.Reshape((-1, 5))(_conv(x, 5, strides=4))[0]
    return tf.gather(x, tf.image.non_max_suppression(x[:, :4], x[:, 4], 3))


def _transformer(x: Any) -> Any:
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
    return x + _chain(x, layers.Dense(16, "gelu"), layers.Dense(8))


def _vision_transformer(x: Any) -> Any:
    return _transformer(layers.Reshape((16, 8))(_conv(x, 8, 4, strides=4)))[:, 0]


def _text(x: Any) -> Any:
    words = layers.Embedding(50, 32)(tf.cast(tf.abs(x) * 9, "int32"))
    return _classify(_chain(words, layers.Conv1D(8, 3, activation="relu"), layers.GlobalMaxPooling1D()))


def _wavenet(x: Any) -> Any:
    value, gate = (layers.Conv1D(8, 2, padding="causal", dilation_rate=2)(x) for _ in range(2))
    return layers.AveragePooling1D()(x + tf.tanh(value) * tf.sigmoid(gate))


def _spectrogram(x: Any) -> Any:
    return _classify(tf.math.log(tf.abs(tf.signal.stft(x, 8, 4)) + 1e-3))


def _masked(x: Any) -> Any:
    y = layers.Dense(16, "elu")(x)
    return tf.nn.log_softmax(
        tf.where(x > 0, y, tf.zeros_like(y)) + tf.cumsum(tf.one_hot(tf.argmax(y, 1), 16), 1)
    )


def _rotary(x: Any) -> Any:
    even, odd = x[..., ::2], x[..., 1::2]
    x = tf.stack([even * tf.cos(odd), tf.sin(even) - odd], -1)
    return tf.tile(tf.reduce_sum(x / tf.sqrt(tf.reduce_mean(x**2, -1, True) + 1), 2), [1, 2, 1])


ARCHITECTURES: dict[str, tuple[tuple[int, ...], Callable[[Any], Any]]] = {
    "mlp": (FEATURES, lambda x: _classify(layers.Dense(128, "relu")(x))),
    "embedder": (FEATURES, lambda x: tf.nn.l2_normalize(layers.Dense(96, "tanh")(x), -1)),
    "masked": (FEATURES, _masked),
    "text": (FEATURES, _text),
    "spectrogram": (FEATURES, _spectrogram),
    "lenet": (IMAGE, lambda x: _classify(_chain(_conv(x, 48), layers.MaxPooling2D(), _conv, layers.ReLU()))),
    "inverted_residual": (IMAGE, _inverted_residual),
    "squeeze_and_excite": (IMAGE, _squeeze_and_excite),
    "unet": (IMAGE, _unet),
    "segmenter": (IMAGE, _segmenter),
    "shuffle": (IMAGE, _shuffle),
    "upscaler": (IMAGE, _upscaler),
    "style_transfer": (IMAGE, _style_transfer),
    "detector": (IMAGE, _detector),
    "suppressor": (IMAGE, _suppressor),
    "vision_transformer": (IMAGE, _vision_transformer),
    "transformer": (SEQUENCE, _transformer),
    "wavenet": (SEQUENCE, _wavenet),
    "rotary": (SEQUENCE, _rotary),
    "lstm": (SEQUENCE, lambda x: _classify(layers.LSTM(32, return_sequences=True)(x))),
    "bidirectional": (SEQUENCE, lambda x: layers.Bidirectional(layers.LSTM(8))(x)),
    "gru": (SEQUENCE, lambda x: layers.GRU(8)(x)),
    "unrolled_rnn": (SEQUENCE, lambda x: layers.SimpleRNN(8, unroll=True)(x[:, :3])),
    "video": (
        VOLUME,
        lambda x: _classify(layers.Conv3DTranspose(2, 2)(layers.Conv3D(4, 3, activation="relu")(x))),
    ),
    "frames": (VOLUME, lambda x: tf.reduce_max(layers.TimeDistributed(layers.Conv2D(4, 3))(x), 1)),
}
