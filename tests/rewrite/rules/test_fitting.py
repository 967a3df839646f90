"""Models that TFLite Micro or an older runtime does not load, and does after `fix`."""

import numpy as np
import pytest

import tflite_partition
from tests.support.arithmetic import weights
from tests.support.fixing import assert_same, make_model, op_names, random_inputs, run, scaled, tensor
from tests.support.model_builder import ModelBuilder
from tests.support.oracles.micro import micro_outputs
from tflite_partition.facts.runtime_versions import too_new_for
from tflite_partition.graph.model import Quantization

STRIDES = {"stride_h": 1, "stride_w": 1}
BYTES = tensor([1, 6, 6, 4], "UINT8", scaled(0.02, 100))


def steps(b, type, shape, quantization):
    limits = np.iinfo(type.lower())
    drawn = np.random.default_rng(shape).integers(max(limits.min, -127), limits.max + 1, shape)
    return b.constant(drawn, type, quantization)


def unsigned_layer(op, shape, channels, zero_point, **options):
    def body(b, x):
        bias = b.constant(range(channels), "INT32", scaled(0.02 * 0.01))
        kernel = steps(b, "UINT8", shape, scaled(0.01, zero_point))
        return b.op(op, x, kernel, bias, quantization=scaled(0.25, 90), type="UINT8", **options)

    return make_model(body, BYTES)


def dynamic_range(units, type="INT8"):
    def body(b, x):
        scales = Quantization(tuple(np.linspace(0.01, 0.02, units)), (0,) * units, 0, None, {})
        return b.op("FULLY_CONNECTED", x, steps(b, type, (units, 16), scales), weights(b, units))

    return make_model(body, tensor([-1, 16]))


def of(body, *inputs):
    return lambda: make_model(body, *inputs)


INTEGERS, MASK = tensor([3, 8], "INT16"), tensor([3, 8], "BOOL")
POOL = {"filter_height": 2, "filter_width": 2, "padding": "VALID", **STRIDES}
ON_MICRO = {
    "convolution": lambda: unsigned_layer("CONV_2D", (3, 3, 3, 4), 3, 170, **STRIDES),
    "nine bits": lambda: unsigned_layer("CONV_2D", (30, 3, 3, 4), 30, 0, **STRIDES),
    "depthwise": lambda: unsigned_layer(
        "DEPTHWISE_CONV_2D", (1, 3, 3, 8), 8, 110, depth_multiplier=2, **STRIDES
    ),
    "dense": lambda: unsigned_layer("FULLY_CONNECTED", (5, 24), 5, 140),
    "pool": of(lambda b, x: b.op("AVERAGE_POOL_2D", x, like=x, **POOL), BYTES),
    "sum": of(lambda b, x: b.add(x, b.op("MAX_POOL_2D", x, **{**POOL, "padding": "SAME"}), like=x), BYTES),
    "pixels": of(lambda b, x: b.cast(x, "FLOAT32"), tensor([-1, 8], "UINT8")),
    "float16": of(
        lambda b, x: b.mul(x, b.op("DEQUANTIZE", b.constant([0.1, 3], "FLOAT16"))), tensor([-1, 2])
    ),
    "floor": of(lambda b, x: b.binary("FLOOR_DIV", b.cast(x, "INT32"), np.array([7, -7] * 4)), INTEGERS),
    "modulus": of(lambda b, x: b.binary("FLOOR_MOD", b.cast(x, "INT32"), np.array([7, -7] * 4)), INTEGERS),
    "integer choice": of(lambda b, c, x: b.select(c, b.cast(x, "INT32"), 2**31 - 1), MASK, INTEGERS),
    "rows": of(lambda b, c, x: b.op("SELECT", c, x, b.op("NEG", x)), tensor([3], "BOOL"), tensor([3, 3])),
    "moved mask": of(lambda b, c: b.transpose(c, [1, 0]), MASK),
}


def interface(model):
    graph = tflite_partition.load(model).subgraphs[0]
    ends = (graph.tensors[at] for at in graph.inputs + graph.outputs)
    return [(each.name, each.type, each.shape_signature, each.quantization) for each in ends]


@pytest.mark.parametrize("name", ON_MICRO)
def test_micro_gives_what_the_original_does_on_litert(name, micro_oracle):
    model = ON_MICRO[name]()
    new, inputs = tflite_partition.fix(model, "micro", verify=False).to_bytes(), random_inputs(model)
    assert micro_outputs(model, inputs) is None
    assert interface(new) == interface(model)
    rounds = name in (
        "convolution",
        "nine bits",
        "depthwise",
        "dense",
    )  # the runtimes round a sum in two ways
    found = micro_outputs(new, inputs)[0].astype(float)
    np.testing.assert_allclose(found, run(model, inputs)[0].astype(float), rtol=0, atol=int(rounds))


@pytest.mark.parametrize("model", [dynamic_range(400), dynamic_range(1, "UINT8")], ids=["INT8", "UINT8"])
def test_dynamic_range_weights_become_floats(model, micro_oracle):
    fixed, inputs = tflite_partition.fix(model, "micro"), random_inputs(model)
    expected = run(model, inputs)[0]
    np.testing.assert_allclose(micro_outputs(fixed.to_bytes(), inputs)[0], expected, atol=0.1)
    grows = any("weights grow" in each for each in fixed.to_dict()["consequences"])
    assert grows == (expected.size > 1)


def transposed(b, x):
    options = {"padding": "SAME", "fused_activation_function": "RELU6", **STRIDES}
    return b.op("TRANSPOSE_CONV", [1, 4, 4, 2], weights(b, 2, 3, 3, 2), x, **options)


def lookup(b, x):
    table = steps(b, "INT8", (2, 4), Quantization((0.5, 0.25), (0, 0), 0, None, {}))
    return b.op("EMBEDDING_LOOKUP", x, table, type="FLOAT32")


TOO_NEW = {
    "channels": (lambda: dynamic_range(4), "2.14"),
    "one unit": (lambda: dynamic_range(1), "2.14"),
    "mask": (of(lambda b, c: b.op("GATHER_ND", c, [[2], [0]]), MASK), "2.14"),
    "lookup": (of(lookup, tensor([5], "INT32")), "2.14"),
    "update": (
        of(
            lambda b, x, at: b.op("DYNAMIC_UPDATE_SLICE", x, weights(b, 2), at),
            tensor([4]),
            tensor([1], "INT64"),
        ),
        "2.14",
    ),
    "activation": (of(transposed, tensor([1, 4, 4, 2])), "2.12"),
}


@pytest.mark.parametrize("delegate", ["flex", "xnnpack", "gpu"])
@pytest.mark.parametrize("name", TOO_NEW)
def test_no_op_is_too_new_afterwards(name, delegate):
    make, release = TOO_NEW[name]
    model, wanted = make(), (*map(int, release.split(".")), 0)
    new = tflite_partition.fix(model, delegate, oldest_runtime=release, verify=False).to_bytes()
    assert too_new_for(tflite_partition.load(model), wanted)
    assert not too_new_for(tflite_partition.load(new), wanted)
    assert_same(model, new, tolerance=1e-5)


def test_an_op_that_stays_too_new_is_a_problem():
    model = make_model(lambda b, x: b.binary("ATAN2", x, x), tensor([4]))
    summary = tflite_partition.fix(model, "flex", oldest_runtime="2.9", verify=False).to_dict()
    assert summary["problems"] == [
        "It does not load, since runtime 2.9 lacks ATAN2 version 1, which came in 2.10."
    ]
    assert [each["op"] for each in summary["left"]] == ["ATAN2"]


def test_an_unused_operator_code_is_dropped():
    model = ModelBuilder()
    model.operator_code("FULLY_CONNECTED", 12)
    graph = model.graphs[0]
    graph.outputs.append(graph.apply("ABS", [graph.input([2])]))
    new = tflite_partition.fix(model.pack(), oldest_runtime="2.14", verify=False).to_bytes()
    assert {op for op, _, _ in tflite_partition.load(new).operator_codes} == {*op_names(new)} == {"ABS"}


def test_the_report_offers_the_command_and_it_works(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.tflite").write_bytes(dynamic_range(4))
    (line,) = [each for each in run_cli("m.tflite").out.splitlines() if "--oldest-runtime" in each]
    assert run_cli(*line.split()[1:]).status == 0
    assert run_cli("check", "m_fixed.tflite", "--oldest-runtime", "2.14").status == 0


@pytest.mark.parametrize(
    ("name", "delegate", "id"),
    [
        ("exp_int8", "edgetpu", "op-version"),
        ("edgetpu_transpose_conv_v4", "edgetpu", "op-version"),
        ("dense_per_channel_int8", "nnapi", "per-channel-dense"),
    ],
)
def test_what_a_compiler_or_android_rejects_is_said_and_cured(name, delegate, id, report, shared):
    path = shared / f"faults/targets/{name}.tflite"
    assert {each["id"] for each in report(path, "-d", delegate)["failures"]} == {id}
    assert tflite_partition.fix(path, delegate).to_dict()["after"]["failures"] == 0


def test_a_squeeze_gets_a_form_that_the_edge_tpu_is_known_to_take():
    def body(b, x):
        return b.op("SQUEEZE", b.op("RELU", x, like=x.copy()), squeeze_dims=[1, 2])

    data = make_model(body, tensor([1, 1, 1, 8], "INT8", scaled(0.1)))
    new = tflite_partition.fix(data, "edgetpu").to_bytes()
    left = [
        tflite_partition.partition(each, "edgetpu").to_dict()["totals"]["cpu_nodes"] for each in (data, new)
    ]
    assert left == [1, 0]
    assert_same(data, new, [np.int8([-128, -9, -1, 0, 1, 9, 99, 127]).reshape(1, 1, 1, 8)])


def test_qualcomm_stops_at_a_type_and_leaves_computed_bounds():
    spectrum = make_model(lambda b, x: b.op("ABS", b.op("REAL", x)), tensor([4], "COMPLEX64"))
    assert "COMPLEX64" in tflite_partition.partition(spectrum, "qualcomm").refused["qualcomm"]
    moving = make_model(
        lambda b, x, at: b.op("SLICE", x, at, [2], shape=[2]), tensor([4]), tensor([1], "INT32")
    )
    assert (
        tflite_partition.partition(moving, "qualcomm").reasons(0)["qualcomm"].rule == "parameter-not-constant"
    )


def test_scores_that_share_a_scale_with_boxes_are_lost(run_cli, shared):
    text = run_cli(shared / "faults/targets/boxes_scores_int8.tflite").out
    assert "CONCATENATION at node 10" in text and "Nothing worth changing" not in text
    assert "8-bit CONCATENATION" not in run_cli(shared / "zoo/google-coral+test_data/split_concat.tflite").out
