"""For each piece of advice, a model that earns it and the same model with the advice followed."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras as keras

from scripts.converter import convert, run_converter, spec
from scripts.flex_advice.recipes import RECIPES, convert_recipe
from scripts.flex_advice.replacements import REPLACEMENTS
from scripts.make_models import training_flex
from tflite_partition.analysis.flex import advice
from tflite_partition.analysis.flex.advice import Cause, builtin_types

Convert = Callable[[], bytes | None]
KEEP_LISTS = {"_experimental_lower_tensor_list_ops": False}
LIST_OPS = ("TensorListReserve", "TensorListSetItem", "TensorListStack")
KERNEL = np.arange(36, dtype="float32").reshape(3, 3, 2, 2)
_converted = cache(convert_recipe)


class Case(NamedTuple):
    ops: Sequence[str]  # must be Flex ops before
    cause: Cause
    before: Convert
    after: Convert  # must have no Flex op
    may_not_arise: bool = False  # TensorFlow may lack the op for this type, or turn it into others


def model(function: Callable[..., Any], *inputs: Any, **settings: Any) -> Convert:
    return partial(convert, function, inputs, **settings)


def shape_cases() -> Iterator[Case]:
    convolutions = {
        "Conv2D": lambda x: tf.nn.conv2d(x, KERNEL, 1, "SAME"),
        "DepthwiseConv2dNative": lambda x: tf.nn.depthwise_conv2d(x, KERNEL, [1] * 4, "SAME"),
    }
    for op, conv in convolutions.items():
        known = model(conv, spec(None, None, None, 2))
        yield Case([op], advice.UNKNOWN_CHANNELS, model(conv, spec(1, 4, 4, None)), known)
        yield Case([op], advice.UNKNOWN_RANK, model(conv, tf.TensorSpec(None)), known)

    roll = partial(tf.roll, axis=1)
    fixed = model(lambda x: roll(x, 1), spec(2, 4))
    yield Case(["Roll"], advice.DYNAMIC_ROLL, model(lambda x: roll(x, 1), spec(None, 4)), fixed)
    shifted = model(lambda x, shift: roll(x, shift), spec(2, 4), spec(dtype="int32"))
    yield Case(["Roll"], advice.DYNAMIC_ROLL, shifted, fixed)

    dynamic = spec(None, None, 3)
    for after in (
        model(lambda x: tf.expand_dims(x, -1), dynamic),
        model(lambda x: x[..., None], spec(2, 2, 3)),
    ):
        yield Case(["StridedSlice"], advice.DYNAMIC_NEW_AXIS, model(lambda x: x[..., None], dynamic), after)


def layout_cases() -> Iterator[Case]:
    def case(op: str, move: Callable[..., Any]) -> Case:
        before = model(lambda x: move(x, 2, "NCHW"), spec(1, 4, 6, 6))
        after = model(
            lambda x: tf.transpose(move(tf.transpose(x, (0, 2, 3, 1)), 2), (0, 3, 1, 2)), spec(1, 4, 6, 6)
        )
        return Case([op], advice.CHANNELS_FIRST, before, after)

    yield case("DepthToSpace", tf.nn.depth_to_space)
    yield case("SpaceToDepth", tf.nn.space_to_depth)


def rank_cases() -> Iterator[Case]:
    uses: dict[str, Callable[[Any, Any], Any]] = {
        **RECIPES,
        "BatchMatMulV2": lambda x, y: tf.matmul(x, x),
        "Pad": lambda x, y: tf.pad(x, [[1, 1]] * x.shape.rank),
        "PadV2": lambda x, y: tf.pad(x, [[1, 1]] * x.shape.rank, constant_values=2.0),
        "Slice": lambda x, y: tf.slice(x, [1] * x.shape.rank, [1] * x.shape.rank),
        "StridedSlice": lambda x, y: x[(slice(1, 2),) * x.shape.rank],
    }

    def at_rank(use: Callable[[Any, Any], Any], rank: int, reshaped_to: int) -> Convert:
        def function(x: Any, y: Any) -> Any:
            lowered = [tf.reshape(each, (-1, *each.shape[1 - reshaped_to :])) for each in (x, y)]
            return use(*lowered)

        return model(function, spec(*[2] * rank), spec(*[1] * (rank - 1), 2))

    for op, limit in advice.MAX_RANKS.items():
        before, after = at_rank(uses[op], limit + 1, limit + 1), at_rank(uses[op], limit + 1, limit)
        yield Case([op], advice.high_rank(limit), before, after)


def gelu_cases() -> Iterator[Case]:
    def unfused(x: Any) -> Any:
        return x * (0.5 * (1 + tf.math.erf(x / 2**0.5)))

    fused = model(lambda x: tf.nn.gelu(x), spec(2, 3))
    yield Case(["Erf"], advice.GELU, model(unfused, spec(2, 3)), fused)
    yield Case(["Erf"], advice.in_float32(advice.GELU), model(unfused, spec(2, 3, dtype="float64")), fused)


def loop_cases() -> Iterator[Case]:
    def rnn(layer: Any, batch: int | None, unroll: bool = False, **settings: Any) -> Convert:
        network = keras.Sequential([keras.Input((3, 2), batch), layer(4, unroll=unroll)])
        return lambda: run_converter(tf.lite.TFLiteConverter.from_keras_model(network), **settings)

    for layer in keras.layers.LSTM, keras.layers.GRU, keras.layers.SimpleRNN:
        yield Case(LIST_OPS, advice.DYNAMIC_LIST, rnn(layer, None), rnn(layer, 1))
        yield Case(
            LIST_OPS, advice.DYNAMIC_LIST, rnn(layer, None, **KEEP_LISTS), rnn(layer, None, unroll=True)
        )
    # With a fixed batch, tf_keras's LSTM has no Flex ops, whatever the flag says.
    for layer in keras.layers.GRU, keras.layers.SimpleRNN:
        yield Case(LIST_OPS, advice.LIST_NOT_LOWERED, rnn(layer, 1, **KEEP_LISTS), rnn(layer, 1))

    def collect(x: Any, grows: bool) -> Any:
        array = tf.TensorArray("float32", 0 if grows else 3, dynamic_size=grows, element_shape=[2])
        return tf.while_loop(lambda i, _: i < 3, lambda i, a: (i + 1, a.write(i, x[i] * 2)), (0, array))[
            1
        ].stack()

    growing, fixed = (
        model(lambda x: collect(x, True), spec(3, 2)),
        model(lambda x: collect(x, False), spec(3, 2)),
    )
    yield Case(LIST_OPS, advice.GROWING_LIST, growing, fixed)


def training_cases() -> Iterator[Case]:
    ops = ("Conv2DBackpropFilter", "MaxPoolGrad", "ReluGrad")
    yield Case(ops, advice.training("infer"), training_flex, _extract_inference)


def _extract_inference() -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        original, result = Path(folder, "training.tflite"), Path(folder, "inference.tflite")
        original.write_bytes(training_flex())
        command = ["tflite-partition", "extract", str(original), "--signature", "infer", "-o", str(result)]
        subprocess.run(command, check=True, capture_output=True)
        return result.read_bytes()


def replacement_cases() -> Iterator[Case]:
    for op, fix in advice.REPLACEMENTS.items():
        before, after, operand, _ = REPLACEMENTS[op]
        cause = advice.NO_BUILTIN._replace(fix=fix)
        yield Case([op], cause, model(before, operand), model(after, operand))
    before, after, operand, _ = REPLACEMENTS["Tan"]
    cause = advice.in_float32(advice.NO_BUILTIN._replace(fix=advice.REPLACEMENTS["Tan"]))
    yield Case(["Tan"], cause, model(before, spec(4, dtype="float64")), model(after, operand))


def old_converter_cases() -> Iterator[Case]:
    """A converter that may not use builtins stands for one that does not know them yet."""
    flex_only = [tf.lite.OpsSet.SELECT_TF_OPS]
    for op, types in builtin_types().items():
        before = partial(convert_recipe, op, types[0], supported_ops=flex_only)
        yield Case([op], advice.OLD_CONVERTER, before, partial(_converted, op, types[0]))


def type_cases() -> Iterator[Case]:
    """One float and one integer type for each op. Writing builtin_types.txt converts every pair."""
    for op, types in builtin_types().items():
        for family in ("FLOAT16", "FLOAT64"), ("INT64", "INT32", "INT8", "UINT64"):
            type = next((each for each in family if each not in types), None)
            if type and (wanted := advice.better_type(type, types)):
                before, after = partial(convert_recipe, op, type), partial(_converted, op, wanted)
                yield Case([op], advice.wrong_type(type, wanted), before, after, may_not_arise=True)


CASES = {
    "shapes": shape_cases,
    "layouts": layout_cases,
    "ranks": rank_cases,
    "gelu": gelu_cases,
    "loops": loop_cases,
    "training": training_cases,
    "replacements": replacement_cases,
    "old-converter": old_converter_cases,
    "types": type_cases,
}
