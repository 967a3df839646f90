import numpy as np
import pytest

from tests.support.fixing import make_model, run, saved, tensor
from tflite_partition import load
from tflite_partition.draft.read import draft_of
from tflite_partition.rewrite.tidy import tidy


@pytest.mark.parametrize("is_view", [True, False])
@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL", "DIV", "SOFTMAX"])
def test_an_op_in_place_does_not_write_over_a_view_that_another_node_reads(op, is_view):
    def body(build, x):
        def view(value, *shape):
            return build.op("RESHAPE", value, shape, shape=shape)

        first = build.op("ABS", x)
        middle = view(first, 2, 4) if is_view else build.binary("ADD", first, np.zeros(8))
        last = view(middle, 4, 2)
        written = build.op(op, last, beta=1.0) if op == "SOFTMAX" else build.binary(op, last, 3)
        return [build.op("NEG", written), build.op("NEG", middle)]

    data, x = make_model(body, tensor([8])), np.arange(1, 9, dtype=np.float32)
    assert not np.array_equal(run(data, [x])[1].ravel(), -x)  # the runtime's fault
    tidy(draft := draft_of(load(data)))
    assert np.array_equal(run(saved(draft), [x])[1].ravel(), -x)
