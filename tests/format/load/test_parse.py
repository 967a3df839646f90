import tracemalloc

import pytest
import tflite

from tests.support.model_builder import ModelBuilder, make_table
from tflite_partition import load


def test_sample_models_read_as_the_tflite_package_reads_them(models):
    for path in sorted(models.glob("*.tflite")):
        theirs, ours = tflite.Model.GetRootAs(path.read_bytes()), load(path)
        assert len(ours.subgraphs) == theirs.SubgraphsLength()
        for subgraph in ours.subgraphs:
            graph = theirs.Subgraphs(subgraph.index)
            assert (len(subgraph.nodes), len(subgraph.tensors)) == (
                graph.OperatorsLength(),
                graph.TensorsLength(),
            )
            for node in subgraph.nodes:
                operator = graph.Operators(node.index)
                code = theirs.OperatorCodes(operator.OpcodeIndex())
                assert (node.op, node.version) == (tflite.opcode2name(code.BuiltinCode()), code.Version())
                assert node.inputs == tuple(map(operator.Inputs, range(operator.InputsLength())))
            for tensor in subgraph.tensors:
                table = graph.Tensors(tensor.index)
                assert tensor.name == table.Name().decode()
                assert tensor.shape == tuple(map(table.Shape, range(table.ShapeLength())))
                assert getattr(tflite.TensorType, tensor.type) == table.Type()
                assert tensor.stored_bytes == theirs.Buffers(table.Buffer()).DataLength()


def one_node(op="ABS", *options, **fields):
    builder = ModelBuilder()
    builder.main.outputs = [builder.main.apply(op, [builder.main.input([2])], None, *options, **fields)]
    return builder


@pytest.mark.parametrize(
    ("old", "new", "op"), [(3, 0, "CONV_2D"), (0, 3, "CONV_2D"), (127, 999, "UNKNOWN_999")]
)
def test_the_op_is_the_larger_of_the_two_codes(old, new, op):
    builder = one_node()
    builder.table.operatorCodes = [make_table("OperatorCode", deprecated_builtin_code=old, builtin_code=new)]
    assert load(builder.pack()).subgraphs[0].nodes[0].op == op


def test_unknown_types_and_options_are_values():
    builder = one_node("ADD", "AddOptions")
    builder.main.tensors[0].type = 99
    builder.main.operators[0].builtinOptionsType = 250
    subgraph = load(builder.pack()).subgraphs[0]
    assert subgraph.tensors[0].type == "UNKNOWN_99"
    assert (subgraph.nodes[0].options_type, subgraph.nodes[0].options) == ("UNKNOWN_250", {})


def test_options_have_schema_names_and_defaults():
    node = (
        load(one_node("CONV_2D", "Conv2DOptions", padding="VALID", stride_w=2).pack()).subgraphs[0].nodes[0]
    )
    assert [node.options[key] for key in ("padding", "stride_w", "dilation_h_factor")] == ["VALID", 2, 1]


def test_a_model_needs_no_buffers_names_or_shapes():
    builder = one_node()
    builder.table.buffers = None
    builder.main.tensors[0] = make_table("Tensor")
    tensor = load(builder.pack()).subgraphs[0].tensors[0]
    assert (tensor.name, tensor.shape, tensor.is_embedded, tensor.stored_bytes) == ("", (), False, 0)


def test_weights_outside_the_flatbuffer_are_not_read(tmp_path):
    builder, size = one_node(), 64 << 20
    builder.table.buffers.append(make_table("Buffer", offset=4096, size=size))
    weight = builder.main.tensor([size // 4], buffer=1)
    with open(tmp_path / "large", "wb") as file:
        file.write(builder.pack())
        file.truncate(4096 + size)
    tracemalloc.start()
    tensor = load(tmp_path / "large").subgraphs[0].tensors[weight]
    assert (tensor.is_embedded, tensor.stored_bytes, tensor.values) == (True, size, None)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1 << 20


def test_weights_in_another_file_need_not_be_there():
    builder = one_node()
    builder.table.externalBufferGroups = [make_table("ExternalBufferGroup", name="weights.bin")]
    builder.table.externalBuffers = [make_table("ExternalBuffer", id=7, length=64)]
    weight = builder.main.tensor([16], external_buffer=7)
    model = load(builder.pack())
    tensor = model.subgraphs[0].tensors[weight]
    assert (model.external_files, tensor.is_constant, tensor.stored_bytes) == (("weights.bin",), True, 64)
