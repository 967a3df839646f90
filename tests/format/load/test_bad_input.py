import gzip
import struct

import pytest

from tests.support.model_builder import ModelBuilder, make_table, pack_model
from tflite_partition import ModelError, load
from tflite_partition.format.flatbuffer.reader import Table
from tflite_partition.format.flatbuffer.writer import Writer
from tflite_partition.format.load.validate import MAX_RANK
from tflite_partition.graph.schema import TABLES


def chain():
    builder = ModelBuilder()
    graph = builder.main
    graph.outputs = [graph.apply("ABS", [graph.apply("ADD", [graph.input([2]), graph.constant([1, 2])])])]
    builder.signature("serve", graph)
    return builder


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\x1c\0\0", "truncated"),
        (b" \0\0\0TFL", "truncated"),
        (b"hello\n", "this is text"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n", "Git LFS pointer"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html><title>404</title>", "HTML page"),
        (gzip.compress(b"model", mtime=0), "gzip"),
        (b"\x89HDF\r\n\x1a\n" + bytes(50), "HDF5"),
        (b"\x08\x07\x12\x07pytorch", "ONNX"),
        (b"GGUF\3\0\0\0", "GGUF"),
        (b'{"error": "not found"}', "JSON"),
        (bytes(100), "zero bytes"),
        (bytes(range(128, 256))[5:], "TFL3"),
    ],
)
def test_other_content_is_named(run_cli, tmp_path, content, cause):
    (tmp_path / "model.tflite").write_bytes(content)
    run = run_cli(tmp_path / "model.tflite", "-d", "flex")
    assert (run.status, run.out) == (3, "")
    assert cause in run.err
    assert len(run.err.splitlines()) == 1


@pytest.mark.parametrize("name", ["cnn_int8", "lstm_flex", "training_flex"])
def test_a_cut_off_file_is_called_truncated(models, name):
    data = (models / f"{name}.tflite").read_bytes()
    for size in [*range(1, len(data) - 4, len(data) // 97), len(data) - 4]:
        with pytest.raises(ModelError, match="truncated"):
            load(data[:size])


def damage(change):
    builder = chain()
    change(builder)
    return builder.pack()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda b: b.main.operators[1].inputs.append(9), "node 1 of subgraph 0 refers to tensor 9"),
        (lambda b: b.main.operators[0].outputs.append(-2), "refers to tensor -2"),
        (lambda b: setattr(b.main.operators[0], "intermediates", [4]), "refers to tensor 4"),
        (lambda b: b.main.outputs.append(70), "subgraph 0 refers to tensor 70"),
        (lambda b: setattr(b.main.operators[0], "opcodeIndex", 2), "operator code 2"),
        (lambda b: setattr(b.main.tensors[1], "buffer", 2), "tensor 1 of subgraph 0 refers to buffer 2"),
        (
            lambda b: setattr(b.table.signatureDefs[0], "subgraphIndex", 1),
            "signature 'serve' refers to subgraph 1",
        ),
        (lambda b: b.main.node("WHILE", [], [], "WhileOptions", body_subgraph_index=-1), "subgraph -1"),
        (lambda b: b.main.operators[0].inputs.append(3), "cycle"),
        (lambda b: b.main.tensor([1] * (MAX_RANK + 1)), "rank 257"),
        (lambda b: b.table.buffers.append(make_table("Buffer", offset=64, size=1 << 40)), "truncated"),
        (lambda b: setattr(b.table, "version", 2), "schema version 2"),
        (lambda b: b.graphs.clear(), "no subgraphs"),
    ],
)
def test_an_inconsistent_model_is_refused(change, message):
    with pytest.raises(ModelError, match=message):
        load(damage(change))


def test_shared_tables_cannot_multiply_a_small_file():
    builder = chain()
    for _ in range(2000):
        builder.main.tensor([1])
    builder.pack()
    builder.table.subgraphs = [make_table("SubGraph") for _ in range(2000)] + builder.table.subgraphs
    data = bytearray(pack_model(builder.table))
    vector = data.index(struct.pack("<I", 2001))
    places = [vector + 4 + 4 * index for index in range(2001)]
    large = places[-1] + struct.unpack_from("<I", data, places[-1])[0]
    for place in places:
        struct.pack_into("<I", data, place, large - place)
    with pytest.raises(ModelError, match="cannot hold"):
        load(data)


def test_a_shared_name_cannot_multiply_a_small_file():
    builder = chain()
    builder.main.tensor([1], name="n" * 100_000)
    for _ in range(500):
        builder.main.tensor([1])
    data = bytearray(builder.pack())
    tensors = Table.root(memoryview(bytes(data)))["subgraphs"][0]["tensors"]
    for tensor in tensors[5:]:
        stored = tensor.slot_position(TABLES["Tensor"]["name"][0])
        struct.pack_into("<I", data, stored, tensors[4].target("name") - stored)
    with pytest.raises(ModelError, match="far larger than it is"):
        [tensor.name for tensor in load(data).subgraphs[0].tensors]


def test_shared_names_and_shapes_may_add_up_to_more_than_the_file():
    writer, name, shape = Writer(), "n" * 5000, (1,) * 200
    shared_name, shared_shape = writer.string(name), writer.vector("i", shape)
    tensors = writer.tables([writer.table("Tensor", {"shape": shared_shape}) for _ in range(20)])
    subgraphs = [writer.table("SubGraph", {"name": shared_name, "tensors": tensors}) for _ in range(3)]
    data = writer.finish(writer.table("Model", {"version": 3, "subgraphs": writer.tables(subgraphs)}), 4)
    assert len(data) < 3 * 20 * len(shape)
    assert [(each.name, each.tensors[-1].shape) for each in load(data).subgraphs] == [(name, shape)] * 3


def test_one_bad_model_hides_no_other(run_cli, tmp_path):
    (tmp_path / "a.tflite").write_bytes(b"")
    (tmp_path / "b.tflite").write_bytes(chain().pack())
    run = run_cli(tmp_path, tmp_path / "missing.tflite", "-d", "flex", "--format", "json")
    assert run.status == 3
    assert [model["error"] for model in run.json()["models"]] == [
        "the file is empty",
        None,
        "cannot read the file: No such file or directory",
    ]
