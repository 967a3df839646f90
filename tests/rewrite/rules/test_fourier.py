import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.arithmetic import changes, check, check_whole
from tests.support.fixing import finite_model
from tflite_partition.rewrite.rules.reductions import fourier


def spectrum(op, frames, samples, length):
    def body(build, x):
        z = build.op("RFFT2D", x, [1, length], type="COMPLEX64", shape=[frames, 1, length // 2 + 1])
        return build.op(op, build.reshape(z, [frames, -1]))

    return finite_model(body, [frames, 1, samples])


@settings(max_examples=15)
@given(
    st.sampled_from(["COMPLEX_ABS", "IMAG", "REAL"]), st.integers(1, 3), st.integers(3, 70), st.integers(2, 6)
)
def test_frames_are_cropped_or_padded_to_the_length(op, frames, samples, power):
    check(spectrum(op, frames, samples, 2**power), fourier, "RFFT2D")


@pytest.mark.parametrize("delegate", ["gpu", "gpu-classic", "xnnpack"])
def test_delegates_take_a_spectrogram(delegate):
    check_whole(spectrum("COMPLEX_ABS", 3, 16, 16), delegate, 1e-5)


def test_a_long_transform_stays():
    assert "fourier" not in changes(spectrum("REAL", 1, 4096, 4096), "xnnpack")
