"""Removing Flex ops keeps what they compute at the edges of their domains, and on TensorFlow Lite 2.18."""

from functools import partial

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from tests.support.arithmetic import weights
from tests.support.fixing import fixed, make_model, run, tensor
from tests.support.flex_cases import assert_close, case, check, each_case, fed, without_flex, x
from tflite_partition import api, partition
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode
from tflite_partition.rewrite.leftovers import leftovers

UNIT, SMALL, POINT = [0, 0, 1, 1], [0.2, 0.2, 0.3, 0.3], [0.5] * 4
IGNORE = {"bad_indices_policy": "IGNORE"}
OUTSIDE = [[0, 1], [0, 4], [1, -1], [2, 3]]  # of [3, 4]; each is inside as a flat position

fix = partial(api.fix, verify=False)  # the rewrites have to be safe by themselves


def suppression(boxes, overlap):
    boxes, scores = np.float32(boxes), np.float32([0.9, 0.8, 0.7])
    return [
        case("NonMaxSuppressionV3", fed(boxes), fed(scores), 3, overlap, 0.0),
        case(
            "CombinedNonMaxSuppression",
            boxes[None, :, None],
            fed(scores[None, :, None]),
            3,
            3,
            overlap,
            0.0,
            needs_pin=True,
        ),
    ]


@each_case(
    [
        *suppression([UNIT, UNIT, SMALL], 1.0),
        *suppression([POINT, UNIT, POINT], 0.5),
        case("Tan", fed([1e4, -1e5, 123456.0, 1.0])),
        case("FloorMod", fed(np.zeros((0, 9), "int32")), fed(0)),
        case("GatherNd", x(3, 4, 2), fed(OUTSIDE), **IGNORE),
        case("ScatterNd", fed(OUTSIDE), x(4), [3, 4], **IGNORE),
        *(
            case(f"TensorScatter{kind}", x(3, 4), fed(OUTSIDE), x(4), **IGNORE)
            for kind in ("Add", "Max", "Update")
        ),
        case("Conv2D", x(1, 17, 18, 2), x(3, 3, 2, 4).array, strides=[1, 10, 10, 1], padding="SAME"),
    ]
)
def test_the_builtins_agree_at_the_edges(oracle, case):
    check(oracle, case)
    model, inputs = oracle.model(case.op, case.operands, case.attributes)
    assert_close(oracle.run(model, inputs), oracle.run(without_flex(model)[0], inputs, xnnpack=True), 1e-4)


@each_case(
    [
        case("MatrixInverse", fed([[1.0, 2.0], [2.0, 4.0]])),
        case("GatherNd", x(3, 4), fed([[0, 4]])),
        case("GatherV2", x(2, 4), fed([[4], [0]]), 1, batch_dims=1),
        case("ScatterNd", fed([[0, 4]]), x(1), [3, 4]),
        *(case(f"TensorScatter{kind}", x(3, 4), fed([[1, -1]]), x(1)) for kind in ("Add", "Max", "Update")),
        case("SegmentSum", x(3), fed([0, 2, 1])),
        case("Bincount", fed([0, -1]), 3, x(2)),
        case("InvertPermutation", fed([0, 0, 1])),
        case("SparseToDense", fed([[0, 4]]), [3, 4], x(1), 0.0),
        case("SparseToDense", fed([2, 1]), [3], x(2), 0.0),
        case("DynamicPartition", x(2), fed([0, 2]), num_partitions=2),
        case("Slice", x(4), fed([3]), [2]),
        case("StridedSlice", x(4), fed([4]), fed([5]), [1], shrink_axis_mask=1),
        case("MirrorPad", x(2), fed([[2, 0]]), mode="REFLECT"),
        case("SparseSoftmaxCrossEntropyWithLogits", x(1, 3), fed([3])),
        case("CheckNumerics", fed([1.0, np.inf]), message=""),
        case("NonMaxSuppressionV3", x(3, 4), x(3), 3, fed(1.5), 0.0),
    ]
)
def test_what_tensorflow_rejects_still_fails(oracle, case):
    model, inputs = oracle.model(case.op, case.operands, case.attributes)
    new, _ = without_flex(model)
    for runner, each in ((oracle.run, model), (oracle.run, new), (run, new)):
        with pytest.raises(RuntimeError, match="failed to"):
            runner(each, inputs)


def test_a_division_before_a_test_for_infinity_stays(oracle):
    def body(b, top, bottom):
        (ratio,) = oracle.node(b, "RealDiv", top, bottom)
        return b.select(*oracle.node(b, "IsFinite", ratio), ratio, 0)

    new, result = fixed(make_model(body, tensor([2]), tensor([2])), "flex")
    assert oracle.run(new, [np.float32([1, 4]), np.float32([0, 2])])[0].tolist() == [0, 2]
    assert [(left.op, "infinity" in left.why) for left in leftovers(result)] == [("FlexRealDiv", True)]
    assert "still needs the Flex delegate" in fix(new, "flex").to_dict()["problems"][0]


def test_a_product_that_overflows_before_it_meets_a_zero_is_zero(oracle):
    factors = fed([[1e30, 1e30, 0.0], [np.nan, 1.0, 0.0], [2.0, 3.0, 4.0]])
    model, inputs = oracle.model("Prod", [factors, [1]], {})
    np.testing.assert_array_equal(run(without_flex(model)[0], inputs)[0], [0, np.nan, 24])


@pytest.mark.parametrize("target", ["flex", "xnnpack"])
def test_an_empty_output_can_be_read(oracle, target):
    model = make_model(lambda b, _: oracle.node(b, "Identity", b.constant(np.zeros((0, 3)))), tensor([2]))
    interpreter = Interpreter(model_content=fixed(model, target)[0])
    interpreter.allocate_tensors()
    interpreter.invoke()
    assert interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).shape == (0, 3)


def test_the_groups_of_a_convolution_follow_its_channels(oracle):
    operands, options = [x(1, 4, 4, 2), x(3, 3, 2, 4).array], {"strides": [1] * 4, "padding": "SAME"}
    model, _ = oracle.model("Conv2D", operands, options, is_resizable=True)
    interpreter = Interpreter(model_content=without_flex(model)[0])
    for channels in (2, 4):
        image = x(1, 4, 4, channels).array
        interpreter.resize_tensor_input(0, image.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, image)
        interpreter.invoke()
        found = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        assert_close(oracle.run(model, [image]), [found], 1e-5)


@pytest.mark.parametrize(("op", "wanted"), [("Sqrt", [0, np.inf, 2]), ("Rsqrt", [np.inf, 0, 0.5])])
def test_a_root_is_no_nan_with_either_xnnpack(oracle, op, wanted):
    model, inputs = oracle.model(op, [fed([0.0, np.inf, 4.0])], {})
    for runner in (run, oracle.run):
        assert runner(without_flex(model)[0], inputs, xnnpack=True)[0].tolist() == pytest.approx(wanted)


def test_erf_ends_at_one_and_keeps_nan(oracle):
    model, inputs = oracle.model("Erf", [fed([*np.linspace(3, 9, 99), -9.0, np.nan])], {})
    for xnnpack in (False, True):
        (found,) = run(without_flex(model)[0], inputs, xnnpack)
        assert found[:-1].max() == found[-3] == -found[-2] == 1 and np.isnan(found[-1])


def test_a_large_value_spoils_no_later_channel_of_a_local_response(oracle):
    image = fed([[[[1.0, 2.0, -1e9, 3.0, 1.0, 2.0, 3.0]]]])
    model, inputs = oracle.model("LRN", [image], {"depth_radius": 1})
    assert_close(oracle.run(model, inputs), run(without_flex(model)[0], inputs), 1e-5)


def test_a_resizable_batch_excuses_no_failure_with_xnnpack(oracle):
    window = {"ksizes": [1, 3, 3, 1], "strides": [1, 3, 3, 1], "rates": [1] * 4, "padding": "VALID"}
    model = make_model(lambda b, x: oracle.node(b, "ExtractImagePatches", x, **window), tensor([-1, 2, 6, 4]))
    new, _ = fixed(model, "flex")
    assert oracle.run(new, [np.zeros((1, 2, 6, 4), "float32")], xnnpack=True)[0].shape == (1, 0, 2, 36)


def test_a_running_product_keeps_nan(oracle):
    model, inputs = oracle.model("Cumprod", [fed([2.0, np.nan, 0.5, 3.0]), 0], {})
    np.testing.assert_array_equal(run(without_flex(model)[0], inputs)[0], oracle.run(model, inputs)[0])


def test_soft_suppression_stays_with_its_reason(oracle):
    model, _ = oracle.model("NonMaxSuppressionV5", [x(3, 4), x(3), 3, 0.3, 0.2, 0.5], {})
    assert ["soft suppression" in left.why for left in leftovers(fixed(model, "flex")[1])] == [True]


def test_a_list_rejects_an_index_past_its_end(oracle):
    source = """def model(x, at):
        return tf.TensorArray(tf.float32, 3, element_shape=[2]).write(at, x).stack()"""
    new, _ = without_flex(oracle.ask("convert", source, [([2], "float32"), ([], "int32")], False))
    assert run(new, [np.ones(2), np.array(2)])[0].sum() == 2
    with pytest.raises(RuntimeError):
        run(new, [np.ones(2), np.array(3)])


def test_random_numbers_in_a_loop_stay_random(oracle):
    source = """def model(x):
        drawn = tf.TensorArray(tf.int32, 0, dynamic_size=True)
        step = lambda i, all: (i + 1, all.write(i, tf.random.uniform([], 0, 10**6, tf.int32, seed=1)))
        return tf.while_loop(lambda i, _: i < x, step, (0, drawn))[1].stack()"""
    new, _ = without_flex(oracle.ask("convert", source, [([], "int32")], False))
    first, second = (run(new, [np.array(6)])[0].tolist() for _ in range(2))
    assert len(set(first)) > 3 and first != second


@pytest.mark.parametrize("rank", [7, 8])
def test_a_transposition_of_a_high_rank_runs_with_the_old_xnnpack(oracle, rank):
    model, inputs = oracle.model("Transpose", [x(*[2] * rank), list(range(rank))[::-1]], {})
    new, _ = without_flex(model)
    assert not partition(new, "xnnpack@2.18").to_dict()["failures"]
    assert_close(oracle.run(model, inputs), oracle.run(new, inputs, xnnpack=True), 0)


def test_a_newer_oldest_runtime_is_told(oracle):
    model, _ = oracle.model("BroadcastTo", [x(3), [2, 3]], {})
    found = fix(model, "flex").to_dict()
    assert (
        found["after"]["oldest_runtime"] == "2.5" and "needs runtime 2.5 or newer" in found["consequences"][0]
    )


def branching(add):
    """Each of three subgraphs adds float16 constants of its own."""

    def body(b, value, condition):
        branches = []
        for number in (2, 3):
            branches.append(graph := b.draft.add_graph(f"branch {number}"))
            graph.inputs = [own := tensor([64])]
            graph.outputs = [add(Builder(b.draft, graph, prefix=graph.name), own, number)]
        result = tensor([64])
        b.insert(
            DraftNode("IF", (condition, add(b, value, 1)), (result,), {}, "IfOptions", calls=tuple(branches))
        )
        return result

    return make_model(body, tensor([64]), tensor([1], "BOOL"))


BRANCH_INPUTS = [np.zeros(64, "float32"), np.array([True])]


def test_the_shared_weight_buffer_is_reported_and_cured(oracle):
    data = branching(lambda b, y, n: b.add(y, b.op("DEQUANTIZE", b.constant([n] * 64, "FLOAT16"))))
    new, result = fixed(data, "xnnpack@2.18")
    assert [(each.id, each.subgraph) for each in result.before.hazards] == [
        ("wrong-weight-buffer", n) for n in (0, 1)
    ]
    assert oracle.run(data, BRANCH_INPUTS, xnnpack=True)[0][0] != 3
    assert (oracle.run(new, BRANCH_INPUTS, xnnpack=True)[0] == 3).all()


def test_float16_flex_ops_do_not_come_to_share_the_weight_buffer(oracle):
    def add(b, y, n):
        return b.cast(
            *oracle.node(b, "AddV2", b.cast(y, "FLOAT16"), b.constant([n] * 64, "FLOAT16")), "FLOAT32"
        )

    new, _ = without_flex(branching(add))
    assert (oracle.run(new, BRANCH_INPUTS, xnnpack=True)[0] == 3).all()


@pytest.mark.parametrize("op", ["CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize(
    ("size", "taps", "stride"), [(18, 3, 10), (18, 3, 8), (18, 1, 10), (6, 2, 3), (5, 2, 3)]
)
def test_a_stride_over_the_end_is_reported_just_where_it_is_wrong(oracle, op, size, taps, stride):
    def body(b, image):
        options = {"padding": "SAME", "stride_h": stride, "stride_w": 1}
        options |= {} if op == "CONV_2D" else {"depth_multiplier": 1}
        return b.op(
            op, image, weights(b, 4 if op == "CONV_2D" else 1, taps, taps, 4), weights(b, 4), **options
        )

    data, inputs = make_model(body, tensor([1, size, 5, 4])), [x(1, size, 5, 4).array]
    new, result = fixed(data, "xnnpack@2.18")
    want = oracle.run(data, inputs)
    is_wrong = not np.allclose(oracle.run(data, inputs, xnnpack=True), want, atol=1e-4)
    assert [each.id for each in result.before.hazards] == ["wrong-same-padding"] * is_wrong
    assert_close(want, oracle.run(new, inputs, xnnpack=True), 1e-5)
