"""What is not the graph comes through an outline unharmed."""

import io
import shutil
import struct
import subprocess
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from tests.support.model_builder import ModelBuilder, make_table
from tflite_partition.format.flatbuffer.reader import Table
from tflite_partition.format.load.sources import load_one

WEIGHTS = np.arange(4, dtype=np.float32).tobytes()
PAGE = 4096


def chain(**weight_fields):
    """Nodes: ADD, TANH, NEG, SIN."""
    builder = ModelBuilder()
    graph = builder.main
    x, weights = graph.input([4]), graph.tensor([4], **(weight_fields or {"data": WEIGHTS}))
    last = graph.apply("ADD", [x, weights], options="AddOptions")
    for op in ("TANH", "NEG", "SIN"):
        last = graph.apply(op, [last])
    graph.outputs = [last]
    builder.signature("serve", graph)
    return builder


def followed_by(builder, tail):
    """The `tail` begins at PAGE."""
    return builder.pack().ljust(PAGE, b"\0") + tail


def with_new_field(monkeypatch, table, slot):
    """Make the builder give each such table a field that no schema knows."""

    def end(builder):
        builder.PrependInt32Slot(slot, 0x5EED, 0)
        return builder.EndObject()

    monkeypatch.setattr(schema, f"{table}Start", lambda builder: builder.StartObject(slot + 1))
    monkeypatch.setattr(schema, f"{table}End", end)


def test_the_original_bytes_follow_the_new_root_with_their_alignment(outline):
    builder = chain()
    builder.metadata("note", b"kept")
    done = outline(builder, "-d", "ops:ADD")
    original, result = done.original, done.result
    assert bytes(result.data).endswith(bytes(original.data))
    assert (len(result.data) - len(original.data)) % 64 == 0
    assert (result.signatures, result.metadata) == (original.signatures, original.metadata)
    assert [t.name for t in result.subgraphs[0].tensors] == [t.name for t in original.subgraphs[0].tensors]


def test_nothing_delegated_gives_a_copy(outline):
    done = outline(chain(), "-d", "flex")
    assert done.result.data == done.original.data
    assert "a copy, because nothing is delegated" in done.said


@pytest.mark.parametrize("zip_64", [False, True])
def test_an_appended_zip_follows(outline, monkeypatch, zip_64):
    if zip_64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 2)
    file = io.BytesIO(chain().pack())
    with zipfile.ZipFile(file, "a") as archive:
        archive.comment = b"labels"
        archive.writestr("labels.txt", "cat\ndog\n")
        archive.writestr("vocab.txt", "a\n")
    result = outline(file.getvalue(), "-d", "ops:ADD").result
    data = bytes(result.data)
    with zipfile.ZipFile(result.path) as archive:
        assert [archive.read(name) for name in archive.namelist()] == [b"cat\ndog\n", b"a\n"]
    assert struct.unpack_from("<I", data, data.rindex(b"PK\5\6") + 16)[0] == data.index(b"PK\1\2")
    if shutil.which("unzip"):
        test = subprocess.run(["unzip", "-tqq", result.path], capture_output=True)
        assert (test.returncode, test.stdout, test.stderr) == (0, b"", b"")


def test_weights_after_the_flatbuffer_follow_and_stay_on_their_page(outline):
    builder = chain()
    builder.table.buffers[1] = make_table("Buffer", offset=PAGE, size=len(WEIGHTS))
    done = outline(followed_by(builder, WEIGHTS), "-d", "ops:ADD")
    offset = Table.root(done.result.data)["buffers"][1]["offset"]
    assert offset % PAGE == 0
    assert done.result.data[offset:] == WEIGHTS
    assert done.verdict() == "identical"


@pytest.mark.parametrize("claim", ["nodes:0", "nodes:4"])
def test_large_custom_options_follow(outline, claim):
    builder = chain()
    graph = builder.main
    operator = graph.operators[graph.node("Large", graph.outputs, [graph.tensor([4])])]
    operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize = PAGE, 7
    result = outline(followed_by(builder, b"options"), "-d", claim).result
    nodes = [node for subgraph in result.subgraphs for node in subgraph.nodes if node.name == "Large"]
    assert [bytes(node.custom_options) for node in nodes] == [b"options"]


def dispatching(offset, width):
    options = flexbuffers.Builder(force_min_bit_width=flexbuffers.BitWidth.B(width))
    with options.Map():
        options.UInt("bytecode_size", 4)
        options.UInt("bytecode_offset", offset)
        options.String("name", "partition")
    builder = chain()
    graph = builder.main
    graph.node("DISPATCH_OP", graph.outputs, [graph.tensor([4])], custom_options=bytes(options.Finish()))
    return builder


@pytest.mark.parametrize("claim", ["nodes:0", "nodes:4"])
def test_compiled_code_follows(outline, claim):
    builder = dispatching(PAGE, 8)
    builder.metadata("NPU_BYTE_CODE", b"<npu_byte_code>4096\0\0\0\0\0\0" + b"4".ljust(10, b"\0"))
    result = outline(followed_by(builder, b"code"), "-d", claim).result
    (node,) = (node for subgraph in result.subgraphs for node in subgraph.nodes if node.name == "DISPATCH_OP")
    offset = flexbuffers.Loads(bytes(node.custom_options))["bytecode_offset"]
    assert result.data[offset:] == b"code"
    assert bytes(result.metadata["NPU_BYTE_CODE"]).startswith(b"<npu_byte_code>%d\0" % offset)


def test_an_offset_that_outgrows_its_field_is_refused(run_cli, tmp_path):
    run = run_cli("-", "-d", "nodes:0", "-o", tmp_path / "out.tflite", stdin=dispatching(65535, 1).pack())
    assert run.status == 3
    assert "DISPATCH_OP's options would no longer fit" in run.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("table", "slot"), [("Tensor", 20), ("AddOptions", 9), ("Buffer", 5)])
def test_unknown_fields_survive(outline, monkeypatch, table, slot):
    with_new_field(monkeypatch, table, slot)
    done = outline(chain(), "-d", "ops:ADD")
    root = Table.root(done.result.data)
    body = root["subgraphs"][1]
    found = {
        "Tensor": body["tensors"][0],
        "AddOptions": body["operators"][0]["builtin_options"],
        "Buffer": root["buffers"][1],
    }[table]
    assert struct.unpack_from("<i", found.data, found.slot_position(slot)) == (0x5EED,)


def test_an_operator_with_an_unknown_field_stays_outside(outline, monkeypatch):
    with_new_field(monkeypatch, "Operator", 20)
    done = outline(chain(), "-d", "ops:ADD")
    assert done.result.data == done.original.data
    assert "newer than this tool's schema" in done.said


@pytest.mark.parametrize("table", ["Model", "SubGraph"])
def test_an_unknown_field_of_a_table_that_must_change_is_refused(run_cli, monkeypatch, tmp_path, table):
    with_new_field(monkeypatch, table, 20)
    run = run_cli("-", "-d", "ops:ADD", "-o", tmp_path / "out.tflite", stdin=chain().pack())
    assert run.status == 3
    assert f"its {table} table has a field that is newer" in run.err
    assert not list(tmp_path.iterdir())


def test_control_edges_name_the_same_nodes(outline):
    builder = chain()
    builder.metadata("model_control_dependencies", bytes([1, 1, 3, 0, 4, 2, 4, 4, 6]))  # 0->2, 1->2, 2->3
    done = outline(builder, "-d", "nodes:1-2")
    assert [subgraph.control_edges for subgraph in done.result.subgraphs] == [((0, 1), (1, 2)), ((0, 1),)]
    assert done.verdict() == "identical"


def test_ignored_control_edges_do_not_come_into_force(run_cli, tmp_path):
    builder = chain()
    builder.metadata("model_control_dependencies", bytes([1, 2, 0, 0]))
    run = run_cli("-", "-d", "ops:ADD", "-o", tmp_path / "out.tflite", stdin=builder.pack())
    assert run.status == 3
    assert "would come into force" in run.err


def test_a_memory_plan_covers_every_tensor_and_frees_those_of_bodies(outline):
    builder = chain()
    builder.metadata("OfflineMemoryAllocation", struct.pack("<9i", 0, 0, 6, 0, -1, 16, 0, 16, 0))
    plan = outline(builder, "-d", "ops:SIN").result.metadata["OfflineMemoryAllocation"]
    assert tuple(plan.cast("i")) == (0, 0, 8, 0, -1, 16, 0, -1, -1, -1, -1)


@pytest.fixture
def external(tmp_path):
    """A model in a folder of its own, with its weights in another file."""
    builder = chain(external_buffer=7)
    builder.table.externalBufferGroups = [make_table("ExternalBufferGroup", name="weights.bin")]
    builder.table.externalBuffers = [make_table("ExternalBuffer", id=7, offset=16, length=len(WEIGHTS))]
    folder = tmp_path / "source"
    folder.mkdir()
    (folder / "weights.bin").write_bytes(bytes(16) + WEIGHTS)
    (folder / "model.tflite").write_bytes(builder.pack())
    return folder / "model.tflite"


def test_weights_in_another_file_are_copied_beside_the_result(run_cli, external, tmp_path):
    run = run_cli(external, "-d", "ops:ADD", "-o", tmp_path / "out.tflite", "--verify")
    assert run.status == 0, run.err
    result = load_one(str(tmp_path / "out.tflite"))
    assert result.external_files == ("weights.bin",)
    assert [tensor.external_buffer for tensor in result.subgraphs[1].tensors] == [0, 7, 0]
    assert (tmp_path / "weights.bin").read_bytes() == bytes(16) + WEIGHTS


def test_other_weights_of_that_name_are_not_overwritten(run_cli, external, tmp_path):
    (tmp_path / "weights.bin").write_bytes(b"mine")
    run = run_cli(external, "-d", "ops:ADD", "-o", tmp_path / "out.tflite")
    assert run.status == 3
    assert "holds other data" in run.err
    assert (tmp_path / "weights.bin").read_bytes() == b"mine"
    assert not (tmp_path / "out.tflite").exists()


def test_missing_weights_are_named_and_cannot_be_verified(run_cli, external, tmp_path):
    (external.parent / "weights.bin").unlink()
    arguments = [external, "-d", "ops:ADD", "-o", tmp_path / "out.tflite"]
    assert run_cli(*arguments, "--verify").status == 3
    assert "'weights.bin', which was not copied" in run_cli(*arguments).err


@pytest.mark.parametrize("command", [["-d", "ops:ADD"], ["split"], ["extract", "--output", "t2"]])
def test_weights_that_link_out_of_the_models_folder_are_refused(run_cli, external, tmp_path, command):
    weights, private = external.with_name("weights.bin"), tmp_path / "private.bin"
    weights.rename(private)
    weights.symlink_to(private)
    (folder := tmp_path / "results").mkdir()
    run = run_cli(*command, external, "-o", folder / "out.tflite")
    assert run.status == 3 and f"a link to {private}" in run.err and not list(folder.iterdir())


def test_links_into_a_model_cache_are_followed(run_cli, external, tmp_path):
    (snapshot := tmp_path / "snapshot").mkdir()
    for name in ("model.tflite", "weights.bin"):
        (snapshot / name).symlink_to(external.with_name(name))
    run = run_cli(snapshot / "model.tflite", "-d", "ops:ADD", "-o", tmp_path / "out.tflite", "--verify")
    assert run.status == 0, run.err
    assert (tmp_path / "weights.bin").read_bytes() == bytes(16) + WEIGHTS
