"""Flex ops beside other nodes, in other types, drawing at random, and with no builtin."""

import numpy as np
import pytest

from tests.support.fixing import fixed, make_model, op_names, run, tensor
from tests.support.flex_cases import check_model, weights, without_flex, x
from tests.support.flex_oracle import flex_options
from tests.support.model_builder import ModelBuilder
from tflite_partition import load
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.graph.node_def import exact_attributes
from tflite_partition.rewrite.leftovers import leftovers

ROOT_HALF = 0.5**0.5


def reasons(model, **flags):
    return [(each.op, each.why, each.flag) for each in leftovers(fixed(model, "flex", **flags)[1])]


@pytest.mark.parametrize(
    ("gelu", "expected"),
    [
        (lambda b, x, erf: b.mul(b.mul(x, 0.5), b.add(erf(b.mul(x, ROOT_HALF)), 1)), ["GELU"]),
        (lambda b, x, erf: b.mul(x, b.mul(0.5, b.add(1, erf(b.div(x, 2**0.5))))), ["GELU"]),
        (lambda b, x, erf: b.mul(b.mul(x, b.add(erf(b.mul(x, ROOT_HALF)), 1)), 0.5), ["GELU"]),
        (lambda b, x, erf: b.mul(b.mul(x, 0.5), b.add(erf(b.mul(x, 0.70703)), 1)), ["MUL", "GELU", "MUL"]),
        (lambda b, x, erf: b.mul(b.mul(x, 0.5), b.add(erf(b.mul(x, ROOT_HALF)), 2)), None),
        (lambda b, x, erf: b.mul(b.op("ABS", x), b.add(erf(b.mul(x, ROOT_HALF)), 1)), None),
    ],
)
def test_erf_becomes_gelu_only_where_it_is_part_of_one(oracle, gelu, expected):
    model = make_model(lambda b, x: gelu(b, x, lambda y: oracle.node(b, "Erf", y)[0]), tensor([-1, 9]))
    names = op_names(check_model(oracle, model, [weights(4, 9, low=-4, high=4)]))
    assert names == expected if expected else "GELU" not in names


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_layer_takes_in_its_bias_and_activation_unless_others_read_it(oracle, is_shared):
    def body(b, x):
        (product,) = oracle.node(b, "MatMul", x, b.constant(weights(3, 4)))
        (biased,) = oracle.node(b, "BiasAdd", product, b.constant(weights(4)))
        return oracle.node(b, "Relu", biased) + [product] * is_shared

    new = check_model(oracle, make_model(body, tensor([-1, 3])), [weights(5, 3)])
    assert op_names(new) == ["FULLY_CONNECTED", *["ADD", "RELU"] * is_shared]


def test_ops_need_no_rank_from_the_file(oracle):
    def body(b, x):
        (y,) = oracle.node(b, "Squeeze", x)
        assert y.signature is None
        window = {"strides": [1, 2, 2, 1], "padding": "SAME"}
        (single,) = oracle.node(b, "Sum", y, b.constant([0, 1, 2, 3], "INT32"), keep_dims=True)
        return [
            *oracle.node(b, "Conv2D", y, b.constant(weights(2, 2, 3, 2)), **window),
            *oracle.node(b, "MaxPoolWithArgmax", y, ksize=[1, 2, 2, 1], **window),
            *oracle.node(b, "ConcatV2", [y, y], b.constant(-1, "INT32")),
            *oracle.node(
                b, "StridedSlice", y, *[b.constant([1, 1], "INT32")] * 3, new_axis_mask=1, end_mask=2
            ),
            *oracle.node(b, "SelectV2", b.binary("LESS", single, 0), single, single),
            *oracle.node(b, "BatchMatMulV2", y, y, adj_y=True),
            *(oracle.node(b, op, y)[0] for op in ("Softplus", "Atan", "Size", "Identity")),
        ]

    check_model(oracle, make_model(body, tensor([-1, -1, 4, 5, 3])), [weights(2, 1, 4, 5, 3)])


def test_bfloat16_is_computed_in_float32(oracle):
    def body(b, x):
        (narrow,) = oracle.node(b, "Cast", x, DstT="bfloat16")
        (constant,) = oracle.node(b, "Cast", b.constant(weights(9)), DstT="bfloat16")
        return oracle.node(b, "Cast", *oracle.node(b, "Mul", narrow, constant), DstT="float32")

    model, inputs = make_model(body, tensor([9])), [weights(9)]
    np.testing.assert_allclose(run(without_flex(model)[0], inputs), oracle.run(model, inputs), rtol=2**-7)


def test_float64_needs_consent(oracle):
    model, _ = oracle.model("Tanh", [x(3, type="float64")], {})
    assert [flag for *_, flag in reasons(model)] == ["--allow float32"]


@pytest.mark.parametrize(
    ("op", "operands", "attributes"),
    [
        ("RandomUniform", [[4000]], {"dtype": "float64"}),
        ("RandomStandardNormal", [[40, 100]], {"dtype": "float32"}),
        ("RandomUniformInt", [[4000], -3, 4], {}),
        ("RandomUniformInt", [[4000], -(2**31), 2**31 - 1], {}),
        ("Multinomial", [x(1, 5), 4000], {}),
        ("RandomShuffle", [x(4000)], {}),
    ],
)
def test_random_numbers_keep_their_distribution(oracle, op, operands, attributes):
    model, inputs = oracle.model(op, operands, {"seed": 1, "seed2": 2, **attributes})
    (expected,), (actual,) = oracle.run(model, inputs), run(without_flex(model)[0], inputs)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert not any(np.array_equal(actual, each) for each in inputs)
    for limit in np.quantile(expected, np.linspace(0, 1, 11), method="nearest"):
        assert abs((actual <= limit).mean() - (expected <= limit).mean()) < 0.04


def test_an_assertion_still_stops_the_model(oracle):
    def body(b, x):
        oracle.node(b, "Assert", b.op("REDUCE_ALL", b.binary("LESS", x, 9), [0]), [x])
        return b.op("ABS", x)

    new = check_model(oracle, make_model(body, tensor([3])), [weights(3)])
    for model in (new, fixed(new, "xnnpack", shapes=["x0=3"])[0]):
        with pytest.raises(RuntimeError):
            run(model, [np.float32([1, 10, 1])])


def test_attributes_are_read_exactly(oracle):
    boundaries = np.sort(weights(100)).tolist()
    model, _ = oracle.model("Bucketize", [x(3)], {"boundaries": boundaries})
    assert exact_attributes(load(model).subgraphs[0].nodes[0].custom_options)["boundaries"] == boundaries


@pytest.mark.parametrize("options", [b"", b"\x01\x02\x03", bytes(flex_options("Conv2D", b""))])
def test_a_damaged_node_is_left_with_a_reason(options):
    def body(b, x):
        result = Value("FLOAT32", x.shape, x.shape, "y")
        b.insert(DraftNode("CUSTOM", (x, x), (result,), {}, None, "FlexConv2D", memoryview(options), 1))
        return result

    ((_, why, _),) = reasons(make_model(body, tensor([1, 1, 1, 1])))
    assert why in ("its attributes are damaged", "it lacks the attribute strides")


def test_an_op_without_a_builtin_points_to_the_signatures_that_are_free_of_it():
    builder = ModelBuilder()
    for key, graph, op in (
        ("infer", builder.main, "ABS"),
        ("train", builder.subgraph("train"), "FlexReluGrad"),
    ):
        graph.outputs = [graph.apply(op, [graph.input([2])])]
        builder.signature(key, graph)
    ((op, why, _),) = reasons(builder.pack())
    assert op == "FlexReluGrad"
    assert "training" in why
    assert why.endswith("`extract` can keep the signatures without such ops: infer")


def test_a_list_whose_elements_may_differ_in_shape_is_left_whole(oracle):
    def body(b, x, y):
        any_shape, kind = b.constant([-1], "INT32"), {"element_dtype": "float32"}
        (items,) = oracle.node(b, "TensorListReserve", any_shape, b.constant(2, "INT32"), **kind)
        for place, item in enumerate((x, y)):
            (items,) = oracle.node(b, "TensorListSetItem", items, b.constant(place, "INT32"), item)
        return oracle.node(b, "TensorListGetItem", items, b.constant(0, "INT32"), any_shape, **kind)

    found = reasons(make_model(body, tensor([-1]), tensor([-1])))
    assert len(found) == 3
    assert {why for _, why, _ in found} == {"the elements of its list may differ in shape"}


def test_a_list_that_nothing_reads_is_not_written(oracle):
    def body(b, x):
        (items,) = oracle.node(
            b, "TensorListReserve", b.constant([-1], "INT32"), b.constant(2, "INT32"), element_dtype="float32"
        )
        (items,) = oracle.node(b, "TensorListSetItem", items, b.constant(1, "INT32"), x)
        return oracle.node(b, "TensorListLength", items)

    new = check_model(oracle, make_model(body, tensor([-1])), [weights(3)])
    assert "DYNAMIC_UPDATE_SLICE" not in op_names(new)
