"""What the new files keep besides the graph."""

import io
import zipfile
from struct import pack

import numpy as np
import pytest
from flatbuffers import flexbuffers

from tests.support.bundle_builder import zipped
from tests.support.model_builder import make_table
from tflite_partition.format.flatbuffer.reader import Table
from tflite_partition.format.load.stores import Buffers
from tflite_partition.format.save import model as write
from tflite_partition.format.save.root import encode_control_edges
from tflite_partition.graph import flexbuffer

LABELS = {"labels.txt": b"cat\ndog\n"}


def labels(model):
    if not zipfile.is_zipfile(file := io.BytesIO(model.data)):
        return None
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def with_absolute_zip(data):
    file = io.BytesIO(data)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", LABELS["labels.txt"])
    return file.getvalue()


@pytest.fixture
def described(layers):
    for name in ("TFLITE_METADATA", "min_runtime_version", "licence"):
        layers.metadata(name, name.encode())
    return layers.pack()


@pytest.mark.parametrize("append", [with_absolute_zip, lambda data: data + zipped(LABELS)])
def test_labels_follow_the_outputs(split, cut, described, append):
    assert [labels(part) for part in split(append(described), "-d", "ops:TANH").models] == [
        None,
        None,
        LABELS,
    ]
    assert labels(cut(append(described), inputs=["t3"]).models[0]) == LABELS
    result = cut(append(described), outputs=["t3"])
    assert labels(result.models[0]) is None and "dropped the appended ZIP" in result.said


def test_metadata_stays_where_it_is_true(split, cut, described):
    result = split(described, "-d", "ops:TANH")
    everywhere = {"min_runtime_version"}
    assert [set(part.metadata) for part in result.models] == [
        everywhere,
        everywhere,
        everywhere | {"licence"},
    ]
    assert result.said.count("warning") == 1 and "dropped the metadata 'TFLITE_METADATA'" in result.said
    whole = cut(described, inputs=["x"])
    assert whole.models[0].metadata["TFLITE_METADATA"] == b"TFLITE_METADATA" and "warning" not in whole.said


def test_control_edges_are_renumbered_and_bridged(cut, layers):
    graph = layers.main
    graph.outputs = [graph.apply("ABS", [0]), graph.apply("NEG", [0])]
    layers.metadata("model_control_dependencies", encode_control_edges([((0, 1), (3, 4), (2, 3), (1, 2))]))
    assert cut(layers, outputs=["t2", "t7"]).models[0].subgraphs[0].control_edges == ((0, 1),)


def test_fixed_addresses_stay_only_while_lifetimes_do(cut, layers):
    layers.metadata("OfflineMemoryAllocation", pack("<9i", 0, 1, 6, 0, -1, 256, 0, -1, 256))
    assert cut(layers, inputs=["t3"]).models[0].metadata["OfflineMemoryAllocation"] == pack(
        "<6i", 0, 1, 3, 0, -1, 256
    )
    assert "dropped the metadata 'OfflineMemoryAllocation'" in cut(layers, outputs=["t2", "t5"]).said


def test_weights_are_aligned(split, models):
    for part in split(models / "cnn_int8.tflite", "--segments", 2, runs=False).models:
        assert {start % 16 for start in Buffers(Table.root(part.data)).starts} == {0}


def test_weights_follow_the_flatbuffer_only_where_they_must(cut, layers, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(write, "MAX_FLATBUFFER", 0)
        (large,) = cut(layers, inputs=["x"]).models
    offsets = Table.root(large.data).columns("buffers").scalars("offset")
    assert "buffer_location" in large.metadata and sum(offset > 1 for offset in offsets) == 2
    (small,) = cut(bytes(large.data), inputs=["t3"]).models
    assert not small.metadata and not any(Table.root(small.data).columns("buffers").scalars("offset"))


@pytest.mark.parametrize(
    ("name", "is_read"), [("weights.bin", True), ("../weights.bin", False), ("gone", False)]
)
def test_weights_in_other_files_are_taken_in(cut, layers, tmp_path, name, is_read):
    values = np.arange(64, dtype=np.float32)
    (tmp_path / "weights.bin").write_bytes(bytes(8) + values.tobytes())
    (folder := tmp_path / "below").mkdir()
    layers.main.tensors[4].buffer, layers.main.tensors[4].externalBuffer = 0, 7
    layers.table.externalBufferGroups = [
        make_table("ExternalBufferGroup", name=each) for each in ("other", name)
    ]
    layers.table.externalBuffers = [make_table("ExternalBuffer", id=7, group=1, offset=8, length=256)]
    path = (tmp_path if is_read else folder) / "model.tflite"
    path.write_bytes(layers.pack())
    result = cut(path, inputs=["t3"], runs=False)
    (model,) = result.models
    assert model.subgraphs[0].tensors[1].values == (tuple(values) if is_read else None)
    assert (
        model.external_files == (() if is_read else (name,))
        and ("which was not copied" in result.said) != is_read
    )


def test_compiled_code_moves_with_its_op(split, layers):
    options = flexbuffers.Dumps({"bytecode_offset": 1 << 16, "bytecode_size": 4, "name": "npu"})
    layers.main.outputs = [layers.main.apply("DISPATCH_OP", [5], custom_options=bytes(options))]
    first, last = split(layers.pack().ljust(1 << 16, b"\0") + b"code", "-d", "nodes:3", runs=False).models
    offset = flexbuffer.loads(last.subgraphs[0].nodes[0].custom_options)["bytecode_offset"]
    assert last.data[offset:] == b"code" and b"\4\0\0\0code" not in bytes(first.data)


def test_metadata_without_a_name_is_in_one_part(split, layers):
    layers.table.metadataBuffer = [layers.buffer(b"unnamed")]
    parts = split(layers, "-d", "ops:TANH", runs=False).models
    assert [b"unnamed" in bytes(part.data) for part in parts] == [False, False, True]
