"""What the real converter writes: loops with TensorLists, and models with no builtin at all."""

import numpy as np
import pytest

from tests.support.fixing import op_names
from tests.support.flex_cases import check_model, weights, without_flex
from tflite_partition import load

RECURRENT = """
layers = tf.keras.layers
network = tf.keras.Sequential([
    tf.keras.Input((None, 3)),
    layers.Masking(),
    layers.Bidirectional(layers.LSTM(4, return_sequences=True)),
    layers.GRU(2),
])
model = lambda x: network(x)
"""
NESTED_LOOPS = """
def model(x):
    sums = tf.map_fn(lambda rows: tf.scan(lambda total, row: total * 0.5 + row, rows), x)
    signs = tf.map_fn(lambda rows: rows > 0, x, fn_output_signature=tf.bool)
    return sums, signs
"""
GROWING_LIST = """
def model(x):
    def step(i, items):
        return i + 1, tf.cond(i % 3 == 1, lambda: items, lambda: items.write(i, x[:, i] * 2))
    empty = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
    _, items = tf.while_loop(lambda i, _: i < tf.shape(x)[1], step, [0, empty])
    return items.stack(), items.size(), items.read(0), items.gather([2, 0])
"""
OTHER_LIST_OPS = """
ops, kind = tf.raw_ops, {"element_dtype": tf.float32}
def model(x):
    rows, shape = tf.transpose(x, [1, 0, 2]), [-1, 3]
    def push(i, items):
        return i + 1, ops.TensorListPushBack(input_handle=items, tensor=rows[i])
    empty = ops.EmptyTensorList(element_shape=shape, max_num_elements=-1, **kind)
    _, items = tf.while_loop(lambda i, _: i < tf.shape(rows)[0], push, [0, empty])
    items, last = ops.TensorListPopBack(input_handle=items, element_shape=shape, **kind)
    items = ops.TensorListResize(input_handle=items, size=tf.shape(rows)[0] - 2)
    spread = ops.TensorListScatterV2(tensor=rows[:2], indices=[3, 1], element_shape=shape, num_elements=-1)
    spread = ops.TensorListScatterIntoExistingList(input_handle=spread, tensor=rows[2:3], indices=[4])
    columns = tf.TensorArray(tf.float32, size=3).unstack(tf.transpose(x)).write(1, rows[:, :, 0] * 2)
    stacked = (ops.TensorListStack(input_handle=n, element_shape=shape, **kind) for n in (items, spread))
    return last, *stacked, columns.stack()
"""
CONVOLUTIONAL = """
layers = tf.keras.layers
x = inputs = tf.keras.Input((None, 3))
x = layers.BatchNormalization()(layers.Conv1D(4, 3, dilation_rate=2, padding="causal", activation="relu")(x))
x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True))
x = layers.Conv1DTranspose(3, 3, 2, activation="gelu")(layers.MaxPool1D()(layers.SeparableConv1D(4, 2)(x)))
network = tf.keras.Model(inputs, layers.Dense(2, "softmax")(layers.GlobalAveragePooling1D()(x)))
model = lambda x: network(x)
"""


def sequences():
    feeds = [weights(1, 4, 3), weights(3, 6, 3)]
    feeds[1][1, 4:] = 0  # masked steps
    return [[each] for each in feeds]


def converted(oracle, source, flex_only=False):
    return oracle.ask("convert", source, [((None, None, 3), "float32")], flex_only)


@pytest.mark.parametrize(
    "source", [NESTED_LOOPS, GROWING_LIST, OTHER_LIST_OPS], ids=["nested", "growing", "other"]
)
def test_lists_become_tensors_at_any_batch_and_length(oracle, source):
    model = converted(oracle, source)
    assert any("TensorList" in name for name in op_names(model))
    new = check_model(oracle, model, *sequences())
    assert op_names(new).count("WHILE") == op_names(model).count("WHILE")


def test_masked_recurrent_layers_stay_resizable_or_get_static_lists_when_pinned(oracle):
    model = converted(oracle, RECURRENT)
    check_model(oracle, model, *sequences())
    pinned, _ = without_flex(model, shapes=["x=3,6,3"])
    assert all(-1 not in each.shape_signature for body in load(pinned).subgraphs[1:] for each in body.tensors)
    inputs = sequences()[1]
    np.testing.assert_allclose(oracle.run(pinned, inputs), oracle.run(model, inputs), atol=1e-5)


def test_a_model_with_only_flex_ops_gets_only_builtins(oracle):
    model = converted(oracle, CONVOLUTIONAL, flex_only=True)
    assert {"FlexConv2D", "FlexBiasAdd", "FlexEinsum"} <= set(op_names(model))
    check_model(oracle, model, *sequences())
