from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.arithmetic import check_whole
from tests.support.fixing import make_model, op_names, tensor


@settings(max_examples=10)
@given(st.integers(129, 700), st.integers(0, 2))
def test_xnnpack_takes_a_long_reversal_in_few_slices(size, axis):
    shape = [size if at == axis else 2 + at for at in range(3)]
    new = check_whole(
        make_model(lambda build, x: build.op("REVERSE_V2", x, [axis]), tensor(shape)),
        "xnnpack",
        allow=["slower"],
    )
    assert op_names(new).count("SLICE") <= 128


@settings(max_examples=10)
@given(st.integers(0, 99), st.integers(17, 99), st.sampled_from(["REFLECT", "SYMMETRIC"]))
def test_xnnpack_takes_wide_mirror_padding(before, after, mode):
    def body(build, x):
        return build.op("MIRROR_PAD", x, [[0, 0], [before, after], [1, 0]], mode=mode)

    check_whole(make_model(body, tensor([1, 100, 2])), "xnnpack")
