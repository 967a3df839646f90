import pytest

from tests.support.model_builder import ModelBuilder
from tflite_partition import load
from tflite_partition.facts.layers import NodeNames, layer_name

LLAMA = "__main__.W/lib.llama.LlamaModel_model/lib.llama.LlamaDecoderLayer_0"


@pytest.mark.parametrize(
    ("tensor", "layer"),
    [
        ("functional_9/up_sampling2d_1/Repeat_1/Tile", "up_sampling2d_1"),
        ("efficientnetv2-b0/block6b_se_reshape/Reshape/shape", "block6b_se_reshape"),
        (
            "net/layer_normalization_21/moments/Square;net/layer_normalization_21/Sub",
            "layer_normalization_21",
        ),
        ("functional_11/multi_head_attention_6/value/einsum/Einsum1", "multi_head_attention_6/value"),
        ("functional_14/gru_1/while/gru_cell/add_3", "gru_1"),
        ("StatefulPartitionedCall/model/dense/BiasAdd", "dense"),
        ("dense/Tensordot/MatMul", "dense"),
        ("dense/BiasAdd", "dense"),
        ("functional_9/concat_7", "concat_7"),
        ("conv2d_3", "conv2d_3"),
        (f"{LLAMA}/lib.llama.LlamaAttention_self_attn;28", "model.0.self_attn"),
        (f"{LLAMA}/torch.nn.modules.linear.Linear_q_proj;;{LLAMA};1", "model.0.q_proj"),
        ("__main__.SDPA;", "SDPA"),
        ("StatefulPartitionedCall_1:0", ""),
        ("tfl.dequantize10", ""),
        ("Identity_3", ""),
        ("/;;/", ""),
        ("", ""),
    ],
)
def test_a_tensors_name_tells_its_layer(tensor, layer):
    assert layer_name(tensor) == layer


def test_the_last_node_is_named_by_its_weights(tmp_path):
    builder = ModelBuilder()
    graph = builder.main
    weights = graph.constant([[1.0, 2.0]], "FLOAT32")
    graph.outputs = [graph.apply("MUL", [graph.input([1, 2]), weights])]
    graph.tensors[weights].name, graph.tensors[graph.outputs[0]].name = "model/scale/mul", "Identity"
    (tmp_path / "model.tflite").write_bytes(builder.pack())
    assert NodeNames(load(tmp_path / "model.tflite"))[0, 0] == ("scale", "Identity")
