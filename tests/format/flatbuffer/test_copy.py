import flatbuffers
import pytest

from tflite_partition.errors import ModelError
from tflite_partition.format.flatbuffer.copy import Copier
from tflite_partition.format.flatbuffer.reader import Table
from tflite_partition.format.flatbuffer.writer import Writer


def copied(data, name="Model"):
    copier = Copier(memoryview(data))
    return Table.root(memoryview(copier.head(copier.copy(Table.root(memoryview(data), name)))), name)


@pytest.mark.parametrize("name", ["cnn_int8", "lstm_flex", "training_flex"])
def test_a_copy_has_every_value(models, name):
    data = (models / f"{name}.tflite").read_bytes()
    assert copied(data).plain() == Table.root(memoryview(data)).plain()


def test_sparsity_is_copied_through_its_unions():
    writer = Writer()
    indices = writer.table("Uint16Vector", {"values": writer.vector("H", [1, 300, 5])})
    dimension = writer.table(
        "DimensionMetadata", {"format": 1, "array_indices_type": 2, "array_indices": indices}
    )
    data = writer.finish(writer.table("SparsityParameters", {"dim_metadata": writer.tables([dimension])}), 4)
    assert copied(data, "SparsityParameters")["dim_metadata"][0]["array_indices"]["values"] == (1, 300, 5)


def test_an_unknown_field_is_refused():
    builder = flatbuffers.Builder()
    builder.StartObject(20)
    builder.PrependInt32Slot(19, 7, 0)
    builder.Finish(builder.EndObject())
    with pytest.raises(ModelError, match="Tensor table has a field that is newer"):
        copied(builder.Output(), "Tensor")


def test_overlapping_vectors_cannot_make_a_huge_copy():
    writer = Writer()
    lengths = writer.vector("I", [1 << 16] * (1 << 15))  # each element reads as the start of a vector
    buffers = [writer.table("Buffer", {"data": lengths - 4 * step}) for step in range(1, 100)]
    with pytest.raises(ModelError, match="overlap"):
        copied(writer.finish(writer.table("Model", {"buffers": writer.tables(buffers)}), 4))
