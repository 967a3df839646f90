"""A Flex op with its operands and attributes, and the check that `fix` keeps what it computes."""

import zlib
from typing import Any, NamedTuple

import numpy as np
import pytest

from tests.support.fixing import fixed, op_names, run
from tests.support.flex_oracle import Fed, as_array
from tflite_partition.rewrite.leftovers import leftovers
from tflite_partition.rewrite.rule import EXACT, PIN_FLAG


def weights(*shape, type="float32", low=-2, high=2):
    """Seeded by its description and by how many were drawn before it in the same file."""
    random = np.random.default_rng([zlib.crc32(repr((shape, type, low, high)).encode()), next(_draws)])
    if type == "bool":
        return np.asarray(random.random(shape) < 0.5)
    if type == "complex64":
        return (weights(*shape) + 1j * weights(*shape)).astype(type)
    draw = random.uniform if "float" in type else random.integers
    return np.asarray(draw(low, high, shape)).astype(type)


def x(*shape, **description):
    return Fed(weights(*shape, **description))


def ints(*shape, type="int32", low=-50, high=50):
    return x(*shape, type=type, low=max(low, 0) if type.startswith("u") else low, high=high)


def fed(values, type=None):
    return Fed(as_array(values) if type is None else np.asarray(values, type))


class Case(NamedTuple):
    op: str
    operands: tuple[Any, ...]
    attributes: dict[str, Any]
    needs_pin: bool
    outputs: int | None
    tolerance: float


def case(op, *operands, needs_pin=False, outputs=None, tolerance=1e-5, **attributes):
    return Case(op, operands, attributes, needs_pin, outputs, tolerance)


def each_case(cases):
    global _draws
    _draws = iter(range(1 << 30))
    return pytest.mark.parametrize("case", cases, ids=[each.op for each in cases])


_draws = iter(range(1 << 30))


def without_flex(model, **flags):
    new, result = fixed(model, "flex", **{"allow": ["float32"], **flags})
    assert not [name for name in op_names(new) if name.startswith("Flex")], leftovers(result)
    return new, result


def assert_close(expected, actual, tolerance):
    for want, got in zip(expected, actual, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if tolerance and want.dtype.kind in "fc":
            share = max(tolerance, 4e-3 if want.dtype == np.float16 else 0)
            largest = np.abs(want[np.abs(want) < np.float32(1e30)]).max(initial=0)
            np.testing.assert_allclose(got, want, rtol=share, atol=share * float(largest))
        else:
            np.testing.assert_array_equal(got, want)


def check_model(oracle, model, *feeds, tolerance=1e-5):
    """The fixed model, on LiteRT and on TensorFlow's builtins, computes what the Flex delegate does."""
    assert any(name.startswith("Flex") for name in op_names(model))
    new, result = without_flex(model)
    is_exact = all(change.error == EXACT for change in result.changes)
    for inputs in feeds:
        expected = oracle.run(model, inputs)
        assert_close(expected, run(new, inputs), tolerance)
        assert_close(expected, run(new, inputs, xnnpack=True), 10 * tolerance)
        assert_close(expected, oracle.run(new, inputs), 0 if is_exact else tolerance)
    return new


def check(oracle, case):
    """With static shapes, then with every size resizable and declared as 1."""
    for is_resizable in (False, True):
        model, inputs = oracle.model(case.op, case.operands, case.attributes, is_resizable, case.outputs)
        if is_resizable and case.needs_pin:
            assert [each.flag for each in leftovers(fixed(model, "flex")[1])] == [PIN_FLAG]
        else:
            check_model(oracle, model, inputs, tolerance=case.tolerance)
