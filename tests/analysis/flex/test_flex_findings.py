from pathlib import Path

import pytest
from flatbuffers import flexbuffers

from tests.support.model_builder import ModelBuilder
from tflite_partition import load
from tflite_partition.analysis.flex import causes as evidence
from tflite_partition.analysis.flex import flex_findings
from tflite_partition.analysis.flex.advice import MAX_RANKS, REPLACEMENTS, builtin_types, library_by_op

MODELS = Path(__file__).parents[3] / "models"


def node_def(name="", **attributes):
    """Attributes are short strings or small integers."""

    def field(number, data):
        return bytes([number << 3 | 2, len(data)]) + data

    message = field(1, name.encode())
    for key, value in attributes.items():
        encoded = field(2, value.encode()) if isinstance(value, str) else bytes([3 << 3, value])
        message += field(5, field(1, key.encode()) + field(2, encoded))
    return bytes(flexbuffers.Dumps(["Op", message]))


def builder_of(converter="2.21.0"):
    builder = ModelBuilder()
    builder.main.apply("RELU", [builder.main.input([1])])
    if converter:
        builder.metadata("CONVERSION_METADATA", b"\x06\0\0\0" + converter.encode() + b"\0")
    return builder


def add_flex(graph, op, shape=(1, 4), type="FLOAT32", options=b"", inputs=1):
    """A shape of None has no rank."""
    fields = {"has_rank": shape is not None, "shape_signature": list(shape or ())}
    operands = [graph.tensor([abs(size) for size in shape or ()], type, **fields) for _ in range(inputs + 1)]
    graph.inputs += operands[:-1]
    graph.node("Flex" + op, operands[:-1], operands[-1:], custom_options=options)


def findings_of(builder):
    return flex_findings(load(builder.pack()))


def finding(op, *arguments, converter="2.21.0", **keywords):
    builder = builder_of(converter)
    add_flex(builder.main, op, *arguments, **keywords)
    [found] = findings_of(builder)
    return found


@pytest.mark.parametrize(
    ("op", "shape", "type", "options", "cause", "fix"),
    [
        ("Conv2D", (1, 8, 8, 8), "FLOAT16", b"", "type", "float32"),
        ("AddV2", (4,), "FLOAT64", b"", "type", "float32"),
        ("Pow", (4,), "INT64", b"", "type", "int32"),
        ("MatMul", (4, 4), "INT32", b"", "type", "float32"),
        ("Transpose", (4, 4), "COMPLEX64", b"", "type", None),
        ("Conv2D", (1, 8, 8, -1), "FLOAT32", b"", "unknown-channels", "channels"),
        ("Conv2D", (1, -1, 8, 8), "FLOAT32", node_def(data_format="NCHW"), "unknown-channels", "channels"),
        ("Conv2D", (1, -1, 8, 8), "FLOAT32", node_def(data_format="NHWC"), "unsupported-form", None),
        ("Conv2D", None, "FLOAT32", b"", "unknown-rank", "known rank"),
        ("Transpose", (2,) * 9, "FLOAT32", b"", "rank", "rank 8"),
        ("Transpose", (2,) * 6, "FLOAT32", b"", "unsupported-form", None),
        ("Pad", (2,) * 6, "FLOAT32", b"", "rank", "rank 5"),
        ("Roll", (-1, 4), "FLOAT32", b"", "dynamic-shape", "static shape"),
        ("DepthToSpace", (1, 4, 2, 2), "FLOAT32", node_def(data_format="NCHW"), "channels-first", "NHWC"),
        ("ResizeBicubic", (1, 4, 4, 3), "FLOAT32", b"", "no-builtin", "bilinear"),
        ("Tan", (4,), "FLOAT64", b"", "no-builtin", "Compute it in float32"),
        ("CropAndResize", (1, 4, 4, 3), "FLOAT64", b"", "no-builtin", None),
        ("Erf", (4,), "FLOAT32", b"", "no-builtin", None),
        ("Cast", (4,), "UINT64", b"", "unsupported-form", None),
        ("StopGradient", (4,), "FLOAT32", b"", "no-builtin", None),
        ("ReluGrad", (4,), "FLOAT32", b"", "training", None),
    ],
)  # fmt: skip
def test_the_cause_follows_the_evidence(op, shape, type, options, cause, fix):
    found = finding(op, shape, type, options)
    assert (found.op, found.cause) == (op, cause)
    assert found.fix is None if fix is None else fix in found.fix


@pytest.mark.parametrize(
    ("converter", "cause"),
    [
        (None, "old-converter"),
        ("2.9.1", "old-converter"),
        ("2.21.0", "unsupported-form"),
        ("3.0.0", "unsupported-form"),
    ],
)
def test_converting_again_is_advised_only_after_an_older_converter(converter, cause):
    assert finding("Softplus", converter=converter).cause == cause


def test_a_flex_identity_shows_that_builtins_were_not_allowed():
    builder = builder_of()
    add_flex(builder.main, "Softplus")
    add_flex(builder.main, "Identity")
    assert [found.cause for found in findings_of(builder)] == ["old-converter"] * 2


@pytest.mark.parametrize(
    ("batch", "slices", "cause"),
    [(-1, 3, "dynamic-shape"), (-1, 2, "unsupported-form"), (1, 3, "unsupported-form")],
)
def test_a_slice_that_adds_an_axis_to_a_dynamic_shape(batch, slices, cause):
    builder = builder_of()
    graph = builder.main
    bounds = graph.constant([0] * slices, "INT32")
    graph.apply("FlexStridedSlice", [graph.input([1, 4], shape_signature=[batch, 4]), bounds, bounds, bounds])
    assert [found.cause for found in findings_of(builder)] == [cause]


def test_erf_between_a_scaling_and_an_addition_is_a_gelu():
    builder = builder_of()
    graph = builder.main
    erf = graph.apply("FlexErf", [graph.apply("MUL", [graph.input([4]), graph.constant(0.7071)])])
    graph.apply("ADD", [erf, graph.constant(1.0)])
    assert [found.cause for found in findings_of(builder)] == ["gelu"]


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((-1, 4), b"", "dynamic-list"),
        ((1, 4), b"", "list-not-lowered"),
        ((1, 4), node_def(resize_if_index_out_of_bounds=1), "growing-list"),
    ],
)
def test_the_items_of_a_list_explain_all_its_ops(shape, options, cause):
    builder = builder_of()
    add_flex(builder.main, "TensorListReserve", (2,), "INT32")
    add_flex(builder.subgraph("body"), "TensorListSetItem", shape, options=options, inputs=3)
    assert [found.cause for found in findings_of(builder)] == [cause, cause]


def test_one_op_with_two_causes_is_two_findings_the_larger_first():
    builder = builder_of()
    for shape, type in ((1, 8, 8, -1), "FLOAT32"), ((1, 8, 8, 8), "FLOAT16"), ((1, 4, 4, 8), "FLOAT16"):
        add_flex(builder.main, "Conv2D", shape, type)
    found = [(each.cause, [place.node for place in each.places]) for each in findings_of(builder)]
    assert found == [("type", [2, 3]), ("unknown-channels", [1])]


def test_an_lstm_is_explained_inside_its_loop_too():
    findings = {each.op: each for each in flex_findings(load(MODELS / "lstm_flex.tflite"))}
    assert {each.cause for each in findings.values()} == {"dynamic-list"}
    assert findings.keys() == {"TensorListReserve", "TensorListSetItem", "TensorListStack"}
    [place] = findings["TensorListSetItem"].places
    assert (place.subgraph, place.signatures) == (2, ("serving_default",))
    assert place.source_name.startswith("while/TensorArrayV2Write")
    assert place.attributes["element_dtype"] == "float32"


def test_training_ops_point_to_the_inference_signature():
    findings = flex_findings(load(MODELS / "training_flex.tflite"))
    assert {(each.cause, each.places[0].signatures) for each in findings} == {("training", ("train",))}
    assert "extract --signature infer" in findings[0].fix


def test_any_op_that_only_training_reaches_is_blamed_on_training():
    builder = builder_of()
    fit = builder.subgraph("fit")
    for graph, op in (builder.main, "Sinh"), (fit, "Cosh"), (fit, "ReluGrad"):
        add_flex(graph, op)
    builder.signature("fit", fit)
    builder.signature("a; b", builder.main)
    findings = {each.op: each for each in findings_of(builder)}
    assert (findings["Sinh"].cause, findings["Cosh"].cause) == ("no-builtin", "training")
    assert "--signature 'a; b'" in findings["Cosh"].fix


def test_the_name_in_a_node_def_wins_over_the_output_tensor():
    assert finding("Erf", options=node_def("block/erf")).places[0].source_name == "block/erf"


def test_a_damaged_node_def_costs_only_its_details():
    found = finding("Conv2D", (1, 8, 8, -1), options=b"\xff" * 9)
    assert (found.cause, found.places[0].attributes, found.places[0].source_name) == (
        "unknown-channels",
        None,
        "t3",
    )


def test_node_defs_are_read_on_demand_and_once(monkeypatch):
    builder, read = builder_of(), []
    for _ in range(20):
        add_flex(builder.main, "Erf", options=node_def(T="float"))
    real = evidence.read_node_def
    monkeypatch.setattr(evidence, "read_node_def", lambda *given: read.append(given) or real(*given))
    [found] = findings_of(builder)
    assert read == []
    assert [place.attributes for place in found.places] == [{"T": "float"}] * 20
    assert len(read) == 1


@pytest.mark.parametrize("operands", [[], [-1], [-1, -1, -1]])
def test_every_known_op_survives_missing_operands(operands):
    builder = builder_of()
    ops = [op for op, library in library_by_op().items() if library == "stock"]
    for op in ops:
        builder.main.node("Flex" + op, operands, [])
    findings = findings_of(builder)
    assert [each.op for each in findings] == ops
    assert {each.places[0].source_name for each in findings} == {None}


def test_the_advice_agrees_with_the_generated_tables():
    assert MAX_RANKS.keys() <= builtin_types().keys()
    assert REPLACEMENTS.keys().isdisjoint(builtin_types())
    assert all(builtin_types().values())
    assert {library_by_op()[op] for op in REPLACEMENTS} == {"stock"}
