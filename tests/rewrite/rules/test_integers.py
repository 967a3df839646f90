import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.arithmetic import changes, check, check_whole, few, shapes
from tests.support.fixing import make_model, random_inputs, tensor
from tflite_partition.ops.traits import COMPARES
from tflite_partition.rewrite.rules import integers, masks

EVERY_BYTE = [np.arange(-128, 128).astype(np.int8)]


@settings(max_examples=25)
@given(
    st.sampled_from(["ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "FLOOR_DIV", "FLOOR_MOD"]), st.integers(1, 15)
)
def test_small_integers_are_exact(op, number):
    data = make_model(
        lambda build, x: build.binary(op, build.cast(x, "INT32"), number), tensor([256], "INT8")
    )
    rule = integers.quotients_in_float if "FLOOR" in op else integers.integers_in_float
    check(data, rule, tolerance=0, inputs=EVERY_BYTE)


def embedding(rows):
    def body(build, ids, table):
        wrapped = build.select(build.binary("LESS", ids, 0), build.add(ids, rows), ids)
        return build.op("GATHER", table, wrapped)

    return make_model(body, tensor([4], "INT32"), tensor([rows, 2]))


def test_indices_pass_through_floats_only_up_to_2048():
    inputs = [np.int32([0, -2048, 2047, -1]), np.arange(4096).reshape(2048, 2)]
    check(embedding(2048), integers.integers_in_float, tolerance=0, inputs=inputs)
    with pytest.raises(AssertionError, match="within 2,048"):
        check(embedding(2050), integers.integers_in_float)


def test_integers_of_unknown_size_stay():
    assert changes(make_model(lambda build, x: build.add(x, 1), tensor([1, 4], "INT32")), "gpu-classic") == []


@few
@given(shapes)
def test_a_cast_moves_up(shape):
    def body(build, x):
        return build.cast(build.op("TILE", x, [2] * len(shape)), "FLOAT32")

    data = make_model(body, tensor(shape, "INT32"))
    check(data, integers.cast_first, tolerance=0, inputs=[random_inputs(data)[0] * (2**31 - 1)])


def test_a_truncating_cast_is_not_read_past():
    def body(build, x):
        return build.cast(build.reshape(build.cast(x, "INT32"), [6]), "FLOAT32")

    check(make_model(body, tensor([2, 3])), integers.cast_first, tolerance=0)


@settings(max_examples=20)
@given(
    shapes,
    st.sampled_from(sorted(COMPARES)),
    st.sampled_from(["FLOAT32", "INT32"]),
    st.sampled_from(["LOGICAL_AND", "LOGICAL_OR"]),
    st.sampled_from(["REDUCE_ALL", "REDUCE_ANY"]),
)
def test_masks_keep_infinities_and_nan_out_of_the_other_branch(shape, comparison, type, logic, reduction):
    def body(build, x, flags, y):
        mask = build.op(
            logic, build.binary(comparison, x, 1), build.op("LOGICAL_NOT", build.cast(flags, "BOOL"))
        )
        rows = build.op(reduction, mask, [-1], keep_dims=True)
        return build.select(mask, build.op("LOG", y), -np.inf), build.cast(rows, "FLOAT32")

    data = make_model(body, tensor(shape, type), tensor(shape, "INT32"), tensor(shape))
    check(data, masks.masks_in_float, logic, 0)


@pytest.mark.parametrize("type", ["FLOAT32", "INT32"])
def test_the_classic_gpu_takes_a_mask_with_several_readers(type):
    def body(build, ids, x):
        mask = build.reshape(build.binary("NOT_EQUAL", ids, 0), [1, 1, 1, 4])
        first = build.select(mask, x, -np.inf)
        return build.select(mask, build.op("EXP", first), 2)

    check_whole(make_model(body, tensor([1, 4], type), tensor([1, 2, 3, 4])), "gpu-classic")


def test_two_large_integers_are_not_compared_as_floats():
    def body(build, x, y):
        return build.select(build.binary("EQUAL", x, y), 1, 2)

    assert changes(make_model(body, *[tensor([1, 4], "INT32")] * 2), "gpu-classic") == []
