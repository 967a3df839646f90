from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.fixing import apply_rule, assert_same, fixed, make_model, op_names, tensor
from tflite_partition.transforms.fixes.arithmetic.normalization import l2_normalization


def normalized(shape):
    return make_model(lambda build, x: build.op("L2_NORMALIZATION", x), tensor(shape))


@settings(max_examples=15)
@given(st.lists(st.integers(1, 5), min_size=1, max_size=4))
def test_l2_normalization_keeps_the_outputs(shape):
    data = normalized(shape)
    new = apply_rule(data, l2_normalization)
    assert "L2_NORMALIZATION" not in op_names(new)
    assert_same(data, new, tolerance=1e-6)


def test_the_gpu_takes_a_rewritten_l2_normalization():
    _, result = fixed(normalized([1, 4, 4, 8]), "gpu")
    assert (result.before.totals.cpu.nodes, result.after.totals.cpu.nodes) == (1, 0)
